#include "udp/socket_set.h"

#include <sys/epoll.h>

#include <algorithm>
#include <cerrno>

#include "os/system_error.h"

namespace skua::udp {
namespace {

absl::Status WatchError(int error) {
  return os::SystemError(
      error == ENOSPC ? "watch a socket (raise fs.epoll.max_user_watches)" : "watch a socket",
      error);
}

}  // namespace

absl::Status SocketSet::Add(Socket& socket) {
  // Someone may be asleep on the descriptor already.
  return Arm() && Watch(socket.descriptor.get(), &socket) ? absl::OkStatus() : WatchError(errno);
}

void SocketSet::Remove(Socket& socket) {
  // Closing would not end the watch while a forked child has the socket too.
  Unwatch(socket);
  if (lone_ == &socket) lone_ = nullptr;
}

void SocketSet::SetOnlyPort(const List* sockets) {
  only_port_ = sockets;
  ChooseLone(os::Ticks());
}

absl::Status SocketSet::AddNotices(int descriptor) {
  return Watch(descriptor, nullptr) ? absl::OkStatus() : WatchError(errno);
}

void SocketSet::DrainErrors() {
  if (lone_ != nullptr) errors_.Drain(*lone_);
  PollMany();
}

bool SocketSet::Arm() {
  if (lone_ != nullptr && lone_watch_polls_ == 0 && !Watch(lone_->descriptor.get(), lone_)) {
    return false;
  }
  lone_watch_polls_ = kLoneWatchPolls;
  return true;
}

std::span<Socket* const> SocketSet::PollMany() {
  std::array<epoll_event, kMaxReady> events;
  const int found = epoll_wait(epoll_.get(), events.data(), events.size(), 0);
  if (found <= 0) return {};
  size_t count = 0;
  ++turn_;
  for (int i = 0; i < found; ++i) {
    const epoll_event& event = events[(i + turn_) % found];
    auto* socket = static_cast<Socket*>(event.data.ptr);
    if (socket == nullptr) [[unlikely]] {
      noticed_ = true;
      continue;
    }
    if ((event.events & EPOLLERR) != 0) [[unlikely]] {
      errors_.Drain(*socket);
    }
    ready_[count++] = socket;
  }
  return {ready_.data(), count};
}

bool SocketSet::Review(uint64_t ticks) {
  reviewed_ticks_ = ticks;
  if (lone_watch_polls_ == kLoneWatchPolls - 1) --lone_watch_polls_;
  const Socket* const was_lone = lone_;
  if (was_lone != nullptr) {
    for (Socket* socket : PollMany()) socket->used_ticks = ticks;
  }
  ChooseLone(ticks);
  if (was_lone == nullptr || lone_ == was_lone) return false;
  lone_watch_polls_ = kLoneWatchPolls - 2;  // The next Poll does not follow a sleep.
  return true;
}

void SocketSet::ChooseLone(uint64_t ticks) {
  const auto in_use = [&](const std::unique_ptr<Socket>& socket) {
    return socket->used_ticks != 0 && ticks - socket->used_ticks < 1000 * review_ticks_;
  };
  Socket* next = nullptr;
  if (only_port_ != nullptr) {
    const auto count = std::ranges::count_if(*only_port_, in_use);
    if (count == 0) next = lone_ != nullptr ? lone_ : only_port_->front().get();
    if (count == 1) next = std::ranges::find_if(*only_port_, in_use)->get();
  }
  if (next != lone_ && Arm()) lone_ = next;
}

bool SocketSet::Watch(int descriptor, Socket* socket) {
  epoll_event event{.events = EPOLLIN, .data = {.ptr = socket}};
  return epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, descriptor, &event) == 0;
}

void SocketSet::Unwatch(Socket& socket) {
  epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, socket.descriptor.get(), nullptr);
}

}  // namespace skua::udp
