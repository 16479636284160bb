#include "packet/path/path.h"

#include <utility>

#include "wire/piece.h"

namespace skua::packet {

Path::~Path() {
  hosts().Release(remote_);
  hosts().Release(source_host_);
}

Address Path::Local() const {
  const Address own = egress_.address();
  if (!source_host_.empty()) return source_host_.WithPort(own.port());
  if (own.is_ipv6() == remote_.is_ipv6()) return own;
  return (remote_.is_ipv6() ? base::kAnyIpv6 : Address()).WithPort(own.port());
}

void Path::SetSourceHost(Address host) {
  if (host == source_host_) return;
  hosts().Release(std::exchange(source_host_, hosts().Hold(host) ? host : Address()));
}

bool Path::Move(Address remote, base::Time now) {
  if (!hosts().Hold(remote)) return false;
  // A new port is a NAT's doing, and leaves the way as it was.
  if (remote.WithPort(0) != remote_.WithPort(0)) {
    round_trip_ = {};
    congestion_.Restart();
    frame_size_.Shrink(wire::kFirstFrameBytes, /*may_split=*/true, now);
    frame_size_.ProbeAfresh(now);
  }
  hosts().Release(std::exchange(remote_, remote));
  return true;
}

void Path::PushCopy(Session* session, wire::HeaderWords header, const std::byte* from,
                    const Body& body, base::Time now) {
  if (!CarriesWhole(body.bytes + body.tail.size())) {
    return PushInPieces(session, header, from, body, frame_size_.path_bytes(), now);
  }
  base::Copy(egress_.BodyBuffer(), from, body.bytes);
  PushWhole(session, header, body, now);
}

// With a key, the pieces are sealed and not the whole. So a stranger's are not kept, and those of
// different transmissions still add up.
[[gnu::noinline, gnu::cold]] void Path::PushInPieces(Session* session, wire::HeaderWords header,
                                                     const std::byte* from, Body body,
                                                     size_t frame_bytes, base::Time now) {
  std::byte* const whole = egress_.context().whole_packet.get();
  const size_t head_bytes = wire::kHeaderBytes + body.bytes;
  base::Copy(whole + wire::kHeaderBytes, from, body.bytes);
  wire::Seal(header, {whole, head_bytes}, body.tail, /*copy_tail=*/true);
  const auto of_whole = base::Load<wire::Header>(whole);
  egress_.counters().Add(base::Count::kPacketsSplit);
  const size_t tag_bytes = session != nullptr ? wire::kTagBytes : 0;
  const auto first = wire::Piece::First(head_bytes + body.tail.size(), frame_bytes - tag_bytes);
  const Destination destination = {remote_, source_host_};
  Outbox& outbox = egress_.outbox();
  std::byte* to = outbox.run_buffer();
  for (wire::Piece piece = first; piece.index < piece.count; ++piece.index) {
    const base::MutableBytes frame(to, wire::kHeaderBytes + piece.bytes());
    base::Copy(to + wire::kHeaderBytes, whole + piece.offset(), piece.bytes());
    const wire::Header of_piece = {
        .version_and_type = wire::VersionAndType(wire::PacketType::kPiece),
        .flags = static_cast<uint8_t>(of_whole.flags & wire::kEarly),
        .connection = of_whole.connection,
        .number = wire::PacketNumber(of_whole.checksum),
        .ack = piece.AsAck()};
    if (session != nullptr) {
      egress_.ShowClearText(destination, of_piece, frame, {}, now);
      session->Seal(egress_.key_context(), of_piece, frame, {});
    } else {
      wire::Seal(of_piece, frame);
    }
    to += frame.size() + tag_bytes;
  }
  outbox.PushRun(egress_.FrameTo(destination, wire::kHeaderBytes + first.bytes() + tag_bytes, body),
                 to - outbox.run_buffer(), now);
  if (body.alone) outbox.Flush(now);
}

}  // namespace skua::packet
