#include "udp/socket_set.h"

#include <sys/epoll.h>

#include <cerrno>

namespace skua::udp {

absl::Status SocketSet::Add(Socket socket) {
  auto added = std::make_unique<Socket>(std::move(socket));
  if (!sockets_.empty() && (!Arm() || !Watch(*added))) {
    return absl::ErrnoToStatus(errno, "cannot watch a socket (see fs.epoll.max_user_watches)");
  }
  Socket& kept = *added;
  sockets_.try_emplace(kept.port, std::move(added));
  lone_ = sockets_.size() == 1 ? &kept : nullptr;
  // Someone may be asleep on the descriptor already.
  if (lone_ != nullptr) lone_watch_polls_ = Watch(kept) ? kLoneWatchPolls : 0;
  return absl::OkStatus();
}

void SocketSet::Remove(uint16_t port) {
  Socket* socket = Find(port);
  if (socket == nullptr) return;
  // Closing would not end the watch while a forked child has the socket too.
  Unwatch(*socket);
  sockets_.erase(port);
  lone_ = sockets_.size() == 1 ? sockets_.begin()->second.get() : nullptr;
  lone_watch_polls_ = kLoneWatchPolls;
}

bool SocketSet::Arm() {
  if (lone_ != nullptr && lone_watch_polls_ == 0 && !Watch(*lone_)) return false;
  lone_watch_polls_ = kLoneWatchPolls;
  return true;
}

std::span<Socket* const> SocketSet::PollMany() {
  if (sockets_.empty()) return {};
  std::array<epoll_event, kMaxReady> events;
  const int found = epoll_wait(epoll_.get(), events.data(), events.size(), 0);
  if (found <= 0) return {};
  const auto count = static_cast<size_t>(found);
  ++turn_;
  for (size_t i = 0; i < count; ++i) {
    ready_[i] = static_cast<Socket*>(events[(i + turn_) % count].data.ptr);
  }
  return {ready_.data(), count};
}

bool SocketSet::Watch(Socket& socket) {
  epoll_event event{.events = EPOLLIN, .data = {.ptr = &socket}};
  return epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, socket.descriptor.get(), &event) == 0;
}

void SocketSet::Unwatch(Socket& socket) {
  epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, socket.descriptor.get(), nullptr);
}

}  // namespace skua::udp
