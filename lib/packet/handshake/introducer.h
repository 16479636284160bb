// Finds out, during a handshake, that the peer is a neighbour, and agrees on rings with it.
//
// A hello has a mark that only a worker on the same host can make too. Such an acceptor names its
// door in the challenge. The initiator calls there before it confirms, and the acceptor answers
// before it acknowledges. So both know by their first packet whether the connection has rings, and
// if anything is in the way it goes over the network. With keys, each side signs what it says.

#ifndef SKUA_PACKET_HANDSHAKE_INTRODUCER_H_
#define SKUA_PACKET_HANDSHAKE_INTRODUCER_H_

#include <cstdint>

#include "base/clock_time.h"
#include "crypto/keyring.h"
#include "link/local_host.h"
#include "packet/local/ring_pair.h"
#include "packet/path/egress.h"
#include "wire/packet.h"

namespace skua::packet {

class Introducer {
 public:
  explicit Introducer(Egress& egress) : egress_(egress) {}

  // For the `cookie` of a hello. Zero if the port takes no neighbours.
  uint64_t MarkOf(const wire::Offer& initiator) const;
  // For the challenge. Zero unless the hello is a neighbour's.
  uint32_t DoorFor(const wire::Handshake& hello) const;

  // These two leave `rings` without a line for the network. They return false if the packet should
  // be passed over, so that they are tried again. `age` is that of the handshake.
  bool Call(uint32_t door, const wire::Handshake& terms, const crypto::Key* key, base::Duration age,
            RingTerms& rings) const;
  bool Answer(const wire::Handshake& terms, const crypto::Key* key, base::Duration age,
              RingTerms& rings) const;
  // For an initiator that has been acknowledged. False if the acceptor has rings that we cannot
  // use.
  bool Conclude(const wire::Handshake& terms, const crypto::Key* key, RingTerms& rings) const;

  RingTerms WithSelf(const wire::Offer& offer) const;

 private:
  link::LocalHost& host() const { return *egress_.context().neighbours.host(); }
  link::Introduction Introduce(const link::Line& line, const wire::Handshake& terms,
                               const crypto::Key* key, RingTerms::Role role, uint64_t stamp) const;
  bool IsGenuine(const link::Introduction& theirs, const link::Line& line,
                 const wire::Handshake& terms, const crypto::Key* key, RingTerms::Role role) const;

  Egress& egress_;
};

}  // namespace skua::packet

#endif  // SKUA_PACKET_HANDSHAKE_INTRODUCER_H_
