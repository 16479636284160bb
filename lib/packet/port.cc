#include "packet/port.h"

#include <algorithm>

#include "absl/cleanup/cleanup.h"
#include "base/best_effort.h"

namespace skua::packet {

using base::Count;
using wire::PacketType;

Port::Port(Context& context, Outbox& outbox, Address address, Observer& observer)
    : context_(context),
      outbox_(outbox),
      address_(address),
      observer_(observer),
      handshaker_(*this, context) {}

Connection* Port::MakeRecent(Connection& connection) {
  base::Prefetch(connection);
  observer_.Prefetch(connection);
  return recent_ = &connection;
}

[[gnu::noinline]] Connection* Port::Search(Address peer) {
  const auto found = by_address_.find(peer);
  return found == by_address_.end() ? nullptr : MakeRecent(*found->second);
}

[[gnu::noinline]] Connection* Port::SearchById(uint32_t id) {
  const auto found = by_id_.find(id);
  return found == by_id_.end() ? nullptr : MakeRecent(*found->second);
}

std::vector<Connection*> Port::Connections() const {
  std::vector<Connection*> all;
  all.reserve(by_address_.size());
  for (const auto& [address, connection] : by_address_) all.push_back(connection);
  std::sort(all.begin(), all.end(), [](const Connection* a, const Connection* b) {
    return a->address().key() < b->address().key();
  });
  return all;
}

Connection& Port::Create(Address peer) {
  Connection*& entry = by_address_[peer];
  absl::Cleanup undo = [&] { by_address_.erase(peer); };
  entry = &observer_.CreateConnection(*this, peer);
  std::move(undo).Cancel();
  ++context_.connections;
  return *entry;
}

void Port::SetId(Connection& connection, uint32_t id) {
  by_id_.erase(connection.id());
  connection.set_id(id);
  by_id_.try_emplace(id, &connection);
}

[[gnu::noinline]] void Port::AnnounceUp(Connection& connection) {
  context_.counters.Add(Count::kPeersUp);
  observer_.OnUp(connection);
}

[[gnu::noinline]] void Port::End(Connection& connection, Error cause) {
  Detach(connection);
  Dispose(connection, cause);
}

void Port::CancelAll() {
  base::BestEffort([this] {
    for (Connection* connection : Connections()) End(*connection, Error::kCanceled);
  });
  while (!empty()) End(*by_address_.begin()->second, Error::kCanceled);
}

void Port::Detach(Connection& connection) {
  handshaker_.OnEnded(connection, last_control_);
  by_address_.erase(connection.address());
  by_id_.erase(connection.id());
  recent_ = nullptr;
  --context_.connections;
}

void Port::Dispose(Connection& connection, Error cause) {
  const bool orderly =
      cause == Error::kNone || cause == Error::kPeerClosed || cause == Error::kCanceled;
  context_.counters.Add(orderly ? Count::kPeersParted : Count::kPeersFailed);
  observer_.OnDown(connection, cause);
}

void Port::Push(Address to, const wire::Header& header, const Body& body, base::Time now) {
  const size_t size = wire::kHeaderBytes + body.bytes;
  wire::Seal(header, {outbox_.Buffer(), size}, body.tail);
  outbox_.Push(now, {.destination = to,
                     .size = static_cast<uint32_t>(size),
                     .source_port = address_.port(),
                     .ecn_capable = true,
                     .tail = body.tail,
                     .holds = body.holds});
}

void Port::SendBare(Address to, const wire::Header& header, base::Time now) {
  if (outbox_.Buffer() != nullptr) Push(to, header, {}, now);
}

void Port::Receive(const link::Incoming& frame, base::Time now, Arrival& arrival) {
  const wire::Verdict verdict = wire::Parse(frame.payload, arrival.packet);
  if (verdict != wire::Verdict::kValid) [[unlikely]] {
    return CountDrop(verdict, frame.source);
  }
  const wire::Header& header = arrival.packet.header;
  if (header.type() > PacketType::kAck) [[unlikely]] {
    return ReceiveControl(frame, now, arrival);
  }
  arrival.connection = Admit(arrival.packet, frame.source, now);
  arrival.fresh = arrival.connection != nullptr && header.type() == PacketType::kData &&
                  arrival.connection->IsFresh(header, now);
}

[[gnu::noinline]] void Port::CountDrop(wire::Verdict verdict, Address sender) {
  if (verdict == wire::Verdict::kBadChecksum) {
    // The packet's own word on its connection cannot be trusted.
    Connection* connection = Find(sender);
    return connection != nullptr ? connection->CountDrop(Count::kDropChecksum)
                                 : context_.counters.Add(Count::kDropChecksum);
  }
  if (verdict == wire::Verdict::kOtherVersion) return context_.counters.Add(Count::kDropVersion);
  context_.counters.Add(Count::kDropMalformed);
}

Connection* Port::Admit(const wire::Packet& packet, Address sender, base::Time now) {
  Connection* connection = FindById(packet.header.connection);
  if (connection == nullptr || connection->state() < Connection::State::kConfirming) [[unlikely]] {
    context_.counters.Add(Count::kDropUnknownConnection);
    // Early data may have overtaken the confirmation that will make its connection known.
    if (!packet.header.Has(wire::kEarly)) SendReset(sender, packet.header.connection, now);
    return nullptr;
  }
  return connection->OnPacket(packet, now) ? connection : nullptr;
}

[[gnu::noinline]] void Port::ReceiveControl(const link::Incoming& frame, base::Time now,
                                            Arrival& arrival) {
  last_control_ = now;
  const wire::Header& header = arrival.packet.header;
  if (header.type() == PacketType::kReset) return OnReset(header.connection, frame.source);
  if (header.type() < PacketType::kReset) {
    return handshaker_.OnPacket(arrival.packet, frame.source, now);
  }
  Connection* connection = arrival.connection = Admit(arrival.packet, frame.source, now);
  if (connection == nullptr) return;
  if (header.type() == PacketType::kProbe) {
    connection->AnswerProbe(static_cast<uint32_t>(frame.payload.size()), now);
  } else if (header.type() == PacketType::kProbeAck) {
    connection->OnProbeAck(header.number.value());
  } else if (header.type() == PacketType::kClose) {
    SendReset(connection->address(), connection->id(), now);
    arrival.closed = true;
  } else if (connection->AgreesToPart(header, now)) {
    SendReset(connection->address(), connection->id(), now);
    arrival.connection = nullptr;
    End(*connection, Error::kNone);
  }
}

[[gnu::noinline]] void Port::SendReset(Address to, uint32_t id, base::Time now) {
  context_.counters.Add(Count::kResetsSent);
  SendBare(to, {.version_and_type = wire::VersionAndType(PacketType::kReset), .connection = id},
           now);
}

void Port::OnReset(uint32_t remote_id, Address sender) {
  // A reset can only name the id that we sent to, and a peer may answer from another of its
  // addresses than the one we dialled. A small table is searched; otherwise the deadline acts.
  constexpr size_t kMostSearched = 64;
  Connection* connection = Find(sender);
  if ((connection == nullptr || connection->remote_id() != remote_id) &&
      by_address_.size() <= kMostSearched) {
    for (const auto& [address, candidate] : by_address_) {
      if (candidate->remote_id() == remote_id) connection = candidate;
    }
  }
  if (connection == nullptr || connection->remote_id() != remote_id ||
      connection->state() < Connection::State::kOpen) {
    return context_.counters.Add(Count::kDropUnknownConnection);
  }
  End(*connection,
      connection->state() == Connection::State::kOpen ? Error::kPeerReset : Error::kNone);
}

}  // namespace skua::packet
