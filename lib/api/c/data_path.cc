// The C API's poll, completions and operations.

#include <new>
#include <string>

#include "api/c/boundary.h"

namespace skua::c {
namespace {

static_assert(SKUA_MAX_SHARDS == kMaxShards);
static_assert(SKUA_MAX_SEGMENTS == kMaxSegments && SKUA_MAX_INJECT_BYTES == kMaxInjectBytes &&
              SKUA_MAX_ARGUMENTS == kMaxArguments &&
              SKUA_INLINE_PAYLOAD_BYTES == kInlinePayloadBytes);
static_assert(SKUA_PRIORITY_LOW == static_cast<int>(Priority::kLow) &&
              SKUA_PRIORITY_URGENT == static_cast<int>(Priority::kUrgent));
static_assert(SKUA_ERROR_PROTOCOL == static_cast<int>(Error::kProtocol) &&
              SKUA_OPERATION_READ == static_cast<int>(Operation::kRead) &&
              SKUA_OPERATION_ACTIVE_MESSAGE == static_cast<int>(Operation::kActiveMessage) &&
              SKUA_OPERATION_REMOTE_WRITE == static_cast<int>(Operation::kRemoteWrite));

// Programs of the first release have arrays of these.
static_assert(sizeof(Completion) == 64 && sizeof(skua_completion) == 72);

skua_completion Convert(const Completion& completion) {
  return {.context = completion.context,
          .error = ToC(completion.error),
          .operation = static_cast<skua_operation>(completion.operation),
          .length = completion.length,
          .dropped = completion.dropped,
          .buffer = completion.buffer,
          .peer = ToC(completion.peer),
          .tag = completion.tag,
          .data = completion.data,
          .flags = (completion.tagged ? SKUA_COMPLETION_TAGGED : 0) |
                   (completion.has_data ? SKUA_COMPLETION_DATA : 0) |
                   (completion.may_have_run ? SKUA_COMPLETION_MAY_HAVE_RUN : 0)};
}

skua_message Convert(const ActiveMessage& message) {
  return {.size = sizeof(skua_message),
          .from = {ToC(message.from.address), message.from.connection},
          .arguments = message.arguments.data(),
          .argument_count = message.arguments.size(),
          .payload = message.pending != 0 ? nullptr : message.payload.data(),
          .length = message.length,
          .pending = message.pending,
          .priority = static_cast<int64_t>(message.priority),
          .key_id = message.key};
}

// `taken` sees each completion, after its place in the array.
template <typename Taken>
size_t TakeCompletions(Worker& worker, skua_completion* completions, size_t count, size_t size,
                       Taken taken) {
  auto* to = reinterpret_cast<std::byte*>(completions);
  size_t place = 0;
  for (Completion next; place < count && worker.TakeCompletions({&next, 1}) != 0; ++place) {
    if (size == sizeof(skua_completion)) [[likely]] {
      new (to) skua_completion(Convert(next));
    } else {
      const skua_completion converted = Convert(next);
      std::memset(to, 0, size);
      std::memcpy(to, &converted, std::min(size, sizeof converted));
    }
    taken(place, next);
    to += size;
  }
  return place;
}

// `start` also takes the SendOptions.
template <typename Start>
skua_error BeginSend(skua_endpoint* endpoint, const iovec* buffers, size_t count,
                     const skua_send_options* theirs, Start start) {
  skua_send_options given{};
  if (const skua_error error = ReadOptions(theirs, given); error != SKUA_OK) return error;
  if (given.flags >= uint64_t{2} * SKUA_SEND_FENCE) return SKUA_ERROR_UNSUPPORTED;
  if (!IsPriority(given.priority)) return SKUA_ERROR_INVALID_ARGUMENT;
  SendOptions options = {.context = given.context,
                         .inject = (given.flags & SKUA_SEND_INJECT) != 0,
                         .quiet = (given.flags & SKUA_SEND_QUIET) != 0,
                         .more = (given.flags & SKUA_SEND_MORE) != 0,
                         .fence = (given.flags & SKUA_SEND_FENCE) != 0,
                         .priority = static_cast<Priority>(given.priority)};
  if ((given.flags & SKUA_SEND_DATA) != 0) options.data = given.data;
  return Begin(endpoint, buffers, count,
               [&](Endpoint& on, Buffers all) { return start(on, all, options); });
}

// `start` also takes the ReceiveOptions.
template <typename Start>
skua_error BeginReceive(skua_endpoint* endpoint, const iovec* buffers, size_t count,
                        const skua_receive_options* theirs, Start start) {
  skua_receive_options given{};
  if (const skua_error error = ReadOptions(theirs, given); error != SKUA_OK) return error;
  if (given.flags > SKUA_RECEIVE_ENDS_WITH_SOURCE) return SKUA_ERROR_UNSUPPORTED;
  const ReceiveOptions options = {.context = given.context,
                                  .source = FromC(given.source),
                                  .ignore = given.ignore,
                                  .timeout = TimeoutFromC(given.timeout_ns),
                                  .ends_with_source = given.flags != 0};
  return Begin(endpoint, buffers, count,
               [&](Endpoint& on, Buffers all) { return start(on, all, options); });
}

}  // namespace

// GCC does not carry the header's visibility into a namespace.
#pragma GCC visibility push(default)
extern "C" {

// The calls of the small-message path are flattened, so that their options stay in registers.

[[gnu::flatten]] int skua_worker_poll(skua_worker* worker, size_t budget) {
  size_t work = 0;
  const skua_error error = Guard(*worker, [&] {
    work = worker->worker.Poll(budget);
    return SKUA_OK;
  });
  return error == SKUA_OK ? static_cast<int>(work) : -static_cast<int>(error);
}

skua_error skua_worker_flush(skua_worker* worker) {
  return Guard(*worker, [&] {
    worker->worker.Flush();
    return SKUA_OK;
  });
}

int skua_worker_descriptor(const skua_worker* worker) { return worker->worker.descriptor(); }

int64_t skua_worker_prepare_sleep(skua_worker* worker) {
  int64_t nanoseconds = 0;  // A failure is for the next poll to report.
  Guard(*worker, [&] {
    nanoseconds = worker->worker.PrepareSleep().count();
    return SKUA_OK;
  });
  return nanoseconds;
}

skua_error skua_worker_sleep(skua_worker* worker, int64_t nanoseconds) {
  return Guard(*worker, [&] {
    worker->worker.Sleep(std::chrono::nanoseconds(std::max<int64_t>(nanoseconds, 0)));
    return SKUA_OK;
  });
}

skua_error skua_worker_statistics(const skua_worker* worker,
                                  void (*visit)(void* user, const char* name, uint64_t value),
                                  void* user) {
  if (worker == nullptr || visit == nullptr) return SKUA_ERROR_INVALID_ARGUMENT;
  try {
    for (const Reading& statistic : worker->worker.Statistics()) {
      visit(user, std::string(statistic.name).c_str(), statistic.value);
    }
    return SKUA_OK;
  } catch (...) {
    return SKUA_ERROR_SYSTEM;
  }
}

[[gnu::flatten]] size_t skua_worker_completions(skua_worker* worker, skua_completion* completions,
                                                size_t count, size_t size) {
  return TakeCompletions(worker->worker, completions, count, size,
                         [](size_t, const Completion&) {});
}

size_t skua_worker_completions_with_keys(skua_worker* worker, skua_completion* completions,
                                         size_t count, size_t size, uint64_t* key_ids) {
  return TakeCompletions(worker->worker, completions, count, size,
                         [&](size_t place, const Completion& completion) {
                           if (key_ids != nullptr)
                             key_ids[place] = worker->worker.KeyOf(completion);
                         });
}

[[gnu::flatten]] skua_error skua_send(skua_endpoint* endpoint, skua_address peer,
                                      const iovec* buffers, size_t count,
                                      const skua_send_options* options) {
  return BeginSend(endpoint, buffers, count, options, [&](Endpoint& on, Buffers all, auto& how) {
    return on.Send(FromC(peer), all, how);
  });
}

[[gnu::flatten]] skua_error skua_send_tagged(skua_endpoint* endpoint, skua_address peer,
                                             uint64_t tag, const iovec* buffers, size_t count,
                                             const skua_send_options* options) {
  return BeginSend(endpoint, buffers, count, options, [&](Endpoint& on, Buffers all, auto& how) {
    return on.SendTagged(FromC(peer), tag, all, how);
  });
}

[[gnu::flatten]] skua_error skua_receive(skua_endpoint* endpoint, const iovec* buffers,
                                         size_t count, const skua_receive_options* options) {
  return BeginReceive(endpoint, buffers, count, options,
                      [](Endpoint& on, Buffers all, auto& how) { return on.Receive(all, how); });
}

[[gnu::flatten]] skua_error skua_receive_tagged(skua_endpoint* endpoint, uint64_t tag,
                                                const iovec* buffers, size_t count,
                                                const skua_receive_options* options) {
  return BeginReceive(endpoint, buffers, count, options, [&](Endpoint& on, Buffers all, auto& how) {
    return on.ReceiveTagged(tag, all, how);
  });
}

[[gnu::flatten]] skua_error skua_write(skua_endpoint* endpoint, skua_address peer, uint64_t key,
                                       uint64_t offset, const iovec* buffers, size_t count,
                                       const skua_send_options* options) {
  return BeginSend(endpoint, buffers, count, options, [&](Endpoint& on, Buffers all, auto& how) {
    return on.Write(FromC(peer), {key, offset}, all, how);
  });
}

skua_error skua_read(skua_endpoint* endpoint, skua_address peer, uint64_t key, uint64_t offset,
                     const iovec* buffers, size_t count, const skua_send_options* options) {
  return BeginSend(endpoint, buffers, count, options, [&](Endpoint& on, Buffers all, auto& how) {
    return on.Read(FromC(peer), {key, offset}, all, how);
  });
}

skua_error skua_cancel(skua_endpoint* endpoint, void* context) {
  return Begin(endpoint, nullptr, 0, [&](Endpoint& on, Buffers) {
    return on.Cancel(context) ? Error::kNone : Error::kNoMessage;
  });
}

skua_error skua_set_handler(skua_endpoint* endpoint, uint8_t id, skua_handler handler, void* user) {
  return Begin(endpoint, nullptr, 0, [&](Endpoint& on, Buffers) {
    const auto translate = [handler, user](const ActiveMessage& message) {
      const skua_message converted = Convert(message);
      handler(user, &converted);
    };
    on.SetHandler(id, handler == nullptr ? Handler() : Handler(translate));
    return Error::kNone;
  });
}

[[gnu::flatten]] skua_error skua_request(skua_endpoint* endpoint, skua_address peer,
                                         uint8_t handler, const uint64_t* arguments,
                                         size_t argument_count, const iovec* payload, size_t count,
                                         const skua_send_options* options) {
  if (arguments == nullptr && argument_count != 0) return SKUA_ERROR_INVALID_ARGUMENT;
  return BeginSend(endpoint, payload, count, options, [&](Endpoint& on, Buffers all, auto& how) {
    return on.Request(FromC(peer), handler, {arguments, argument_count}, all, how);
  });
}

[[gnu::flatten]] skua_error skua_reply(skua_endpoint* endpoint, skua_requester to, uint8_t handler,
                                       const uint64_t* arguments, size_t argument_count,
                                       const iovec* payload, size_t count,
                                       const skua_send_options* options) {
  if (arguments == nullptr && argument_count != 0) return SKUA_ERROR_INVALID_ARGUMENT;
  const Requester requester = {FromC(to.address), static_cast<uint32_t>(to.connection)};
  return BeginSend(endpoint, payload, count, options, [&](Endpoint& on, Buffers all, auto& how) {
    return on.Reply(requester, handler, {arguments, argument_count}, all, how);
  });
}

skua_error skua_pull(skua_endpoint* endpoint, uint64_t pending, const iovec* buffers, size_t count,
                     void* context) {
  return Begin(endpoint, buffers, count,
               [&](Endpoint& on, Buffers all) { return on.Pull(pending, all, context); });
}

}  // extern "C"
#pragma GCC visibility pop

}  // namespace skua::c
