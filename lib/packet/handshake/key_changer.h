// Brings a live connection over to the key that its initiator would connect with now, so that the
// old one can be removed with no outage.
//
// Each side signs the connection's binding with the new key. The keys that seal packets stay: they
// came from X25519, so whoever learns the old key afterwards does not have them, and whoever stood
// between the two ends with it has given them different bindings.

#ifndef SKUA_PACKET_HANDSHAKE_KEY_CHANGER_H_
#define SKUA_PACKET_HANDSHAKE_KEY_CHANGER_H_

#include "packet/connection.h"
#include "packet/handshake/key_check.h"

namespace skua::packet {

class KeyChanger {
 public:
  KeyChanger(Egress& egress, KeyCheck& check) : egress_(egress), check_(check) {}

  // Asks the peer, if that is due, and has the connection's timer come back until it has agreed.
  void Review(Connection& connection, base::Time now);

  void OnPacket(Connection& connection, const wire::Packet& packet, base::Time now);

 private:
  void Send(Connection& connection, const crypto::Key& key, base::Time now);

  Egress& egress_;
  KeyCheck& check_;
};

}  // namespace skua::packet

#endif  // SKUA_PACKET_HANDSHAKE_KEY_CHANGER_H_
