// What only a port with keys does: it takes new ones, and judges the packets that no session opens.

#include <utility>

#include "packet/port.h"

namespace skua::packet {

using base::Count;
using wire::PacketType;

absl::Status Port::SetKeys(crypto::SharedKeyring keys) {
  Context& shared = context();
  if (shared.keys == nullptr) {
    shared.keys = std::make_unique<KeyContext>(shared.key_options, counters());
  }
  if (absl::Status status = key_context().Enrol(*keys); !status.ok()) return status;
  latest_keys_ = std::move(keys);
  if (is_keyed()) {
    shared.has_new_keys = true;
  } else {
    ExchangeKeys(latest_keys_);
    shared.keyed_ports.PushBack(*this);
  }
  return absl::OkStatus();
}

absl::Status Port::ReplaceKeys(Context& context, const crypto::Keyring* old,
                               const crypto::SharedKeyring& keys) {
  absl::Status status;
  for (KeyedPort& each : context.keyed_ports) {
    auto& port = static_cast<Port&>(each);
    if (port.latest_keys_.get() == old) status.Update(port.SetKeys(keys));
  }
  return status;
}

void Port::TakeNewKeys(Context& context, base::Time now) {
  // A peer hook may give further ones.
  while (std::exchange(context.has_new_keys, false)) {
    for (KeyedPort& each : context.keyed_ports) static_cast<Port&>(each).TakeNewKeys(now);
    context.keys->Forget();
  }
}

void Port::TakeNewKeys(base::Time now) {
  if (latest_keys_ == keys()) return;
  const std::vector<Connection*> connections = Connections();
  const crypto::SharedKeyring old = ExchangeKeys(latest_keys_);
  for (Connection* connection : connections) {
    if (connection->session() == nullptr) continue;
    if (connection->session()->terms().is_with_self) connection->SetKey(keys()->first().id);
    if (keys()->Find(connection->key()) != nullptr) {
      key_changer_.Review(*connection, now);
      continue;
    }
    // Twice, since nothing can sign another once the key has gone.
    for (int i = 0; i < 2; ++i) {
      resets_.SendReset(*connection, *old->Find(connection->key()), wire::ResetCause::kKeyRemoved,
                        now);
    }
    connection->SetKeyFault(KeyFault::kRemovedHere);
    End(*connection, Error::kUnauthenticated, now);
  }
}

[[gnu::noinline, gnu::cold]] void Port::ShowOpened(link::Incoming frame, base::Time now) {
  wire::Seal(base::Load<wire::Header>(frame.payload.data()),
             {key_context().clear_packet(), frame.payload.size()});
  outbox().tap()->OnOpened(frame, now);
}

[[gnu::noinline]] void Port::ReceiveUnopened(const link::Incoming& frame, bool may_pass_on,
                                             base::Time now) {
  if (frame.payload.size() < wire::kHeaderBytes) return counters().Add(Count::kDropMalformed);
  const bool is_sealed = wire::IsSealed(wire::HeaderView(frame.payload.data()));
  if (!is_sealed && !wire::HasValidChecksum(frame.payload)) {
    return counters().Add(Count::kDropChecksum);
  }
  const wire::Packet packet = PacketIn(frame);
  const wire::Header& header = packet.header;
  const Destination sender = Destination::Of(frame);
  const bool is_known = table_.FindById(header.connection) != nullptr;
  if (!is_known && may_pass_on && stranger_hook_ && stranger_hook_(frame)) return;
  if (header.version_and_type >> 4U != wire::kVersion) return counters().Add(Count::kDropVersion);
  if (is_sealed) {
    // If it is known, it has overtaken the acceptance.
    return !is_known && key_context().limits().unsigned_answers.Take(now)
               ? OnUnknown(header, sender, now)
               : counters().Add(Count::kDropUnknownConnection);
  }
  const PacketType type = header.type();
  if (type == PacketType::kProbe) return resets_.OnInquiry(packet, sender, now);
  if (type == PacketType::kReset) {
    return header.Has(wire::kSigned) ? OnSignedReset(packet, now)
                                     : OnReset(header.connection, frame.source, now);
  }
  if (!IsHandshake(type) || wire::CheckForm(packet, /*keyed=*/true) != wire::Verdict::kValid) {
    return counters().Add(Count::kDropMalformed);
  }
  OnHandshake(packet, sender, now);
}

bool Port::Admits(const link::Incoming& frame, base::Time now) {
  const crypto::Key* key = nullptr;
  return !is_keyed() || key_check_.Admit(PacketIn(frame), Destination::Of(frame), key, now);
}

void Port::OnSignedReset(const wire::Packet& packet, base::Time now) {
  Connection* connection = resets_.Verify(packet);
  if (connection == nullptr) return;
  if (packet.header.number.value() != static_cast<uint32_t>(wire::ResetCause::kKeyRemoved)) {
    return End(*connection, CauseOfReset(*connection), now);
  }
  connection->SetKeyFault(KeyFault::kRemovedThere);
  End(*connection, Error::kUnauthenticated, now);
}

}  // namespace skua::packet
