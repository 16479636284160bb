#include "cluster/puppet_keys.h"

namespace skua::test {

using wire::PacketType;

PuppetKeys::PuppetKeys(Cluster& cluster, const SecretKey& key, uint64_t first_count)
    : cluster_(cluster),
      context_({.first_count = first_count}, counters_),
      key_(crypto::Key::From(key, context_.suite().hash)) {}

PuppetKeys::Datagram PuppetKeys::Wrap(wire::Header header, base::Bytes body) {
  Datagram datagram(wire::kHeaderBytes);
  const auto append = [&](base::Bytes more) {
    for (const std::byte byte : more) datagram.push_back(byte);
  };
  append(body);
  if (wire::IsSealed(wire::HeaderView(base::BytesOf(header).data())) && session_) {
    datagram.resize(datagram.size() + wire::kTagBytes);
    session_->Seal(context_, header, std::span(datagram).first(wire::kHeaderBytes + body.size()),
                   {});
    return datagram;
  }
  if (header.type() == PacketType::kConfirm) {
    if (!noise_) {
      noise_.emplace(crypto::Transcript(context_.suite(), key_.shared, body),
                     TestKey(cluster_.random().Next()), 0);
    }
    append(noise_->message());
  }
  header.flags |= wire::kSigned;
  append(
      base::BytesOf(context_.Sign(key_, header, std::span(datagram).subspan(wire::kHeaderBytes))));
  wire::Seal(header, datagram);
  return datagram;
}

bool PuppetKeys::Unwrap(base::Bytes datagram, wire::Packet& packet) {
  const bool is_sealed = wire::IsSealed(wire::HeaderView(datagram.data()));
  if (is_sealed) datagram = session_ ? session_->Open(context_, datagram) : base::Bytes();
  if (datagram.empty() || (!is_sealed && !wire::HasValidChecksum(datagram))) return false;
  packet = {base::Load<wire::Header>(datagram.data()), datagram.subspan(wire::kHeaderBytes)};
  if (packet.header.Has(wire::kSigned)) {
    const base::Bytes body = packet.body.first(packet.body.size() - sizeof(wire::Signature));
    const auto signature = base::Load<wire::Signature>(&packet.body[body.size()]);
    if (!context_.Verify(key_, packet.header, body, signature)) return false;
  }
  if (packet.header.type() == PacketType::kAccept && !session_) {
    const std::optional<crypto::Agreement> agreement =
        noise_->Finish(base::Load<crypto::NoiseMessage>(packet.body.data()));
    if (!agreement) return false;
    session_.emplace(context_, *agreement);
  }
  return wire::CheckForm(packet, /*keyed=*/true) == wire::Verdict::kValid;
}

}  // namespace skua::test
