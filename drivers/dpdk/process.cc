#include "dpdk/process.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <mutex>
#include <set>
#include <system_error>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"

namespace skua::dpdk {
namespace {

struct OpenDescriptors {
  std::mutex mutex;
  std::set<int> numbers;
};

// Never destroyed: links may outlive static destructors.
OpenDescriptors& AllDescriptors() {
  static auto* const all = new OpenDescriptors;
  return *all;
}

std::pair<dev_t, ino_t> FileIdentity(int number) {
  struct stat file {};
  fstat(number, &file);
  return {file.st_dev, file.st_ino};
}

void EnterForkedChild() {
  in_forked_child = true;
  for (const int number : AllDescriptors().numbers) close(number);
  AllDescriptors().numbers.clear();
  AllDescriptors().mutex.unlock();
}

}  // namespace

bool in_forked_child = false;

void WatchForFork() {
  [[maybe_unused]] static const int once =
      pthread_atfork([] { AllDescriptors().mutex.lock(); }, [] { AllDescriptors().mutex.unlock(); },
                     EnterForkedChild);
}

Descriptor::Descriptor(int number) : number_(number) {
  if (!valid()) return;
  const std::lock_guard lock(AllDescriptors().mutex);
  AllDescriptors().numbers.insert(number);
}

Descriptor& Descriptor::operator=(Descriptor&& other) noexcept {
  const Descriptor old(std::move(*this));
  number_ = std::exchange(other.number_, -1);
  return *this;
}

Descriptor::~Descriptor() {
  if (!valid()) return;
  const int number = number_;
  Release();
  if (!in_forked_child) close(number);
}

std::string Descriptor::Path() const { return absl::StrCat("/proc/self/fd/", number_); }

void Descriptor::Release() {
  const std::lock_guard lock(AllDescriptors().mutex);
  AllDescriptors().numbers.erase(std::exchange(number_, -1));
}

LibrarySocket::LibrarySocket(int number) : descriptor_(number), identity_(FileIdentity(number)) {
  fcntl(number, F_SETFD, FD_CLOEXEC);
}

LibrarySocket::~LibrarySocket() {
  if (FileIdentity(get()) != identity_) descriptor_.Release();
}

std::vector<int> ListDescriptors() {
  std::vector<int> numbers;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", error)) {
    int number = 0;
    if (absl::SimpleAtoi(entry.path().filename().string(), &number)) numbers.push_back(number);
  }
  // The listing itself had one.
  std::erase_if(numbers, [](int number) { return fcntl(number, F_GETFD) < 0; });
  std::sort(numbers.begin(), numbers.end());
  return numbers;
}

std::vector<int> DescriptorsSince(const std::vector<int>& before) {
  std::vector<int> numbers = ListDescriptors();
  std::erase_if(numbers, [&](int number) {
    return std::binary_search(before.begin(), before.end(), number);
  });
  return numbers;
}

absl::Status SystemError(const std::string& action, int error) {
  absl::StatusCode code = absl::StatusCode::kUnavailable;
  if (error == EPERM || error == EACCES) code = absl::StatusCode::kPermissionDenied;
  if (error == ENOENT || error == ENODEV) code = absl::StatusCode::kNotFound;
  if (error == EADDRINUSE) code = absl::StatusCode::kAlreadyExists;
  if (error == ENOMEM || error == EMFILE) code = absl::StatusCode::kResourceExhausted;
  return {code, absl::StrCat("cannot ", action, ": ", std::generic_category().message(error))};
}

}  // namespace skua::dpdk
