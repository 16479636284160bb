// What the packet layer tells and asks the layer above, which owns the connections.

#ifndef SKUA_PACKET_OBSERVER_H_
#define SKUA_PACKET_OBSERVER_H_

#include <skua/address.h>
#include <skua/types.h>

#include <cstdint>

#include "packet/connection.h"

namespace skua::packet {

// What became of the body of a fresh data packet.
enum class Receipt : uint8_t {
  kTaken,
  kNoMemory,   // Not to be acknowledged: it will come again.
  kViolation,  // The connection ends.
};

class Observer {
 public:
  virtual Connection& CreateConnection(Egress& egress, Address address) = 0;

  // Data can be sent from now on. The numbers are where each side's sequences start.
  virtual void OnEstablished(Connection& connection, uint32_t ours, uint32_t theirs) = 0;
  virtual void OnUp(Connection& connection) = 0;

  // The connection has left the port, and is the observer's to destroy. kNone: parted by agreement.
  virtual void OnDown(Connection& connection, Error cause) = 0;

  // A packet with these header flags has acknowledged `content`, and all that was sent before it.
  virtual void OnAcknowledged(Connection& connection, const Content& content, uint8_t flags) = 0;
  virtual Receipt OnBody(Connection& connection, base::Bytes body, base::Time now) = 0;

  // The rings of a local connection have work. It calls Port::ReceiveLocally.
  virtual size_t OnRings(Connection& connection, size_t budget, base::Time now) = 0;
  // There may be something to resend, or leave to send.
  virtual void OnWritable(Connection& connection) = 0;

  // Comes at least once a second while the connection is open and does not rest.
  virtual void OnTick(Connection& connection, base::Time now) = 0;

  // Whether anything depends on the peer, so that it must be watched and must not part.
  virtual bool IsBusy(const Connection& connection) = 0;

  // Whether the program has set up anything that a peer could answer to, unasked.
  virtual bool MayAwaitPeers() = 0;

  // Something lives at an address to which Port::Knock was sent.
  virtual void OnKnockAnswered(Address peer) = 0;

  // A caller has no key in common with the port.
  virtual void OnTurnedAway(const Diagnosis& diagnosis) = 0;

  // A rail has failed for a peer, and for no other just now; or it works again for all.
  virtual void OnRailChanged(Address own, Address remote, bool works) = 0;
  // The connection has been idle for a while: free what it does not need.
  virtual void OnRest(Connection& connection) = 0;

 protected:
  ~Observer() = default;
};

}  // namespace skua::packet

#endif  // SKUA_PACKET_OBSERVER_H_
