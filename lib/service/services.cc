#include "service/services.h"

#include "base/best_effort.h"

namespace skua::service {

Services::Services(Reactor& reactor, message::Endpoint& endpoint)
    : endpoint_(endpoint),
      caller_(reactor, endpoint),
      callee_(reactor, endpoint),
      groups_(reactor, endpoint, caller_),
      liveness_(reactor, endpoint),
      room_waiters_(reactor, endpoint) {
  endpoint.SetWatcher(this);
  reactor.Add(*this);
}

bool Services::Cancel(void* context) {
  return caller_.Cancel(context) || groups_.Cancel(context) || room_waiters_.Cancel(context);
}

void Services::Stop() {
  base::List<Chore>::Remove(*this);
  endpoint_.SetWatcher(nullptr);
  callee_.StopServing();
  liveness_.Clear();
  groups_.OnClosing();
  base::BestEffort([this] {
    caller_.CancelAll();
    room_waiters_.CancelAll();
  });
  caller_.Stop();
}

size_t Services::size() const {
  return caller_.size() + callee_.size() + groups_.size() + room_waiters_.size();
}

bool Services::HasWork(bool thorough) {
  if (SKUA_UNLIKELY(room_waiters_.size() != 0)) return ReviewRoom(thorough);
  return caller_.has_work() || callee_.has_work();
}

// The rest of HasWork, apart so that the usual case needs no frame.
[[gnu::noinline]] bool Services::ReviewRoom(bool thorough) {
  if (caller_.size() < kMaxOpenCalls) room_waiters_.Review(thorough);
  return caller_.has_work() || callee_.has_work();
}

void Services::Work(base::Time /*now*/) {
  caller_.Work();
  callee_.Work();
}

bool Services::OnPeerEvent(PeerEvent& event, base::List<message::Pin>& pins) {
  if (!event.up) caller_.OnPeerDown(event, pins);
  return liveness_.OnPeerEvent(event);
}

}  // namespace skua::service
