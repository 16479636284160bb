// Tells senders to slow down, and later that they may go on: receiver-not-ready, as verbs has it.
//
// Credit is only a hint, so a record may arrive that cannot be taken. It is refused along with all
// that follows it in its stream, and the sender, which still has them, sends them again: as headers
// only, after a pause, or without the one that was rejected. Being refused costs no congestion
// window and starts no deadline.
//
// Each refusal wastes what was in flight, so paused streams are resumed in turn, and only when
// there is room that is worth it. Those with less than an even share of the store come first. Less
// room is handed out too, but after a wait that grows each time. The refused message is let in at
// once if a receive for it is posted.

#ifndef SKUA_MESSAGE_FLOW_FLOW_CONTROL_H_
#define SKUA_MESSAGE_FLOW_FLOW_CONTROL_H_

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "base/clock_time.h"
#include "base/counters.h"
#include "message/bulk/transfers.h"
#include "message/flow/handler_time.h"
#include "message/flow/stream_flow.h"
#include "message/match/unexpected_store.h"
#include "message/outcome.h"
#include "message/send/outbound_table.h"

namespace skua::message {

// Answers and long writes that one peer's requests may have us hold. Beyond that, each of its
// streams may still have a few.
inline constexpr size_t kMaxDebts = 4096;
inline constexpr size_t kStreamDebts = 64;

class FlowControl {
 public:
  FlowControl(SendResources& sending, const OutboundTable& outbound, const Transfers& transfers,
              UnexpectedStore& store, HandlerTime& handler_time, base::Counters& counters)
      : sending_(sending),
        outbound_(outbound),
        transfers_(transfers),
        store_(store),
        handler_time_(handler_time),
        counters_(counters) {}

  HandlerTime& handler_time() { return handler_time_; }

  static size_t DebtsOf(const PeerTransfers& peer) { return peer.sender().Debts() + peer.writes(); }

  // For a request that may need an answer. There is no need to ask for a peer with no debts.
  bool CanOweMore(const StreamFlow& flow, uint32_t channel) const;

  // Only a peer that draws answers and never acknowledges them gets this far.
  bool IsHoarding(PeerSender& peer) const;

  // Tells the peer that `record`, at `position` of `stream`, was not taken.
  void Refuse(StreamFlow& flow, wire::StreamId stream, wire::Position position, Outcome outcome,
              const wire::Record& record);

  // A hint, given before memory runs out.
  void AskForHeadersOnly(StreamFlow& flow, const wire::Record& record);

  // A stream goes on after a refusal. If it is paused, what it was paused for has been canceled.
  void OnResumed(StreamFlow& flow);

  // Once in each poll while it has work: lets senders go on whose reason to wait has passed.
  bool has_work() const { return !throttled_.empty(); }
  void Review(base::Time now);
  base::Time NextDeadline() const;

  void CheckInvariants() const;

 private:
  // The state of one review.
  struct Round {
    base::Time now;
    size_t room = 0;          // In the common part of the store, and not promised.
    bool has_waiter = false;  // An earlier stream waits for more of that, and keeps its turn.
    bool has_modest = false;  // One has less than an even share.
  };

  // A review walks every throttled stream, so more of them space the reviews out.
  base::Duration spacing() const { return std::chrono::microseconds(last_throttled_); }

  static void Blame(StreamFlow& flow, const wire::Record& record);
  static SenderKey SenderOf(const StreamFlow& flow);
  static size_t OwnDebts(const StreamFlow& flow, uint32_t channel);
  static bool IsOverdue(const StreamFlow& flow, base::Time now);
  bool HasShareOfDebts(size_t debts) const;

  // These give the credit with which a paused stream may go on, if it may.
  std::optional<uint32_t> FindCredit(StreamFlow& flow, Round& round);
  std::optional<uint32_t> FindRoomInStore(StreamFlow& flow, Round& round);
  bool HasReceive(StreamFlow& flow, base::Time now) const;

  void ResumeYielded(base::Time now);
  void Tell(StreamFlow& flow, wire::Notice notice);

  SendResources& sending_;
  const OutboundTable& outbound_;
  const Transfers& transfers_;
  UnexpectedStore& store_;
  HandlerTime& handler_time_;
  base::Counters& counters_;
  base::List<StreamFlow> throttled_;
  Turns<Yielded> yielded_;
  base::Time next_resume_;     // Of one of those.
  size_t last_throttled_ = 0;  // How many the last review found.
  bool last_had_modest_ = false;
  base::Time last_review_;

  // Room has been promised until the store has taken this many in all, or until the time.
  uint64_t promised_through_ = 0;
  base::Time promised_until_;
};

}  // namespace skua::message

#endif  // SKUA_MESSAGE_FLOW_FLOW_CONTROL_H_
