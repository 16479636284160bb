// The life of outbound operations: it admits each one, follows the acks and notices that concern
// it, and ends it exactly once.

#ifndef SKUA_MESSAGE_LEDGER_H_
#define SKUA_MESSAGE_LEDGER_H_

#include <skua/types.h>

#include <cstddef>

#include "message/outbound.h"
#include "message/peer.h"
#include "message/request.h"
#include "wire/notice.h"

namespace skua::message {

struct Shared;

// Open operations of one worker, and the bytes of their copied payloads. More gets kAgain.
// A bundle counts as one, so splitting bundles can pass the first limit.
inline constexpr size_t kMaxOperations = size_t{1} << 18U;
inline constexpr size_t kMaxCopiedBytes = size_t{256} << 20U;

class Ledger {
 public:
  explicit Ledger(Shared& shared) : shared_(shared) {}

  const OutboundPool& pool() const { return pool_; }
  bool draining() const { return !draining_.empty(); }

  // The peer's operation with this handle, if it awaits an answer.
  Outbound* FindAwaiting(const Peer& peer, uint64_t handle) const;

  bool HasRoom() const;
  Outbound& Create(Peer& peer, Operation operation) {
    return pool_.Create(peer, peer.address(), operation);
  }

  // Undoes Create, and reports nothing.
  void Discard(Outbound& operation);

  // Gives the operation memory of its own for a payload of this size, and returns it.
  std::byte* OwnPayload(Outbound& operation, size_t bytes);

  // Tells the user how the operation ended. Later calls do nothing.
  static void Report(Outbound& operation);

  void SetAwaiting(Outbound& operation, bool awaiting);

  // The peer has taken everything in `lane` before `position`.
  void Retire(SendLane& lane, wire::Position position);

  // False if the notice breaks the protocol.
  [[nodiscard]] bool OnNotice(Peer& peer, const wire::Notice& notice);

  // The answer that an operation awaited has come, or never will.
  void Answer(Outbound& operation, Error error);

  // The operation has left its lane, and awaits no answer.
  void Settle(Outbound& operation);

  bool Cancel(const Station& station, const Reporter& reporter, void* context);
  void Release(const Reporter& reporter);
  void Revoke(const Region& region);

  // Ends the peer's operations. With `survivors`, requests never sent are moved there instead.
  void FailPeer(Peer& peer, Error cause, OutboundList* survivors);

  // Ends those whose buffers the devices have let go.
  void Drain();

 private:
  void OnGrant(Peer& peer, const wire::Notice& notice);
  bool OnFlow(Peer& peer, const wire::Notice& notice);
  void Rewind(Peer& peer, SendLane& lane, const wire::Notice& notice);
  void Withdraw(Outbound& operation);
  void Fail(Outbound& operation, Error error);

  Shared& shared_;
  OutboundPool pool_;
  BulkList draining_;
};

}  // namespace skua::message

#endif  // SKUA_MESSAGE_LEDGER_H_
