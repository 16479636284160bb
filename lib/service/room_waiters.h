// Those who want to hear when a peer's queue has room again.
//
// A poll looks at a few of them in turn, so that its cost does not grow with their number, and the
// last look before a sleep at all.

#ifndef SKUA_SERVICE_ROOM_WAITERS_H_
#define SKUA_SERVICE_ROOM_WAITERS_H_

#include <algorithm>
#include <cstddef>
#include <vector>

#include "message/endpoint.h"
#include "service/reactor.h"

namespace skua::service {

class RoomWaiters {
 public:
  static constexpr size_t kMost = size_t{1} << 20U;

  RoomWaiters(Reactor& reactor, message::Endpoint& endpoint)
      : reactor_(reactor), endpoint_(endpoint) {}

  Error Add(Address peer, Priority priority, void* context) {
    if (!endpoint_.CanCall(peer) || message::RankOf(priority) >= message::kPriorities) {
      return Error::kInvalidArgument;
    }
    if (waiters_.size() >= kMost) return Error::kAgain;
    waiters_.push_back({peer, context, priority});
    return Error::kNone;
  }

  bool Cancel(void* context) {
    const auto found = std::ranges::find(waiters_, context, &Waiter::context);
    if (found == waiters_.end()) return false;
    End(found - waiters_.begin(), Error::kCanceled);
    return true;
  }

  void CancelAll() {
    while (!waiters_.empty()) End(0, Error::kCanceled);
  }

  void Review(bool all) {
    constexpr size_t kEachPoll = 16;
    const size_t before = waiters_.size();
    for (size_t looks = all ? 2 * before : std::min(before, kEachPoll);
         looks != 0 && !waiters_.empty(); --looks) {
      if (next_ >= waiters_.size()) next_ = 0;
      const Waiter& waiter = waiters_[next_];
      endpoint_.HasRoom(waiter.peer, waiter.priority) ? End(next_, Error::kNone) : void(++next_);
    }
  }

  size_t size() const { return waiters_.size(); }

 private:
  struct Waiter {
    Address peer;
    void* context;
    Priority priority;
  };

  void End(size_t index, Error error) {
    reactor_.completions().Append() = {.context = waiters_[index].context,
                                       .peer = waiters_[index].peer,
                                       .operation = Operation::kRoom,
                                       .error = error};
    waiters_[index] = waiters_.back();
    waiters_.pop_back();
  }

  Reactor& reactor_;
  message::Endpoint& endpoint_;
  std::vector<Waiter> waiters_;
  size_t next_ = 0;
};

}  // namespace skua::service

#endif  // SKUA_SERVICE_ROOM_WAITERS_H_
