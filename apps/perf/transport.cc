#include "perf/transport.h"

#include <sched.h>

#include "common/keys.h"

namespace skua::perf {

absl::Status Transport::AddReceives(uint32_t endpoint, size_t count, size_t bytes) {
  // An odd number of cache lines apart, so that the buffers do not all share a few cache sets.
  const size_t stride = ((bytes / 64 + 1) | 1U) * 64;
  absl::StatusOr<Mapping> memory = Mapping::Make(count * stride);
  if (!memory.ok()) return memory.status();
  for (size_t index = 0; index < count; ++index) {
    Task& receive = NewTask(Role::kReceive, bytes > kSmallBytes ? Header::kLargeBit : 0,
                            {.endpoint = endpoint});
    receive.buffer = memory->bytes().subspan(index * stride, bytes);
    Repost(receive);
  }
  receive_memory_.push_back(*std::move(memory));
  return absl::OkStatus();
}

absl::Status Transport::ServeCalls(uint32_t /*endpoint*/) {
  return absl::UnimplementedError("calls need Skua's own API: start it with no --provider");
}

bool Transport::Call(Route /*route*/, const OutgoingCall& /*call*/) {
  Fail("calls need Skua's own API: leave out --provider");
  return true;
}

void Transport::Poll(Listener& listener) {
  constexpr unsigned kPollsBeforeYield = 2048;
  if (Progress(listener)) {
    idle_polls_ = 0;
  } else if (++idle_polls_ % kPollsBeforeYield == 0) {
    sched_yield();
  }
  while (!unposted_.empty() && PostReceive(*unposted_.back())) unposted_.pop_back();
  if (!failure_.empty()) listener.OnFailure(std::exchange(failure_, {}));
}

Transport::Task& Transport::NewTask(Role role, uint64_t tag, Route route) {
  if (free_tasks_.empty()) free_tasks_.push_back(&tasks_.emplace_back());
  Task& task = *free_tasks_.back();
  free_tasks_.pop_back();
  task.role = role;
  task.tag = tag;
  task.route = route;
  return task;
}

void Transport::Fail(const std::string& cause) {
  if (failure_.empty()) failure_ = cause;
}

absl::Status Transport::GiveUp(Route route, const std::string& symptom) {
  const std::string trouble = FindTrouble(route, std::chrono::milliseconds(500));
  return absl::DeadlineExceededError(trouble.empty() ? symptom : symptom + ": " + trouble);
}

absl::Status AskWhetherServed(const absl::Status& status, const std::string& server) {
  if (!absl::IsDeadlineExceeded(status) && !absl::IsUnavailable(status)) return status;
  // With any other cause, it makes no difference whether it runs.
  if (apps::IsAboutKeys(std::string(status.message())))
    return absl::UnavailableError(status.message());
  for (const char* cause : {"no route to", "forbids packets", "the endpoint has no", "path MTU"}) {
    if (status.message().find(cause) != absl::string_view::npos)
      return absl::UnavailableError(status.message());
  }
  return absl::UnavailableError(std::string(status.message()) +
                                ". Is `skua-perf serve` running at " + server +
                                ", on a device that reaches this one?");
}

}  // namespace skua::perf
