#include "packet/port.h"

#include "base/best_effort.h"

namespace skua::packet {

using base::Count;
using wire::PacketType;

Port::Port(Context& context, Outbox& outbox, Observer& observer)
    : Egress(context, outbox),
      table_(*this, observer),
      observer_(observer),
      key_check_(*this, observer),
      dialer_(*this, table_, key_check_),
      acceptor_(*this, table_, key_check_, dialer_),
      validator_(*this, table_),
      resets_(*this, table_, key_check_),
      key_changer_(*this, key_check_),
      rail_prober_(*this, observer, validator_.secret()) {}

Port::~Port() {
  if (is_keyed()) base::BestEffort([this] { key_context().Forget(); });
}

Connection* Port::Connect(Address peer) {
  if (table_.at_peer_limit()) return nullptr;
  Connection* connection = table_.Create(peer);
  if (connection != nullptr) context().dialing.PushBack(*connection);
  return connection;
}

void Port::Leave(Connection& connection, base::Time now) {
  const Connection::State state = connection.state();
  // A neighbour will find the news in its ring, whenever it looks.
  if (state < Connection::State::kConfirming || connection.is_local() ||
      connection.ClosesInVain(now)) {
    End(connection, Error::kCanceled, now);
  } else if (state == Connection::State::kOpen || state == Connection::State::kParting) {
    connection.StartFarewell(Connection::State::kClosing, now);
  }
}

void Port::CancelAll(bool has_taken_effect) {
  if (has_taken_effect && acceptor_.is_closing()) {
    table_.ForEach([](Connection& connection) {
      if (connection.is_local()) connection.AckLocally(wire::Ending::kClosed);
    });
  }
  table_.CancelAll();
}

void Port::End(Connection& connection, Error cause, base::Time now) {
  acceptor_.OnEnding(connection, now);
  if (connection.is_local()) {
    connection.AckLocally(cause == Error::kCanceled          ? wire::Ending::kClosed
                          : cause == Error::kUnauthenticated ? wire::Ending::kKeyRemoved
                                                             : wire::Ending::kForgotten);
  }
  table_.End(connection, cause);
}

[[gnu::noinline]] void Port::OnJunk(Connection& connection, base::Time now) {
  counters().Add(Count::kDropBadRing);
  End(connection, Error::kProtocol, now);
}

[[gnu::noinline]] void Port::OnNeighbourEnded(Connection& connection, wire::Ending ending,
                                              base::Time now) {
  if (ending == wire::Ending::kClosed) return End(connection, Error::kPeerClosed, now);
  if (ending == wire::Ending::kKeyRemoved && is_keyed()) {
    connection.SetKeyFault(KeyFault::kRemovedThere);
    return End(connection, Error::kUnauthenticated, now);
  }
  if (ending == wire::Ending::kNone) connection.rings().NoteVanished();
  End(connection, CauseOfReset(connection), now);
}

[[gnu::noinline]] void Port::CountDamaged(const link::Incoming& frame) {
  if (frame.payload.size() < wire::kHeaderBytes) return counters().Add(Count::kDropMalformed);
  // The packet's own word on its connection cannot be trusted.
  Connection* connection = Find(frame.source);
  return connection != nullptr ? connection->CountDrop(Count::kDropChecksum)
                               : counters().Add(Count::kDropChecksum);
}

[[gnu::noinline]] void Port::ReceiveFromStranger(const link::Incoming& frame,
                                                 const link::Incoming* end, base::Time now) {
  if (!context().look_ahead.Open(frame, end)) return CountDamaged(frame);
  if (stranger_hook_ && stranger_hook_(frame)) return;
  ReceiveUnexpected(frame, nullptr, now);
}

void Port::ReceiveHandedOver(const link::Incoming& frame, base::Time now) {
  const auto header = base::Load<wire::Header>(frame.payload.data());
  // Some resets go to every shard, and so does the answer to a knock.
  if (header.type() == PacketType::kReset && header.connection != 0 &&
      !SendsTo(header.connection, frame.source))
    return;
  if (!is_keyed()) return ReceiveUnexpected(frame, table_.FindById(header.connection), now);
  Connection* connection = FindSealer(frame);
  if (connection == nullptr) return ReceiveUnopened(frame, /*may_pass_on=*/false, now);
  link::Incoming opened = frame;
  if (Open(*connection, opened, now)) ReceiveUnexpected(opened, connection, now);
}

void Port::ReceiveOnRail(link::Incoming frame, size_t rail, base::Time now) {
  if (frame.payload.size() < wire::kHeaderBytes) return counters().Add(Count::kDropMalformed);
  const wire::HeaderView header(frame.payload.data());
  Connection* connection = is_keyed() ? FindSealer(frame) : table_.FindById(header.connection());
  // Connections open and are reset on the first rail alone.
  if (connection == nullptr || !connection->has_rails() || !wire::IsSealed(header)) {
    return counters().Add(Count::kDropUnknownConnection);
  }
  if (is_keyed()) {
    if (!Open(*connection, frame, now)) return;
  } else if (!wire::HasValidChecksum(frame.payload)) {
    return connection->CountDrop(Count::kDropChecksum);
  }
  rail_ = rail;
  ReceiveUnexpected(frame, connection, now);
  rail_ = 0;
}

// A sprayer's data and acks come from any port.
bool Port::HasMoved(const Connection& connection, const wire::Packet& packet,
                    Address source) const {
  if (rail_ != 0 || source == connection.remote()) return false;
  return !connection.Has(wire::kSprays) || packet.header.type() > PacketType::kAck ||
         source.WithPort(0) != connection.remote().WithPort(0);
}

[[gnu::noinline]] void Port::ReceiveUnexpected(const link::Incoming& frame, Connection* connection,
                                               base::Time now) {
  const wire::Packet packet = PacketIn(frame);
  if (const wire::Verdict verdict = wire::CheckForm(packet, is_keyed());
      verdict != wire::Verdict::kValid) {
    return counters().Add(verdict == wire::Verdict::kOtherVersion ? Count::kDropVersion
                                                                  : Count::kDropMalformed);
  }
  const PacketType type = packet.header.type();
  if (type == PacketType::kReset) return OnReset(packet.header.connection, frame.source, now);
  if (IsHandshake(type)) return OnHandshake(packet, Destination::Of(frame), now);
  if (connection == nullptr || connection->state() < Connection::State::kConfirming) {
    return OnUnknown(packet.header, Destination::Of(frame), now);
  }
  if (connection->state() == Connection::State::kConfirming) {
    if (!dialer_.OnAcknowledged(*connection, now)) return;
    observer_.OnWritable(*connection);
  }
  // A neighbour sends these only to acknowledge a confirmation.
  if (connection->is_local() && type <= PacketType::kAck) return;
  if (type == PacketType::kKeyChange) return key_changer_.OnPacket(*connection, packet, now);
  if (type >= PacketType::kPathChallenge) return OnPathPacket(*connection, packet, frame, now);
  if (!Admit(*connection, packet, now)) return;
  if (HasMoved(*connection, packet, frame.source)) {
    validator_.Challenge(*connection, Destination::Of(frame), now);
  }
  if (type == PacketType::kData && connection->is_spread()) {
    connection->multipath().rails().NoteData(rail_);
  }
  const bool lives = type == PacketType::kData
                         ? OnNumbered(*connection, packet, frame.congestion_mark, now)
                         : OnSignal(*connection, packet, now);
  if (lives) observer_.OnWritable(*connection);
}

void Port::OnHandshake(const wire::Packet& packet, const Destination& sender, base::Time now) {
  switch (packet.header.type()) {
    case PacketType::kChallenge:
      return dialer_.OnChallenge(packet, sender, now);
    case PacketType::kAccept:
      return dialer_.OnAccept(packet, now);
    case PacketType::kRefuse:
      return dialer_.OnRefusal(packet, now);
    default:
      return acceptor_.OnPacket(packet, sender, now);
  }
}

void Port::OnUnknown(const wire::Header& header, const Destination& sender, base::Time now) {
  counters().Add(Count::kDropUnknownConnection);
  // Early data may have overtaken the confirmation that will make its connection known.
  if (!header.Has(wire::kEarly)) SendReset(sender, header.connection, /*peers_id=*/0, now);
}

// These three types carry no ack.
void Port::OnPathPacket(Connection& connection, const wire::Packet& packet,
                        const link::Incoming& frame, base::Time now) {
  const PacketType type = packet.header.type();
  if (!connection.Has(type == PacketType::kPiece ? wire::kSplitResends : wire::kPathValidation)) {
    counters().Add(Count::kDropMalformed);
  } else if (type == PacketType::kPiece) {
    OnPiece(connection, packet, frame, now);
  } else if (connection.has_rails() && packet.body.size() >= sizeof(wire::RailProbe)) {
    if (connection.state() == Connection::State::kConfirming) return;
    if (type == PacketType::kPathChallenge) {
      rail_prober_.OnChallenge(connection, packet, rail_, Destination::Of(frame), now);
    } else {
      rail_prober_.OnResponse(connection, packet, rail_, now);
      observer_.OnWritable(connection);
    }
    if (HasMoved(connection, packet, frame.source)) {
      validator_.Challenge(connection, Destination::Of(frame), now);
    }
  } else if (rail_ != 0) {
    counters().Add(Count::kDropBadPath);
  } else if (type == PacketType::kPathChallenge) {
    validator_.OnChallenge(connection, packet.header, Destination::Of(frame), now);
  } else {
    validator_.OnResponse(connection, packet.header, Destination::Of(frame), now);
    observer_.OnWritable(connection);
  }
}

void Port::OnPiece(Connection& connection, const wire::Packet& packet, link::Incoming frame,
                   base::Time now) {
  const wire::Piece piece = wire::Piece::Of(packet.header);
  if (!piece.Describes(packet.body) || piece.packet_bytes > LargestDatagramBytes()) {
    return counters().Add(Count::kDropMalformed);
  }
  const std::optional<Reassembly::Whole> whole =
      context().reassembly.Add(packet, frame.congestion_mark, counters(), now);
  if (!whole) return;
  frame.payload = whole->bytes;
  frame.congestion_mark = whole->congestion_mark;
  if (!wire::HasValidChecksum(frame.payload)) {
    return connection.CountDrop(Count::kDropChecksum);
  }
  const auto header = base::Load<wire::Header>(frame.payload.data());
  if (header.connection != connection.id() || header.type() > PacketType::kAck) {
    return counters().Add(Count::kDropMalformed);
  }
  ReceiveUnexpected(frame, &connection, now);
}

bool Port::Admit(Connection& connection, const wire::Packet& packet, base::Time now) {
  const bool was_confirming = connection.state() == Connection::State::kConfirming;
  const bool plausible = connection.OnPacket(packet, now, [&](const Content& content) {
    observer_.OnAcknowledged(connection, content, packet.header.flags);
  });
  if (plausible && was_confirming) table_.AnnounceUp(connection);
  return plausible;
}

bool Port::MustStayOpen(const Connection& connection) const {
  return connection.holds_way_open() && observer_.MayAwaitPeers();
}

void Port::OnTrouble(const link::Trouble& trouble, base::Time now) {
  table_.ForEachAt(trouble.destination, [&](Connection& connection) {
    connection.OnTrouble(trouble, now);
    observer_.OnWritable(connection);
  });
}

// This and the next two return whether the connection still exists.
bool Port::OnNumbered(Connection& connection, const wire::Packet& packet, bool congestion_mark,
                      base::Time now) {
  if (!connection.IsFresh(packet.header, now)) return true;
  const Receipt receipt = observer_.OnBody(connection, packet.body, now);
  if (receipt != Receipt::kTaken) return Decline(connection, receipt, now);
  connection.Accept(packet, congestion_mark, now);
  return true;
}

[[gnu::noinline]] bool Port::Decline(Connection& connection, Receipt receipt, base::Time now) {
  if (receipt == Receipt::kNoMemory) {
    connection.CountDrop(Count::kDropReorderFull);
    return true;
  }
  counters().Add(Count::kDropBadRecord);
  End(connection, Error::kProtocol, now);
  return false;
}

bool Port::OnSignal(Connection& connection, const wire::Packet& packet, base::Time now) {
  const wire::Header& header = packet.header;
  const bool closed = header.type() == PacketType::kClose;
  if (header.type() == PacketType::kProbe) {
    connection.AnswerProbe(static_cast<uint32_t>(connection.overhead_bytes() + packet.body.size()),
                           rail_, now);
  } else if (header.type() == PacketType::kProbeAck) {
    if (!IsKeepalive(header)) connection.OnProbeAck(header.number.value(), rail_, now);
  } else if (closed ||
             (header.type() == PacketType::kPart &&
              connection.AgreesToPart(
                  header, observer_.IsBusy(connection) || MustStayOpen(connection), now))) {
    if (!connection.is_local()) SendReset(connection, now);
    End(connection, closed ? Error::kPeerClosed : Error::kNone, now);
    return false;
  }
  return true;
}

void Port::SendReset(Connection& connection, base::Time now) {
  if (is_keyed()) {
    return resets_.SendReset(connection, *keys()->Find(connection.key()),
                             wire::ResetCause::kForgotten, now);
  }
  SendReset(connection.destination(), connection.id(),
            connection.Has(wire::kWorkerReferral) ? connection.remote_id() : 0, now);
}

void Port::SendReset(const Destination& to, uint32_t id, uint32_t peers_id, base::Time now) {
  counters().Add(Count::kResetsSent);
  SendBare(to,
           {.version_and_type = wire::VersionAndType(PacketType::kReset),
            .connection = id,
            .ack = wire::PacketNumber(peers_id)},
           now);
}

void Port::Knock(Address peer, base::Time now) {
  SendBare({context().hosts.OnWire(peer), table_.HostToCall(peer)},
           {.version_and_type = wire::VersionAndType(PacketType::kProbe)}, now);
}

void Port::OnReset(uint32_t remote_id, Address sender, base::Time now) {
  if (remote_id == 0) return observer_.OnKnockAnswered(sender);
  // A reset can only name the id that we sent to, and a peer may answer from another of its
  // addresses than the one we dialled. If it is not found, the deadline acts.
  Connection* connection = table_.FindByRemoteId(remote_id, sender);
  if (connection == nullptr || connection->state() < Connection::State::kOpen) {
    return counters().Add(Count::kDropUnknownConnection);
  }
  is_keyed() ? resets_.OnHint(*connection, now) : End(*connection, CauseOfReset(*connection), now);
}

void Port::OnTimer(Connection& connection, base::Time now) {
  const Connection::Alarm alarm =
      connection.OnTimer(observer_.IsBusy(connection), context().timers.popped_due(), now);
  if (Session* session = connection.session()) {
    session->Tidy(key_context());
    key_changer_.Review(connection, now);
  }
  switch (alarm) {
    case Connection::Alarm::kExpired:
      return GiveUp(connection, now);
    case Connection::Alarm::kRested:
      return observer_.OnRest(connection);
    case Connection::Alarm::kIdleTooLong:
      if (MustStayOpen(connection)) {
        connection.StayOpen(now);
      } else if (connection.MayPart(now)) {
        connection.StartFarewell(Connection::State::kParting, now);
      }
      break;
    case Connection::Alarm::kRepeatGreeting:
      if (Dialer::IsRefused(connection, now)) return GiveUp(connection, now);
      dialer_.Repeat(connection, now);
      break;
    case Connection::Alarm::kNothing:
      break;
  }
  if (connection.has_rails() && connection.state() == Connection::State::kOpen) {
    rail_prober_.SendDue(connection, now);
  }
  observer_.OnTick(connection, now);
  observer_.OnWritable(connection);
}

[[gnu::noinline]] void Port::StartHandshakes(Context& context, base::Time now) {
  while (WatchedTail* dialing = context.dialing.PopFront()) {
    auto& connection = static_cast<Connection&>(*dialing);
    Of(connection).dialer_.Start(connection, now);
  }
}

[[gnu::noinline]] void Port::FireTimers(Context& context, base::Time now) {
  if (now >= context.tails.next_due()) {
    context.tails.Sweep(now, [now](WatchedTail& tail, base::Time previous_sweep) {
      return static_cast<Connection&>(tail).ReviewTail(previous_sweep, now);
    });
  }
  if (context.reassembly.bytes() != 0) context.reassembly.Expire(context.counters, now);
  while (base::Timer* timer = context.timers.PopDue(now)) {
    if (timer == &context.alarm) {
      std::exchange(context.on_alarm, nullptr)();
      continue;
    }
    auto& connection = static_cast<Connection&>(*timer);
    Of(connection).OnTimer(connection, now);
  }
}

[[gnu::noinline]] void Port::SendAcks(Context& context, base::Time now, base::Time deadline) {
  context.acks.SendDue(deadline,
                       [now](OwedAck& ack) { static_cast<Connection&>(ack).SendAck(now); });
}

void Port::SendLocalAcks(Context& context) {
  for (const RingPair& rings : context.neighbours.watched()) {
    if (rings.owes_ack()) static_cast<Connection*>(rings.owner())->AckLocally();
  }
}

void Port::CheckInvariants() const {
  table_.CheckInvariants();
  acceptor_.CheckInvariants();
}

}  // namespace skua::packet
