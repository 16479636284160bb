// The C API's calls, groups, watches and waits for room.

#include "absl/container/inlined_vector.h"
#include "api/c/boundary.h"

namespace skua::c {
namespace {

static_assert(SKUA_MAX_GROUP_MEMBERS == kMaxGroupMembers && SKUA_HANDLER_THREW == kHandlerThrew);
static_assert(SKUA_ERROR_DEADLINE == static_cast<int>(Error::kDeadline) &&
              SKUA_ERROR_CALL_FAILED == static_cast<int>(Error::kCallFailed) &&
              SKUA_ERROR_OVERLOADED == static_cast<int>(Error::kOverloaded) &&
              SKUA_ERROR_PEER_TOO_OLD == static_cast<int>(Error::kPeerTooOld) &&
              SKUA_ERROR_NO_QUORUM == static_cast<int>(Error::kNoQuorum) &&
              SKUA_ERROR_IN_PROGRESS == static_cast<int>(Error::kInProgress));
static_assert(SKUA_OPERATION_CALL == static_cast<int>(Operation::kCall) &&
              SKUA_OPERATION_GROUP == static_cast<int>(Operation::kGroup) &&
              SKUA_OPERATION_ROOM == static_cast<int>(Operation::kRoom));

// A group writes its outcomes straight into the caller's bytes.
static_assert(sizeof(Error) == sizeof *skua_group_options().outcomes);

// `start` takes the endpoint, the members, the buffers and the GroupOptions.
template <typename Start>
skua_error BeginGroup(skua_endpoint* endpoint, const skua_address* peers, size_t peer_count,
                      const iovec* buffers, size_t count, const skua_group_options* theirs,
                      Start start) {
  skua_group_options given{};
  if (const skua_error error = ReadOptions(theirs, given); error != SKUA_OK) return error;
  if (peers == nullptr || !IsPriority(given.priority)) return SKUA_ERROR_INVALID_ARGUMENT;
  if (peer_count > kMaxGroupMembers) return SKUA_ERROR_TOO_LARGE;
  const GroupOptions options = {
      .context = given.context,
      .timeout = TimeoutFromC(given.timeout_ns),
      .priority = static_cast<Priority>(given.priority),
      .quorum = given.quorum,
      .outcomes = {reinterpret_cast<Error*>(given.outcomes),
                   given.outcomes == nullptr ? 0 : peer_count},
      .answers = {given.answers, given.answers == nullptr ? 0 : peer_count}};
  return Begin(endpoint, buffers, count, [&](Endpoint& on, Buffers all) {
    absl::InlinedVector<Address, 16> members(peer_count);
    std::transform(peers, peers + peer_count, members.begin(), FromC);
    return start(on, std::span<const Address>(members), all, options);
  });
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

skua_error skua_call(skua_endpoint* endpoint, skua_address server, uint8_t handler,
                     const iovec* request, size_t count, void* answer, size_t capacity,
                     const skua_call_options* options) {
  skua_call_options given{};
  if (const skua_error error = ReadOptions(options, given); error != SKUA_OK) return error;
  if (!IsPriority(given.priority) || (answer == nullptr && capacity != 0)) {
    return SKUA_ERROR_INVALID_ARGUMENT;
  }
  return Begin(endpoint, request, count, [&](Endpoint& on, Buffers all) {
    return on.Call(FromC(server), handler, all, {static_cast<std::byte*>(answer), capacity},
                   {.context = given.context,
                    .timeout = TimeoutFromC(given.timeout_ns),
                    .priority = static_cast<Priority>(given.priority)});
  });
}

skua_error skua_serve(skua_endpoint* endpoint, uint8_t id, skua_call_handler handler, void* user,
                      const skua_serve_options* options) {
  skua_serve_options given{};
  if (const skua_error error = ReadOptions(options, given); error != SKUA_OK) return error;
  ServeOptions limits;
  Override(limits.max_open, given.max_open);
  Override(limits.max_request_bytes, given.max_request_bytes);
  const auto translate = [handler, user](const IncomingCall& call) {
    const skua_incoming_call converted = {.size = sizeof converted,
                                          .id = static_cast<uint64_t>(call.id),
                                          .peer = ToC(call.peer),
                                          .request = call.request.data(),
                                          .length = call.request.size(),
                                          .key_id = call.key};
    handler(user, &converted);
  };
  return Begin(endpoint, nullptr, 0, [&](Endpoint& on, Buffers) {
    on.Serve(id, handler == nullptr ? CallHandler() : CallHandler(translate), limits);
    return Error::kNone;
  });
}

skua_error skua_answer(skua_endpoint* endpoint, uint64_t call, const iovec* answer, size_t count,
                       uint32_t failure) {
  return Begin(endpoint, answer, count,
               [&](Endpoint& on, Buffers all) { return on.Answer(CallId{call}, all, failure); });
}

skua_error skua_shed(skua_endpoint* endpoint, uint64_t call) {
  return Begin(endpoint, nullptr, 0, [&](Endpoint& on, Buffers) { return on.Shed(CallId{call}); });
}

int64_t skua_time_left(const skua_endpoint* endpoint, uint64_t call) {
  int64_t nanoseconds = 0;
  Guard(endpoint->owner, [&] {
    nanoseconds = endpoint->endpoint.TimeLeft(CallId{call}).count();
    return SKUA_OK;
  });
  return nanoseconds > 0 ? nanoseconds : -1;
}

skua_error skua_send_to_group(skua_endpoint* endpoint, const skua_address* peers, size_t peer_count,
                              uint64_t tag, const iovec* buffers, size_t count,
                              const skua_group_options* options) {
  return BeginGroup(endpoint, peers, peer_count, buffers, count, options,
                    [&](Endpoint& on, auto members, Buffers all, auto& how) {
                      return on.SendToGroup(members, tag, all, how);
                    });
}

skua_error skua_call_group(skua_endpoint* endpoint, const skua_address* peers, size_t peer_count,
                           uint8_t handler, const iovec* request, size_t count,
                           const skua_group_options* options) {
  return BeginGroup(endpoint, peers, peer_count, request, count, options,
                    [&](Endpoint& on, auto members, Buffers all, auto& how) {
                      return on.CallGroup(members, handler, all, how);
                    });
}

skua_error skua_watch(skua_endpoint* endpoint, skua_address peer, int64_t within_ns) {
  return Begin(endpoint, nullptr, 0, [&](Endpoint& on, Buffers) {
    return on.Watch(FromC(peer), std::chrono::nanoseconds(within_ns));
  });
}

skua_error skua_unwatch(skua_endpoint* endpoint, skua_address peer) {
  return Begin(endpoint, nullptr, 0, [&](Endpoint& on, Buffers) {
    on.Unwatch(FromC(peer));
    return Error::kNone;
  });
}

skua_error skua_await_room(skua_endpoint* endpoint, skua_address peer, int64_t priority,
                           void* context) {
  if (!IsPriority(priority)) return SKUA_ERROR_INVALID_ARGUMENT;
  return Begin(endpoint, nullptr, 0, [&](Endpoint& on, Buffers) {
    return on.AwaitRoom(FromC(peer), context, static_cast<Priority>(priority));
  });
}

}  // extern "C"
#pragma GCC visibility pop

}  // namespace skua::c
