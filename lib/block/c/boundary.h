// What the entry points of both sides share.

#ifndef SKUA_BLOCK_C_BOUNDARY_H_
#define SKUA_BLOCK_C_BOUNDARY_H_

#include <skua/blk.h>
#include <skua/worker.h>

#include <algorithm>
#include <climits>
#include <string>

#include "api/c/options.h"

namespace skua::block {

template <typename Options>
WorkerOptions WorkerOptionsOf(const Options& given, const Settings& defaults = {}) {
  WorkerOptions options = {.device = given.device != nullptr ? given.device : "",
                           .settings = defaults};
  c::Override(options.settings.peer_timeout, given.peer_timeout_ms);
  c::Override(options.settings.keepalive, given.keepalive_ms);
  if (given.log != nullptr) {
    options.log = [log = given.log, user = given.log_user](LogLevel level, std::string_view line) {
      log(user, static_cast<skua_log_level>(level), std::string(line).c_str());
    };
  }
  return options;
}

// After an exception nothing may run the handle again, not even its destructor.
template <typename Handle, typename Body>
skua_error Guard(Handle* handle, Body body) noexcept {
  if (handle == nullptr) return SKUA_ERROR_INVALID_ARGUMENT;
  if (handle->failed) return SKUA_ERROR_FATAL;
  try {
    return body();
  } catch (...) {
    handle->failed = true;
    return SKUA_ERROR_FATAL;
  }
}

// The same for what must not be called from a callback.
template <typename Handle, typename Body>
skua_error GuardOutsidePoll(Handle* handle, Body body) noexcept {
  return Guard(handle, [&] {
    if (handle->is_polling) return SKUA_ERROR_INVALID_ARGUMENT;
    handle->is_polling = true;
    const skua_error error = body();
    handle->is_polling = false;
    return error;
  });
}

template <typename Handle>
int Poll(Handle* handle) noexcept {
  size_t work = 0;
  const skua_error error = GuardOutsidePoll(handle, [&] {
    work = handle->Poll();
    return SKUA_OK;
  });
  return error == SKUA_OK ? static_cast<int>(std::min<size_t>(work, INT_MAX)) : -error;
}

template <typename Handle>
int64_t PrepareSleep(Handle* handle) noexcept {
  int64_t nanoseconds = 0;
  GuardOutsidePoll(handle, [&] {
    nanoseconds = handle->PrepareSleep().count();
    return SKUA_OK;
  });
  return nanoseconds;
}

}  // namespace skua::block

#endif  // SKUA_BLOCK_C_BOUNDARY_H_
