#include "packet/handshake/key_changer.h"

#include <chrono>
#include <memory>

namespace skua::packet {

void KeyChanger::Review(Connection& connection, base::Time now) {
  Session::Terms& terms = connection.session()->terms();
  const crypto::Key& first = egress_.keys()->first();
  if (!connection.initiated() || (terms.pending == nullptr && connection.key() == first.id)) return;
  if (terms.pending == nullptr || terms.pending->asked != first.id) {
    terms.pending =
        std::make_unique<Session::Pending>(Session::Pending{.asked = first.id, .ask_again = now});
    ++terms.changes;
  }
  if (now >= terms.pending->ask_again) {
    terms.pending->ask_again = now + std::chrono::milliseconds(500);
    Send(connection, first, now);
  }
  connection.Arm(terms.pending->ask_again);
}

// The header names the receiver, so that a question cannot pass for its answer.
void KeyChanger::Send(Connection& connection, const crypto::Key& key, base::Time now) {
  Path& path = connection.best_path();
  std::byte* const body = path.egress().BodyBuffer();
  if (body == nullptr) return;
  const Session::Terms& terms = connection.session()->terms();
  const wire::Header header = {
      .version_and_type = wire::VersionAndType(wire::PacketType::kKeyChange),
      .connection = connection.remote_id(),
      .number = wire::PacketNumber(terms.changes),
      .ack = wire::PacketNumber(connection.initiated() ? 0 : 1)};
  base::Store(body, egress_.key_context().Sign(key, header, terms.binding));
  path.PushWhole(connection.session(), header, {sizeof(wire::Signature)}, now);
}

void KeyChanger::OnPacket(Connection& connection, const wire::Packet& packet, base::Time now) {
  Session::Terms& terms = connection.session()->terms();
  const uint32_t serial = packet.header.number.value();
  if (packet.body.size() < sizeof(wire::Signature) ||
      packet.header.ack.value() != (connection.initiated() ? 1 : 0)) {
    return egress_.counters().Add(base::Count::kDropMalformed);
  }
  const auto signature = base::Load<wire::Signature>(packet.body.data());
  const bool was_asked_for = terms.pending != nullptr && signature.key == terms.pending->asked;
  if (serial < terms.changes || (connection.initiated() && !was_asked_for)) {
    return egress_.counters().Add(base::Count::kDropStaleHandshake);
  }
  const crypto::Key* key = egress_.keys()->Find(signature.key);
  if (key == nullptr) {
    return check_.Report(connection.address(), KeyFault::kWeLackItsNext, signature.key, now);
  }
  if (!egress_.key_context().Verify(*key, packet.header, terms.binding, signature)) return;
  if (connection.initiated()) {
    terms.pending.reset();
  } else {
    terms.changes = serial;
    Send(connection, *key, now);
  }
  if (connection.key() == key->id) return;
  connection.SetKey(key->id);
  egress_.counters().Add(base::Count::kKeyChanges);
}

}  // namespace skua::packet
