// The initiator's half of a handshake: hello and confirmation. acceptor.h has the other.
//
// Data follows the confirmation at once, so first contact costs one round trip. With keys, each
// packet is signed, the confirmation and its acceptance carry the key exchange, and data waits for
// that. A refusal for want of a common key cannot be signed, so it counts only if no signed answer
// follows for a while.
//
// When both sides start together, the one that is further on keeps its handshake, or else the one
// with the greater incarnation. The other answers it, and voids its own by drawing a new id.
//
// A port that prefers to call from one of its hosts tries the route's choice as well once the
// answer is long overdue, and takes that way if it alone keeps working.

#ifndef SKUA_PACKET_HANDSHAKE_DIALER_H_
#define SKUA_PACKET_HANDSHAKE_DIALER_H_

#include <skua/address.h>

#include <cstdint>

#include "packet/connection.h"
#include "packet/connection_table.h"
#include "packet/handshake/introducer.h"
#include "packet/handshake/key_check.h"
#include "wire/packet.h"

namespace skua::packet {

inline bool KnowsShards(const wire::Offer& offer) {
  return (offer.features & wire::kWorkerReferral) != 0;
}

class Dialer {
 public:
  Dialer(Egress& egress, ConnectionTable& table, KeyCheck& check);

  uint64_t incarnation() const { return incarnation_; }
  void set_incarnation(uint64_t incarnation) { incarnation_ = incarnation; }

  // For a connection in State::kNew.
  void Start(Connection& connection, base::Time now);

  // Sends the hello or the confirmation again.
  void Repeat(Connection& connection, base::Time now);

  // It has been refused for its key, and should be given up.
  static bool IsRefused(const Connection& connection, base::Time now);

  void OnChallenge(const wire::Packet& packet, const Destination& sender, base::Time now);
  void OnAccept(const wire::Packet& packet, base::Time now);
  void OnRefusal(const wire::Packet& packet, base::Time now);
  // For the first packet that a connection in State::kConfirming gets. If it has offered rings, it
  // opens now, with or without them. Returns whether it still exists.
  bool OnAcknowledged(Connection& connection, base::Time now);

  // The rest is for the acceptor.

  wire::Offer DrawOffer(Address peer);

  // A hello has come from the peer that `ours` is greeting. Returns whether to answer it.
  bool GivesWay(Connection& ours, const wire::Offer& theirs, base::Time now);

  // For a hello with our own incarnation.
  bool IsOurOwnCall(const Connection& caller, const Destination& sender) const;
  void ConnectToSelf(Connection& connection, base::Time now);

 private:
  void Redraw(Connection& connection, base::Time now);
  bool IsOutdated(const Connection& connection, base::Time now) const;
  void OnKeyRefusal(Connection& connection, KeyFault fault, base::Time now);
  void SendGreeting(wire::PacketType type, wire::Header header, Connection& connection,
                    const Destination& to, base::Time now);

  Egress& egress_;
  ConnectionTable& table_;
  KeyCheck& check_;
  Context& context_;
  Introducer introducer_;
  uint64_t incarnation_;
};

}  // namespace skua::packet

#endif  // SKUA_PACKET_HANDSHAKE_DIALER_H_
