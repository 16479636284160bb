#include "wire/packet.h"

namespace skua::wire {
namespace {

bool IsValidOffer(const Offer& offer) {
  return offer.connection != 0 && offer.max_frame_bytes >= kFirstFrameBytes;
}

// A longer body is left for later features to use.
bool IsValidHandshake(const Packet& packet) {
  if (packet.body.size() < sizeof(Handshake)) return false;
  const auto handshake = base::Load<Handshake>(packet.body.data());
  return IsValidOffer(handshake.initiator) &&
         (packet.header.type() == PacketType::kHello || IsValidOffer(handshake.acceptor));
}

bool IsValidAck(Packet packet) {
  if (packet.header.Has(kListsMarks) &&
      (packet.body.size() < 2 ||
       packet.body.size() < MarkListBytes(base::Load<uint16_t>(packet.body.last(2).data())))) {
    return false;
  }
  TakeMarks(packet);
  const base::Bytes body = packet.body;
  if (body.size() < sizeof(AckTotals) || body.size() % sizeof(AckRange) != 0) return false;
  uint32_t end = 0;
  for (size_t at = sizeof(AckTotals); at < body.size(); at += sizeof(AckRange)) {
    const auto range = base::Load<AckRange>(&body[at]);
    if (range.offset <= end || range.length == 0) return false;
    end = uint32_t{range.offset} + range.length;
  }
  return end <= kWindowPackets;
}

bool HasValidBody(const Packet& packet, bool keyed) {
  switch (packet.header.type()) {
    case PacketType::kAck:
      return IsValidAck(packet);
    case PacketType::kHello:
    case PacketType::kChallenge:
    case PacketType::kConfirm:
      return IsValidHandshake(packet);
    default:
      return keyed || packet.header.type() <= PacketType::kPiece;
  }
}

}  // namespace

Verdict CheckForm(const Packet& packet, bool keyed) {
  if (packet.header.version_and_type >> 4U != kVersion) return Verdict::kOtherVersion;
  return HasValidBody(packet, keyed) ? Verdict::kValid : Verdict::kMalformed;
}

Verdict Parse(base::Bytes datagram, Packet& packet) {
  if (datagram.size() < kHeaderBytes) return Verdict::kMalformed;
  packet = {base::Load<Header>(datagram.data()), datagram.subspan(kHeaderBytes)};
  return HasValidChecksum(datagram) ? CheckForm(packet) : Verdict::kBadChecksum;
}

}  // namespace skua::wire
