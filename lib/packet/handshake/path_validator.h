// Moves a connection to the new address from which its packets have begun to come.
//
// Such a packet counts as any other does, but is answered at the old address. The new one gets only
// a challenge, which is as short as a packet can be. The peer's response must come from there, and
// shows that it knows the cookie of the handshake. The challenge is a signature of the connection,
// the address and the time, so nothing is stored for an address that has not answered.

#ifndef SKUA_PACKET_HANDSHAKE_PATH_VALIDATOR_H_
#define SKUA_PACKET_HANDSHAKE_PATH_VALIDATOR_H_

#include <array>
#include <cstdint>

#include "base/keyed_hash.h"
#include "packet/connection.h"
#include "packet/connection_table.h"

namespace skua::packet {

class PathValidator {
 public:
  PathValidator(Egress& egress, ConnectionTable& table);

  const base::Secret& secret() const { return secret_; }

  // A packet of the connection has come from elsewhere than its peer's address.
  void Challenge(Connection& connection, const Destination& sender, base::Time now);

  void OnChallenge(Connection& connection, const wire::Header& header, const Destination& sender,
                   base::Time now);
  void OnResponse(Connection& connection, const wire::Header& header, const Destination& sender,
                  base::Time now);

 private:
  uint64_t TokenFor(const Connection& connection, Address address, base::Time now) const;
  void Send(const Connection& connection, wire::PacketType type, uint64_t token,
            const Destination& to, base::Time now);

  Egress& egress_;
  ConnectionTable& table_;
  const base::Secret secret_;

  // A window of packets from a new address needs only one challenge. By the token's low bits.
  struct Recent {
    uint64_t token = 0;
    base::Time sent;
  };
  std::array<Recent, 16> recent_{};
};

}  // namespace skua::packet

#endif  // SKUA_PACKET_HANDSHAKE_PATH_VALIDATOR_H_
