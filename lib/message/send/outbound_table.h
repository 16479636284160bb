// The life of a worker's outgoing operations, logged or Outbound: it admits each one, follows the
// acks and notices that concern it, and ends it exactly once.

#ifndef SKUA_MESSAGE_SEND_OUTBOUND_TABLE_H_
#define SKUA_MESSAGE_SEND_OUTBOUND_TABLE_H_

#include <skua/types.h>

#include <cstddef>
#include <functional>

#include "base/counters.h"
#include "base/likely.h"
#include "message/request.h"
#include "message/send/draft.h"
#include "message/send/outbound.h"
#include "message/send/peer_sender.h"
#include "wire/notice.h"

namespace skua::message {

class OutboundTable {
 public:
  // `abandon` is given Outbound::transfer of a long read that ends before its last chunk.
  OutboundTable(SendResources& resources, base::Counters& counters,
                std::function<void(uint64_t transfer)> abandon);

  size_t unlogged() const { return pool_.in_use(); }
  size_t Count() const;  // With the logged ones, for which it walks every stream.
  bool draining() const { return !draining_.empty(); }

  // Starting.

  // Whether the stream's share of the worker's limits admits another Outbound that copies `bytes`,
  // and another logged record.
  bool HasRoom(const SendStream& stream, size_t bytes) const;
  bool HasRoomToLog(const SendStream& stream, size_t bytes) const;

  // The stream has room. The caller is to encode the record where the result says.
  static Ticket& Log(SendStream& stream, const Draft& draft, size_t payload_bytes) {
    Ticket& ticket = stream.Log(draft.RecordBytes(payload_bytes));
    draft.Fill(ticket, payload_bytes);
    ++draft.target->open;
    return ticket;
  }

  // The caller fills it in, and then pushes it on a stream or discards it.
  Outbound& Create(PeerSender& peer, SendStream& stream, Operation operation) {
    return pool_.Create(peer, stream, peer.connection().address(), operation);
  }
  void Discard(Outbound& operation) { pool_.Destroy(operation); }

  // Gives the operation memory of its own for a payload of this size, and returns it.
  std::byte* OwnPayload(Outbound& operation, size_t bytes);

  // Turns an unsent logged message into an Outbound, which can be announced.
  void Unlog(PeerSender& peer, SendStream& stream, Ticket& ticket);

  // The peer's read of `bytes`, which lie in `region`, is to be answered in chunks.
  void ServeRead(PeerSender& peer, Priority priority, const wire::Record& read, Region& region,
                 base::MutableBytes bytes);

  // Reports a send that has been copied, and makes sure that it is never withdrawn.
  static void SucceedAtOnce(const PeerSender& peer, Ticket& ticket);

  // The first record of a queued operation is in a frame.
  static void OnBegun(Outbound& operation);

  // Ending.

  // Tells the user how the operation ended. Later calls do nothing.
  static void Report(Ticket& ticket, Address peer, Error error);
  static void Report(Outbound& operation, Error error);

  // The peer has taken everything in `stream` before `position`.
  void Retire(PeerSender& peer, SendStream& stream, wire::Position position);

  // The peer has acknowledged a frame of a further stream, in a packet with these flags.
  void OnStreamAcknowledged(PeerSender& peer, const packet::Content& content, uint8_t flags);

  // The acks of the packets before this one count, although they had the held flag.
  void OnVouch(PeerSender& peer, wire::PacketNumber before);

  // The operation with this handle, if it awaits an answer. The second counts a miss as a drop.
  Outbound* FindSource(uint64_t handle) const;
  Outbound* FindAwaiting(const PeerSender& peer, uint64_t handle) const;

  // The answer that an operation awaited has come, or never will.
  void Answer(Outbound& operation, Error error);

  // Also for the news that a loan is unreadable.
  void OnGrant(PeerSender& peer, const wire::Notice& notice);

  // False if the notice breaks the protocol.
  [[nodiscard]] bool OnFlow(PeerSender& peer, const wire::Notice& notice);

  // For a ticket that is leaving its stream unacknowledged.
  void Fail(PeerSender& peer, Ticket& ticket, Error error);
  // Comes before its payload is let go of, unless a neighbour is known to be done with that.
  static void RecallLoans(const Outbound& operation);
  static void NoteUnsent(const Ticket& ticket);  // Comes first, if nothing of it has left.

  // Ends the reads of it that we serve.
  void Revoke(const Region& region);

  // Which of the requests that were never sent outlive their peer's connection.
  enum class Spare : uint8_t { kNone, kUnbound, kAll };

  // Ends the peer's other operations. Returns whether any is left.
  bool FailPeer(PeerSender& peer, Error cause, Spare spare);

  // Ends those whose buffers the devices have let go.
  void Drain();

  // Reports the target's among those as canceled now.
  void ReleaseDraining(const CompletionTarget& target);

  // For a wait that later operations do not prolong.
  void MarkDraining();
  bool is_marked_draining() const;

  void CheckInvariants() const;

 private:
  static Completion Describe(const Ticket& ticket, Address peer) {
    return {.context = ticket.context,
            .length = ticket.payload_bytes,
            .tag = ticket.Has(Ticket::kTagged) ? wire::TagOf(ticket.record) : 0,
            .peer = peer,
            .operation = ticket.operation,
            .tagged = ticket.Has(Ticket::kTagged)};
  }

  void OnAcknowledged(Outbound& operation);
  void TakeAck(PeerSender& peer, const FurtherStreams::HeldAck& ack);
  void Conclude(Outbound& operation, Error error);
  void Settle(Outbound& operation);
  void Rewind(PeerSender& peer, SendStream& stream, const wire::Notice& notice);
  bool HasRoomToCopy(const SendStream& stream, size_t bytes) const;

  SendResources& resources_;
  base::Counters& counters_;
  const std::function<void(uint64_t)> abandon_;
  OutboundPool pool_;
  BulkList draining_;
};

inline void OutboundTable::Retire(PeerSender& peer, SendStream& stream, wire::Position position) {
  stream.Retire(position, [&](const Ticket& ticket) {
    if (SKUA_UNLIKELY(!ticket.Has(Ticket::kLogged))) return OnAcknowledged(*ticket.outbound);
    if (CompletionTarget* target = ticket.target; SKUA_LIKELY(target != nullptr)) {
      --target->open;
      target->Succeed(ticket.Has(Ticket::kQuiet),
                      [&] { return Describe(ticket, peer.connection().address()); });
    }
  });
}

}  // namespace skua::message

#endif  // SKUA_MESSAGE_SEND_OUTBOUND_TABLE_H_
