// All that one peer is sending us: its two streams, its long payloads, and how we have throttled
// it.

#ifndef SKUA_MESSAGE_RECEIVE_PEER_RECEIVER_H_
#define SKUA_MESSAGE_RECEIVE_PEER_RECEIVER_H_

#include <array>

#include "message/bulk/peer_transfers.h"
#include "message/flow/flow_control.h"
#include "message/receive/receive_stream.h"

namespace skua::message {

class PeerReceiver {
 public:
  // Where a peer's receiving goes on after a rest.
  struct Marks {
    std::array<wire::Position, wire::kOrderedLanes> expected;
    wire::FlowSerial flow_sent;
  };

  // `sender` is for the answers.
  PeerReceiver(PeerSender& sender, GrantScheduler& grants, const ChannelTable& channels)
      : address_(sender.connection().address()),
        transfers_(sender, grants),
        flow_(transfers_, channels) {}

  Marks marks() const { return {{streams_[0].expected(), streams_[1].expected()}, flow_.serial()}; }
  void Start(const Marks& marks) {
    streams_[0].Start(marks.expected[0]);
    streams_[1].Start(marks.expected[1]);
    flow_.Start(marks.flow_sent);
  }

  Address address() const { return address_; }
  PeerSender& sender() { return transfers_.sender(); }
  ReceiveStream& stream(wire::Lane lane) { return streams_[static_cast<size_t>(lane)]; }
  PeerTransfers& transfers() { return transfers_; }
  PeerFlow& flow() { return flow_; }

  // Whether `body` is the lane's next frame, and there is nothing to do but take its records.
  bool Expects(wire::Lane lane, base::Bytes body) {
    return body.size() > wire::kLaneHeaderBytes && static_cast<wire::Lane>(body.front()) == lane &&
           stream(lane).Expects(base::Load<wire::Position>(&body[1]));
  }

  bool IsIdle() const {
    return streams_[0].IsIdle() && streams_[1].IsIdle() && transfers_.IsIdle() &&
           !flow_.is_throttled();
  }

  void CheckInvariants() const {
    for (const ReceiveStream& each : streams_) each.CheckInvariants();
    transfers_.CheckInvariants();
    SKUA_INVARIANT(flow_.is_throttled() == base::List<PeerFlow>::IsLinked(flow_));
  }

 private:
  const Address address_;
  std::array<ReceiveStream, wire::kOrderedLanes> streams_{ReceiveStream(wire::Lane::kRequests),
                                                          ReceiveStream(wire::Lane::kReplies)};
  PeerTransfers transfers_;
  PeerFlow flow_;
};

}  // namespace skua::message

#endif  // SKUA_MESSAGE_RECEIVE_PEER_RECEIVER_H_
