// Tells senders to slow down, and later that they may go on: receiver-not-ready, as verbs has it.
//
// Credit is only a hint, so a record may arrive that cannot be taken. It is refused along with all
// that follows it in its stream, and the sender, which still has them, sends them again: as headers
// only, after a pause, or without the one that was rejected. Being refused costs no congestion
// window and starts no deadline.

#ifndef SKUA_MESSAGE_FLOW_FLOW_CONTROL_H_
#define SKUA_MESSAGE_FLOW_FLOW_CONTROL_H_

#include <cstddef>
#include <cstdint>

#include "base/clock_time.h"
#include "base/counters.h"
#include "message/bulk/transfers.h"
#include "message/match/channel.h"
#include "message/match/unexpected_store.h"
#include "message/outcome.h"
#include "message/send/outbound_table.h"

namespace skua::message {

// Answers and transfers that one peer's requests may have us hold.
inline constexpr size_t kMaxDebts = 4096;

// What we have told one peer about its requests. Only FlowControl changes it.
class PeerFlow : public base::ListNode<PeerFlow> {
 public:
  PeerFlow(PeerTransfers& transfers, const ChannelTable& channels)
      : transfers_(transfers), channels_(channels) {}

  wire::FlowSerial serial() const { return serial_; }
  void Start(wire::FlowSerial serial) { serial_ = serial; }

  bool is_throttled() const { return announce_only_ || pause_reason_ != Outcome::kTaken; }

 private:
  friend class FlowControl;

  size_t Debts() const { return transfers_.sender().Debts() + transfers_.size(); }

  PeerTransfers& transfers_;
  const ChannelTable& channels_;
  wire::FlowSerial serial_;  // Of the last notice.
  uint32_t pause_channel_ = 0;
  Outcome::Kind pause_reason_ = Outcome::kTaken;
  bool announce_only_ = false;
};

class FlowControl {
 public:
  FlowControl(SendResources& sending, const OutboundTable& outbound, const Transfers& transfers,
              UnexpectedStore& store, base::Counters& counters)
      : sending_(sending),
        outbound_(outbound),
        transfers_(transfers),
        store_(store),
        counters_(counters) {}

  bool CanOweMore(const PeerFlow& peer) const;

  // Only a peer that draws answers and never acknowledges them gets this far.
  bool IsHoarding(const PeerFlow& peer) const;

  // Tells the peer that its record at `position`, for `channel`, was not taken.
  void Refuse(PeerFlow& peer, wire::Lane lane, wire::Position position, Outcome outcome,
              uint32_t channel);

  // A hint, given before memory runs out.
  void AskForHeadersOnly(PeerFlow& peer);

  // Once in each poll while it has work: lets senders go on whose reason to wait has passed.
  bool has_work() const { return !throttled_.empty(); }
  void Review(base::Time now);
  base::Time NextDeadline() const;

  void CheckInvariants() const;

 private:
  bool MustStayPaused(const PeerFlow& peer) const;
  void Tell(PeerFlow& peer, wire::Notice flow);

  SendResources& sending_;
  const OutboundTable& outbound_;
  const Transfers& transfers_;
  UnexpectedStore& store_;
  base::Counters& counters_;
  base::List<PeerFlow> throttled_;
  base::Time last_review_;
};

}  // namespace skua::message

#endif  // SKUA_MESSAGE_FLOW_FLOW_CONTROL_H_
