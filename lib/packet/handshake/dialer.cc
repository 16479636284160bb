#include "packet/handshake/dialer.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "packet/handshake/cookie_jar.h"
#include "packet/handshake/key_exchange.h"
#include "wire/shards.h"

namespace skua::packet {
namespace {

// An initiator that has slept on a challenge for this long starts again, and does not risk data on
// a cookie that is about to expire.
constexpr base::Duration kOfferLifetime = kCookieLifetime / 3;

// The hello from which the route's own choice of a source is tried too, and the challenges that
// must then come only that way.
constexpr uint32_t kAttemptsFromOneHost = 8;
constexpr uint32_t kAnswersElsewhere = 3;

// For a peer that has the key to answer, after a stranger has said that it has not.
constexpr base::Duration kRefusalGrace = std::chrono::milliseconds(300);

// A busy peer can keep a caller waiting for this long, beyond its deadline.
constexpr base::Duration kLongestPutOff = std::chrono::minutes(1);

KeyFault FaultOf(wire::Refusal why) {
  switch (why) {
    case wire::Refusal::kNeedsKey:
      return KeyFault::kWeHaveNone;
    case wire::Refusal::kUnknownKey:
      return KeyFault::kPeerLacksIt;
    case wire::Refusal::kHasNoKey:
      return KeyFault::kPeerHasNone;
    default:
      return KeyFault::kNone;
  }
}

}  // namespace

using base::Count;
using State = Connection::State;

Dialer::Dialer(Egress& egress, ConnectionTable& table, KeyCheck& check)
    : egress_(egress),
      table_(table),
      check_(check),
      context_(egress.context()),
      introducer_(egress),
      incarnation_(context_.random.Next()) {}

wire::Offer Dialer::DrawOffer(Address peer) {
  const auto unless = [](bool has_use, uint32_t feature) { return has_use ? 0 : feature; };
  const uint32_t unused = unless(egress_.is_keyed(), wire::kEncryption) |
                          unless(egress_.host_id() != 0, wire::kLocalRings) |
                          unless(egress_.rails() > 1, wire::kRails) |
                          unless(egress_.Sprays(), wire::kSprays);
  uint64_t random = 0;
  uint32_t id = 0;
  while (id == 0 || table_.FindById(id) != nullptr) {
    random = context_.random.Next();
    id = wire::IdOfShard(static_cast<uint32_t>(random), egress_.shard());
  }
  return {.incarnation = incarnation_,
          .connection = id,
          .first_number = wire::PacketNumber(context_.first_sequence.value_or(random >> 32U)),
          .features = context_.features & ~unused,
          .max_frame_bytes = static_cast<uint32_t>(egress_.link().MaxDatagramBytes(peer))};
}

// A connection to ourselves is its own other end.
void Dialer::ConnectToSelf(Connection& connection, base::Time now) {
  const wire::Offer offer = DrawOffer(connection.remote());
  table_.SetId(connection, offer.connection);
  if (egress_.has_any_host()) connection.SendFrom(connection.remote().WithPort(0));
  table_.Establish(connection,
                   {.terms = {offer, offer},
                    .proof_time = now,
                    .session = egress_.is_keyed() ? AgreeWithSelf(egress_) : nullptr,
                    .key = egress_.is_keyed() ? egress_.keys()->first().id : 0,
                    .rings = introducer_.WithSelf(offer)},
                   now);
  table_.AnnounceUp(connection);
}

void Dialer::Start(Connection& connection, base::Time now) {
  if (connection.address() == egress_.address()) return ConnectToSelf(connection, now);
  connection.SendFrom(table_.HostToCall(connection.address()));
  connection.StartGreeting(now);
  Redraw(connection, now);
  Repeat(connection, now);
}

void Dialer::Redraw(Connection& connection, base::Time now) {
  Greeting& greeting = *connection.greeting();
  greeting.terms = {.initiator = DrawOffer(connection.remote())};
  greeting.terms.cookie = introducer_.MarkOf(greeting.terms.initiator);
  greeting.rings = {};
  greeting.started = now;
  greeting.key = egress_.is_keyed() ? egress_.keys()->first().id : 0;
  greeting.noise.reset();
  table_.SetId(connection, greeting.terms.initiator.connection);
}

// The peer may have taken a confirmation already, so that is given up only if it cannot succeed.
bool Dialer::IsOutdated(const Connection& connection, base::Time now) const {
  const Greeting& greeting = *connection.greeting();
  return connection.HasConfirmed() ? egress_.keys()->Find(greeting.key) == nullptr ||
                                         now - greeting.challenged > kCookieLifetime
                                   : greeting.key != egress_.keys()->first().id;
}

void Dialer::Repeat(Connection& connection, base::Time now) {
  Greeting& greeting = *connection.greeting();
  greeting.put_off_until = base::kNever;
  if (egress_.is_keyed() && IsOutdated(connection, now)) Redraw(connection, now);
  if (connection.HasConfirmed()) {
    return SendGreeting(wire::PacketType::kConfirm, {.flags = wire::kResent}, connection,
                        connection.destination(), now);
  }
  if (now - greeting.started > kOfferLifetime) Redraw(connection, now);
  greeting.last_hello = now;
  const wire::Header header = {.number = wire::PacketNumber(++greeting.attempt)};
  SendGreeting(wire::PacketType::kHello, header, connection, connection.destination(), now);
  if (greeting.attempt > kAttemptsFromOneHost && !connection.destination().source_host.empty()) {
    SendGreeting(wire::PacketType::kHello, header, connection, {connection.remote()}, now);
  }
}

bool Dialer::IsRefused(const Connection& connection, base::Time now) {
  return connection.greeting()->refused <= now - kRefusalGrace;
}

// We have called another of our own hosts. With a key, a stranger must not be able to make it seem
// so, by sending our hello back.
bool Dialer::IsOurOwnCall(const Connection& caller, const Destination& sender) const {
  const Address host = sender.source_host.empty() && egress_.is_keyed()
                           ? egress_.address().WithPort(0)
                           : sender.source_host;
  return caller.state() == State::kGreeting && caller.remote().port() == egress_.address().port() &&
         (host.empty() || host == caller.remote().WithPort(0));
}

void Dialer::OnChallenge(const wire::Packet& packet, const Destination& sender, base::Time now) {
  auto terms = base::Load<wire::Handshake>(packet.body.data());
  Connection* connection = table_.FindById(terms.initiator.connection);
  if (connection == nullptr || connection->state() != State::kGreeting ||
      connection->HasConfirmed() || terms.initiator.incarnation != incarnation_) {
    return context_.counters.Add(Count::kDropStaleHandshake);
  }
  Greeting& greeting = *connection->greeting();
  const crypto::Key* key = nullptr;
  if (egress_.is_keyed()) {
    if (!packet.header.Has(wire::kSigned)) {
      return OnKeyRefusal(*connection, KeyFault::kPeerIsTooOld, now);
    }
    key = check_.Verify(packet, sizeof terms, greeting.key);
    if (key == nullptr) return;
  }
  if (!KnowsShards(terms.acceptor) && context_.hosts.ShardOf(connection->address())) {
    return table_.End(*connection, Error::kNoSuchShard);
  }
  if (now - greeting.started > kOfferLifetime) return Repeat(*connection, now);
  if (const Address preferred = connection->destination().source_host;
      !preferred.empty() && !sender.source_host.empty() && sender.source_host != preferred) {
    // A peer that was not polling answers many hellos at once, on whichever way is quicker first.
    if (std::exchange(greeting.last_answered_elsewhere, greeting.attempt) == greeting.attempt ||
        ++greeting.answers_elsewhere < kAnswersElsewhere) {
      return;
    }
    connection->SendFrom({});
  }
  connection->NoteOwnHost(sender.source_host);
  if (packet.header.number.value() == greeting.attempt) {
    connection->AddRoundTripSample(now - greeting.last_hello, now);
  }
  terms.initiator = greeting.terms.initiator;
  if (!introducer_.Call(packet.header.ack.value(), terms, key, now - greeting.begun,
                        greeting.rings)) {
    return context_.counters.Add(Count::kDropHandshakeLimit);
  }
  greeting.terms = terms;
  if (key != nullptr)
    greeting.noise = BeginExchange(egress_, *key, greeting.terms, sender.source_host);
  SendGreeting(wire::PacketType::kConfirm, {}, *connection, connection->destination(), now);
  if (key != nullptr) return connection->OnChallenged(now);
  table_.Establish(*connection, {.terms = greeting.terms, .initiated = true, .proof_time = now},
                   now);
}

void Dialer::OnAccept(const wire::Packet& packet, base::Time now) {
  Connection* connection = table_.FindById(packet.header.connection);
  if (connection == nullptr || !connection->HasConfirmed()) {
    return context_.counters.Add(Count::kDropStaleHandshake);
  }
  Greeting& greeting = *connection->greeting();
  const crypto::Key* key = check_.Verify(packet, sizeof(crypto::NoiseMessage), greeting.key);
  if (key == nullptr) return;
  std::unique_ptr<Session> session = FinishExchange(egress_, greeting, packet.body);
  if (session == nullptr) return;
  if (!introducer_.Conclude(greeting.terms, key, greeting.rings)) {
    return table_.End(*connection, Error::kPeerReset);
  }
  table_.Establish(*connection,
                   {greeting.terms, true, greeting.challenged, std::move(session), greeting.key,
                    std::move(greeting.rings)},
                   now);
  table_.AnnounceUp(*connection);
}

bool Dialer::OnAcknowledged(Connection& connection, base::Time now) {
  Greeting& greeting = *connection.greeting();
  if (greeting.rings.line == nullptr) return true;
  if (!introducer_.Conclude(greeting.terms, nullptr, greeting.rings)) {
    table_.End(connection, Error::kPeerReset);
    return false;
  }
  connection.Confirm(now);
  table_.AnnounceUp(connection);
  return true;
}

void Dialer::OnKeyRefusal(Connection& connection, KeyFault fault, base::Time now) {
  connection.SetKeyFault(fault);
  if (!egress_.is_keyed()) return table_.End(connection, Error::kUnauthenticated);
  context_.counters.Add(Count::kDropWrongKey);
  connection.greeting()->refused = std::min(connection.greeting()->refused, now);
}

void Dialer::OnRefusal(const wire::Packet& packet, base::Time now) {
  Connection* connection = table_.FindById(packet.header.connection);
  Greeting* greeting = connection != nullptr ? connection->greeting() : nullptr;
  if (greeting == nullptr ||
      (egress_.is_keyed() &&
       !std::ranges::equal(packet.body.first(std::min(packet.body.size(), sizeof(wire::Offer))),
                           base::BytesOf(greeting->terms.initiator)))) {
    return context_.counters.Add(Count::kDropStaleHandshake);
  }
  const auto why = static_cast<wire::Refusal>(packet.header.number.value());
  if (FaultOf(why) != KeyFault::kNone) return OnKeyRefusal(*connection, FaultOf(why), now);
  if (egress_.is_keyed()) {
    if (check_.Verify(packet, sizeof(wire::Offer), greeting->key) == nullptr) return;
    // Nothing has been sent but the handshake, so that can simply start again.
    if (why == wire::Refusal::kBadCookie) return Redraw(*connection, now);
    if (why == wire::Refusal::kBusy) {
      if (now - greeting->begun > kLongestPutOff) return;
      // At random, or a crowd would come back together.
      greeting->times_put_off = std::min<uint8_t>(greeting->times_put_off + 1, 8);
      const base::Duration most = std::chrono::milliseconds(1U << greeting->times_put_off);
      return connection->PutOffGreeting(now + base::Duration(context_.random.Next() % most.count()),
                                        now);
    }
  }
  switch (why) {
    case wire::Refusal::kBadCookie:
      return table_.End(*connection, Error::kPeerReset);
    case wire::Refusal::kTooManyPeers:
      return table_.End(*connection, Error::kTooManyPeers);
    case wire::Refusal::kNoSuchShard:
      return table_.End(*connection, Error::kNoSuchShard);
    default:
      return table_.End(*connection, Error::kPeerClosed);
  }
}

void Dialer::SendGreeting(wire::PacketType type, wire::Header header, Connection& connection,
                          const Destination& to, base::Time now) {
  wire::ShardNames shards = {.acceptor = context_.hosts.ShardOf(connection.address())};
  if (egress_.shard().count != 0) shards.initiator = static_cast<uint8_t>(egress_.shard().index);
  header.ack = shards.AsAck();
  header.version_and_type = wire::VersionAndType(type);
  const Greeting& greeting = *connection.greeting();
  // With no buffer it is as good as lost, and repeated in the same way.
  egress_.SendUnsealed(to, header,
                       {base::BytesOf(greeting.terms),
                        greeting.noise != nullptr ? greeting.noise->message() : base::Bytes()},
                       egress_.is_keyed() ? egress_.keys()->Find(greeting.key) : nullptr, now);
  // In one train with the greetings for other shards, it would go where the first of them does.
  if (shards.acceptor) egress_.outbox().Flush(now);
}

// A handshake that the peer has refused for its key must not keep the peer's own from working.
bool Dialer::GivesWay(Connection& ours, const wire::Offer& theirs, base::Time now) {
  const bool is_refused = ours.greeting()->refused != base::kNever;
  if (!is_refused && (ours.HasConfirmed() || incarnation_ > theirs.incarnation)) {
    Repeat(ours, now);
    return false;
  }
  if (incarnation_ != theirs.incarnation) Redraw(ours, now);
  return true;
}

}  // namespace skua::packet
