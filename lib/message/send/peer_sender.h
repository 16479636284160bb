// All that we have to send to one peer: its streams and its notices.
//
// A peer with work is in the ready queue, or else it is blocked and whatever unblocks it calls
// Wake. A stream takes part in the turns while it can send, and whatever lets it do so calls Wake
// or OnQueued for it. The exception is the records of the first two streams, which the scheduler
// looks for by itself: the plain case makes no choice, and keeps no list.
//
// A peer without the feature kStreams has only the first two. What was queued for others before the
// handshake showed that is moved over to them.

#ifndef SKUA_MESSAGE_SEND_PEER_SENDER_H_
#define SKUA_MESSAGE_SEND_PEER_SENDER_H_

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "base/likely.h"
#include "base/size_class_pool.h"
#include "message/agenda.h"
#include "message/request.h"
#include "message/send/further_streams.h"
#include "message/send/notice_lane.h"
#include "message/send/outbound.h"
#include "message/send/ready_queue.h"
#include "message/send/send_stream.h"
#include "message/turns.h"
#include "packet/connection.h"
#include "wire/feature_bits.h"
#include "wire/notice.h"

namespace skua::message {

// What the senders of one worker draw on. It outlives them.
struct SendResources {
  SendResources(Agenda& for_agenda, bool coalesce)
      : ready(for_agenda, coalesce), agenda(for_agenda) {}

  ReadyQueue ready;
  Agenda& agenda;
  base::SizeClassPool copies;  // Logs, injected payloads, long vectors and fetched values.
  NoticePool notices;
  base::List<PeerSender> senders;
};

class PeerSender : public Ready, public base::ListNode<PeerSender> {
 public:
  // Where a peer's sending goes on after a rest.
  struct Marks {
    std::array<wire::Position, wire::kOrderedLanes> next;
    wire::FlowSerial flow_seen;
  };

  PeerSender(packet::Connection& connection, SendResources& resources);

  Marks marks() const;
  void Start(const Marks& marks);

  packet::Connection& connection() const { return connection_; }
  NoticeLane& notices() { return notices_; }

  // Streams.

  SendStream& requests() { return streams_[0]; }
  SendStream& replies() { return streams_[1]; }
  const SendStream& requests() const { return streams_[0]; }

  // Whether the peer is known to have the feature.
  bool has_streams() const { return (connection_.features() & wire::kStreams) != 0; }
  bool HasStreamPerChannel() const { return has_streams() && !keeps_one_stream_; }

  // Null if there is none at present.
  SendStream* FindStream(const StreamKey& key) {
    if (SKUA_LIKELY(key.is_plain()) || HasNoOwnStream(key)) return &streams_[key.replies ? 1 : 0];
    return further_ != nullptr ? further_->Find(key) : nullptr;
  }
  SendStream* FindStream(wire::StreamId id) {
    if (!id.is_further()) return &streams_[id.value()];
    return further_ != nullptr ? further_->Find(id) : nullptr;
  }
  SendStream& FindOrOpenStream(const StreamKey& key);

  template <typename Visitor>
  void ForEachStream(Visitor visit) {
    for (SendStream& stream : streams_) visit(stream);
    if (further_ != nullptr) further_->ForEach(visit);
  }
  template <typename Visitor>
  void ForEachStream(Visitor visit) const {
    const_cast<PeerSender&>(*this).ForEachStream([&](const SendStream& stream) { visit(stream); });
  }

  // Null while there is no further stream.
  FurtherStreams* further_streams() const { return further_.get(); }

  void OnEstablished();

  // Takes over the unsent tickets of the peer's last connection. If that had only one for requests,
  // so has this until it is idle, or later requests would pass the earlier ones of their channel.
  void Inherit(PeerSender& last);

  void SweepStreams(base::Time now);

  // Scheduling.

  // Copies the notice and its payload.
  void Notify(const wire::Notice& notice);

  // The same for the result of a request on this channel.
  void SendResult(uint32_t channel, Priority priority, const wire::Notice& result);

  // A frame of notices is the peer's own, or has the results of a stream.
  static constexpr uint32_t kResultsFrame = 1;  // As its position.
  SendStream* OwnerOfNotices(const packet::Content& content) {
    return content.position == kResultsFrame ? FindStream(SendStream::IdOf(content)) : nullptr;
  }
  void RetireNotices(const packet::Content& content);

  // Something has happened that may let the peer, or one of its streams, send.
  void Wake();
  void Wake(SendStream& stream);

  // Wake, for a stream that has lost unsent tickets.
  void OnUnsentErased(SendStream& stream, bool may_be_first);

  // The stream has a new ticket. See ReadyQueue::OnSubmitted; but an urgent one is never batched.
  void OnQueued(SendStream& stream, size_t bytes, bool more) {
    resources_.ready.OnSubmitted(*this, bytes, more);
    if (SKUA_LIKELY(!stream.id().is_further())) return;
    Enter(stream);
    if (stream.priority() == Priority::kUrgent && !more) resources_.ready.AddUrgently(*this);
  }

  bool is_blocked() const { return blocked_; }
  void set_blocked(bool blocked) { blocked_ = blocked; }

  bool has_only_plain_records() const { return !notices_.has_unsent() && !turns_.may_have_any(); }
  bool HasUnsent() const {
    return streams_[0].has_unsent() || streams_[1].has_unsent() || !has_only_plain_records();
  }
  bool MayHaveExpressWork() const { return turns_.MayHaveAbove(Priority::kNormal); }

  // The stream whose turn it is, if any can send. Say when it has had its frame.
  SendStream* NextStream();
  void OnFrameSent(SendStream& stream);

  // One frame of a stream above the normal priority need not wait for a congestion window that
  // others have filled.
  bool MayOverdraw(const SendStream& stream) const {
    return stream.priority() > std::max(last_priority_, Priority::kNormal) &&
           connection_.oldest_sent() != connection_.next_to_send();
  }

  // Books.

  // Operations that have left their stream, and reads that we serve, until they are answered.
  void AddAwaiting(Outbound& operation) { awaiting_.PushBack(operation); }
  const AwaitingList& awaiting() const { return awaiting_; }

  // Keeps count of the operations that await an answer, in a stream or not.
  void CountAwaiting(const Outbound& operation, bool awaits);

  // What the peer's requests have made us hold: notices, replies and answers.
  size_t Debts() {
    const size_t plain = notices_.size() + streams_[1].operations() + answers_;
    return SKUA_LIKELY(further_ == nullptr) ? plain : plain + FurtherReplies();
  }

  bool IsIdle() const;

  // What a close waits for: all that needs nothing more from the peer's user, and injected
  // messages, whose sender was told that it need not wait.
  bool HasSomethingToFinish() const;

  void CheckInvariants() const;

 private:
  bool lacks_streams() const {
    return !has_streams() && connection_.state() >= packet::Connection::State::kConfirming;
  }

  bool HasNoOwnStream(const StreamKey& key) {
    if (SKUA_UNLIKELY(keeps_one_stream_) && requests().is_idle()) keeps_one_stream_ = false;
    return lacks_streams() || (keeps_one_stream_ && !key.replies);
  }

  // Takes all tickets of a stream, of which none has been sent, and queues them where its key says.
  void Absorb(SendStream& stream);
  void Enter(SendStream& stream);
  size_t FurtherReplies();
  bool HasUnacknowledged() const;

  packet::Connection& connection_;
  bool blocked_ = false;  // The last attempt to send was refused, and nothing has changed since.
  bool keeps_one_stream_ = false;
  Priority last_priority_ = Priority::kNormal;
  uint32_t answers_ = 0;  // Of all its streams.
  SendResources& resources_;
  std::unique_ptr<FurtherStreams> further_;
  NoticeLane notices_;
  Turns<SendStream> turns_;
  std::array<SendStream, wire::kOrderedLanes> streams_;
  AwaitingList awaiting_;
  uint32_t stream_serial_ = 0;
};

}  // namespace skua::message

#endif  // SKUA_MESSAGE_SEND_PEER_SENDER_H_
