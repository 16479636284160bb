// How packets find their shard, where several endpoints share an address. See doc/wire.md.
//
// A shard draws only connection ids that name it, so the choice needs no state, and does not depend
// on the sender's address.

#ifndef SKUA_WIRE_SHARDS_H_
#define SKUA_WIRE_SHARDS_H_

#include <skua/types.h>

#include <cstddef>
#include <cstdint>

#include "base/bytes.h"
#include "base/ip_host.h"
#include "wire/packet.h"

namespace skua::wire {

// In the `ack` of a hello and of a confirmation whose initiator offers kWorkerReferral.
struct ShardNames {
  static constexpr uint8_t kHasAcceptor = 0x01;
  static constexpr uint8_t kHasInitiator = 0x02;

  static ShardNames FromAck(PacketNumber ack) {
    const auto name = [word = ack.value()](uint8_t flag, unsigned shift) {
      return (word >> 16U & flag) != 0 ? base::ShardName(static_cast<uint8_t>(word >> shift))
                                       : std::nullopt;
    };
    return {name(kHasAcceptor, 0), name(kHasInitiator, 8)};
  }

  PacketNumber AsAck() const {
    const uint32_t flags = (acceptor ? kHasAcceptor : 0U) | (initiator ? kHasInitiator : 0U);
    return PacketNumber(acceptor.value_or(0) | uint32_t{initiator.value_or(0)} << 8U |
                        flags << 16U);
  }

  base::ShardName acceptor;
  base::ShardName initiator;
};

// Where in a datagram the numbers lie that choose its shard. Of an id, that is the top byte.
inline constexpr size_t kTypeAt = offsetof(Header, version_and_type);
inline constexpr size_t kNamedShardAt = offsetof(Header, ack);
inline constexpr size_t kShardFlagsAt = offsetof(Header, ack) + 2;
inline constexpr size_t kIncarnationAt = kHeaderBytes + offsetof(Offer, incarnation);
inline constexpr size_t kShardOfIdAt = offsetof(Header, connection) + 3;
inline constexpr size_t kShardOfResetAt = offsetof(Header, ack) + 3;
inline constexpr size_t kShardOfChallengeAt = kHeaderBytes + offsetof(Offer, connection) + 3;
inline constexpr size_t kShardOfConfirmAt = kShardOfChallengeAt + sizeof(Offer);

// The index of the shard that a datagram is for. Any bytes are safe.
inline size_t ShardFor(base::Bytes datagram, size_t count) {
  const auto byte = [datagram](size_t at) {
    return at < datagram.size() ? static_cast<uint32_t>(datagram[at]) : 0;
  };
  switch (byte(kTypeAt)) {
    case VersionAndType(PacketType::kHello):
      if ((byte(kShardFlagsAt) & ShardNames::kHasAcceptor) != 0) return byte(kNamedShardAt) % count;
      return (byte(kIncarnationAt) << 8U | byte(kIncarnationAt + 1)) % count;
    case VersionAndType(PacketType::kChallenge):
      return byte(kShardOfChallengeAt) % count;
    case VersionAndType(PacketType::kConfirm):
      return byte(kShardOfConfirmAt) % count;
    case VersionAndType(PacketType::kReset):
      return byte(kShardOfResetAt) % count;
    default:
      return byte(kShardOfIdAt) % count;
  }
}

// Whether it is a hello that names no shard. Any bytes are safe.
inline bool IsForAnyShard(base::Bytes datagram) {
  return datagram.size() >= kHeaderBytes &&
         static_cast<uint8_t>(datagram[kTypeAt]) == VersionAndType(PacketType::kHello) &&
         (static_cast<uint8_t>(datagram[kShardFlagsAt]) & ShardNames::kHasAcceptor) == 0;
}

// An id near `random` that names the shard.
constexpr uint32_t IdOfShard(uint32_t random, Shard shard) {
  if (shard.count == 0) return random;
  const size_t top = (random >> 24U) / shard.count * shard.count + shard.index;
  return (random & 0xffffffU) | static_cast<uint32_t>(top <= UINT8_MAX ? top : shard.index) << 24U;
}

}  // namespace skua::wire

#endif  // SKUA_WIRE_SHARDS_H_
