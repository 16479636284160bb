// The error for a system call that failed.

#ifndef SKUA_OS_SYSTEM_ERROR_H_
#define SKUA_OS_SYSTEM_ERROR_H_

#include <cerrno>
#include <string>

#include "absl/status/status.h"

namespace skua::os {

// "cannot ACTION: reason"
inline absl::Status SystemError(const std::string& action, int error) {
  return absl::ErrnoToStatus(error,
                             "cannot " + action + (error == EMFILE ? " (raise ulimit -n)" : ""));
}

}  // namespace skua::os

#endif  // SKUA_OS_SYSTEM_ERROR_H_
