#include "packet/connection_table.h"

#include <algorithm>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "base/best_effort.h"

namespace skua::packet {

ConnectionTable::ConnectionTable(Egress& egress, Observer& observer)
    : by_address_(egress.context().random.Next()), egress_(egress), observer_(observer) {}

ConnectionTable::~ConnectionTable() {
  for (const Address host : own_hosts_[1]) egress_.context().hosts.Release(host);
}

Connection* ConnectionTable::FindByRemoteId(uint32_t remote_id, Address likely) const {
  constexpr size_t kMostSearched = 64;
  Connection* found = nullptr;
  const auto consider = [&](Connection& candidate) {
    if (candidate.remote_id() == remote_id) found = &candidate;
  };
  ForEachAt(likely, consider);
  if (found == nullptr && by_address_.size() <= kMostSearched) by_address_.ForEach(consider);
  return found;
}

std::optional<Address> ConnectionTable::NameOf(const Ends& ends) const {
  const std::vector<Address>& hosts = OwnHostsFor(ends.peer);
  const auto known = static_cast<uint32_t>(std::ranges::find(hosts, ends.called()) - hosts.begin());
  std::optional<Address> alias;
  if (known < hosts.size() && known < base::MostAliases(ends.peer)) {
    alias = base::WithAlias(ends.peer, known + 1);
  }
  if (alias && Find(*alias) != nullptr) return alias;
  const Connection* first = Find(ends.peer);
  const bool is_free_or_same =
      first == nullptr ||
      (first->IsAt(ends.own_host) && first->by_shared_address() == ends.by_shared_address);
  return is_free_or_same ? ends.peer : alias;
}

std::optional<Address> ConnectionTable::MakeName(const Ends& ends) {
  if (const std::optional<Address> name = NameOf(ends)) return name;
  std::vector<Address>& hosts = own_hosts_[ends.peer.is_ipv6() ? 1 : 0];
  if (hosts.size() >= base::MostAliases(ends.peer)) return std::nullopt;
  hosts.reserve(hosts.size() + 1);
  if (egress_.context().hosts.Hold(ends.own_host)) hosts.push_back(ends.called());
  return NameOf(ends);
}

Address ConnectionTable::HostToCall(Address name) const {
  const std::vector<Address>& hosts = OwnHostsFor(name);
  const uint32_t alias = base::AliasOf(name);
  return alias != 0 && alias <= hosts.size() ? hosts[alias - 1].WithPort(0)
                                             : egress_.HostToCall(name);
}

void ConnectionTable::Index(Connection& connection) {
  if (connection.remote() == connection.address()) return;
  // Without the entry, a reset or a trouble may be missed, and then the deadline acts.
  base::BestEffort([&] { misnamed_.emplace(connection.remote().key(), &connection); });
}

void ConnectionTable::Unindex(const Connection& connection) {
  const auto [first, end] = misnamed_.equal_range(connection.remote().key());
  const auto found =
      std::find_if(first, end, [&](const auto& each) { return each.second == &connection; });
  if (found != end) misnamed_.erase(found);
}

bool ConnectionTable::Move(Connection& connection, Address remote, base::Time now) {
  Unindex(connection);
  const bool moved = connection.Move(remote, now);
  Index(connection);
  return moved;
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

Connection* ConnectionTable::Create(Address peer) {
  base::HostCache& hosts = egress_.context().hosts;
  by_address_.Reserve();
  if (!hosts.Hold(peer)) return nullptr;
  absl::Cleanup undo = [&] { hosts.Release(peer); };
  if (hosts.ShardOf(peer) && !hosts.Intern(peer, std::nullopt)) return nullptr;  // For its path.
  Connection& connection = observer_.CreateConnection(egress_, peer);
  std::move(undo).Cancel();
  by_address_.Insert(connection);
  Index(connection);
  ++egress_.context().connections;
  return &connection;
}

void ConnectionTable::SetId(Connection& connection, uint32_t id) {
  by_id_.Erase(connection);
  connection.set_id(id);
  by_id_.Insert(connection);
}

void ConnectionTable::Establish(Connection& connection, Opening opening, base::Time now) {
  connection.Establish(std::move(opening), now);
  observer_.OnEstablished(connection, connection.next_to_send().value(),
                          connection.next_to_receive().value());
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
  Unindex(connection);
  --egress_.context().connections;
}

void ConnectionTable::Dispose(Connection& connection, Error cause) {
  const bool orderly =
      cause == Error::kNone || cause == Error::kPeerClosed || cause == Error::kCanceled;
  egress_.counters().Add(orderly ? base::Count::kPeersParted : base::Count::kPeersFailed);
  for (size_t rail = 0; rail < egress_.rails(); ++rail) egress_.rail(rail).outbox().ForgetRoutes();
  const absl::Cleanup release = [this, name = connection.address()] {
    egress_.context().hosts.Release(name);
  };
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
  for (const auto& [remote, connection] : misnamed_) {
    SKUA_INVARIANT(Find(connection->address()) == connection &&
                   connection->remote().key() == remote);
  }
}

}  // namespace skua::packet
