// The inside of an Endpoint: joins a packet port to the engine. It owns the peers, takes the port's
// frames in, and cleans up after a connection that ends.

#ifndef SKUA_MESSAGE_ENDPOINT_CORE_H_
#define SKUA_MESSAGE_ENDPOINT_CORE_H_

#include <skua/types.h>

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/status/status.h"
#include "base/likely.h"
#include "message/device.h"
#include "message/engine.h"
#include "message/peer.h"
#include "message/rail_port.h"
#include "message/receive/record_dispatcher.h"
#include "packet/port.h"

namespace skua::message {

// The last two are true if they are for any of its streams.
struct PeerStatus : packet::ConnectionStatus {
  size_t queued = 0;           // Requests that are queued or unacknowledged.
  bool announce_only = false;  // The peer is short of memory, and takes only headers.
  bool paused = false;         // The peer said "not ready".
};

// What is known of a peer that has a connection.
struct Contact {
  bool is_open = false;  // If not, the rest has no meaning.
  uint32_t incarnation = 0;
  base::Time last_heard;
};

// For a layer between an endpoint and its program. It is called inside the poll.
class PeerWatcher {
 public:
  // Comes before the peer hook, which gets the event as it is left, unless this returns false.
  // `pins` are those that a peer which has gone down had.
  virtual bool OnPeerEvent(PeerEvent& event, base::List<message::Pin>& pins) = 0;
  virtual void OnKnockAnswered(Address peer) = 0;

 protected:
  ~PeerWatcher() = default;
};

class EndpointCore final : private PortOwner, private packet::Observer {
 public:
  EndpointCore(Engine& engine, Device& device);
  EndpointCore(const EndpointCore&) = delete;
  EndpointCore& operator=(const EndpointCore&) = delete;
  ~EndpointCore();

  // Comes first, and nothing else may follow if it fails.
  absl::Status Bind(Address wanted, const link::Share* share, crypto::SharedKeyring keys);
  Address address() const { return port_.address(); }
  Address Publish() { return port_.Publish(); }
  packet::Port& port() { return port_; }

  // What the calls that start operations use.
  Engine& engine() const { return engine_; }
  OutboundTable& outbound() const { return engine_.outbound_; }
  SendResources& sending() const { return engine_.sending_; }
  base::Counters& counters() const { return engine_.counters_; }
  ActiveMessages& active_messages() { return dispatcher_.active_messages(); }

  Peer* Find(Address address) const {
    const packet::Connection* connection = port_.Find(address);
    return connection != nullptr ? &Peer::Of(*connection) : nullptr;
  }

  // Null also for a peer that rests.
  Exchange* FindExchange(Address address) const {
    const packet::Connection* connection = port_.Find(address);
    return connection != nullptr ? Peer::Of(*connection).exchange() : nullptr;
  }

  // Whether it names one port of one host.
  bool CanCall(Address address) const;

  // Null at the limit on peers.
  Peer* FindOrConnect(Address address);

  Exchange& ExchangeOf(Peer& peer) {
    return SKUA_LIKELY(peer.exchange() != nullptr) ? *peer.exchange() : Wake(peer);
  }

  // As in Endpoint.
  void OpenChannel(uint32_t id, Channel& channel);
  void CloseChannel(uint32_t id);
  void SealChannel(uint32_t id) { dispatcher_.channels().Seal(id); }
  void SetPeerHook(PeerHook hook);
  void AnnounceUp(Address peer);
  void SetWatcher(PeerWatcher* watcher) { watcher_ = watcher; }
  bool Pin(Address peer);
  void Withdraw(Address peer, CompletionTarget& target);
  bool StepClose(base::Time now);
  std::vector<Address> StartClose();
  bool TakeLeave(Address address, base::Time now);
  std::vector<PeerStatus> Peers() const;
  void CheckInvariants() const;

 private:
  friend class packet::Port;
  friend class packet::RingTurn<EndpointCore>;

  void OnFrames(std::span<const link::Incoming> frames, base::Time now) override;
  void Prefetch(const link::Incoming& frame) const override;
  void OnFrame(const link::Incoming& frame, base::Time now) override;
  void OnTrouble(const link::Trouble& trouble, base::Time now) override {
    port_.OnTrouble(trouble, now);
  }
  std::optional<packet::Diagnosis> Diagnose(Address peer) const override;
  packet::Connection& CreateConnection(packet::Egress& egress, Address address) override;
  void OnEstablished(packet::Connection& connection, uint32_t ours, uint32_t theirs) override;
  void OnUp(packet::Connection& connection) override;
  void OnDown(packet::Connection& connection, Error cause) override;
  void OnAcknowledged(packet::Connection& connection, const packet::Content& content,
                      uint8_t flags) override;
  packet::Receipt OnBody(packet::Connection& connection, base::Bytes body, base::Time now) override;
  size_t OnRings(packet::Connection& connection, size_t budget, base::Time now) override;
  void OnWritable(packet::Connection& connection) override;
  void OnTick(packet::Connection& connection, base::Time now) override;
  bool IsBusy(const packet::Connection& connection) override;
  bool MayAwaitPeers() override;
  void OnKnockAnswered(Address peer) override;
  void OnTurnedAway(const packet::Diagnosis& diagnosis) override;
  void OnRailChanged(Address own, Address remote, bool works) override;
  void OnRest(packet::Connection& connection) override;

  void OnKeyedFrames(std::span<const link::Incoming> frames, base::Time now);

  // For Port::Receive.
  void OnExpectedAck(packet::Connection& connection, wire::PacketNumber ack);
  template <typename Accept>
  void OnExpectedBody(packet::Connection& connection, base::Bytes body, base::Time now,
                      Accept accept);
  void TakeRequests(Exchange& exchange, base::Bytes records);
  void TakeOtherRequests(Exchange& exchange, base::Bytes records);
  // For Port::ReceiveLocally.
  template <typename Accept>
  packet::Receipt OnLocalBody(packet::Connection& connection, base::Bytes body, base::Time now,
                              Accept accept);
  packet::Receipt TakeLocalRequests(PeerReceiver& peer, base::Bytes records);

  Exchange& Wake(Peer& peer);
  void EndExchange(Exchange& exchange, Error cause, OutboundTable::Spare spare);
  void Announce(PeerEvent event, base::List<message::Pin>& pins);
  void LogFailure(Address peer, const packet::Diagnosis& diagnosis);

  Engine& engine_;
  Device& device_;
  RecordDispatcher dispatcher_;
  packet::Port port_;
  std::vector<std::unique_ptr<RailPort>> further_rails_;
  std::shared_ptr<PeerHook> peer_hook_;
  PeerWatcher* watcher_ = nullptr;
};

}  // namespace skua::message

#endif  // SKUA_MESSAGE_ENDPOINT_CORE_H_
