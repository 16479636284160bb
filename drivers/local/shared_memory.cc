#include "local/shared_memory.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

namespace skua::local {

os::Descriptor CreateSealedFile(const char* name, size_t bytes) {
  os::Descriptor file(memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (!file.valid() || ftruncate(file.get(), static_cast<off_t>(bytes)) != 0 ||
      fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0) {
    return {};
  }
  return file;
}

SharedMemory::SharedMemory(const os::Descriptor& file, size_t bytes) {
  // A file that shrank would raise SIGBUS, and so might one of huge pages.
  const int seals = file.valid() ? fcntl(file.get(), F_GET_SEALS) : -1;
  struct stat status {};
  struct statfs system {};
  if (seals < 0 || (seals & F_SEAL_SHRINK) == 0 || fstat(file.get(), &status) != 0 ||
      status.st_size < static_cast<off_t>(bytes) || fstatfs(file.get(), &system) != 0 ||
      system.f_type != TMPFS_MAGIC) {
    return;
  }
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  if (memory == MAP_FAILED) return;
  bytes_ = {static_cast<std::byte*>(memory), bytes};
  inode_ = status.st_ino;
}

SharedMemory::~SharedMemory() {
  if (valid()) munmap(bytes_.data(), bytes_.size());
}

}  // namespace skua::local
