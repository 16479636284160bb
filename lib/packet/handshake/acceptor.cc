#include "packet/handshake/acceptor.h"

#include <utility>

#include "packet/handshake/key_exchange.h"
#include "wire/shards.h"

namespace skua::packet {
namespace {

wire::ShardNames ShardsIn(const wire::Header& header, const wire::Handshake& terms) {
  return KnowsShards(terms.initiator) ? wire::ShardNames::FromAck(header.ack) : wire::ShardNames();
}

// Anyone on the path can pass a key holder's handshake on from the address of another. So that
// address alone does not show that the one who had it has restarted.
bool IsAnotherPeer(const Connection& ours, const Opening& opening) {
  return ours.session() != nullptr &&
         (ours.key() != opening.key ||
          ours.session()->terms().peers_place != opening.session->terms().peers_place);
}

}  // namespace

using base::Count;
using State = Connection::State;

Acceptor::Acceptor(Egress& egress, ConnectionTable& table, KeyCheck& check, Dialer& dialer)
    : egress_(egress),
      table_(table),
      check_(check),
      dialer_(dialer),
      context_(egress.context()),
      introducer_(egress),
      cookies_({context_.random.Next(), context_.random.Next()}) {}

void Acceptor::OnPacket(const wire::Packet& packet, const Destination& sender, base::Time now) {
  Caller caller = {sender};
  if (!check_.Admit(packet, sender, caller.key, now)) return;
  if (packet.header.type() == wire::PacketType::kConfirm) return OnConfirm(packet, caller, now);
  OnHello(packet.header, base::Load<wire::Handshake>(packet.body.data()), caller, now);
}

Ends Acceptor::EndsOf(const wire::Header& header, const wire::Handshake& terms,
                      const Destination& sender) const {
  const wire::ShardNames shards = ShardsIn(header, terms);
  return {.peer = context_.hosts.WithShard(sender.address, shards.initiator),
          .own_host = sender.source_host,
          .by_shared_address =
              egress_.shard().count != 0 && KnowsShards(terms.initiator) && !shards.acceptor};
}

Connection* Acceptor::Find(const Ends& ends) const {
  const std::optional<Address> name = table_.NameOf(ends);
  return name ? table_.Find(*name) : nullptr;
}

// A hello for a shard that is not open gets no answer, like one for a port that is not.
bool Acceptor::IsForThisShard(const wire::Header& header, const wire::Handshake& terms,
                              const Caller& sender, base::Time now) {
  const base::ShardName named = ShardsIn(header, terms).acceptor;
  if (!named) return true;
  if (*named >= egress_.shard().count) {
    Refuse(terms, sender, wire::Refusal::kNoSuchShard, now);
    return false;
  }
  if (*named == egress_.shard().index) return true;
  context_.counters.Add(Count::kDropNoPort);
  return false;
}

void Acceptor::OnHello(const wire::Header& header, wire::Handshake terms, const Caller& sender,
                       base::Time now) {
  if (!IsForThisShard(header, terms, sender, now)) return;
  if (terms.initiator.incarnation == dialer_.incarnation()) {
    Connection* caller = table_.FindById(terms.initiator.connection);
    if (caller != nullptr && dialer_.IsOurOwnCall(*caller, sender)) {
      return dialer_.ConnectToSelf(*caller, now);
    }
    if (egress_.is_keyed()) return context_.counters.Add(Count::kDropStaleHandshake);
  }
  const Ends ends = EndsOf(header, terms, sender);
  Connection* ours = Find(ends);
  if (ours != nullptr && ours->greeting() != nullptr &&
      !dialer_.GivesWay(*ours, terms.initiator, now)) {
    return context_.counters.Add(Count::kDropStaleHandshake);
  }
  if (RefuseNewcomer(terms, ends, sender, now)) return;
  terms.acceptor = dialer_.DrawOffer(sender.address);
  const uint32_t door = introducer_.DoorFor(terms);
  if (door == 0) terms.acceptor.features &= ~wire::kLocalRings;
  cookies_.Sign(terms, sender.address, now);
  egress_.SendUnsealed(sender,
                       {.version_and_type = wire::VersionAndType(wire::PacketType::kChallenge),
                        .number = header.number,
                        .ack = wire::PacketNumber(door)},
                       {base::BytesOf(terms)}, sender.key, now);
}

void Acceptor::OnConfirm(const wire::Packet& packet, const Caller& sender, base::Time now) {
  const auto terms = base::Load<wire::Handshake>(packet.body.data());
  Connection* known = table_.FindById(terms.acceptor.connection);
  if (known != nullptr && known->remote_id() == terms.initiator.connection) {
    context_.counters.Add(Count::kDropStaleHandshake);
    return Acknowledge(*known, now);
  }
  if (known != nullptr || !cookies_.IsValid(terms, sender.address, now)) {
    context_.counters.Add(Count::kDropBadCookie);
    return Refuse(terms, sender, wire::Refusal::kBadCookie, now);
  }
  const Ends ends = EndsOf(packet.header, terms, sender);
  if (RefuseNewcomer(terms, ends, sender, now)) return;
  Opening opening = {.terms = terms, .proof_time = cookies_.IssueTime(terms)};
  // Only a run of the peer that is newer than the one we know may take its place.
  Connection* ours = Find(ends);
  if (ours != nullptr && (ours->state() > State::kGreeting || ours->HasConfirmed()) &&
      opening.proof_time <
          (ours->state() > State::kGreeting ? ours->proof_time() : ours->greeting()->challenged)) {
    return context_.counters.Add(Count::kDropStaleHandshake);
  }
  // What its last run has left in the ring comes first.
  if (ours != nullptr && ours->is_local() && ours->rings().reader().HasFrame()) {
    return context_.counters.Add(Count::kDropHandshakeLimit);
  }
  if (sender.key != nullptr) {
    if (!egress_.key_context().limits().agreements.Take(now)) {
      context_.counters.Add(Count::kDropHandshakeLimit);
      return Refuse(terms, sender, wire::Refusal::kBusy, now);
    }
    egress_.key_context().TimeAgreement([&] {
      opening.session = AnswerExchange(egress_, *sender.key, packet.body, sender.source_host);
    });
    if (opening.session == nullptr) return;
    opening.key = sender.key->id;
    if (ours != nullptr && IsAnotherPeer(*ours, opening)) {
      ours->AskIfAlive(now);
      context_.counters.Add(Count::kDropStaleHandshake);
      return Refuse(terms, sender, wire::Refusal::kBusy, now);
    }
  }
  if (!introducer_.Answer(terms, sender.key, now - opening.proof_time, opening.rings)) {
    return context_.counters.Add(Count::kDropHandshakeLimit);
  }
  Accept(packet.header, ends, std::move(opening), sender, now);
}

void Acceptor::Accept(const wire::Header& header, const Ends& ends, Opening opening,
                      const Caller& sender, base::Time now) {
  const wire::Handshake terms = opening.terms;
  if (ends.peer != sender.address) {
    // If this fails, so does the connection's hold on its name.
    context_.hosts.Intern(sender.address, ShardsIn(header, terms).initiator);
    context_.hosts.Intern(sender.address);
  }

  const std::optional<Address> name = table_.MakeName(ends);
  Connection* connection = name ? table_.Find(*name) : nullptr;
  Connection* replaced = nullptr;
  if (connection != nullptr && connection->state() > State::kGreeting) {
    replaced = connection;
    OnEnding(*replaced, now);
    table_.Detach(*replaced);
  }
  if (connection == nullptr || replaced != nullptr)
    connection = name ? table_.Create(*name) : nullptr;
  if (connection == nullptr) {  // Never in place of another, which holds the same host.
    context_.counters.Add(Count::kDropPeerLimit);
    return Refuse(terms, sender, wire::Refusal::kTooManyPeers, now);
  }
  connection->SendFrom(egress_.has_any_host() ? sender.source_host : Address());
  connection->NoteOwnHost(sender.source_host);
  connection->set_by_shared_address(ends.by_shared_address);
  table_.SetId(*connection, terms.acceptor.connection);
  if (!header.Has(wire::kResent)) connection->AddRoundTripSample(now - opening.proof_time, now);
  table_.Establish(*connection, std::move(opening), now);
  Acknowledge(*connection, now);
  if (replaced != nullptr) {
    table_.Dispose(*replaced,
                   replaced->state() == State::kParting ? Error::kNone : Error::kPeerReset);
  }
  table_.AnnounceUp(*connection);
}

void Acceptor::Acknowledge(Connection& connection, base::Time now) {
  Session* session = connection.session();
  if (session == nullptr) return connection.AckUrgently();
  session->Tidy(egress_.key_context());
  if (connection.initiated() || session->terms().pending == nullptr) return;
  egress_.SendUnsealed(connection.destination(),
                       {.version_and_type = wire::VersionAndType(wire::PacketType::kAccept),
                        .connection = connection.remote_id()},
                       {session->terms().pending->answer}, egress_.keys()->Find(connection.key()),
                       now);
}

bool Acceptor::RefuseNewcomer(const wire::Handshake& terms, const Ends& ends, const Caller& sender,
                              base::Time now) {
  const Connection* ours = Find(ends);
  // A closing port still completes a handshake that its own queued messages wait for.
  if (closing_ && (ours == nullptr || ours->state() > State::kGreeting)) {
    // Once a shard has gone, a sibling takes the hello that is repeated.
    if (egress_.shard().count <= 1) Refuse(terms, sender, wire::Refusal::kClosing, now);
    return true;
  }
  if (ours == nullptr && table_.at_peer_limit()) {
    context_.counters.Add(Count::kDropPeerLimit);
    Refuse(terms, sender, wire::Refusal::kTooManyPeers, now);
    return true;
  }
  return false;
}

void Acceptor::Refuse(const wire::Handshake& terms, const Caller& sender, wire::Refusal why,
                      base::Time now) {
  context_.counters.Add(Count::kResetsSent);
  const base::Bytes body = sender.key != nullptr ? base::BytesOf(terms.initiator) : base::Bytes();
  egress_.SendUnsealed(sender, wire::RefusalOf(terms.initiator, why), {body}, sender.key, now);
}

void Acceptor::OnEnding(const Connection& connection, base::Time now) {
  if (connection.state() > State::kConfirming) {
    cookies_.Spend(connection.id(), connection.proof_time(), now);
  }
}

}  // namespace skua::packet
