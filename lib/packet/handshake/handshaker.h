// Opens a port's connections: hello, challenge, confirmation.
//
// The acceptor keeps nothing until its cookie comes back, and answers a stranger with no more bytes
// than it was sent. Data follows the confirmation at once, so first contact costs one round trip.
//
// When both sides start together, the one that is further on keeps its handshake, or else the one
// with the greater incarnation. The other answers it, and voids its own by drawing a new id.

#ifndef SKUA_PACKET_HANDSHAKE_HANDSHAKER_H_
#define SKUA_PACKET_HANDSHAKE_HANDSHAKER_H_

#include <skua/address.h>

#include <cstdint>

#include "packet/connection.h"
#include "packet/connection_table.h"
#include "packet/handshake/cookie_jar.h"
#include "wire/packet.h"

namespace skua::packet {

class Handshaker {
 public:
  Handshaker(Egress& egress, ConnectionTable& table);

  // For a connection in State::kNew.
  void Start(Connection& connection, base::Time now);

  // Sends the hello or the confirmation again.
  void Repeat(Connection& connection, base::Time now);

  // A hello, challenge, confirmation or refusal.
  void OnPacket(const wire::Packet& packet, Address sender, base::Time now);

  // Call before a connection leaves the table, so that its cookie cannot open it again.
  void OnEnding(const Connection& connection, base::Time now);

  // From now on, newcomers are refused.
  void StartClosing() { closing_ = true; }

  void CheckInvariants() const { cookies_.CheckInvariants(); }

 private:
  wire::Offer DrawOffer();
  void Redraw(Connection& connection, base::Time now);
  void OnHello(const wire::Header& header, wire::Handshake terms, Address sender, base::Time now);
  void OnChallenge(const wire::Header& header, const wire::Handshake& terms, base::Time now);
  void OnConfirm(const wire::Header& header, const wire::Handshake& terms, Address sender,
                 base::Time now);
  void OnRefusal(const wire::Header& header);
  bool RefuseNewcomer(const wire::Handshake& terms, Address sender, base::Time now);
  void Refuse(const wire::Handshake& terms, Address sender, wire::Refusal why, base::Time now);
  void Send(wire::PacketType type, wire::Header header, const wire::Handshake& terms, Address to,
            base::Time now);

  Egress& egress_;
  ConnectionTable& table_;
  Context& context_;
  bool closing_ = false;
  uint64_t incarnation_;
  CookieJar cookies_;
};

}  // namespace skua::packet

#endif  // SKUA_PACKET_HANDSHAKE_HANDSHAKER_H_
