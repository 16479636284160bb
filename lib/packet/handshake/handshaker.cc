#include "packet/handshake/handshaker.h"

namespace skua::packet {
namespace {

using base::Count;
using State = Connection::State;

// An initiator that has slept on a challenge for this long starts again, and does not risk data on
// a cookie that is about to expire.
constexpr base::Duration kOfferLifetime = kCookieLifetime / 3;

}  // namespace

Handshaker::Handshaker(Egress& egress, ConnectionTable& table)
    : egress_(egress),
      table_(table),
      context_(egress.context()),
      incarnation_(context_.random.Next()),
      cookies_({context_.random.Next(), context_.random.Next()}) {}

wire::Offer Handshaker::DrawOffer() {
  uint64_t random = 0;
  do {
    random = context_.random.Next();
  } while (static_cast<uint32_t>(random) == 0 ||
           table_.FindById(static_cast<uint32_t>(random)) != nullptr);
  return {.incarnation = incarnation_,
          .connection = static_cast<uint32_t>(random),
          .first_number = wire::PacketNumber(context_.first_sequence.value_or(random >> 32U)),
          .features = context_.features,
          .max_frame_bytes = static_cast<uint32_t>(egress_.link().max_datagram_bytes)};
}

void Handshaker::Start(Connection& connection, base::Time now) {
  if (connection.address() == egress_.address()) {
    // A connection to ourselves is its own other end.
    const wire::Offer offer = DrawOffer();
    table_.SetId(connection, offer.connection);
    table_.Establish(connection, State::kOpen, offer, offer, now, now);
    return table_.AnnounceUp(connection);
  }
  connection.StartGreeting(now);
  Redraw(connection, now);
  Repeat(connection, now);
}

void Handshaker::Redraw(Connection& connection, base::Time now) {
  Connection::Greeting& greeting = *connection.greeting();
  greeting.terms = {.initiator = DrawOffer()};
  greeting.started = now;
  table_.SetId(connection, greeting.terms.initiator.connection);
}

void Handshaker::Repeat(Connection& connection, base::Time now) {
  Connection::Greeting& greeting = *connection.greeting();
  if (connection.state() == State::kConfirming) {
    return Send(wire::PacketType::kConfirm, {.flags = wire::kResent}, greeting.terms,
                connection.address(), now);
  }
  if (now - greeting.started > kOfferLifetime) Redraw(connection, now);
  greeting.last_hello = now;
  Send(wire::PacketType::kHello, {.number = wire::PacketNumber(++greeting.attempt)}, greeting.terms,
       connection.address(), now);
}

void Handshaker::OnPacket(const wire::Packet& packet, Address sender, base::Time now) {
  const wire::Header& header = packet.header;
  if (header.type() == wire::PacketType::kRefuse) return OnRefusal(header);
  const auto terms = base::Load<wire::Handshake>(packet.body.data());
  if (header.type() == wire::PacketType::kHello) return OnHello(header, terms, sender, now);
  if (header.type() == wire::PacketType::kChallenge) return OnChallenge(header, terms, now);
  OnConfirm(header, terms, sender, now);
}

void Handshaker::OnHello(const wire::Header& header, wire::Handshake terms, Address sender,
                         base::Time now) {
  Connection* ours = table_.Find(sender);
  if (ours != nullptr && ours->greeting() != nullptr) {
    if (ours->state() == State::kConfirming || incarnation_ > terms.initiator.incarnation) {
      context_.counters.Add(Count::kDropStaleHandshake);
      return Repeat(*ours, now);
    }
    if (incarnation_ < terms.initiator.incarnation) Redraw(*ours, now);
  }
  if (RefuseNewcomer(terms, sender, now)) return;
  terms.acceptor = DrawOffer();
  cookies_.Sign(terms, sender, now);
  Send(wire::PacketType::kChallenge, {.number = header.number}, terms, sender, now);
}

void Handshaker::OnChallenge(const wire::Header& header, const wire::Handshake& terms,
                             base::Time now) {
  Connection* connection = table_.FindById(terms.initiator.connection);
  if (connection == nullptr || connection->state() != State::kGreeting ||
      terms.initiator.incarnation != incarnation_) {
    return context_.counters.Add(Count::kDropStaleHandshake);
  }
  Connection::Greeting& greeting = *connection->greeting();
  if (now - greeting.started > kOfferLifetime) return Repeat(*connection, now);
  if (header.number.value() == greeting.attempt) {
    connection->AddRoundTripSample(now - greeting.last_hello, now);
  }
  const wire::Offer ours = greeting.terms.initiator;
  greeting.terms = terms;
  greeting.terms.initiator = ours;
  Send(wire::PacketType::kConfirm, {}, greeting.terms, connection->address(), now);
  table_.Establish(*connection, State::kConfirming, ours, terms.acceptor, now, now);
}

void Handshaker::OnConfirm(const wire::Header& header, const wire::Handshake& terms, Address sender,
                           base::Time now) {
  Connection* known = table_.FindById(terms.acceptor.connection);
  if (known != nullptr && known->remote_id() == terms.initiator.connection) {
    context_.counters.Add(Count::kDropStaleHandshake);
    return known->AckUrgently();
  }
  if (known != nullptr || !cookies_.IsValid(terms, sender, now)) {
    context_.counters.Add(Count::kDropBadCookie);
    return Refuse(terms, sender, wire::Refusal::kBadCookie, now);
  }
  if (RefuseNewcomer(terms, sender, now)) return;

  const base::Time issued = cookies_.IssueTime(terms);
  Connection* connection = table_.Find(sender);
  Connection* replaced = nullptr;
  if (connection != nullptr && connection->state() > State::kGreeting) {
    // Only a run of the peer that is newer than the one we know may take its place.
    if (issued < connection->proof_time()) return context_.counters.Add(Count::kDropStaleHandshake);
    replaced = connection;
    OnEnding(*replaced, now);
    table_.Detach(*replaced);
  }
  if (connection == nullptr || replaced != nullptr) connection = &table_.Create(sender);
  table_.SetId(*connection, terms.acceptor.connection);
  if (!header.Has(wire::kResent)) connection->AddRoundTripSample(now - issued, now);
  table_.Establish(*connection, State::kOpen, terms.acceptor, terms.initiator, issued, now);
  connection->AckUrgently();
  if (replaced != nullptr) {
    table_.Dispose(*replaced,
                   replaced->state() == State::kParting ? Error::kNone : Error::kPeerReset);
  }
  table_.AnnounceUp(*connection);
}

void Handshaker::OnRefusal(const wire::Header& header) {
  Connection* connection = table_.FindById(header.connection);
  if (connection == nullptr || connection->greeting() == nullptr) {
    return context_.counters.Add(Count::kDropStaleHandshake);
  }
  switch (static_cast<wire::Refusal>(header.number.value())) {
    case wire::Refusal::kBadCookie:
      return table_.End(*connection, Error::kPeerReset);
    case wire::Refusal::kTooManyPeers:
      return table_.End(*connection, Error::kTooManyPeers);
    default:
      return table_.End(*connection, Error::kPeerClosed);
  }
}

bool Handshaker::RefuseNewcomer(const wire::Handshake& terms, Address sender, base::Time now) {
  const Connection* ours = table_.Find(sender);
  // A closing port still completes a handshake that its own queued messages wait for.
  if (closing_ && (ours == nullptr || ours->state() > State::kGreeting)) {
    Refuse(terms, sender, wire::Refusal::kClosing, now);
    return true;
  }
  if (ours == nullptr && table_.at_peer_limit()) {
    context_.counters.Add(Count::kDropPeerLimit);
    Refuse(terms, sender, wire::Refusal::kTooManyPeers, now);
    return true;
  }
  return false;
}

void Handshaker::Refuse(const wire::Handshake& terms, Address sender, wire::Refusal why,
                        base::Time now) {
  context_.counters.Add(Count::kResetsSent);
  egress_.SendBare(sender,
                   {.version_and_type = wire::VersionAndType(wire::PacketType::kRefuse),
                    .connection = terms.initiator.connection,
                    .number = wire::PacketNumber(static_cast<uint32_t>(why))},
                   now);
}

void Handshaker::Send(wire::PacketType type, wire::Header header, const wire::Handshake& terms,
                      Address to, base::Time now) {
  std::byte* body = egress_.BodyBuffer();
  if (body == nullptr) return;  // As good as lost, and repeated in the same way.
  header.version_and_type = wire::VersionAndType(type);
  base::Store(body, terms);
  egress_.Push({.address = to}, Protection(), header, {sizeof terms}, now);
}

void Handshaker::OnEnding(const Connection& connection, base::Time now) {
  if (connection.state() > State::kConfirming) {
    cookies_.Spend(connection.id(), connection.proof_time(), now);
  }
}

}  // namespace skua::packet
