#include "packet/handshake/key_check.h"

#include <algorithm>

namespace skua::packet {

using base::Count;

KeyId KeyCheck::SignerOf(const wire::Packet& packet) {
  if (!packet.header.Has(wire::kSigned) || packet.body.size() < sizeof(wire::Signature)) return 0;
  return base::Load<wire::Signature>(packet.body.last(sizeof(wire::Signature)).data()).key;
}

const crypto::Key* KeyCheck::Verify(const wire::Packet& packet, size_t bytes, KeyId wanted) const {
  const crypto::Key* key = egress_.keys()->Find(wanted);
  // A longer body is left for later features to use.
  if (key == nullptr || SignerOf(packet) != wanted ||
      packet.body.size() < bytes + sizeof(wire::Signature)) {
    egress_.counters().Add(Count::kDropAuthentication);
    return nullptr;
  }
  const base::Bytes body = packet.body.first(packet.body.size() - sizeof(wire::Signature));
  const auto signature = base::Load<wire::Signature>(&packet.body[body.size()]);
  return egress_.key_context().Verify(*key, packet.header, body, signature) ? key : nullptr;
}

bool KeyCheck::Admit(const wire::Packet& packet, const Destination& sender, const crypto::Key*& key,
                     base::Time now) {
  const KeyId claimed = SignerOf(packet);
  if (!egress_.is_keyed()) {
    const uint32_t features = base::Load<wire::Offer>(packet.body.data()).features;
    if (claimed == 0 || (features & egress_.context().features & wire::kEncryption) == 0) {
      return true;
    }
    TurnAway(packet, sender, wire::Refusal::kHasNoKey, KeyFault::kWeHaveNone, now);
  } else if (claimed == 0) {
    TurnAway(packet, sender, wire::Refusal::kNeedsKey, KeyFault::kPeerHasNone, now);
  } else if (egress_.keys()->Find(claimed) == nullptr) {
    TurnAway(packet, sender, wire::Refusal::kUnknownKey, KeyFault::kWeLackIt, now);
  } else {
    const bool is_hello = packet.header.type() == wire::PacketType::kHello;
    HandshakeLimits& limits = egress_.key_context().limits();
    if (!(is_hello ? limits.hellos : limits.confirmations).Take(now)) {
      egress_.counters().Add(Count::kDropHandshakeLimit);
      return false;
    }
    key = Verify(packet, sizeof(wire::Handshake) + (is_hello ? 0 : sizeof(crypto::NoiseMessage)),
                 claimed);
  }
  return key != nullptr;
}

void KeyCheck::TurnAway(const wire::Packet& packet, const Destination& sender, wire::Refusal why,
                        KeyFault fault, base::Time now) {
  Report(sender.address, fault, SignerOf(packet), now);
  if (egress_.is_keyed() && !egress_.key_context().limits().unsigned_answers.Take(now)) return;
  const auto offer = base::Load<wire::Offer>(packet.body.data());
  egress_.counters().Add(Count::kResetsSent);
  egress_.SendUnsealed(sender, wire::RefusalOf(offer, why), {base::BytesOf(offer)}, nullptr, now);
}

void KeyCheck::Report(Address peer, KeyFault fault, KeyId key, base::Time now) {
  egress_.counters().Add(Count::kDropWrongKey);
  const auto is_this = [&](const Recent& each) { return each.peer == peer && now < each.until; };
  if (std::ranges::any_of(recent_, is_this) || !reports_.Take(now)) return;
  recent_[reported_++ % recent_.size()] = {peer, now + std::chrono::seconds(10)};
  observer_.OnTurnedAway(
      {.remote = peer, .error = Error::kUnauthenticated, .key_fault = fault, .key = key});
}

}  // namespace skua::packet
