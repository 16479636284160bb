// Payloads that arrive in pieces: places each piece straight in its target, and ends each transfer
// exactly once.
//
// An eager payload is assembled from the continuations in its lane. An announced one is pulled: we
// grant bytes, chunks come in any order, and a last notice tells the source that all is placed.

#ifndef SKUA_MESSAGE_TRANSFERS_H_
#define SKUA_MESSAGE_TRANSFERS_H_

#include <skua/types.h>

#include <cstdint>

#include "base/indexed_pool.h"
#include "message/inbound.h"
#include "wire/notice.h"
#include "wire/record.h"

namespace skua::message {

struct Shared;

inline void SetFailure(Completion& completion, Error error) {
  completion.error = error;
  completion.length = completion.dropped = 0;
}

class Transfers {
 public:
  explicit Transfers(Shared& shared) : shared_(shared) {}

  size_t size() const { return pool_.in_use(); }

  // Follow it with Assemble, Pull or Redirect, any of which may end the transfer at once.
  Inbound& Create(Peer& peer, Segments target);
  static void SetReport(Inbound& transfer, Reporter& reporter, const Completion& completion);

  // Starts with the first record of an eager payload.
  void Assemble(Inbound& transfer, const wire::ParsedRecord& first);

  // Asks the source for `completion.length` bytes.
  void Pull(Inbound& transfer, uint64_t source);

  // Moves an assembly into the store over to the receive that has now matched it.
  void Redirect(Inbound& partial, Inbound& transfer);

  // These return false if the piece breaks the protocol.
  [[nodiscard]] bool Continue(Inbound& transfer, base::Bytes piece);
  [[nodiscard]] bool OnChunk(Peer& peer, const wire::Chunk& chunk, base::Time now);
  void OnAbort(Peer& peer, const wire::Notice& notice);

  // The read that this transfer serves has ended by other means.
  void Abandon(Inbound& transfer);

  // Ends the transfers that `concerns`, with `ours` here and `theirs` at the source.
  template <typename Predicate>
  void Stop(Predicate concerns, Error ours, Error theirs) {
    pool_.ForEach([&](Inbound& transfer) {
      if (concerns(transfer)) Interrupt(transfer, ours, theirs);
    });
  }

  void FailPeer(Peer& peer, Error cause);

 private:
  Inbound* FindSink(Peer& peer, const wire::Chunk& chunk);
  Inbound* FindPulled(const Peer& peer, uint64_t handle);
  void Interrupt(Inbound& transfer, Error ours, Error theirs);
  void TellSource(const Inbound& transfer, Error error);
  void Finish(Inbound& transfer, Error error);
  void Destroy(Inbound& transfer);

  Shared& shared_;
  base::IndexedPool<Inbound> pool_;
};

}  // namespace skua::message

#endif  // SKUA_MESSAGE_TRANSFERS_H_
