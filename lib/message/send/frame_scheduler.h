// Chooses the next frame for each peer that has something to send, and builds it.
//
// Peers take turns, but work above the normal priority goes first, for up to seven frames in eight.
// For one peer the order is: resends, notices, and then the stream whose turn it is. When there is
// nothing but logged records in the first two streams, the choice is skipped, and the same builder
// makes the same frame.

#ifndef SKUA_MESSAGE_SEND_FRAME_SCHEDULER_H_
#define SKUA_MESSAGE_SEND_FRAME_SCHEDULER_H_

#include <skua/types.h>

#include <cstddef>
#include <cstdint>

#include "base/clock_time.h"
#include "base/counters.h"
#include "message/send/outbound_table.h"
#include "message/send/peer_sender.h"

namespace skua::message {

class FrameScheduler {
 public:
  FrameScheduler(ReadyQueue& ready, OutboundTable& outbound, const Settings& settings,
                 base::Counters& counters);

  // The usual case outside a poll: `ticket`, which is logged, is all that the worker has to send.
  // If nothing is in its way, its frame leaves the link at once. If not, this does nothing.
  static bool SendAlone(PeerSender& peer, SendStream& stream, const Ticket& ticket, base::Time now);

  // Builds up to about one burst, and leaves it in the outboxes.
  void Run(base::Time now);

  // The last Run stopped for lack of link buffers.
  bool starved() const { return starved_; }

 private:
  enum class Step : uint8_t { kSent, kNothing, kMore, kBlocked, kStarved };

  // The stream whose next frame needs no choice, if any.
  static SendStream* FindClearStream(PeerSender& peer);

  size_t ServeExpress(base::Time now);
  Step Serve(PeerSender& peer, base::Time now, size_t burst, size_t& frames);
  Step ChooseAndSend(PeerSender& peer, std::byte* to, base::Time now);
  bool Resend(PeerSender& peer, std::byte* to, base::Time now);
  void SendChunk(PeerSender& peer, SendStream& stream, base::MutableBytes room, base::Time now);

  // The next ticket is logged, and may go.
  void SendLogged(PeerSender& peer, SendStream& stream, std::byte* to, base::Time now);
  void SendAnyRecords(PeerSender& peer, SendStream& stream, base::MutableBytes room,
                      base::Time now);
  // For a neighbour: the next ticket's payload is eager, and is better read than copied.
  bool IsToBeLent(SendStream& stream) const;
  static void SendLent(PeerSender& peer, SendStream& stream, std::byte* to, base::Time now);
  bool PackOutbound(SendStream& stream, base::MutableBytes room, packet::Body& body);
  bool IsHeaderOnly(const Outbound& operation, bool must_announce, size_t record_room) const;
  static void FinishRecords(PeerSender& peer, SendStream& stream, packet::Body body,
                            const packet::Content& content, base::Time now);

  ReadyQueue& ready_;
  OutboundTable& outbound_;
  base::Counters& counters_;
  const size_t eager_bytes_;
  const uint32_t records_per_frame_;
  size_t express_credit_ = link::kMaxBurst;  // Frames that may go out of turn.
  bool starved_ = false;
};

}  // namespace skua::message

#endif  // SKUA_MESSAGE_SEND_FRAME_SCHEDULER_H_
