// Checks the signatures of packets that no connection has sealed, and turns away those callers who
// have no key in common with the port. It keeps nothing of them but the last few that it reported.

#ifndef SKUA_PACKET_HANDSHAKE_KEY_CHECK_H_
#define SKUA_PACKET_HANDSHAKE_KEY_CHECK_H_

#include <skua/address.h>

#include <array>
#include <chrono>
#include <cstddef>

#include "packet/observer.h"
#include "packet/path/egress.h"

namespace skua::packet {

class KeyCheck {
 public:
  KeyCheck(Egress& egress, Observer& observer) : egress_(egress), observer_(observer) {}

  // For a hello or a confirmation. False if it is to go no further; otherwise `key` is its key, or
  // null on a port with none.
  bool Admit(const wire::Packet& packet, const Destination& sender, const crypto::Key*& key,
             base::Time now);

  // The key that has signed `packet`, whose body is `bytes` long without the signature. Null, and
  // counted, unless it is `wanted`, and the port still has it.
  const crypto::Key* Verify(const wire::Packet& packet, size_t bytes, KeyId wanted) const;

  // The one that a packet claims. Zero if it is not signed.
  static KeyId SignerOf(const wire::Packet& packet);

  // Counts it, and tells the operator unless that has just been done.
  void Report(Address peer, KeyFault fault, KeyId key, base::Time now);

 private:
  void TurnAway(const wire::Packet& packet, const Destination& sender, wire::Refusal why,
                KeyFault fault, base::Time now);

  Egress& egress_;
  Observer& observer_;

  struct Recent {
    Address peer;
    base::Time until;
  };
  std::array<Recent, 8> recent_{};
  size_t reported_ = 0;
  RateLimit reports_{std::chrono::seconds(1), 8};
};

}  // namespace skua::packet

#endif  // SKUA_PACKET_HANDSHAKE_KEY_CHECK_H_
