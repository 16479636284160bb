// The error for a system call that failed.

#ifndef SKUA_OS_SYSTEM_ERROR_H_
#define SKUA_OS_SYSTEM_ERROR_H_

#include <cerrno>
#include <string>

#include "absl/status/status.h"

namespace skua::os {

// "cannot ACTION: reason"
inline absl::Status SystemError(const std::string& action, int error) {
  const char* cure = error == EMFILE   ? " (out of descriptors; raise ulimit -n)"
                     : error == ENFILE ? " (the system is out of descriptors; raise fs.file-max)"
                                       : "";
  return absl::ErrnoToStatus(error, "cannot " + action + cure);
}

}  // namespace skua::os

#endif  // SKUA_OS_SYSTEM_ERROR_H_
