#include "dpdk/kernel/library_sockets.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <system_error>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"

namespace skua::dpdk {
namespace {

std::pair<dev_t, ino_t> FileIdentity(int number) {
  struct stat file {};
  fstat(number, &file);
  return {file.st_dev, file.st_ino};
}

// A mapping of its rings keeps a socket alive as a descriptor does.
void UnmapSocket(ino_t inode) {
  const std::string name = absl::StrCat(" socket:[", inode, "]");
  std::ifstream mappings("/proc/self/maps");
  for (std::string line; std::getline(mappings, line);) {
    void* start = nullptr;
    void* end = nullptr;
    if (line.ends_with(name) && std::sscanf(line.c_str(), "%p-%p", &start, &end) == 2) {
      munmap(start, static_cast<char*>(end) - static_cast<char*>(start));
    }
  }
}

}  // namespace

LibrarySocket::LibrarySocket(int number) : descriptor_(number), identity_(FileIdentity(number)) {
  fcntl(number, F_SETFD, FD_CLOEXEC);
}

LibrarySocket::~LibrarySocket() {
  if (!descriptor_.valid()) return;
  UnmapSocket(identity_.second);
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

}  // namespace skua::dpdk
