// Joins a connection's further rails to the peer's, and sends the probes that test them.
//
// A probe is a path challenge with a body, and is answered on the rail that it came by. The first
// answer tells the initiator the acceptor's further addresses, and it probes those. The acceptor
// learns the initiator's from where the probes come, so it never sends to an address that it has
// only been told, and a NAT on a rail does no harm. Each side uses a rail once its own probe is
// answered.

#ifndef SKUA_PACKET_HANDSHAKE_RAIL_PROBER_H_
#define SKUA_PACKET_HANDSHAKE_RAIL_PROBER_H_

#include <cstddef>
#include <cstdint>

#include "base/clock_time.h"
#include "base/keyed_hash.h"
#include "packet/connection.h"
#include "packet/observer.h"
#include "packet/path/egress.h"
#include "wire/packet.h"
#include "wire/rail.h"

namespace skua::packet {

class RailProber {
 public:
  RailProber(Egress& egress, Observer& observer, const base::Secret& secret)
      : egress_(egress), observer_(observer), secret_(secret) {}

  // These are for a connection that has rails. `rail` is the one that the packet came by.
  void SendDue(Connection& connection, base::Time now);
  void OnChallenge(Connection& connection, const wire::Packet& packet, size_t rail,
                   const Destination& sender, base::Time now);
  void OnResponse(Connection& connection, const wire::Packet& packet, size_t rail, base::Time now);

 private:
  uint64_t TokenFor(const Connection& connection, const Rail& rail, uint64_t time) const;
  size_t WriteAddresses(std::byte* to) const;
  void Join(Connection& connection, base::Bytes addresses, base::Time now);

  Egress& egress_;
  Observer& observer_;
  const base::Secret secret_;
};

}  // namespace skua::packet

#endif  // SKUA_PACKET_HANDSHAKE_RAIL_PROBER_H_
