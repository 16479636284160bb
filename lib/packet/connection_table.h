// The connections of one port, by address and by id. Its observer hears of each one's comings and
// goings, and owns them.

#ifndef SKUA_PACKET_CONNECTION_TABLE_H_
#define SKUA_PACKET_CONNECTION_TABLE_H_

#include <skua/address.h>
#include <skua/types.h>

#include <cstdint>
#include <vector>

#include "base/pointer_table.h"
#include "packet/connection.h"
#include "packet/observer.h"

namespace skua::packet {

class ConnectionTable {
 public:
  ConnectionTable(Egress& egress, Observer& observer);

  Connection* Find(Address peer) const { return by_address_.Find(peer.key()); }
  Connection* FindById(uint32_t id) const { return by_id_.Find(id); }

  // The one that sends to this id. `likely` is tried first, and a large table is not searched.
  Connection* FindByRemoteId(uint32_t remote_id, Address likely) const;

  // In the order of their addresses.
  std::vector<Connection*> Connections() const;
  bool empty() const { return by_address_.empty(); }
  bool at_peer_limit() const;

  // A connection in State::kNew, with no id.
  Connection& Create(Address peer);
  void SetId(Connection& connection, uint32_t id);
  void Establish(Connection& connection, Connection::State state, const wire::Offer& ours,
                 const wire::Offer& theirs, base::Time proof_time, base::Time now);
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

  base::PointerTable<Connection, &AddressOf> by_address_;
  base::PointerTable<Connection, &IdOf, &base::AsItIs> by_id_;
  Egress& egress_;
  Observer& observer_;
};

}  // namespace skua::packet

#endif  // SKUA_PACKET_CONNECTION_TABLE_H_
