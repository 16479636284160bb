// Calls as active messages. See "Calls" in doc/wire.md.

#ifndef SKUA_SERVICE_CALL_FORMAT_H_
#define SKUA_SERVICE_CALL_FORMAT_H_

#include <skua/types.h>

#include <cstdint>

#include "message/receive/active_messages.h"

namespace skua::service {

// Its arguments are the caller's handle and, unless it succeeded, a verdict.
inline constexpr uint16_t kAnswerHandler = message::kFirstOwnHandler + 1;

// Its arguments are the caller's handle, the caller's time and, with a deadline, the timeout.
constexpr uint16_t RequestHandler(uint8_t id) { return message::kFirstCallHandler + id; }

constexpr uint64_t Verdict(Error error, uint32_t failure = 0) {
  return static_cast<uint8_t>(error) | uint64_t{failure} << 32U;
}
constexpr Error ErrorOf(uint64_t verdict) { return static_cast<Error>(verdict & 0xffU); }
constexpr uint32_t FailureOf(uint64_t verdict) { return static_cast<uint32_t>(verdict >> 32U); }

// A verdict with this bit says that the handler never saw the call, or gave it back untouched.
inline constexpr uint64_t kNotRun = 0x100;

// Engine operations carry handles as their context, since a completion may outlive its object.
inline void* AsContext(uint64_t handle) {
  return reinterpret_cast<void*>(handle);  // NOLINT(performance-no-int-to-ptr)
}
inline uint64_t AsHandle(void* context) { return reinterpret_cast<uint64_t>(context); }

}  // namespace skua::service

#endif  // SKUA_SERVICE_CALL_FORMAT_H_
