// The sockets of one link, by port, and which of them are worth reading.
//
// Several sockets are watched by epoll, so an empty poll is one system call however many there are.
// A lone socket is read directly, and is watched only while its owner sleeps now and then, because
// the watch makes every arrival dearer.

#ifndef SKUA_UDP_SOCKET_SET_H_
#define SKUA_UDP_SOCKET_SET_H_

#include <array>
#include <cstdint>
#include <memory>
#include <span>

#include "absl/status/status.h"
#include "base/hash_table.h"
#include "os/descriptor.h"
#include "udp/socket.h"

namespace skua::udp {

class SocketSet {
 public:
  explicit SocketSet(os::Descriptor epoll) : epoll_(std::move(epoll)) {}

  absl::Status Add(Socket socket);
  void Remove(uint16_t port);

  // Null if the port is not bound.
  Socket* Find(uint16_t port) const {
    if (lone_ != nullptr) return lone_->port == port ? lone_ : nullptr;
    const auto found = sockets_.find(port);
    return found == sockets_.end() ? nullptr : found->second.get();
  }

  // The sockets that may have arrivals, in an order that starves none.
  std::span<Socket* const> Poll() {
    if (lone_ == nullptr) return PollMany();
    if (lone_watch_polls_ != 0 && --lone_watch_polls_ == 0) Unwatch(*lone_);
    return {&lone_, 1};
  }

  // Makes descriptor() readable on an arrival. False if the kernel refuses.
  bool Arm();
  int descriptor() const { return epoll_.get(); }

 private:
  static constexpr size_t kMaxReady = 32;
  static constexpr uint32_t kLoneWatchPolls = 4096;

  std::span<Socket* const> PollMany();
  bool Watch(Socket& socket);
  void Unwatch(Socket& socket);

  os::Descriptor epoll_;
  base::HashMap<uint16_t, std::unique_ptr<Socket>> sockets_;
  Socket* lone_ = nullptr;
  uint32_t lone_watch_polls_ = 0;  // Until the lone socket's watch ends. Zero: not watched.
  size_t turn_ = 0;
  std::array<Socket*, kMaxReady> ready_{};
};

}  // namespace skua::udp

#endif  // SKUA_UDP_SOCKET_SET_H_
