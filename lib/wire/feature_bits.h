// The bits of Offer::features. A feature is in use on a connection if both offers set its bit, so a
// peer that knows none has one stream, one path and the checksum. See doc/wire.md.

#ifndef SKUA_WIRE_FEATURE_BITS_H_
#define SKUA_WIRE_FEATURE_BITS_H_

#include <cstdint>

namespace skua::wire {

enum Feature : uint32_t {
  kStreams = 1U << 0U,
  kPathValidation = 1U << 1U,
  kSplitResends = 1U << 2U,
  kCalls = 1U << 4U,
  kWorkerReferral = 1U << 5U,
  kEncryption = 1U << 6U,
  kLocalRings = 1U << 7U,
  kRails = 1U << 8U,
  kSpraying = 1U << 9U,  // It takes sprayed packets.
  // Unlike the others, this counts in one offer alone: its side may spray.
  kSprays = 1U << 10U,
};

// Those that this implementation has. A port leaves out those that it has no use for: keys,
// neighbours, further rails and further paths.
inline constexpr uint32_t kOfferedFeatures = kStreams | kPathValidation | kSplitResends | kCalls |
                                             kWorkerReferral | kEncryption | kLocalRings | kRails |
                                             kSpraying | kSprays;

// What a side does on a connection. kSprays is set if its peer may spray.
constexpr uint32_t AgreedFeatures(uint32_t ours, uint32_t theirs) {
  const bool is_sprayed_at = (ours & kSpraying) != 0 && (theirs & kSprays) != 0;
  return (ours & theirs & ~kSprays) | (is_sprayed_at ? kSprays : 0U);
}

}  // namespace skua::wire

#endif  // SKUA_WIRE_FEATURE_BITS_H_
