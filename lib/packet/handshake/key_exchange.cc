#include "packet/handshake/key_exchange.h"

#include <optional>

namespace skua::packet {

std::unique_ptr<crypto::NoiseInitiator> BeginExchange(Egress& egress, const crypto::Key& key,
                                                      const wire::Handshake& terms,
                                                      Address own_host) {
  KeyContext& context = egress.key_context();
  context.counters().Add(base::Count::kKeyAgreements);
  return std::make_unique<crypto::NoiseInitiator>(
      crypto::Transcript(context.suite(), key.shared, base::BytesOf(terms)), context.DrawSecret(),
      egress.PlaceAt(own_host));
}

std::unique_ptr<Session> AnswerExchange(Egress& egress, const crypto::Key& key, base::Bytes body,
                                        Address own_host) {
  KeyContext& context = egress.key_context();
  const std::optional<crypto::NoiseResponse> response =
      crypto::Respond({context.suite(), key.shared, body.first(sizeof(wire::Handshake))},
                      base::Load<crypto::NoiseMessage>(&body[sizeof(wire::Handshake)]),
                      context.DrawSecret(), egress.PlaceAt(own_host));
  context.counters().Add(response ? base::Count::kKeyAgreements : base::Count::kDropAuthentication);
  if (!response) return nullptr;
  auto session = std::make_unique<Session>(context, response->agreement);
  session->terms().pending = std::make_unique<Session::Pending>(Session::Pending{response->answer});
  return session;
}

std::unique_ptr<Session> FinishExchange(Egress& egress, const Greeting& greeting,
                                        base::Bytes body) {
  const std::optional<crypto::Agreement> agreement =
      greeting.noise->Finish(base::Load<crypto::NoiseMessage>(body.data()));
  if (agreement) return std::make_unique<Session>(egress.key_context(), *agreement);
  egress.counters().Add(base::Count::kDropAuthentication);
  return nullptr;
}

std::unique_ptr<Session> AgreeWithSelf(Egress& egress) {
  KeyContext& context = egress.key_context();
  const SecretKey key = context.DrawSecret();
  auto session =
      std::make_unique<Session>(context, crypto::Agreement{key, key, context.DrawSecret().bytes});
  session->terms().is_with_self = true;
  return session;
}

}  // namespace skua::packet
