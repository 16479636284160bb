#include "packet/port.h"

namespace skua::packet {

using base::Count;
using wire::PacketType;

Port::Port(Context& context, Outbox& outbox, Observer& observer)
    : Egress(context, outbox),
      table_(*this, observer),
      observer_(observer),
      handshaker_(*this, table_) {}

Connection* Port::Connect(Address peer) {
  if (table_.at_peer_limit()) return nullptr;
  Connection& connection = table_.Create(peer);
  context().dialing.PushBack(connection);
  return &connection;
}

void Port::Leave(Connection& connection, base::Time now) {
  const Connection::State state = connection.state();
  if (state < Connection::State::kConfirming || connection.ClosesInVain(now)) {
    End(connection, Error::kCanceled, now);
  } else if (state == Connection::State::kOpen || state == Connection::State::kParting) {
    connection.StartFarewell(Connection::State::kClosing, now);
  }
}

void Port::End(Connection& connection, Error cause, base::Time now) {
  handshaker_.OnEnding(connection, now);
  table_.End(connection, cause);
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
  if (!context().look_ahead.Open(Protection(), frame, end)) return CountDamaged(frame);
  ReceiveUnexpected(frame, nullptr, now);
}

[[gnu::noinline]] void Port::ReceiveUnexpected(const link::Incoming& frame, Connection* connection,
                                               base::Time now) {
  const wire::Packet packet = {base::Load<wire::Header>(frame.payload.data()),
                               frame.payload.subspan(wire::kHeaderBytes)};
  if (const wire::Verdict verdict = wire::CheckForm(packet); verdict != wire::Verdict::kValid) {
    return counters().Add(verdict == wire::Verdict::kOtherVersion ? Count::kDropVersion
                                                                  : Count::kDropMalformed);
  }
  const PacketType type = packet.header.type();
  if (type == PacketType::kReset) return OnReset(packet.header.connection, frame.source, now);
  if (type >= PacketType::kHello && type <= PacketType::kRefuse) {
    return handshaker_.OnPacket(packet, frame.source, now);
  }
  if (!Admit(connection, packet, frame.source, now)) return;
  const bool lives = type == PacketType::kData
                         ? OnNumbered(*connection, packet, frame.congestion_mark, now)
                         : OnSignal(*connection, packet, now);
  if (lives) observer_.OnWritable(*connection);
}

bool Port::Admit(Connection* connection, const wire::Packet& packet, Address sender,
                 base::Time now) {
  const wire::Header& header = packet.header;
  if (connection == nullptr || connection->state() < Connection::State::kConfirming) {
    counters().Add(Count::kDropUnknownConnection);
    // Early data may have overtaken the confirmation that will make its connection known.
    if (!header.Has(wire::kEarly)) SendReset(sender, header.connection, now);
    return false;
  }
  const bool was_confirming = connection->state() == Connection::State::kConfirming;
  const bool plausible = connection->OnPacket(packet, now, [&](const Content& content) {
    observer_.OnAcknowledged(*connection, content, header.flags);
  });
  if (plausible && was_confirming) table_.AnnounceUp(*connection);
  return plausible;
}

// This and the next two return whether the connection still exists.
bool Port::OnNumbered(Connection& connection, const wire::Packet& packet, bool congestion_mark,
                      base::Time now) {
  if (!connection.IsFresh(packet.header, now)) return true;
  const Receipt receipt = observer_.OnBody(connection, packet.body, now);
  if (receipt != Receipt::kTaken) return Decline(connection, receipt, now);
  connection.Accept(packet.header, congestion_mark, now);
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
    connection.AnswerProbe(static_cast<uint32_t>(wire::kHeaderBytes + packet.body.size()), now);
  } else if (header.type() == PacketType::kProbeAck) {
    connection.OnProbeAck(header.number.value());
  } else if (closed || (header.type() == PacketType::kPart &&
                        connection.AgreesToPart(header, observer_.IsBusy(connection), now))) {
    SendReset(connection.address(), connection.id(), now);
    End(connection, closed ? Error::kPeerClosed : Error::kNone, now);
    return false;
  }
  return true;
}

void Port::SendReset(Address to, uint32_t id, base::Time now) {
  counters().Add(Count::kResetsSent);
  SendBare(to, {.version_and_type = wire::VersionAndType(PacketType::kReset), .connection = id},
           now);
}

void Port::OnReset(uint32_t remote_id, Address sender, base::Time now) {
  // A reset can only name the id that we sent to, and a peer may answer from another of its
  // addresses than the one we dialled. If it is not found, the deadline acts.
  Connection* connection = table_.FindByRemoteId(remote_id, sender);
  if (connection == nullptr || connection->state() < Connection::State::kOpen) {
    return counters().Add(Count::kDropUnknownConnection);
  }
  End(*connection,
      connection->state() == Connection::State::kOpen ? Error::kPeerReset : Error::kNone, now);
}

void Port::OnTimer(Connection& connection, base::Time now) {
  switch (connection.OnTimer(observer_.IsBusy(connection), now)) {
    case Connection::Alarm::kExpired:
      return End(connection, connection.CauseOfSilence(), now);
    case Connection::Alarm::kRested:
      return observer_.OnRest(connection);
    case Connection::Alarm::kRepeatGreeting:
      handshaker_.Repeat(connection, now);
      break;
    case Connection::Alarm::kNothing:
      break;
  }
  observer_.OnTick(connection, now);
  observer_.OnWritable(connection);
}

[[gnu::noinline]] void Port::StartHandshakes(Context& context, base::Time now) {
  while (WatchedTail* dialing = context.dialing.PopFront()) {
    auto& connection = static_cast<Connection&>(*dialing);
    Of(connection).handshaker_.Start(connection, now);
  }
}

[[gnu::noinline]] void Port::FireTimers(Context& context, base::Time now) {
  if (now >= context.tails.next_due()) {
    context.tails.Sweep(now, [now](WatchedTail& tail, base::Time previous_sweep) {
      return static_cast<Connection&>(tail).ReviewTail(previous_sweep, now);
    });
  }
  while (base::Timer* timer = context.timers.PopDue(now)) {
    auto& connection = static_cast<Connection&>(*timer);
    Of(connection).OnTimer(connection, now);
  }
}

[[gnu::noinline]] void Port::SendAcks(Context& context, base::Time now, base::Time deadline) {
  context.acks.SendDue(deadline,
                       [now](OwedAck& ack) { static_cast<Connection&>(ack).SendAck(now); });
}

void Port::CheckInvariants() const {
  table_.CheckInvariants();
  handshaker_.CheckInvariants();
}

}  // namespace skua::packet
