#include "packet/connection_table.h"

#include <algorithm>

namespace skua::packet {

ConnectionTable::ConnectionTable(Egress& egress, Observer& observer)
    : by_address_(egress.context().random.Next()), egress_(egress), observer_(observer) {}

Connection* ConnectionTable::FindByRemoteId(uint32_t remote_id, Address likely) const {
  constexpr size_t kMostSearched = 64;
  Connection* found = Find(likely);
  if (found != nullptr && found->remote_id() == remote_id) return found;
  found = nullptr;
  if (by_address_.size() > kMostSearched) return found;
  by_address_.ForEach([&](Connection& candidate) {
    if (candidate.remote_id() == remote_id) found = &candidate;
  });
  return found;
}

std::vector<Connection*> ConnectionTable::Connections() const {
  std::vector<Connection*> all;
  all.reserve(by_address_.size());
  by_address_.ForEach([&](Connection& connection) { all.push_back(&connection); });
  std::sort(all.begin(), all.end(),
            [](const Connection* a, const Connection* b) { return AddressOf(*a) < AddressOf(*b); });
  return all;
}

bool ConnectionTable::at_peer_limit() const {
  return egress_.context().connections >= egress_.context().settings.max_peers;
}

Connection& ConnectionTable::Create(Address peer) {
  by_address_.Reserve();
  Connection& connection = observer_.CreateConnection(egress_, peer);
  by_address_.Insert(connection);
  ++egress_.context().connections;
  return connection;
}

void ConnectionTable::SetId(Connection& connection, uint32_t id) {
  by_id_.Erase(connection);
  connection.set_id(id);
  by_id_.Insert(connection);
}

void ConnectionTable::Establish(Connection& connection, Connection::State state,
                                const wire::Offer& ours, const wire::Offer& theirs,
                                base::Time proof_time, base::Time now) {
  connection.Establish(state, ours, theirs, proof_time, now);
  observer_.OnEstablished(connection, ours.first_number.value(), theirs.first_number.value());
}

void ConnectionTable::AnnounceUp(Connection& connection) {
  egress_.counters().Add(base::Count::kPeersUp);
  observer_.OnUp(connection);
}

void ConnectionTable::End(Connection& connection, Error cause) {
  Detach(connection);
  Dispose(connection, cause);
}

void ConnectionTable::Detach(Connection& connection) {
  by_address_.Erase(connection);
  by_id_.Erase(connection);
  --egress_.context().connections;
}

void ConnectionTable::Dispose(Connection& connection, Error cause) {
  const bool orderly =
      cause == Error::kNone || cause == Error::kPeerClosed || cause == Error::kCanceled;
  egress_.counters().Add(orderly ? base::Count::kPeersParted : base::Count::kPeersFailed);
  egress_.outbox().ForgetRoutes();
  observer_.OnDown(connection, cause);
}

void ConnectionTable::CancelAll() {
  by_address_.EraseEach([this](Connection& connection) { End(connection, Error::kCanceled); });
}

void ConnectionTable::CheckInvariants() const {
  by_address_.CheckInvariants();
  by_id_.CheckInvariants();
  size_t with_id = 0;
  by_address_.ForEach([&](const Connection& connection) {
    connection.CheckInvariants();
    SKUA_INVARIANT((connection.id() == 0) == (connection.state() == Connection::State::kNew));
    SKUA_INVARIANT(connection.id() == 0 || FindById(connection.id()) == &connection);
    with_id += connection.id() != 0 ? 1 : 0;
  });
  SKUA_INVARIANT(with_id == by_id_.size());
}

}  // namespace skua::packet
