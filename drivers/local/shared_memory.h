// A mapping of a sealed memfd. It has no name in any file system, so nothing outlasts its users.

#ifndef SKUA_LOCAL_SHARED_MEMORY_H_
#define SKUA_LOCAL_SHARED_MEMORY_H_

#include <cstddef>
#include <cstdint>
#include <utility>

#include "base/bytes.h"
#include "os/descriptor.h"

namespace skua::local {

// Not valid on failure, and errno says why.
os::Descriptor CreateSealedFile(const char* name, size_t bytes);

class SharedMemory {
 public:
  SharedMemory() = default;
  // Not valid unless the file is one whose pages nobody can take away.
  SharedMemory(const os::Descriptor& file, size_t bytes);
  SharedMemory(SharedMemory&& other) noexcept
      : bytes_(std::exchange(other.bytes_, {})), inode_(other.inode_) {}
  SharedMemory& operator=(SharedMemory&& other) noexcept {
    std::swap(bytes_, other.bytes_);
    std::swap(inode_, other.inode_);
    return *this;
  }
  ~SharedMemory();

  bool valid() const { return !bytes_.empty(); }
  base::MutableBytes bytes() const { return bytes_; }
  uint64_t inode() const { return inode_; }

 private:
  base::MutableBytes bytes_;
  uint64_t inode_ = 0;
};

}  // namespace skua::local

#endif  // SKUA_LOCAL_SHARED_MEMORY_H_
