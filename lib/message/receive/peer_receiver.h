// All that one peer is sending us: its streams, its long payloads, and how we have throttled it.
//
// A further stream exists from its first frame to the peer's notice of its end.

#ifndef SKUA_MESSAGE_RECEIVE_PEER_RECEIVER_H_
#define SKUA_MESSAGE_RECEIVE_PEER_RECEIVER_H_

#include <array>
#include <cstddef>
#include <memory>

#include "base/pointer_table.h"
#include "message/bulk/peer_transfers.h"
#include "message/flow/stream_flow.h"
#include "message/receive/receive_stream.h"
#include "message/receive/vouching.h"

namespace skua::message {

// Further streams that a worker receives on, before a reserve of as many again.
inline constexpr size_t kMaxStreams = size_t{1} << 19U;

class PeerReceiver {
 public:
  // Where a peer's receiving goes on after a rest.
  struct Marks {
    std::array<wire::Position, wire::kOrderedLanes> expected;
    wire::FlowSerial flow_sent;
  };

  // `sender` is for the answers. `all_streams` counts the further streams of the whole worker.
  PeerReceiver(PeerSender& sender, GrantScheduler& grants, const ChannelTable& channels,
               size_t& all_streams);
  PeerReceiver(const PeerReceiver&) = delete;
  PeerReceiver& operator=(const PeerReceiver&) = delete;
  ~PeerReceiver();

  Marks marks() const { return {{streams_[0].expected(), streams_[1].expected()}, flow_.serial()}; }
  void Start(const Marks& marks);

  Address address() const { return address_; }
  PeerSender& sender() const { return transfers_.sender(); }
  ReceiveStream& stream(wire::Lane lane) { return streams_[static_cast<size_t>(lane)]; }
  PeerTransfers& transfers() { return transfers_; }
  Vouching& vouching() { return vouching_; }

  // The first two streams have one between them.
  StreamFlow& FlowOf(ReceiveStream& stream) {
    return stream.id().is_further() ? static_cast<Further&>(stream).flow : flow_;
  }

  // Null if there is none at present.
  ReceiveStream* FindStream(wire::StreamId id) {
    if (!id.is_further()) return &streams_[id.value()];
    return further_ != nullptr ? further_->Find(id.value()) : nullptr;
  }

  // Null if this peer has more than its share of the worker's streams.
  ReceiveStream* OpenStream(wire::StreamId id);

  // False if the stream is in the middle of something, which breaks the protocol.
  [[nodiscard]] bool EndStream(wire::StreamId id);

  // Whether `body` is the lane's next frame, and there is nothing to do but take its records.
  bool Expects(wire::Lane lane, base::Bytes body) {
    return body.size() > wire::kLaneHeaderBytes && static_cast<wire::Lane>(body.front()) == lane &&
           stream(lane).Expects(base::Load<wire::Position>(&body[1]));
  }

  bool IsIdle() const;
  void CheckInvariants() const;

 private:
  struct Further : ReceiveStream {
    Further(wire::StreamId id, PeerTransfers& transfers, const ChannelTable& channels)
        : ReceiveStream(id), flow(id, transfers, channels) {}

    StreamFlow flow;
  };

  static uint64_t IdOf(const Further& stream) { return stream.id().value(); }

  const Address address_;
  std::array<ReceiveStream, wire::kOrderedLanes> streams_{
      ReceiveStream(wire::StreamId(wire::Lane::kRequests)),
      ReceiveStream(wire::StreamId(wire::Lane::kReplies))};
  PeerTransfers transfers_;
  StreamFlow flow_;
  Vouching vouching_;
  const ChannelTable& channels_;
  size_t& all_streams_;
  std::unique_ptr<base::PointerTable<Further, &IdOf>> further_;  // Owns them. Never empty.
};

}  // namespace skua::message

#endif  // SKUA_MESSAGE_RECEIVE_PEER_RECEIVER_H_
