// A bound port: the table of its connections, and the door that its packets pass in and out by.

#ifndef SKUA_PACKET_PORT_H_
#define SKUA_PACKET_PORT_H_

#include <skua/address.h>
#include <skua/types.h>

#include <cstdint>
#include <vector>

#include "base/hash_table.h"
#include "link/link.h"
#include "packet/connection.h"
#include "packet/context.h"
#include "packet/handshaker.h"
#include "packet/outbox.h"

namespace skua::packet {

// The layer above, which owns the connections. Steady traffic with one peer calls none of this.
class Observer {
 public:
  virtual Connection& CreateConnection(Port& port, Address address) = 0;

  // Data can be sent from now on. The numbers are where each side's sequences start.
  virtual void OnEstablished(Connection& connection, uint32_t ours, uint32_t theirs) = 0;
  virtual void OnUp(Connection& connection) = 0;

  // The connection has left the port, and is the observer's to destroy. kNone: parted by agreement.
  virtual void OnDown(Connection& connection, Error cause) = 0;

  // There may be something to resend, or leave to send.
  virtual void OnWritable(Connection& connection) = 0;

  // The traffic has turned to this connection from another.
  virtual void Prefetch(const Connection& connection) = 0;

  // Whether anything depends on the peer, so that it must be watched and must not part.
  virtual bool IsBusy(const Connection& connection) = 0;

  // The connection has been idle for a while: free what it does not need.
  virtual void OnRest(Connection& connection) = 0;

 protected:
  ~Observer() = default;
};

// What is left for the layer above to do about a packet, in this order: take the acknowledged
// contents, take the body if it is fresh and Accept it, and end the connection if the peer closed.
struct Arrival {
  wire::Packet packet;
  Connection* connection = nullptr;  // Null if there is nothing to do.
  bool fresh = false;
  bool closed = false;
};

class Port {
 public:
  Port(Context& context, Outbox& outbox, Address address, Observer& observer);
  Port(const Port&) = delete;
  Port& operator=(const Port&) = delete;

  Address address() const { return address_; }
  Context& context() const { return context_; }
  Outbox& outbox() const { return outbox_; }
  const link::Properties& link() const { return outbox_.properties(); }
  Observer& observer() const { return observer_; }
  Handshaker& handshaker() { return handshaker_; }

  Connection* Find(Address peer) {
    return recent_ != nullptr && recent_->address() == peer ? recent_ : Search(peer);
  }
  Connection* FindById(uint32_t id) {
    return recent_ != nullptr && recent_->id() == id && id != 0 ? recent_ : SearchById(id);
  }

  // In an order that does not depend on the hash function, so that a simulation replays.
  std::vector<Connection*> Connections() const;
  bool empty() const { return by_address_.empty(); }

  // A connection in State::kNew, for Handshaker::Start.
  Connection& Create(Address peer);
  bool at_peer_limit() const { return context_.connections >= context_.settings.max_peers; }

  void Receive(const link::Incoming& frame, base::Time now, Arrival& arrival);

  // Where to write the next packet's body, or null if the link has no buffer.
  std::byte* BodyBuffer() {
    std::byte* buffer = outbox_.Buffer();
    return buffer != nullptr ? buffer + wire::kHeaderBytes : nullptr;
  }
  void Push(Address to, const wire::Header& header, const Body& body, base::Time now);
  void SendBare(Address to, const wire::Header& header, base::Time now);

  void End(Connection& connection, Error cause);
  void CancelAll();

  // From now on, newcomers are refused.
  void StartClosing() { closing_ = true; }
  bool closing() const { return closing_; }

  // For the handshaker and the connections. End is Detach, then Dispose.
  void SetId(Connection& connection, uint32_t id);
  void AnnounceUp(Connection& connection);
  void Detach(Connection& connection);
  void Dispose(Connection& connection, Error cause);

 private:
  Connection* MakeRecent(Connection& connection);
  Connection* Search(Address peer);
  Connection* SearchById(uint32_t id);
  void CountDrop(wire::Verdict verdict, Address sender);
  void ReceiveControl(const link::Incoming& frame, base::Time now, Arrival& arrival);
  Connection* Admit(const wire::Packet& packet, Address sender, base::Time now);
  void SendReset(Address to, uint32_t id, base::Time now);
  void OnReset(uint32_t remote_id, Address sender);

  Context& context_;
  Outbox& outbox_;
  const Address address_;
  Observer& observer_;
  Connection* recent_ = nullptr;
  base::Time last_control_;  // When a packet other than data last came.
  bool closing_ = false;
  base::HashMap<Address, Connection*> by_address_;
  base::HashMap<uint32_t, Connection*> by_id_;
  Handshaker handshaker_;
};

}  // namespace skua::packet

#endif  // SKUA_PACKET_PORT_H_
