// The sending end of a stream: an ordered lane with its own positions, refusal, fence and queue
// limit.
//
// It holds a ticket for each operation, from the oldest unacknowledged one. A small operation is
// encoded at the call into the stream's log, so a frame is a range of the log: sending and
// resending are the same copy, and an ack moves a cursor.
//
//   head                 unsent                 tail
//    | sent, unacknowledged | waiting to be sent |
//
// The gate is the set of ticket flags that need a closer look just now. Logged tickets that have
// none of them are sent with no further question.
//
// When a pause ends, the stream sends as many operations as the receiver gave it credit for, and
// one more. From there its window grows by one for every eight that are taken. So little is in
// flight when the next refusal comes, and little is sent twice.

#ifndef SKUA_MESSAGE_SEND_SEND_STREAM_H_
#define SKUA_MESSAGE_SEND_SEND_STREAM_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "base/intrusive_list.h"
#include "base/likely.h"
#include "base/ring.h"
#include "message/send/notice_lane.h"
#include "message/send/outbound.h"
#include "message/send/record_log.h"
#include "message/send/stream_key.h"
#include "message/send/ticket.h"
#include "packet/recovery/send_window.h"
#include "wire/notice.h"
#include "wire/record.h"

namespace skua::message {

// With its header and arguments, a record of this payload fits the smallest frame.
inline constexpr size_t kMaxLoggedPayloadBytes = 1024;

// Outbound operations of one worker, before its reserve; and the replies of one stream.
inline constexpr size_t kMaxOperations = size_t{1} << 18U;

// The list is that of its peer's turns.
class SendStream : public base::ListNode<SendStream> {
 public:
  // Logged records that have been copied into a frame.
  struct Run {
    size_t bytes = 0;
    uint32_t records = 0;
    uint16_t flags = 0;  // Of any of them.
  };

  // `mark` is what its packets carry.
  SendStream(wire::StreamId id, const StreamKey& key, link::Mark mark);

  void Start(wire::Position first) { oldest_ = next_ = first; }

  wire::StreamId id() const { return id_; }
  const StreamKey& key() const { return key_; }
  Priority priority() const { return key_.traffic.priority; }
  link::Mark mark() const { return mark_; }
  size_t header_bytes() const { return header_bytes_; }
  wire::Position next_position() const { return next_; }
  bool empty() const { return tickets_.empty(); }
  uint32_t size() const { return tickets_.size(); }
  bool is_full() const { return size() >= queue_limit(); }
  bool is_idle() const { return empty() && awaiting_ == 0 && answers() == 0; }

  // Changes whenever it has sent a record or a result.
  wire::Position progress() const {
    return next_ + (results_ != nullptr ? results_->retired() : 0);
  }

  // Its operations that have not ended. One that is announced and unacknowledged counts twice.
  size_t operations() const { return size_t{size()} + awaiting_; }

  // Queueing. Ask HasRoomFor or call MakeRoom first; an Outbound needs room for no bytes.

  bool HasRoomFor(size_t record_bytes) const {
    return size() < room_ && log_.HasRoomFor(record_bytes);
  }
  void MakeRoom(size_t record_bytes, base::SizeClassPool& pool);

  // The result says where the record goes. The caller fills in the rest of it.
  Ticket& Log(size_t record_bytes) {
    Ticket& ticket = tickets_.Push();
    ticket.record = log_.Take(record_bytes);
    return ticket;
  }
  void Push(Outbound& operation, uint16_t flags) {
    tickets_.Push() = {.outbound = &operation,
                       .flags = static_cast<uint16_t>(flags | Ticket::kOutbound)};
  }
  Ticket& back() { return tickets_[tickets_.tail() - 1]; }

  // Building frames.

  bool has_unsent() const { return unsent_ != tickets_.tail(); }
  bool has_unacknowledged() const { return unsent_ != tickets_.head(); }

  // These need has_unsent(). The offset is how much of an Outbound's payload has been sent.
  Ticket& unsent() { return tickets_[unsent_]; }
  size_t unsent_offset() const { return unsent_offset_; }
  bool is_unsent_last() const { return unsent_ + 1 == tickets_.tail(); }
  bool IsGated(const Ticket& ticket) const { return ticket.Has(gate_); }

  // Whether a pause, a restart or a fence keeps the next ticket back.
  bool MustWait(const Ticket& ticket) const;
  bool CanSendRecords() const {
    return has_unsent() && (unsent_offset_ != 0 || !MustWait(tickets_[unsent_]));
  }
  bool CanSend() const { return has_unordered() || CanSendRecords(); }
  bool MustAnnounce(const Ticket& ticket) const {
    return announce_only_ || ticket.Has(Ticket::kMustAnnounce);
  }

  // Says how to find the records of the next frame again.
  packet::Content NextFrame() const {
    return {.reference = uint64_t{rewinds_} << 32U | unsent_,
            .offset = uint64_t{id_.value()} << 32U | unsent_offset_,
            .position = next_.value(),
            .kind = content_kind_};
  }
  static wire::StreamId IdOf(const packet::Content& content) {
    return wire::StreamId(static_cast<uint32_t>(content.offset >> 32U));
  }
  static size_t OffsetOf(const packet::Content& content) {
    return static_cast<uint32_t>(content.offset);
  }
  packet::Content BeginFrame(std::byte* to) const {
    WriteLaneHeader(to, next_);
    return NextFrame();
  }
  // Where the id is no part of the header, the first record overwrites it.
  void WriteLaneHeader(std::byte* to, wire::Position position) const {
    base::Store(to, lane_);
    base::Store(to + sizeof lane_, position);
    base::Store(to + wire::kLaneHeaderBytes, id_);
  }

  // The next ticket, which is logged, is to be a frame by itself.
  packet::Content TakeOne() {
    packet::Content content = NextFrame();
    content.offset = uint64_t{id_.value()} << 32U;
    content.count = 1;
    ++unsent_;
    ++next_;
    return content;
  }

  // Copies the next ticket's record, which is logged and fits. So do those that follow it in the
  // log, as far as the gate and both limits allow.
  Run CopyRun(std::byte* to, size_t most_bytes, uint32_t most_records);

  // One record of the next ticket's Outbound has been sent.
  void OnPieceSent(size_t payload_bytes, bool is_last);

  // A stream also sends what needs no order, in its own turns: the chunks of its long payloads, and
  // if it is one of replies, the results of the peer's short reads and fetching atomics.

  enum class Turn : uint8_t { kRecords, kResults, kChunk };

  // Needs CanSend. Chunks get one frame in eight even if the other two never pause.
  Turn TakeTurn();
  bool has_unordered() const { return !sources_.empty() || has_unsent_results(); }

  // Sources take turns by grant.
  void AddSource(Outbound& source) { sources_.Add(source); }
  Outbound* next_source() const { return sources_.front(); }

  bool has_results() const { return results_ != nullptr && results_->size() != 0; }
  NoticeLane& results() { return *results_; }
  NoticeLane& OpenResults(NoticePool& pool) {
    if (results_ == nullptr) results_ = std::make_unique<NoticeLane>(pool);
    return *results_;
  }

  // For a frame that is built again. A rewind makes all earlier frames stale.
  bool IsStale(const packet::Content& content) const {
    return content.reference >> 32U != rewinds_;
  }
  const Ticket& TicketOf(const packet::Content& content, uint32_t record) const {
    return tickets_[static_cast<uint32_t>(content.reference) + record];
  }

  // Acks and refusals.

  bool HasSent(wire::Position position) const { return position - oldest_ < next_ - oldest_; }

  // Takes off each ticket whose records all lie before `position`, and shows it to `retire`.
  // A position from before a rewind does nothing.
  template <typename Retirer>
  void Retire(wire::Position position, Retirer retire);

  // Makes every ticket unsent again, and returns how many had been begun.
  uint32_t Rewind(wire::Position position);

  // Whether this is the first position since a rewind.
  bool StartsAgainAt(wire::Position position) const {
    return rewinds_ != 0 && position == rewound_to_;
  }

  // `erase` sees each ticket of which nothing has been sent, in order, and says whether it goes.
  template <typename Eraser>
  void EraseUnsentIf(Eraser erase);

  template <typename Visitor>
  void ForEach(Visitor visit) {
    for (uint32_t index = tickets_.head(); index != tickets_.tail(); ++index)
      visit(tickets_[index]);
  }
  template <typename Visitor>
  void ForEach(Visitor visit) const {
    for (uint32_t index = tickets_.head(); index != tickets_.tail(); ++index)
      visit(tickets_[index]);
  }

  // Moves the first ticket of `other`, of which nothing has been sent, to the end of this stream.
  Ticket& TakeFirstOf(SendStream& other, base::SizeClassPool& pool);

  // What the peer has told us, and what it still owes.

  bool announce_only() const { return announce_only_; }
  bool paused() const { return paused_; }
  wire::FlowSerial flow_seen() const { return flow_seen_; }
  void set_flow_seen(wire::FlowSerial serial) { flow_seen_ = serial; }

  // Older news than the last is ignored.
  void OnFlow(const wire::Notice& notice);
  void Resume(uint32_t credit);

  uint32_t awaiting() const { return awaiting_; }
  uint32_t served_reads() const { return served_reads_; }

  // Reads that it serves, and results that are not acknowledged.
  size_t answers() const { return served_reads_ + (results_ != nullptr ? results_->size() : 0); }
  void CountAwaiting(const Outbound& operation, bool awaits);

  // For a release: the ticket flags whose promise it has broken.
  void NoteBroken(uint16_t flags) { broken_ |= flags; }
  uint16_t TakeBroken() { return std::exchange(broken_, 0); }

  void CheckInvariants() const;

 private:
  static constexpr uint8_t kFramesPerChunk = 8;
  static constexpr uint32_t kTakenPerGrowth = 8;
  static constexpr uint32_t kRestartOperations = kTakenPerGrowth * kMaxQueuedPerPeer;

  // A reply has the room that its request was admitted with.
  uint32_t queue_limit() const { return key_.replies ? kMaxOperations : kMaxQueuedPerPeer; }

  bool has_unsent_results() const { return results_ != nullptr && results_->has_unsent(); }
  uint16_t FindGate() const;
  uint32_t FindRoom() const;
  void Review();

  // The operations taken since the credit was used up; negative before that.
  int32_t TakenPastCredit() const { return static_cast<int32_t>(tickets_.head() - credit_end_); }
  bool IsRestartWindowFull() const;

  base::Ring<Ticket> tickets_;
  uint32_t unsent_ = 0;
  uint32_t rewinds_ = 0;
  uint32_t unsent_offset_ = 0;
  uint32_t room_ = 0;      // Tickets that can be held without MakeRoom.
  wire::Position oldest_;  // Of the first record of the first ticket.
  wire::Position next_;
  const wire::StreamId id_;
  const wire::Lane lane_;
  const uint8_t header_bytes_;
  const uint8_t content_kind_;
  const link::Mark mark_;
  bool announce_only_ = false;
  bool paused_ = false;
  bool restarting_ = false;
  uint16_t gate_ = 0;
  RecordLog log_;

  BulkList sources_;
  std::unique_ptr<NoticeLane> results_;
  const StreamKey key_;
  uint32_t awaiting_ = 0;  // Operations that await an answer, acknowledged or not.
  uint32_t writes_awaiting_ = 0;
  uint32_t served_reads_ = 0;
  uint32_t credit_end_ = 0;  // The first ticket beyond the credit of a restart.
  wire::Position rewound_to_;
  wire::FlowSerial flow_seen_;
  uint16_t broken_ = 0;
  uint8_t frames_since_chunk_ = 0;
  bool results_went_last_ = false;
};

inline SendStream::Run SendStream::CopyRun(std::byte* to, size_t most_bytes,
                                           uint32_t most_records) {
  const Ticket& first = unsent();
  Run run = {first.record_bytes, 1, first.flags};
  for (; unsent_ + run.records != tickets_.tail() && run.records < most_records; ++run.records) {
    const Ticket& ticket = tickets_[unsent_ + run.records];
    if (IsGated(ticket) || ticket.record != first.record + run.bytes ||
        run.bytes + ticket.record_bytes > most_bytes) {
      break;
    }
    run.bytes += ticket.record_bytes;
    run.flags |= ticket.flags;
  }
  unsent_ += run.records;
  next_ = next_ + run.records;
  base::Copy(to, first.record, run.bytes);
  return run;
}

template <typename Retirer>
void SendStream::Retire(wire::Position position, Retirer retire) {
  if (SKUA_UNLIKELY(position - oldest_ - 1 >= next_ - oldest_)) return;
  do {
    Ticket& ticket = tickets_.front();
    if (SKUA_LIKELY(ticket.Has(Ticket::kLogged))) {
      ++oldest_;
    } else if (has_unacknowledged() && ticket.outbound->end <= position) {
      oldest_ = ticket.outbound->end;
    } else {
      break;
    }
    tickets_.Pop();
    retire(ticket);
  } while (oldest_ != position);
  log_.OnRetired(tickets_);
}

template <typename Eraser>
void SendStream::EraseUnsentIf(Eraser erase) {
  uint32_t kept = unsent_ + (unsent_offset_ != 0 ? 1 : 0);
  uint32_t next = kept;
  // If `erase` throws, it has ended that ticket's operation, so the ticket goes too.
  const absl::Cleanup close_gap = [&] {
    if (kept == next) return;
    while (next != tickets_.tail()) tickets_[kept++] = tickets_[next++];
    tickets_.Truncate(kept);
    log_.OnErased(tickets_);
  };
  while (next != tickets_.tail()) {
    Ticket& ticket = tickets_[next++];
    if (!erase(ticket)) tickets_[kept++] = ticket;
  }
}

}  // namespace skua::message

#endif  // SKUA_MESSAGE_SEND_SEND_STREAM_H_
