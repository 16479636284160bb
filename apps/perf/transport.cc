#include "perf/transport.h"

#include <netinet/in.h>
#include <sched.h>

#include <cstring>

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

absl::Status AskWhetherServed(const absl::Status& status, const std::string& server) {
  if (!absl::IsDeadlineExceeded(status) && !absl::IsUnavailable(status)) return status;
  return absl::UnavailableError(std::string(status.message()) +
                                ". Is `skua-perf serve` running at " + server +
                                ", on a device that reaches this one?");
}

std::string DescribeName(const std::string& name) {
  sockaddr_in socket = {};
  name.copy(reinterpret_cast<char*>(&socket), sizeof(socket));
  if (socket.sin_family != AF_INET) return name.substr(0, name.find('\0'));
  return Address::FromIpv4(ntohl(socket.sin_addr.s_addr), ntohs(socket.sin_port)).ToString();
}

}  // namespace skua::perf
