#include "fabric/address/shared_addresses.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "fabric/provider.h"
#include "os/file_lock.h"
#include "os/system_error.h"

namespace skua::fabric {
namespace {

// The file is sparse. It is written with pwrite, since a full /dev/shm would fault a store.
constexpr size_t kNumbersOffset = 64;
constexpr size_t kSlotsOffset = kNumbersOffset + SharedAddresses::kMostEntries * sizeof(fi_addr_t);

// Which byte of the file a lock is on. Every user has a shared lock on the first.
constexpr off_t kUsersByte = 0;
constexpr off_t kContentsByte = 1;

bool IsOnlyUser(const os::Descriptor& file) {
  return os::LockByte(file.get(), kUsersByte, F_WRLCK);
}

template <typename T>
bool WriteAt(const os::Descriptor& file, size_t offset, const T& value) {
  return pwrite(file.get(), &value, sizeof value, static_cast<off_t>(offset)) == sizeof value;
}

bool ReadAt(const os::Descriptor& file, size_t offset, void* to, size_t bytes) {
  return pread(file.get(), to, bytes, static_cast<off_t>(offset)) == static_cast<ssize_t>(bytes);
}

}  // namespace

SharedAddresses::~SharedAddresses() {
  if (mapping_ != nullptr) munmap(mapping_, kSlotsOffset);
}

void SharedAddresses::lock() {
  turn_.lock();
  has_turn_ = os::LockByte(file_.get(), kContentsByte, F_WRLCK, F_OFD_SETLKW);
}

void SharedAddresses::unlock() {
  os::LockByte(file_.get(), kContentsByte, F_UNLCK);
  turn_.unlock();
}

void SharedAddresses::Leave() {
  if (mapping_ == nullptr) return;
  if (has_turn_ && IsOnlyUser(file_)) shm_unlink(path_.c_str());
  os::LockByte(file_.get(), kUsersByte, F_UNLCK);  // A forked child may keep the descriptor.
}

int SharedAddresses::Open(const std::string& name, bool may_create) {
  path_ = absl::StrCat("/skua-av-", geteuid(), "-",
                       absl::StrReplaceAll(name, {{"%", "%25"}, {"/", "%2f"}}));
  if (path_.size() > NAME_MAX) return -FI_EINVAL;
  int result = -FI_EAGAIN;
  while (result == -FI_EAGAIN) result = Join(may_create);
  return result;
}

// -FI_EAGAIN if the last user removed the file meanwhile.
int SharedAddresses::Join(bool may_create) {
  const auto fail = [this] {
    const int error = errno;
    const int code = Complain(os::SystemError("open the address vector /dev/shm" + path_, error));
    return code == -FI_EAGAIN ? -FI_EIO : code;
  };
  file_ = os::Descriptor(shm_open(path_.c_str(), O_RDWR | (may_create ? O_CREAT : 0), 0600));
  if (!file_.valid()) return errno == ENOENT && !may_create ? -FI_ENOENT : fail();
  struct stat status {};
  if (fstat(file_.get(), &status) != 0) return fail();
  if (status.st_uid != geteuid() || (status.st_mode & 077) != 0) {
    return Complain(absl::PermissionDeniedError(absl::StrCat(
        "/dev/shm", path_, " is not this user's alone: remove it, or choose another name")));
  }
  const std::lock_guard turn(*this);
  if (!has_turn_ || fstat(file_.get(), &status) != 0) return fail();
  if (status.st_nlink == 0) return -FI_EAGAIN;
  const bool is_first = IsOnlyUser(file_);
  if (is_first && !may_create) {
    shm_unlink(path_.c_str());
    return -FI_ENOENT;
  }
  const bool is_ready =
      !is_first || (ftruncate(file_.get(), 0) == 0 && ftruncate(file_.get(), kSlotsOffset) == 0 &&
                    WriteAt(file_, 0, Header()));
  void* const mapping = is_ready && os::LockByte(file_.get(), kUsersByte, F_RDLCK)
                            ? mmap(nullptr, kSlotsOffset, PROT_READ, MAP_SHARED, file_.get(), 0)
                            : MAP_FAILED;
  if (mapping == MAP_FAILED) {
    const int result = fail();
    if (is_first) shm_unlink(path_.c_str());
    return result;
  }
  mapping_ = static_cast<std::byte*>(mapping);
  return 0;
}

void* SharedAddresses::numbers() const { return mapping_ + kNumbersOffset; }

void SharedAddresses::Refresh() {
  const auto* const header = reinterpret_cast<const Header*>(mapping_);
  if (__atomic_load_n(&header->changes, __ATOMIC_ACQUIRE) == seen_.changes) return;
  const std::unique_lock turn(turn_, std::try_to_lock);
  const bool is_settled = turn && os::LockByte(file_.get(), kContentsByte, F_RDLCK);
  const Header before = seen_;
  CatchUp();
  if (is_settled) {
    os::LockByte(file_.get(), kContentsByte, F_UNLCK);
  } else {
    seen_ = before;  // Only the entry that is being written can be wrong, and it is read again.
  }
}

bool SharedAddresses::CatchUp() {
  Header header;
  if (!ReadAt(file_, 0, &header, sizeof header) || header.slots > kMostEntries) return false;
  if (header.changes == seen_.changes) return true;
  const size_t first = header.rewrites == seen_.rewrites ? std::min(seen_.slots, header.slots) : 0;
  std::vector<Slot> fresh(header.slots - first);
  if (!ReadAt(file_, kSlotsOffset + first * sizeof(Slot), fresh.data(),
              fresh.size() * sizeof(Slot))) {
    return false;
  }
  slots_.resize(header.slots);
  first_free_ = std::min(first_free_, first);
  for (size_t index = first; index < header.slots; ++index) {
    const Slot& slot = fresh[index - first];
    if (slot == slots_[index]) continue;
    table_.Remove(index);
    if (slot.port != 0) {
      table_.InsertAt(index, base::IpHost::FromIpv6(slot.octets.data(), slot.scope),
                      static_cast<uint16_t>(slot.port));
    }
    slots_[index] = slot;
  }
  seen_ = header;
  return true;
}

// A writer may be killed between any two writes. A new slot counts only once the header says so,
// and before an old one changes the header has told everyone to read all again.
bool SharedAddresses::Publish(size_t index, const Slot& slot) {
  const bool is_new = index == seen_.slots;
  const Header header = {seen_.changes + 1, seen_.rewrites + (is_new ? 0 : 1),
                         seen_.slots + (is_new ? 1 : 0)};
  const fi_addr_t number = slot.port != 0 ? index : FI_ADDR_NOTAVAIL;
  if (!(is_new || WriteAt(file_, 0, header)) ||
      !WriteAt(file_, kNumbersOffset + index * sizeof number, number) ||
      !WriteAt(file_, kSlotsOffset + index * sizeof slot, slot) ||
      !(!is_new || WriteAt(file_, 0, header))) {
    return false;
  }
  return CatchUp();
}

fi_addr_t SharedAddresses::Insert(const Name& name) {
  const std::optional<Address> address = AddressOf(name);
  if (!address || !has_turn_ || !CatchUp()) return FI_ADDR_NOTAVAIL;
  if (const fi_addr_t number = table_.NumberOf(*address); number != FI_ADDR_NOTAVAIL) return number;
  while (first_free_ < slots_.size() && slots_[first_free_].port != 0) ++first_free_;
  const size_t index = first_free_;
  const bool done =
      index < kMostEntries && Publish(index, {name.host.octets(), name.host.scope(), name.port});
  return done ? index : FI_ADDR_NOTAVAIL;
}

bool SharedAddresses::Remove(fi_addr_t number) {
  return has_turn_ && CatchUp() && !table_.Find(number).empty() &&
         Publish(table_.IndexOf(number), {});
}

}  // namespace skua::fabric
