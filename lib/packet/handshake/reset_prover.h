// Resets, for a port with keys. Only a signed one ends a connection.
//
// A port that has restarted cannot sign its reset at once: it knows neither the connection's key,
// nor whether the packet came from a stranger who wants a signature to use elsewhere. So it sends
// a plain reset, which is only a hint. The peer then sends a signed inquiry, with the connection's
// binding and the place at which this end said that it was. Only a port at that place answers, so
// the inquiry is worth nothing at another one that has the key.

#ifndef SKUA_PACKET_HANDSHAKE_RESET_PROVER_H_
#define SKUA_PACKET_HANDSHAKE_RESET_PROVER_H_

#include "packet/connection_table.h"
#include "packet/handshake/key_check.h"

namespace skua::packet {

class ResetProver {
 public:
  ResetProver(Egress& egress, ConnectionTable& table, KeyCheck& check)
      : egress_(egress), table_(table), check_(check) {}

  // For a connection that is about to be forgotten.
  void SendReset(Connection& connection, const crypto::Key& key, wire::ResetCause cause,
                 base::Time now);

  void OnHint(Connection& connection, base::Time now);
  void OnInquiry(const wire::Packet& packet, const Destination& sender, base::Time now);

  // The connection that a signed reset ends. Null, and counted, if there is none.
  Connection* Verify(const wire::Packet& reset) const;

 private:
  Egress& egress_;
  ConnectionTable& table_;
  KeyCheck& check_;
};

}  // namespace skua::packet

#endif  // SKUA_PACKET_HANDSHAKE_RESET_PROVER_H_
