// The packet header, and the bodies that the packet layer itself reads. See doc/wire.md.
//
// The structs here are the wire layout, little-endian and without padding.

#ifndef SKUA_WIRE_PACKET_H_
#define SKUA_WIRE_PACKET_H_

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "base/bytes.h"
#include "base/clock_time.h"
#include "base/sequence.h"
#include "wire/crc32c.h"

namespace skua::wire {

inline constexpr uint8_t kVersion = 1;

using PacketNumber = base::Sequence<struct PacketNumberTag>;

// A sender never numbers a packet this far past the receiver's cumulative ack.
inline constexpr uint32_t kWindowPackets = 8192;

// Frames grow from here, and no packet is built for a smaller one.
inline constexpr size_t kFirstFrameBytes = 1200;

// Every path must carry this much, which is what an MTU of 576 leaves.
inline constexpr size_t kLeastFrameBytes = 548;

enum class PacketType : uint8_t {
  kData,
  kAck,
  kHello,
  kChallenge,
  kConfirm,
  kRefuse,
  kReset,
  kPart,
  kClose,
  kProbe,
  kProbeAck,
  kPathChallenge,
  kPathResponse,
  kPiece,
  kAccept,  // These two only with a key.
  kKeyChange,
};

// Bits of Header::flags.
inline constexpr uint8_t kAckRequest = 0x01;
inline constexpr uint8_t kListsMarks = 0x01;  // The same bit, on an ack.
inline constexpr uint8_t kResent = 0x02;
inline constexpr uint8_t kEarly = 0x04;         // Sent before the handshake was confirmed.
inline constexpr uint8_t kEcho = 0x08;          // An ack whose `number` names a resent packet.
inline constexpr uint8_t kRequestsHeld = 0x10;  // The ack does not mean that requests were taken.
inline constexpr uint8_t kRepliesHeld = 0x20;
inline constexpr uint8_t kStreamsHeld = 0x40;  // For all further streams, until a vouch.
inline constexpr uint8_t kSigned = 0x80;       // See keyed.h.

inline constexpr base::Duration kAckDelayUnit{64};
inline constexpr uint16_t kNoRoundTripSample = 0xffff;

constexpr uint8_t VersionAndType(PacketType type) {
  return static_cast<uint8_t>(kVersion << 4U | static_cast<unsigned>(type));
}

struct Header {
  PacketType type() const { return static_cast<PacketType>(version_and_type & 0x0fU); }
  bool Has(uint8_t flag) const { return (flags & flag) != 0; }

  uint32_t checksum = 0;
  uint8_t version_and_type = 0;
  uint8_t flags = 0;
  uint16_t ack_delay = kNoRoundTripSample;
  uint32_t connection = 0;
  PacketNumber number;
  PacketNumber ack;  // The first packet not yet received.
};

inline constexpr size_t kHeaderBytes = 20;
static_assert(sizeof(Header) == kHeaderBytes && std::has_unique_object_representations_v<Header>);

// A probe ack that no probe asked for. It draws no answer, and is no sign of traffic.
inline bool IsKeepalive(const Header& header) {
  return header.type() == PacketType::kProbeAck && header.number.value() == 0;
}

// A header where it lies, for a receiver that needs few of its fields.
class HeaderView {
 public:
  explicit HeaderView(const std::byte* at) : at_(at) {}

  // Whether it has this version and type, and no flags but some of `allowed`.
  bool Is(PacketType type, uint8_t allowed) const {
    return (Field<uint16_t>(offsetof(Header, version_and_type)) & ~(allowed << 8U)) ==
           VersionAndType(type);
  }
  PacketType type() const {
    return static_cast<PacketType>(Field<uint8_t>(offsetof(Header, version_and_type)) & 0x0fU);
  }
  bool Has(uint8_t flag) const { return (Field<uint8_t>(offsetof(Header, flags)) & flag) != 0; }
  uint16_t ack_delay() const { return Field<uint16_t>(offsetof(Header, ack_delay)); }
  uint32_t connection() const { return Field<uint32_t>(offsetof(Header, connection)); }
  PacketNumber number() const { return PacketNumber(Field<uint32_t>(offsetof(Header, number))); }
  PacketNumber ack() const { return PacketNumber(Field<uint32_t>(offsetof(Header, ack))); }

 private:
  template <typename T>
  T Field(size_t offset) const {
    return base::Load<T>(at_ + offset);
  }

  const std::byte* at_;
};

// One side's terms for a connection.
struct Offer {
  uint64_t incarnation = 0;
  uint32_t connection = 0;  // The id that packets to this side carry. Not zero.
  PacketNumber first_number;
  uint32_t features = 0;  // See feature_bits.h.
  uint32_t max_frame_bytes = 0;
};

// The body of a hello, which fills in only the initiator, of a challenge and of a confirmation.
struct Handshake {
  Offer initiator;
  Offer acceptor;
  uint64_t cookie_time = 0;
  uint64_t cookie = 0;
};
static_assert(sizeof(Handshake) == 64 && std::has_unique_object_representations_v<Handshake>);

// In the `number` of a refusal.
enum class Refusal : uint32_t {
  kBadCookie,
  kTooManyPeers,
  kClosing,
  kNoSuchShard,
  kNeedsKey,  // These three cannot be signed.
  kUnknownKey,
  kHasNoKey,
  kBusy,
};

inline Header RefusalOf(const Offer& initiator, Refusal why) {
  return {.version_and_type = VersionAndType(PacketType::kRefuse),
          .connection = initiator.connection,
          .number = PacketNumber(static_cast<uint32_t>(why))};
}

// The body of an ack: these running totals, then ranges in rising order.
struct AckTotals {
  uint16_t congestion_marks = 0;
  uint16_t duplicates = 0;
};

struct AckRange {
  uint16_t offset = 0;  // From Header::ack.
  uint16_t length = 0;
};

inline constexpr size_t kMaxAckRanges = 256;

struct Packet {
  Header header;
  base::Bytes body;
};

// An ack can end with the low halves of the numbers of marked packets, perhaps padding, and their
// count.
inline constexpr size_t kMaxMarks = 32;
constexpr size_t MarkListBytes(size_t marks) { return (marks / 2 + 1) * 4; }

// Takes them off a packet whose form is valid.
inline base::Bytes TakeMarks(Packet& packet) {
  if (packet.header.type() != PacketType::kAck || !packet.header.Has(kListsMarks)) return {};
  const size_t marks = base::Load<uint16_t>(packet.body.last(2).data());
  const base::Bytes list = packet.body.last(MarkListBytes(marks));
  packet.body = packet.body.first(packet.body.size() - list.size());
  packet.header.flags &= ~kListsMarks;
  return list.first(2 * marks);
}

enum class Verdict : uint8_t { kValid, kMalformed, kBadChecksum, kOtherVersion };

// `datagram` is at least a header long.
inline bool HasValidChecksum(base::Bytes datagram) {
  return Crc32c().Add(datagram.subspan(sizeof(uint32_t))).value() ==
         base::Load<uint32_t>(datagram.data());
}

// For a packet that has arrived intact. A valid one has a known type, and a body that fits it.
Verdict CheckForm(const Packet& packet, bool keyed = false);

// Both checks, for a packet that only its checksum protects.
Verdict Parse(base::Bytes datagram, Packet& packet);

// A header without its checksum, as the two words that a sender stores. They are put together in
// registers, since loading what was just stored in pieces would stall.
struct HeaderWords {
  HeaderWords(const Header& header)  // NOLINT(google-explicit-constructor)
      : first(header.version_and_type | uint64_t{header.flags} << 8U |
              uint64_t{header.ack_delay} << 16U | uint64_t{header.connection} << 32U),
        second(header.number.value() | uint64_t{header.ack.value()} << 32U) {}

  uint64_t first;
  uint64_t second;
};

// Writes the header and checksum in front of a body that is in place, and that `tail` continues.
// With `copy_tail`, that is also copied into the room behind `frame`.
inline void Seal(HeaderWords header, base::MutableBytes frame, base::Bytes tail = {},
                 bool copy_tail = false) {
  base::Store(&frame[offsetof(Header, version_and_type)], header.first);
  base::Store(&frame[offsetof(Header, number)], header.second);
  Crc32c crc;
  crc.Add(header.first).Add(header.second).Add(frame.subspan(kHeaderBytes));
  if (!tail.empty()) {
    // A copy, so that `crc` can stay in a register.
    crc = copy_tail ? Crc32c(crc).AddCopy(frame.data() + frame.size(), tail) : crc.Add(tail);
  }
  base::Store(frame.data(), crc.value());
}

}  // namespace skua::wire

#endif  // SKUA_WIRE_PACKET_H_
