// The connections of one port, by address and by id. Its observer hears of each one's comings and
// goings, and owns them.
//
// A connection's address is its name. That is where the peer was at first, unless the peer already
// had a connection to another of the port's hosts: then the name is an alias, whose number stands
// for the host that was called. A shard's own address and the shared one count as two hosts.

#ifndef SKUA_PACKET_CONNECTION_TABLE_H_
#define SKUA_PACKET_CONNECTION_TABLE_H_

#include <skua/address.h>
#include <skua/types.h>

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "base/pointer_table.h"
#include "packet/connection.h"
#include "packet/observer.h"

namespace skua::packet {

// What tells one connection of a port from another.
struct Ends {
  // The host that was called, with a port of one if it was by the shared address.
  Address called() const { return own_host.WithPort(by_shared_address ? 1 : 0); }

  Address peer;  // With its shard, if it is one.
  Address own_host;

  // We are a shard, and the peer, which could have named us, did not.
  bool by_shared_address = false;
};

class ConnectionTable {
 public:
  ConnectionTable(Egress& egress, Observer& observer);
  ConnectionTable(const ConnectionTable&) = delete;
  ConnectionTable& operator=(const ConnectionTable&) = delete;
  ~ConnectionTable();

  Connection* Find(Address peer) const { return by_address_.Find(peer.key()); }
  Connection* FindById(uint32_t id) const { return by_id_.Find(id); }

  // The one that sends to this id. `likely` is tried first, and a large table is not searched.
  Connection* FindByRemoteId(uint32_t remote_id, Address likely) const;

  // Calls `visit` for each whose peer is at `remote` now.
  template <typename Visit>
  void ForEachAt(Address remote, Visit visit) const {
    if (Connection* named = Find(remote); named != nullptr && named->remote() == remote) {
      visit(*named);
    }
    const auto [first, end] = misnamed_.equal_range(remote.key());
    for (auto each = first; each != end; ++each) visit(*each->second);
  }

  // The name for a connection with these two ends. Nothing if it needs an alias that has not been
  // made; the second call makes it, unless the port has too many.
  std::optional<Address> NameOf(const Ends& ends) const;
  std::optional<Address> MakeName(const Ends& ends);

  // The host from which to call a peer of this name.
  Address HostToCall(Address name) const;

  template <typename Visit>
  void ForEach(Visit visit) const {
    by_address_.ForEach(visit);
  }
  // In the order of their addresses.
  std::vector<Connection*> Connections() const;
  bool empty() const { return by_address_.empty(); }
  bool at_peer_limit() const;

  // A connection in State::kNew, with no id. Null if the HostTable cannot hold the peer.
  Connection* Create(Address peer);
  void SetId(Connection& connection, uint32_t id);
  void Establish(Connection& connection, Opening opening, base::Time now);
  bool Move(Connection& connection, Address remote, base::Time now);
  void AnnounceUp(Connection& connection);

  // End is Detach, then Dispose. Between the two, another connection can take its address.
  void End(Connection& connection, Error cause);
  void Detach(Connection& connection);
  void Dispose(Connection& connection, Error cause);
  void CancelAll();

  void CheckInvariants() const;

 private:
  static uint64_t AddressOf(const Connection& connection) { return connection.address().key(); }
  static uint64_t IdOf(const Connection& connection) { return connection.id(); }

  const std::vector<Address>& OwnHostsFor(Address peer) const {
    return own_hosts_[peer.is_ipv6() ? 1 : 0];
  }
  void Index(Connection& connection);
  void Unindex(const Connection& connection);

  base::PointerTable<Connection, &AddressOf> by_address_;
  base::PointerTable<Connection, &IdOf, &base::AsItIs> by_id_;
  std::multimap<uint64_t, Connection*> misnamed_;  // By remote(), where that is not address().
  std::array<std::vector<Address>, 2> own_hosts_;  // For each family, those of aliases from 1 on.
  Egress& egress_;
  Observer& observer_;
};

}  // namespace skua::packet

#endif  // SKUA_PACKET_CONNECTION_TABLE_H_
