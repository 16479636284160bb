#include "packet/handshake/reset_prover.h"

namespace skua::packet {
namespace {

wire::Header SignedResetOf(uint32_t id, uint32_t peers_id, wire::ResetCause cause) {
  return {.version_and_type = wire::VersionAndType(wire::PacketType::kReset),
          .connection = id,
          .number = wire::PacketNumber(static_cast<uint32_t>(cause)),
          .ack = wire::PacketNumber(peers_id)};
}

}  // namespace

void ResetProver::SendReset(Connection& connection, const crypto::Key& key, wire::ResetCause cause,
                            base::Time now) {
  egress_.counters().Add(base::Count::kResetsSent);
  egress_.SendUnsealed(connection.destination(),
                       SignedResetOf(connection.id(), connection.remote_id(), cause),
                       {connection.session()->terms().binding}, &key, now);
}

void ResetProver::OnHint(Connection& connection, base::Time now) {
  egress_.counters().Add(base::Count::kDropAuthentication);
  Session::Terms& terms = connection.session()->terms();
  if (now < terms.last_inquiry + connection.round_trip().probe_delay() ||
      !egress_.key_context().limits().own_inquiries.Take(now)) {
    return;
  }
  terms.last_inquiry = now;
  // As an early packet, it draws no further hint from a port that has no key.
  egress_.SendUnsealed(connection.destination(),
                       {.version_and_type = wire::VersionAndType(wire::PacketType::kProbe),
                        .flags = wire::kEarly,
                        .connection = connection.remote_id(),
                        .number = wire::PacketNumber(connection.id())},
                       {base::BytesOf(wire::Inquiry{terms.binding, terms.peers_place})},
                       egress_.keys()->Find(connection.key()), now);
}

void ResetProver::OnInquiry(const wire::Packet& packet, const Destination& sender, base::Time now) {
  base::Counters& counters = egress_.counters();
  if (table_.FindById(packet.header.connection) != nullptr) {
    return counters.Add(base::Count::kDropStaleHandshake);
  }
  const KeyId claimed = KeyCheck::SignerOf(packet);
  if (claimed == 0) return counters.Add(base::Count::kDropAuthentication);
  if (egress_.keys()->Find(claimed) == nullptr) {
    return check_.Report(sender.address, KeyFault::kWeLackIt, claimed, now);
  }
  if (!egress_.key_context().limits().inquiries.Take(now)) {
    return counters.Add(base::Count::kDropHandshakeLimit);
  }
  const crypto::Key* key = check_.Verify(packet, sizeof(wire::Inquiry), claimed);
  if (key == nullptr) return;
  counters.Add(base::Count::kDropUnknownConnection);
  const auto inquiry = base::Load<wire::Inquiry>(packet.body.data());
  if (inquiry.place != egress_.PlaceAt(sender.source_host)) return;
  counters.Add(base::Count::kResetsSent);
  egress_.SendUnsealed(sender,
                       SignedResetOf(packet.header.connection, packet.header.number.value(),
                                     wire::ResetCause::kForgotten),
                       {inquiry.binding}, key, now);
}

Connection* ResetProver::Verify(const wire::Packet& reset) const {
  Connection* connection = table_.FindById(reset.header.ack.value());
  const Session* session = connection != nullptr ? connection->session() : nullptr;
  if (session == nullptr || reset.body.size() < sizeof(wire::Binding) ||
      base::Load<wire::Binding>(reset.body.data()) != session->terms().binding ||
      reset.header.connection != connection->remote_id()) {
    egress_.counters().Add(base::Count::kDropUnknownConnection);
    return nullptr;
  }
  const bool is_signed = check_.Verify(reset, sizeof(wire::Binding), connection->key()) != nullptr;
  return is_signed ? connection : nullptr;
}

}  // namespace skua::packet
