// Which sockets of a link are worth reading. It does not own them.
//
// Several sockets are watched by epoll, so an empty poll is one system call however many there are.
// A lone socket is read directly, and is watched only while its owner sleeps now and then, because
// the watch makes every arrival dearer.
//
// A link's only port may have a socket for each of several addresses. While just one of them has
// had traffic in the last second, that one counts as lone. The others are looked at about once a
// millisecond, and after each sleep that the lone one did not end.

#ifndef SKUA_UDP_SOCKET_SET_H_
#define SKUA_UDP_SOCKET_SET_H_

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "os/cpu.h"
#include "os/descriptor.h"
#include "udp/error_queue.h"
#include "udp/socket.h"

namespace skua::udp {

class SocketSet {
 public:
  using List = std::vector<std::unique_ptr<Socket>>;

  SocketSet(os::Descriptor epoll, ErrorQueue& errors) : epoll_(std::move(epoll)), errors_(errors) {}

  absl::Status Add(Socket& socket);
  void Remove(Socket& socket);

  // The sockets of the link's port, or null if it has several ports or none. The list is not
  // copied.
  void SetOnlyPort(const List* sockets);

  // Also watches a descriptor that is not one of the sockets. TakeNotice tells that it was
  // readable.
  absl::Status AddNotices(int descriptor);
  bool TakeNotice() { return noticed_ && std::exchange(noticed_, false); }

  // The sockets that may have arrivals, in an order that starves none.
  std::span<Socket* const> Poll() {
    if (lone_ == nullptr) return PollMany();
    if (lone_watch_polls_ != 0 && --lone_watch_polls_ == 0) Unwatch(*lone_);
    return {&lone_, 1};
  }

  // For after those are read. True if another Poll would give others; then false for a while.
  bool FindsMore(uint64_t ticks, bool idle) {
    // A busy link looks less often, so that a look seldom delays an arrival.
    const bool due =
        idle ? ticks - reviewed_ticks_ >= review_ticks_ || lone_watch_polls_ == kLoneWatchPolls - 1
             : ticks - reviewed_ticks_ >= 4 * review_ticks_;
    return due && Review(ticks);
  }

  // An answer may come to this socket.
  void Expect(Socket& socket) {
    if (lone_ != &socket && lone_ != nullptr) [[unlikely]] {
      socket.used_ticks = os::Ticks();
      ChooseLone(socket.used_ticks);
    }
  }

  void DrainErrors();

  // Makes descriptor() readable on an arrival. False if the kernel refuses.
  bool Arm();
  int descriptor() const { return epoll_.get(); }

 private:
  static constexpr size_t kMaxReady = 32;
  static constexpr uint32_t kLoneWatchPolls = 4096;

  std::span<Socket* const> PollMany();
  bool Review(uint64_t ticks);
  void ChooseLone(uint64_t ticks);
  bool Watch(int descriptor, Socket* socket);
  void Unwatch(Socket& socket);

  os::Descriptor epoll_;
  ErrorQueue& errors_;
  Socket* lone_ = nullptr;
  uint32_t lone_watch_polls_ = 0;  // Until the lone socket's watch ends. Zero: not watched.
  bool noticed_ = false;
  const uint64_t review_ticks_ = 1000 * os::RoughTicksPerMicrosecond();
  uint64_t reviewed_ticks_ = 0;
  const List* only_port_ = nullptr;
  size_t turn_ = 0;
  std::array<Socket*, kMaxReady> ready_{};
};

}  // namespace skua::udp

#endif  // SKUA_UDP_SOCKET_SET_H_
