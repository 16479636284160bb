// What every entry point of the C API does at the boundary: it converts values and stops
// exceptions. The handles are the C++ objects and nothing else of note.

#ifndef SKUA_API_C_BOUNDARY_H_
#define SKUA_API_C_BOUNDARY_H_

#include <skua/skua.h>
#include <skua/worker.h>

#include <atomic>
#include <chrono>
#include <memory>

#include "api/c/options.h"
#include "base/host_table.h"

struct skua_worker {
  skua::Worker worker;
  size_t dependants = 0;  // Its open endpoints and regions.

  // An exception left the engine half way through a step, so nothing may run it again. That
  // includes destructors: the objects of a failed worker are abandoned when they are closed.
  bool failed = false;

  // Tells its mailboxes, if it has any, what its destructor would have.
  std::shared_ptr<std::atomic<bool>> abandoned;
};

struct skua_endpoint {
  skua_worker& owner;
  skua::Endpoint endpoint;
  const skua::PeerEvent* event = nullptr;  // While its peer hook runs.
};

struct skua_region {
  skua_worker& owner;
  skua::Region region;
};

namespace skua::c {

inline skua_error ToC(Error error) { return static_cast<skua_error>(error); }
inline skua_address ToC(Address address) { return address.key(); }
inline Address FromC(skua_address address) { return base::AddressFromKey(address); }

inline bool IsPriority(int64_t priority) {
  return priority >= SKUA_PRIORITY_LOW && priority <= SKUA_PRIORITY_URGENT;
}

inline std::chrono::nanoseconds TimeoutFromC(int64_t timeout_ns) {
  return timeout_ns == 0 ? kNoTimeout : std::chrono::nanoseconds(timeout_ns);
}

// Runs `call`, which returns a skua_error, on a worker that has not failed.
template <typename Call>
skua_error Guard(skua_worker& worker, Call call) noexcept {
  if (worker.failed) [[unlikely]] {
    return SKUA_ERROR_FATAL;
  }
  try {
    return call();
  } catch (...) {
    worker.failed = true;
    return SKUA_ERROR_FATAL;
  }
}

// `start` takes the endpoint and the buffers, and returns an Error.
template <typename Start>
skua_error Begin(skua_endpoint* endpoint, const iovec* buffers, size_t count, Start start) {
  if (endpoint == nullptr || (buffers == nullptr && count != 0)) return SKUA_ERROR_INVALID_ARGUMENT;
  return Guard(endpoint->owner,
               [&] { return ToC(start(endpoint->endpoint, Buffers(buffers, count))); });
}

}  // namespace skua::c

#endif  // SKUA_API_C_BOUNDARY_H_
