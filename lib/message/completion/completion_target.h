// Where the ends of a group of operations are reported, and the identity of that group.
//
// The caller owns it. It stays in place while `open` is not zero; Engine::Release makes it zero.

#ifndef SKUA_MESSAGE_COMPLETION_COMPLETION_TARGET_H_
#define SKUA_MESSAGE_COMPLETION_COMPLETION_TARGET_H_

#include <skua/types.h>

#include <cstddef>
#include <new>

#include "base/likely.h"
#include "message/completion/completion_queue.h"
#include "message/completion/counter.h"

namespace skua::message {

struct CompletionTarget {
  // A quiet success is counted and not queued. An error is always both.
  void Report(const Completion& completion, bool quiet) const {
    const bool failed = completion.error != Error::kNone;
    if (queue != nullptr && (failed || !quiet)) queue->Append() = completion;
    if (counter != nullptr) counter->Add(failed ? 0 : 1, failed ? 1 : 0);
  }

  // Report, for a success. `describe()` builds the completion in its place, and only if need be.
  template <typename Describer>
  void Succeed(bool quiet, Describer describe) const {
    if (!quiet && SKUA_LIKELY(queue != nullptr)) new (&queue->Append()) Completion(describe());
    if (SKUA_UNLIKELY(counter != nullptr)) counter->Add(1, 0);
  }

  // The next report will not throw. A call that reports by itself does this before it changes
  // anything.
  void Reserve() const {
    if (queue != nullptr) queue->Reserve();
  }

  void CheckInvariants() const {
    if (queue != nullptr) queue->CheckInvariants();
    if (counter != nullptr) counter->CheckInvariants();
  }

  CompletionQueue* queue = nullptr;  // May be null, as may the counter.
  Counter* counter = nullptr;
  size_t open = 0;             // Operations under way, posted receives aside. Kept by the engine.
  bool failed_unsent = false;  // One has failed with its peer, or been withdrawn, before it left.
};

inline void SetFailure(Completion& completion, Error error) {
  completion.error = error;
  completion.length = completion.dropped = 0;
}

}  // namespace skua::message

#endif  // SKUA_MESSAGE_COMPLETION_COMPLETION_TARGET_H_
