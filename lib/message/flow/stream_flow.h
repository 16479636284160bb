// What we have told a peer about one of its streams, and why. Only FlowControl changes it.

#ifndef SKUA_MESSAGE_FLOW_STREAM_FLOW_H_
#define SKUA_MESSAGE_FLOW_STREAM_FLOW_H_

#include <cstdint>

#include "base/clock_time.h"
#include "base/intrusive_list.h"
#include "message/bulk/peer_transfers.h"
#include "message/match/channel.h"
#include "message/outcome.h"
#include "wire/notice.h"

namespace skua::message {

// A stream's place among those that wait for the handlers' time.
class Yielded : public base::ListNode<Yielded> {};

// Its own list is that of the throttled streams.
class StreamFlow : public base::ListNode<StreamFlow>, public Yielded {
 public:
  StreamFlow(wire::StreamId id, PeerTransfers& transfers, const ChannelTable& channels)
      : transfers_(transfers), channels_(channels), id_(id) {}

  wire::FlowSerial serial() const { return serial_; }
  void Start(wire::FlowSerial serial) { serial_ = serial; }

  bool is_paused() const { return pause_reason_ != Outcome::kTaken; }
  bool is_throttled() const { return announce_only_ || is_paused(); }

 private:
  friend class FlowControl;

  // The record that was last refused, or that drew the request to announce.
  struct Culprit {
    uint64_t tag = 0;
    uint32_t channel = 0;
    uint32_t bytes = 0;  // Of the last that came with its payload.
    bool is_message = false;
    bool tagged = false;
  };

  PeerTransfers& transfers_;
  const ChannelTable& channels_;
  const wire::StreamId id_;
  wire::FlowSerial serial_;  // Of the last notice.
  Culprit culprit_;
  base::Time changed_;  // When it was last paused or resumed.
  Outcome::Kind pause_reason_ = Outcome::kTaken;
  bool announce_only_ = false;
  bool keeps_turn_ = false;    // It went on with its reserve, while it waited for common room.
  bool saw_receive_ = false;   // One was posted during this pause.
  uint8_t early_resumes_ = 0;  // Recent ones with little room, each of which lengthens a pause.
};

}  // namespace skua::message

#endif  // SKUA_MESSAGE_FLOW_STREAM_FLOW_H_
