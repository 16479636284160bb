// The inside of an Endpoint: joins a packet port to the engine. It owns the peers and the table of
// channels, takes the port's frames in, and cleans up after a connection that ends.

#ifndef SKUA_MESSAGE_STATION_H_
#define SKUA_MESSAGE_STATION_H_

#include <skua/types.h>

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <utility>

#include "absl/status/status.h"
#include "message/active_messages.h"
#include "message/device.h"
#include "message/peer.h"
#include "packet/port.h"

namespace skua::message {

class Granter;
struct Attachment;
struct Shared;

class Station final : private PortOwner, private packet::Observer {
 public:
  Station(Shared& shared, Attachment& attachment);
  Station(const Station&) = delete;
  Station& operator=(const Station&) = delete;
  ~Station();

  // Comes first, and nothing else may follow if it fails.
  absl::Status Bind(Address wanted);

  Shared& shared() const { return shared_; }
  packet::Port& port() { return *port_; }
  Granter& granter() const { return granter_; }
  ActiveMessages& active_messages() { return active_messages_; }

  Peer* Find(Address address) { return static_cast<Peer*>(port_->Find(address)); }

  // Null at the limit on peers.
  Peer* FindOrCreate(Address address) {
    Peer* peer = Find(address);
    if (peer != nullptr || port_->at_peer_limit()) return peer;
    return static_cast<Peer*>(&port_->Create(address));
  }

  Inbox* FindInbox(uint32_t channel) const {
    return channel == 0 ? first_inbox_ : FindOtherInbox(channel);
  }
  void OpenChannel(uint32_t channel, Inbox& inbox);
  void CloseChannel(uint32_t channel);

  void SetPeerHook(PeerHook hook) {
    peer_hook_ = hook ? std::make_shared<PeerHook>(std::move(hook)) : nullptr;
  }
  bool StepClose(base::Time now);

 private:
  void OnFrames(std::span<const link::Incoming> frames, base::Time now) override;
  packet::Connection& CreateConnection(packet::Port& port, Address address) override;
  void OnEstablished(packet::Connection& connection, uint32_t ours, uint32_t theirs) override;
  void OnUp(packet::Connection& connection) override;
  void OnDown(packet::Connection& connection, Error cause) override;
  void OnWritable(packet::Connection& connection) override;
  void Prefetch(const packet::Connection& connection) override;
  bool IsBusy(const packet::Connection& connection) override;
  void OnRest(packet::Connection& connection) override;

  Inbox* FindOtherInbox(uint32_t channel) const;
  void Announce(const PeerEvent& event);

  Shared& shared_;
  Device& device_;
  Granter& granter_;
  Inbox* first_inbox_ = nullptr;
  std::map<uint32_t, Inbox*> inboxes_;
  ActiveMessages active_messages_;
  std::shared_ptr<PeerHook> peer_hook_;
  std::optional<packet::Port> port_;
};

}  // namespace skua::message

#endif  // SKUA_MESSAGE_STATION_H_
