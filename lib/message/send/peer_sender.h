// All that we have to send to one peer: its two streams, its notices, and the sources of its
// chunks.
//
// A peer with work is in the ready queue, or else it is blocked and whatever unblocks it calls
// Wake.

#ifndef SKUA_MESSAGE_SEND_PEER_SENDER_H_
#define SKUA_MESSAGE_SEND_PEER_SENDER_H_

#include <array>
#include <cstddef>
#include <cstdint>

#include "base/size_class_pool.h"
#include "message/agenda.h"
#include "message/request.h"
#include "message/send/notice_lane.h"
#include "message/send/outbound.h"
#include "message/send/ready_queue.h"
#include "message/send/send_stream.h"
#include "packet/connection.h"
#include "wire/notice.h"

namespace skua::message {

// Outbound operations of one worker, and the bytes of its logs and copied payloads. More gets
// kAgain.
inline constexpr size_t kMaxOperations = size_t{1} << 18U;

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
  SendStream& requests() { return streams_[0]; }
  SendStream& replies() { return streams_[1]; }
  const SendStream& requests() const { return streams_[0]; }
  std::array<SendStream, wire::kOrderedLanes>& streams() { return streams_; }
  SendStream& StreamOf(const Outbound& operation) {
    return operation.role == Outbound::Role::kReply ? replies() : requests();
  }
  NoticeLane& notices() { return notices_; }

  // Copies the notice and its payload.
  void Notify(const wire::Notice& notice);

  // The peer has said how to use the request stream. Older news than the last is ignored.
  void OnFlow(const wire::Notice& notice);

  // Something has happened that may let the peer send.
  void Wake();
  bool is_blocked() const { return blocked_; }
  void set_blocked(bool blocked) { blocked_ = blocked; }

  bool has_only_records() const { return !notices_.has_unsent() && bulk_.empty(); }
  bool HasUnsent() const {
    return streams_[0].has_unsent() || streams_[1].has_unsent() || !has_only_records();
  }

  // Operations that have left their stream, and reads that we serve, until they are answered.
  void AddAwaiting(Outbound& operation) { awaiting_.PushBack(operation); }
  Outbound* first_awaiting() const { return awaiting_.front(); }

  // Keeps count of the operations that await an answer, in a stream or not.
  void CountAwaiting(const Outbound& operation, bool awaits);

  // Sources take turns by grant. Chunks get one frame in eight even if records never pause.
  void AddSource(Outbound& source) { bulk_.Add(source); }
  Outbound* next_source() const { return bulk_.front(); }
  bool IsChunksTurn() { return !bulk_.empty() && ++frames_since_chunk_ >= kFramesPerChunk; }
  void OnChunkSent() { frames_since_chunk_ = 0; }

  // What the peer's requests have made us hold: notices, replies and served reads.
  size_t Debts() const {
    return notices_.size() + streams_[1].size() + streams_[1].awaiting() + served_reads_;
  }

  bool IsIdle() const;

  // What a close waits for: all that needs nothing more from the peer's user, and injected
  // messages, whose sender was told that it need not wait.
  bool HasSomethingToFinish() const;

  void CheckInvariants() const;

 private:
  static constexpr uint8_t kFramesPerChunk = 8;

  bool HasUnacknowledged() const {
    return !streams_[0].empty() || !streams_[1].empty() || notices_.size() != 0;
  }

  packet::Connection& connection_;
  bool blocked_ = false;  // The last attempt to send was refused, and nothing has changed since.
  uint8_t frames_since_chunk_ = 0;
  uint32_t served_reads_ = 0;
  BulkList bulk_;
  NoticeLane notices_;
  std::array<SendStream, wire::kOrderedLanes> streams_;
  AwaitingList awaiting_;
  SendResources& resources_;
  wire::FlowSerial flow_seen_;
};

}  // namespace skua::message

#endif  // SKUA_MESSAGE_SEND_PEER_SENDER_H_
