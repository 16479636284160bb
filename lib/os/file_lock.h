// Locks on single bytes of a file. They belong to the open file, so they end with its last
// descriptor.

#ifndef SKUA_OS_FILE_LOCK_H_
#define SKUA_OS_FILE_LOCK_H_

#include <fcntl.h>
#include <unistd.h>

#include <cstdint>

namespace skua::os {

// `type` is F_RDLCK, F_WRLCK or F_UNLCK. With F_OFD_SETLKW as the command, it waits.
inline bool LockByte(int file, off_t byte, int16_t type, int command = F_OFD_SETLK) {
  struct flock range = {.l_type = type, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1};
  return TEMP_FAILURE_RETRY(fcntl(file, command, &range)) == 0;
}

}  // namespace skua::os

#endif  // SKUA_OS_FILE_LOCK_H_
