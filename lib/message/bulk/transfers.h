// Payloads that arrive in pieces: places each piece straight in its buffers, and ends each transfer
// exactly once.
//
// An eager payload is assembled from the continuations in its stream. An announced one is pulled:
// we grant bytes, chunks come in any order, and a last notice tells the source that all is placed.

#ifndef SKUA_MESSAGE_BULK_TRANSFERS_H_
#define SKUA_MESSAGE_BULK_TRANSFERS_H_

#include <skua/types.h>

#include <cstdint>

#include "base/counters.h"
#include "base/indexed_pool.h"
#include "message/bulk/inbound.h"
#include "message/bulk/peer_transfers.h"
#include "message/send/outbound_table.h"
#include "packet/protection/look_ahead.h"
#include "wire/notice.h"
#include "wire/record.h"

namespace skua::message {

class Transfers {
 public:
  Transfers(OutboundTable& outbound, packet::LookAhead& look_ahead, base::Counters& counters)
      : outbound_(outbound), look_ahead_(look_ahead), counters_(counters) {}

  size_t size() const { return pool_.in_use(); }
  size_t writes() const { return writes_; }

  // Follow it with Receive, Pull or Redirect, any of which may end the transfer at once.
  Inbound& Create(PeerTransfers& peer, Segments buffers, Purpose purpose);

  // Starts with the first record of a payload, eager or announced.
  void Receive(Inbound& transfer, const Origin& origin, const wire::ParsedRecord& first);

  // Asks the source for `purpose.completion.length` bytes.
  void Pull(Inbound& transfer, uint64_t source, wire::StreamId stream);

  // Moves an assembly into the store over to the receive that has now matched it.
  void Redirect(Inbound& partial, Inbound& transfer);

  // The rest of an assembly is taken and dropped, and nobody hears of its end.
  static void Ignore(Inbound& transfer);

  // These return false if the piece breaks the protocol.
  [[nodiscard]] bool Continue(Inbound& transfer, base::Bytes piece);
  [[nodiscard]] bool OnChunk(PeerTransfers& peer, const wire::Chunk& chunk, base::Time now);
  [[nodiscard]] bool OnLoan(PeerTransfers& peer, const wire::Chunk& chunk, const wire::Loan& loan,
                            base::Time now);
  void OnAbort(const PeerTransfers& peer, const wire::Notice& notice);

  // The read that the transfer with this handle serves has ended by other means.
  void Abandon(uint64_t handle);

  // Ends the transfers whose purpose `concerns`, with `ours` here and `theirs` at the source.
  template <typename Predicate>
  void Stop(Predicate concerns, Error ours, Error theirs) {
    pool_.ForEach([&](Inbound& transfer) {
      if (concerns(transfer.purpose)) Interrupt(transfer, ours, theirs);
    });
  }

  void Withdraw(PeerTransfers& peer, const CompletionTarget& target);
  void FailPeer(PeerTransfers& peer, Error cause);

  void CheckInvariants() const;

 private:
  static const Segments& BuffersOf(const Inbound& transfer) {
    return transfer.read != nullptr ? transfer.read->result : transfer.buffers;
  }
  void Place(const Segments& buffers, size_t offset, base::Bytes piece);
  void OnPlaced(Inbound& transfer, size_t bytes, base::Time now);
  Inbound* FindSink(PeerTransfers& peer, const wire::Chunk& chunk);
  Inbound* FindPulled(const PeerTransfers& peer, uint64_t handle);
  void Interrupt(Inbound& transfer, Error ours, Error theirs);
  static void TellSource(const Inbound& transfer, Error error);
  void Finish(Inbound& transfer, Error error);
  void Destroy(Inbound& transfer);

  OutboundTable& outbound_;
  packet::LookAhead& look_ahead_;
  base::Counters& counters_;
  base::IndexedPool<Inbound> pool_;
  size_t writes_ = 0;
};

}  // namespace skua::message

#endif  // SKUA_MESSAGE_BULK_TRANSFERS_H_
