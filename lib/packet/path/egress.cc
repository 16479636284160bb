#include "packet/path/egress.h"

namespace skua::packet {

[[gnu::noinline, gnu::flatten]] void Egress::PushSealed(Destination to, Session& session,
                                                        wire::HeaderWords header, Body body,
                                                        base::Time now) {
  const size_t size = wire::kHeaderBytes + body.bytes;
  const base::MutableBytes frame(outbox_.buffer(), size);
  ShowClearText(to, header, frame, body.tail, now);
  session.Seal(key_context(), header, frame, body.tail);
  outbox_.Push(FrameTo(to, size + body.tail.size() + wire::kTagBytes, body), body.alone);
  body.alone ? outbox_.SendAlone(now) : outbox_.FlushIfFull(now);
}

[[gnu::noinline, gnu::cold]] void Egress::Tap(Destination to, wire::HeaderWords header,
                                              base::MutableBytes frame, base::Bytes tail,
                                              base::Time now) {
  wire::Seal(header, frame, tail);
  link::Outgoing shown = FrameTo(to, frame.size(), {});
  shown.buffer.data = frame.data();
  shown.tail = tail;
  outbox_.tap()->OnSealing(shown, now);
}

void Egress::ShowLocal(const Destination& peer, const wire::Header& header, base::Bytes body,
                       base::Bytes tail, bool outbound, base::Time now) {
  ClearTextTap* tap = is_keyed() ? outbox_.tap() : outbox_.ring_tap();
  if (tap == nullptr) return;
  std::byte* const packet = context_.whole_packet.get();
  const size_t head_bytes = wire::kHeaderBytes + body.size();
  base::Copy(packet + wire::kHeaderBytes, body.data(), body.size());
  wire::Seal(header, {packet, head_bytes}, tail, /*copy_tail=*/true);
  if (outbound) {
    link::Outgoing shown = FrameTo(peer, head_bytes + tail.size(), {});
    shown.buffer.data = packet;
    return tap->OnSealing(shown, now);
  }
  tap->OnOpened({.payload = {packet, head_bytes},
                 .source = peer.address,
                 .port = address_.port(),
                 .host = peer.source_host},
                now);
}

void Egress::SendUnsealed(const Destination& to, wire::Header header, crypto::Parts body,
                          const crypto::Key* key, base::Time now) {
  std::byte* const start = BodyBuffer();
  if (start == nullptr) return;
  size_t bytes = 0;
  for (const base::Bytes part : body) {
    base::Copy(start + bytes, part.data(), part.size());
    bytes += part.size();
  }
  if (key != nullptr) {
    header.flags |= wire::kSigned;
    base::Store(start + bytes, key_context().Sign(*key, header, {start, bytes}));
    bytes += sizeof(wire::Signature);
  }
  Push(to, header, {bytes}, now);
}

bool Egress::Sprays() {
  bool sprays = false;
  for (size_t index = 0; index < rails(); ++index) sprays |= rail(index).link().paths > 1;
  return sprays;
}

size_t Egress::LargestDatagramBytes() {
  size_t bytes = 0;
  for (size_t index = 0; index < rails(); ++index) {
    bytes = std::max(bytes, rail(index).link().max_datagram_bytes);
  }
  return bytes;
}

uint64_t Egress::PlaceAt(Address own_host) const {
  const base::IpHost host =
      context_.hosts.Find(own_host.empty() ? address_ : own_host).value_or(base::IpHost());
  const crypto::Digest digest =
      key_context().suite().hash.Of({base::BytesOf(host.octets()), base::BytesOf(outer_port_)});
  return base::Load<uint64_t>(digest.data());
}

}  // namespace skua::packet
