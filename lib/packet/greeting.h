// What a handshake keeps while it runs, and what it leaves to its connection.

#ifndef SKUA_PACKET_GREETING_H_
#define SKUA_PACKET_GREETING_H_

#include <skua/types.h>

#include <cstdint>
#include <memory>

#include "base/clock_time.h"
#include "crypto/noise.h"
#include "packet/local/ring_pair.h"
#include "packet/protection/session.h"
#include "wire/packet.h"

namespace skua::packet {

// What an initiator keeps until the connection is open.
struct Greeting {
  wire::Handshake terms;
  base::Time begun;
  base::Time started;  // With its present offer.
  base::Time last_hello;
  uint32_t attempt = 0;

  // The attempts during which a challenge came to another host than the one preferred.
  uint32_t answers_elsewhere = 0;
  uint32_t last_answered_elsewhere = 0;

  RingTerms rings;  // Those that we have offered.
  // The rest is for a port with keys.
  KeyId key = 0;
  std::unique_ptr<crypto::NoiseInitiator> noise;  // From the challenge on.
  base::Time challenged;
  base::Time refused = base::kNever;  // By a packet that anyone could have sent.
  base::Time put_off_until = base::kNever;
  uint8_t times_put_off = 0;
};

// What a handshake has settled.
struct Opening {
  wire::Handshake terms;
  bool initiated = false;
  base::Time proof_time;
  std::unique_ptr<Session> session;
  KeyId key = 0;
  RingTerms rings;
};

}  // namespace skua::packet

#endif  // SKUA_PACKET_GREETING_H_
