#include <sys/mman.h>
#include <sys/random.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "absl/strings/str_cat.h"
#include "blk/volume.h"

namespace skua::blk {
namespace {

class RamVolume final : public Volume {
 public:
  RamVolume(const Description& description, std::byte* memory) : Volume(description, memory) {}
  ~RamVolume() override { munmap(memory(), description().size_bytes); }

  bool Start(Io& io) override {
    if (io.request.command == Command::kDiscard) Discard(io.request.offset, io.request.length);
    return true;
  }

 private:
  // Whole pages go back to the system, and the edges are cleared.
  void Discard(uint64_t begin, uint64_t length) {
    const uint64_t page = getpagesize();
    const uint64_t end = begin + length;
    const uint64_t first = std::min(end, (begin + page - 1) / page * page);
    uint64_t last = std::max(first, end / page * page);
    if (first != last && madvise(memory() + first, last - first, MADV_DONTNEED) != 0) last = first;
    std::memset(memory() + begin, 0, first - begin);
    std::memset(memory() + last, 0, end - last);
  }
};

}  // namespace

absl::StatusOr<std::unique_ptr<Volume>> OpenRam(uint64_t size_bytes, bool read_only) {
  // The contents end with the process, so each run is another volume.
  Description description = {.size_bytes = size_bytes,
                             .flags = read_only ? Description::kReadOnly : 0};
  if (getentropy(&description.volume, sizeof description.volume) != 0) {
    return absl::ErrnoToStatus(errno, "cannot get random bytes");
  }
  void* memory =
      mmap(nullptr, size_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) {
    return absl::ErrnoToStatus(errno, absl::StrCat("cannot get ", size_bytes, " bytes of RAM"));
  }
  madvise(memory, size_bytes, MADV_HUGEPAGE);  // Only a hint: random access misses the TLB less.
  return std::make_unique<RamVolume>(description, static_cast<std::byte*>(memory));
}

}  // namespace skua::blk
