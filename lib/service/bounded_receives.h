// Receives that end at a deadline or with their source, for all endpoints of a worker.
//
// Each is an ordinary receive whose context is its record here. The engine knows nothing of that,
// so whoever takes a completion for the program first has it restored. A receive that has matched
// is left to finish, since giving it up would lose the message.

#ifndef SKUA_SERVICE_BOUNDED_RECEIVES_H_
#define SKUA_SERVICE_BOUNDED_RECEIVES_H_

#include "base/indexed_pool.h"
#include "base/pointer_table.h"
#include "message/match/receive_queue.h"
#include "service/context_index.h"
#include "service/liveness.h"
#include "service/reactor.h"

namespace skua::service {

class BoundedReceives {
 public:
  explicit BoundedReceives(Reactor& reactor) : reactor_(reactor) {}
  BoundedReceives(const BoundedReceives&) = delete;
  BoundedReceives& operator=(const BoundedReceives&) = delete;
  ~BoundedReceives();

  // With `liveness`, it ends when its source fails.
  Error Post(message::ReceiveQueue& queue, message::Receive receive, base::Duration timeout,
             Liveness* liveness);
  bool Cancel(const message::ReceiveQueue& queue, void* context);

  // The queue is about to go, and its receives with it.
  void Forget(const message::ReceiveQueue& queue);

  void Restore(Completion& completion) {
    if (!by_address_.empty() && completion.operation == Operation::kReceive)
      RestoreIfOurs(completion);
  }

  size_t size() const { return records_.in_use(); }

 private:
  struct Record final : Alarm, Dependant, base::ListNode<ContextTag> {
    Record(BoundedReceives& owner, message::ReceiveQueue& on, const message::Receive& receive)
        : receives(owner), queue(&on), context(receive.context), source(receive.pattern.source) {}
    void OnDue(base::Time /*now*/) override { receives.End(*this, Error::kDeadline); }
    void OnPeerFailed(Error why) override { receives.End(*this, why); }

    BoundedReceives& receives;
    message::ReceiveQueue* queue;  // Null once it is known to have left that.
    void* context;
    Address source;
    Error cause = Error::kNone;
  };

  static uint64_t AddressOf(const Record& record) { return reinterpret_cast<uintptr_t>(&record); }

  bool End(Record& record, Error cause);
  void RestoreIfOurs(Completion& completion);
  void Destroy(Record& record);

  Reactor& reactor_;
  ContextIndex<Record> by_context_;
  base::IndexedPool<Record> records_;
  base::PointerTable<Record, &AddressOf> by_address_{0};
};

}  // namespace skua::service

#endif  // SKUA_SERVICE_BOUNDED_RECEIVES_H_
