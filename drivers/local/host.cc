#include "local/host.h"

#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <cstddef>
#include <cstdio>
#include <optional>
#include <utility>
#include <vector>

#include "base/keyed_hash.h"
#include "local/line_resources.h"
#include "local/socket_line.h"
#include "os/descriptor.h"

namespace skua::local {
namespace {

using link::Attempt;
using Clock = std::chrono::steady_clock;

constexpr int kSocketType = SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC;
constexpr int kBacklog = 4096;

// By then the cookie of its handshake has expired.
constexpr std::chrono::seconds kLongestWait(30);

class DoorAddress {
 public:
  explicit DoorAddress(uint32_t door)
      : name_bytes_(std::snprintf(&address_.sun_path[1], sizeof address_.sun_path - 1,
                                  "skua-door-%08x", door)) {}

  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&address_); }
  socklen_t size() const { return offsetof(sockaddr_un, sun_path) + 1 + name_bytes_; }

 private:
  sockaddr_un address_ = {.sun_family = AF_UNIX};
  const int name_bytes_;
};

// Nothing if the other end is another user's.
std::optional<pid_t> PidOfOwnUser(const os::Descriptor& socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  if (getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) return std::nullopt;
  return peer.uid == geteuid() ? std::optional(peer.pid) : std::nullopt;
}

class Host final : public link::LocalHost {
 public:
  Host(int descriptor, const LogHook& log) : outer_(descriptor), resources_(log) {}

  uint32_t OpenDoor() override;
  Attempt Call(uint32_t door, size_t bytes, std::unique_ptr<link::Line>& line) override;
  link::Line* FindCaller(uint64_t ticket, size_t bytes) override;
  std::unique_ptr<link::Line> TakeCaller(uint64_t ticket) override;
  std::unique_ptr<link::Line> Loop(size_t bytes) override;
  link::Doorbell& doorbell() override { return resources_.doorbell(); }
  size_t TakeEvents(std::span<Event> events) override;

 private:
  // One that has come in, and whose confirmation has not.
  struct Caller {
    std::unique_ptr<SocketLine> line;
    Clock::time_point came;
    std::optional<uint64_t> ticket;
  };

  void LetCallersIn(size_t bytes);
  void ReviewCallers();
  std::vector<Caller>::iterator Find(uint64_t ticket) {
    return std::ranges::find(callers_, std::optional(ticket), &Caller::ticket);
  }

  const int outer_;
  LineResources resources_;
  os::Descriptor door_;
  uint32_t door_number_ = 0;
  std::vector<Caller> callers_;
};

uint32_t Host::OpenDoor() {
  if (!resources_.Open(outer_)) return 0;
  if (door_.valid()) return door_number_;
  os::Descriptor door(socket(AF_UNIX, kSocketType, 0));
  uint32_t number = 0;
  const auto bind_at_random = [&] {
    if (getentropy(&number, sizeof number) != 0) return false;
    number |= 1U;
    const DoorAddress address(number);
    return bind(door.get(), address.get(), address.size()) == 0;
  };
  bool is_bound = false;
  for (int attempt = 0; attempt < 2 && door.valid() && !is_bound; ++attempt)
    is_bound = bind_at_random();
  if (!is_bound || listen(door.get(), kBacklog) != 0) {
    resources_.OnFailure("listen on a Unix socket");
    return 0;
  }
  door_ = std::move(door);
  return door_number_ = number;
}

Attempt Host::Call(uint32_t door, size_t bytes, std::unique_ptr<link::Line>& line) {
  if (!resources_.Open(outer_)) return Attempt::kRefused;
  os::Descriptor ours(socket(AF_UNIX, kSocketType, 0));
  if (!ours.valid()) resources_.OnFailure("open a Unix socket");
  if (!ours.valid() || !resources_.Admits(ours)) return Attempt::kRefused;
  // A full door is emptied only by a confirmation, so that is not worth waiting for.
  const DoorAddress address(door);
  if (connect(ours.get(), address.get(), address.size()) != 0) return Attempt::kRefused;
  const std::optional<pid_t> pid = PidOfOwnUser(ours);
  if (!pid) return Attempt::kRefused;
  auto made = std::make_unique<SocketLine>(resources_, std::move(ours), *pid, bytes);
  if (!made->CreateMemory()) return Attempt::kRefused;
  line = std::move(made);
  return Attempt::kDone;
}

void Host::LetCallersIn(size_t bytes) {
  for (int i = 0; i < kBacklog; ++i) {
    os::Descriptor socket(accept4(door_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
    if (!socket.valid()) {
      if (errno != EAGAIN) resources_.OnFailure("accept on a Unix socket");
      return;
    }
    const std::optional<pid_t> pid = PidOfOwnUser(socket);
    if (!pid || !resources_.Admits(socket)) continue;
    callers_.push_back(
        {std::make_unique<SocketLine>(resources_, std::move(socket), *pid, bytes), Clock::now()});
  }
}

void Host::ReviewCallers() {
  const Clock::time_point now = Clock::now();
  for (Caller& caller : callers_) {
    link::Introduction introduction;
    const Attempt heard = caller.line->Hear(introduction);
    if (heard == Attempt::kDone) caller.ticket = introduction.ticket;
    if (heard == Attempt::kRefused || now - caller.came > kLongestWait) caller.line.reset();
  }
  std::erase_if(callers_, [](const Caller& caller) { return caller.line == nullptr; });
}

link::Line* Host::FindCaller(uint64_t ticket, size_t bytes) {
  if (Find(ticket) == callers_.end()) {
    LetCallersIn(bytes);
    ReviewCallers();
  }
  const auto caller = Find(ticket);
  return caller != callers_.end() ? caller->line.get() : nullptr;
}

std::unique_ptr<link::Line> Host::TakeCaller(uint64_t ticket) {
  const auto caller = Find(ticket);
  std::unique_ptr<link::Line> line = std::move(caller->line);
  callers_.erase(caller);
  return line;
}

std::unique_ptr<link::Line> Host::Loop(size_t bytes) {
  std::array<int, 2> ends{};
  if (!resources_.Open(outer_) || socketpair(AF_UNIX, kSocketType, 0, ends.data()) != 0) {
    return nullptr;
  }
  os::Descriptor ours(ends[0]);
  os::Descriptor other(ends[1]);
  if (!resources_.Admits(other)) return nullptr;
  auto line = std::make_unique<SocketLine>(resources_, std::move(ours), getpid(), bytes);
  if (!line->Loop(std::move(other))) return nullptr;
  return line;
}

size_t Host::TakeEvents(std::span<Event> events) {
  if (!callers_.empty() && Clock::now() - callers_.front().came > kLongestWait) ReviewCallers();
  std::array<epoll_event, 64> ready;
  const int found = epoll_wait(resources_.epoll(), ready.data(),
                               static_cast<int>(std::min(ready.size(), events.size())), 0);
  size_t count = 0;
  for (const epoll_event& event : std::span(ready).first(std::max(found, 0))) {
    auto& line = *static_cast<SocketLine*>(event.data.ptr);
    const bool hung_up = (event.events & (EPOLLRDHUP | EPOLLHUP | EPOLLERR)) != 0;
    hung_up ? line.StopWatching() : line.OnReadable();
    events[count++] = {line.owner(), hung_up};
  }
  return count;
}

uint64_t InodeOf(const char* path) {
  struct stat status {};
  return stat(path, &status) == 0 ? status.st_ino : 0;
}

}  // namespace

std::unique_ptr<link::LocalHost> OpenHost(int descriptor, const LogHook& log) {
  return std::make_unique<Host>(descriptor, log);
}

// With no /proc, more workers try each other's doors, and in vain.
uint64_t HostIdOfThisThread() {
  std::array<uint64_t, 4> boot{};
  const os::Descriptor file(open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC));
  if (read(file.get(), boot.data(), sizeof boot) < 0) boot = {};
  return base::KeyedHash({boot[0], boot[1]},
                         {boot[2], boot[3], geteuid(), InodeOf("/proc/thread-self/ns/net"),
                          InodeOf("/proc/thread-self/ns/user")}) |
         1U;
}

}  // namespace skua::local
