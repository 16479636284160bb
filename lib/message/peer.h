// A peer of an endpoint: a connection, and the message layer's state for it.
//
// Almost all of that state is in an Exchange, which exists only while there is traffic. A resting
// peer keeps just the marks at which its streams go on.

#ifndef SKUA_MESSAGE_PEER_H_
#define SKUA_MESSAGE_PEER_H_

#include <cstddef>
#include <cstdint>
#include <memory>

#include "message/receive/peer_receiver.h"
#include "message/send/peer_sender.h"
#include "packet/connection.h"

namespace skua::message {

// While it is linked, its peer is pinned and does not rest.
class Pin : public base::ListNode<Pin> {};

struct Exchange {
  Exchange(packet::Connection& connection, SendResources& sending, GrantScheduler& grants,
           const ChannelTable& channels, size_t& all_streams)
      : sender(connection, sending), receiver(sender, grants, channels, all_streams) {}

  PeerSender sender;
  PeerReceiver receiver;
  base::List<Pin> pins;
};

class Peer {
 public:
  Peer(packet::Egress& egress, Address address) : connection_(egress, address) {}

  static Peer& Of(const packet::Connection& connection);

  packet::Connection& connection() { return connection_; }

  // Null while it rests. Wake takes a new one.
  Exchange* exchange() const { return exchange_.get(); }
  Exchange& Wake(std::unique_ptr<Exchange> exchange);
  void Rest();

  // The numbers are where each side's sequences start.
  void StartStreams(uint32_t ours, uint32_t theirs);

  void Pin() { ++pins_; }
  void Unpin() { pins_ -= pins_ != 0 ? 1 : 0; }
  bool IsBusy() const;

  void CheckInvariants() const;

 private:
  void PlaceStreams();

  std::unique_ptr<Exchange> exchange_;
  packet::Connection connection_;
  PeerSender::Marks sending_;  // These two are current only while it rests.
  PeerReceiver::Marks receiving_;
  uint32_t pins_ = 0;
};

// A connection lies in its peer, which spares each idle one a pointer.
inline Peer& Peer::Of(const packet::Connection& connection) {
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Winvalid-offsetof"  // It holds for any class with no virtual base.
  constexpr size_t kOffset = offsetof(Peer, connection_);
#pragma GCC diagnostic pop
  auto* inside = reinterpret_cast<std::byte*>(const_cast<packet::Connection*>(&connection));
  return *reinterpret_cast<Peer*>(inside - kOffset);
}

}  // namespace skua::message

#endif  // SKUA_MESSAGE_PEER_H_
