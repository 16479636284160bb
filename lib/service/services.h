// The services of one endpoint, joined to it and to its worker's Reactor.
//
// To close: call Stop, then close the endpoint, and then destroy this.

#ifndef SKUA_SERVICE_SERVICES_H_
#define SKUA_SERVICE_SERVICES_H_

#include "service/callee.h"
#include "service/caller.h"
#include "service/groups.h"
#include "service/liveness.h"
#include "service/room_waiters.h"

namespace skua::service {

class Services final : public Chore, private message::PeerWatcher {
 public:
  Services(Reactor& reactor, message::Endpoint& endpoint);

  Caller& caller() { return caller_; }
  Callee& callee() { return callee_; }
  Groups& groups() { return groups_; }
  Liveness& liveness() { return liveness_; }
  RoomWaiters& room_waiters() { return room_waiters_; }

  bool Cancel(void* context);

  // Ends all that the program waits for with kCanceled, and takes nothing new. Answers that have
  // been given still leave.
  void Stop();

  // Of everything that is open, but for watches.
  size_t size() const;

 private:
  bool HasWork(bool thorough) override;
  bool ReviewRoom(bool thorough);
  void Work(base::Time now) override;
  bool OnPeerEvent(PeerEvent& event, base::List<message::Pin>& pins) override;
  void OnKnockAnswered(Address peer) override { liveness_.OnKnockAnswered(peer); }

  message::Endpoint& endpoint_;
  Caller caller_;
  Callee callee_;
  Groups groups_;
  Liveness liveness_;
  RoomWaiters room_waiters_;
};

}  // namespace skua::service

#endif  // SKUA_SERVICE_SERVICES_H_
