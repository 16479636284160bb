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
  kSpraying = 1U << 9U,
  kMatchCompletion = 1U << 10U,
};

// Those that this implementation has. The others are reserved. A port with no key does not
// offer kEncryption, nor one that takes no neighbours kLocalRings.
inline constexpr uint32_t kOfferedFeatures = kStreams | kPathValidation | kSplitResends | kCalls |
                                             kWorkerReferral | kEncryption | kLocalRings;

}  // namespace skua::wire

#endif  // SKUA_WIRE_FEATURE_BITS_H_
