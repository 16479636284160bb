// The vocabulary of calls, groups, timers and mailboxes. <skua/worker.h> has their functions.

#ifndef SKUA_CALLS_H_
#define SKUA_CALLS_H_

#include <skua/address.h>
#include <skua/types.h>
#include <sys/uio.h>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>

namespace skua {

inline constexpr std::chrono::nanoseconds kNoTimeout = std::chrono::nanoseconds::max();
inline constexpr size_t kMaxGroupMembers = 65'536;

// Never zero. One that has ended names nothing.
enum class CallId : uint64_t {};
enum class TimerId : uint64_t {};

struct CallOptions {
  void* context = nullptr;                        // Comes back in the completion.
  std::chrono::nanoseconds timeout = kNoTimeout;  // From now until its deadline.
  Priority priority = Priority::kNormal;          // Of the answer too.
};

// What a server's handler sees. The request dies when the handler returns, and the id does not.
struct IncomingCall {
  CallId id{};
  Address peer;
  std::span<const std::byte> request;
  KeyId key = 0;  // That the caller has shown that it has.
};

// Runs inside the poll, under the same rules as a Handler. Each call must be answered or shed
// once, now or later. If the handler throws before that, the call fails with kHandlerThrew.
using CallHandler = std::function<void(const IncomingCall&)>;
inline constexpr uint32_t kHandlerThrew = UINT32_MAX;

// For one handler. The handler never sees a call beyond either limit. That is shed, or fails with
// kTooLarge if it could never fit. A caller is also shed while 256 MiB of its answers wait.
struct ServeOptions {
  size_t max_open = 65'536;  // Calls that have no answer yet.
  // Of one request, and of all that are being fetched at once, as those over 1 KiB may have to be.
  size_t max_request_bytes = size_t{4} << 30U;
};

struct GroupOptions {
  void* context = nullptr;
  std::chrono::nanoseconds timeout = kNoTimeout;  // For each member, also after a quorum.
  Priority priority = Priority::kNormal;

  // It completes as soon as this many members have succeeded, or cannot. Zero waits for the
  // outcome of each, and needs all to succeed.
  size_t quorum = 0;

  // Empty, or one for each member. It is Skua's until the completion.
  std::span<Error> outcomes;

  // The same for the answers of a call: each is a member's room, and its length becomes that of
  // what was placed. With none, the answers are dropped.
  std::span<iovec> answers;
};

}  // namespace skua

#endif  // SKUA_CALLS_H_
