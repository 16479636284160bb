// What is known of why a peer does not answer, beyond the error that its operations end with.

#ifndef SKUA_PACKET_DIAGNOSIS_H_
#define SKUA_PACKET_DIAGNOSIS_H_

#include <skua/address.h>
#include <skua/types.h>

#include <cstddef>
#include <cstdint>
#include <string>

#include "base/host_table.h"
#include "link/trouble.h"

namespace skua::packet {

enum class KeyFault : uint8_t {
  kNone,
  kWeHaveNone,
  kPeerHasNone,
  kPeerIsTooOld,
  kWeLackIt,
  kWeLackItsNext,  // The connection goes on with the key that it has.
  kPeerLacksIt,
  kRemovedHere,
  kRemovedThere,
  kUnsignedReset,
};

struct Diagnosis {
  // A phrase that names the cause.
  std::string Describe(const base::HostTable& hosts) const;

  Address remote;
  Error error = Error::kNone;
  link::Trouble::Kind trouble = link::Trouble::Kind::kNone;

  // With kPathMtu: the longest packet that passes if the trouble is kTooBig, or else one that does
  // not; and whether the peer would have taken pieces.
  uint16_t bytes = 0;
  bool splits = false;

  bool has_vanished = false;  // A neighbour has hung up without a word.
  KeyFault key_fault = KeyFault::kNone;
  KeyId key = 0;  // The one at fault.
};

// What a connection knows when its peer's deadline has passed.
struct Symptoms {
  Address remote;
  KeyId key = 0;
  KeyFault key_fault = KeyFault::kNone;
  link::Trouble trouble;
  size_t oldest_packet_bytes = 0;
  bool splits = false;
  bool answers_small_packets = false;
  bool had_unsigned_reset = false;
};

Diagnosis Diagnose(const Symptoms& symptoms);

}  // namespace skua::packet

#endif  // SKUA_PACKET_DIAGNOSIS_H_
