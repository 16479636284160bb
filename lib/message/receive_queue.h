// Posted receives and unexpected messages, and the matching between them.
//
// Endpoints reach a queue through an Inbox, and several may share one. A message takes the oldest
// receive that matches it, and a receive the oldest message. Tagged and untagged never match each
// other. The queue outlives its inboxes, and its engine outlives it.

#ifndef SKUA_MESSAGE_RECEIVE_QUEUE_H_
#define SKUA_MESSAGE_RECEIVE_QUEUE_H_

#include <skua/types.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>

#include "message/reporter.h"
#include "message/request.h"

namespace skua::message {

class Engine;
class Matcher;
class ReceiveQueue;

// Receives that one queue holds. One more gets kAgain.
inline constexpr size_t kMaxPosted = size_t{1} << 20U;

// What one channel of an endpoint delivers to. It stays in place while its channel is open.
struct Inbox {
  ReceiveQueue* queue = nullptr;  // Null rejects messages.
  Reporter receives;              // Remote writes with data go to its queue too, uncounted.
  Counter* remote_writes = nullptr;
  Counter* remote_reads = nullptr;  // Also counts atomics that fetch.
};

struct Pattern {
  uint64_t tag = 0;
  uint64_t ignore = 0;
  Address source;  // Empty matches any.
  bool tagged = false;
};

struct Receive {
  Pattern pattern;
  Buffers buffers;
  void* context = nullptr;
  bool quiet = false;

  // If not zero, one buffer takes message after message. It is released when fewer bytes than this
  // are left, or the next message does not fit, and after every write into it has ended.
  size_t multi_min_bytes = 0;
};

enum class PeekAction : uint8_t { kLook, kClaim, kDiscard };

class ReceiveQueue {
 public:
  explicit ReceiveQueue(Engine& engine);
  ReceiveQueue(const ReceiveQueue&) = delete;
  ReceiveQueue& operator=(const ReceiveQueue&) = delete;
  ~ReceiveQueue();  // Drops posted receives without a report.

  // The receive is reported through the inbox that its message comes in by.
  Error Post(const Receive& receive);

  // Describes the first unexpected message that matches, and reports nothing. kClaim hides it from
  // everything but the two calls below, which find it by `context`.
  std::optional<Completion> Peek(const Pattern& pattern, PeekAction action, void* context);
  Error ReceiveClaimed(const Receive& receive);
  std::optional<Completion> DiscardClaimed(void* context);

  // Ends unmatched receives with kCanceled, through `reporter`. A multi-receive buffer that is
  // still being written is released by the completion of its last message instead.
  bool Cancel(void* context, const Reporter& reporter);
  void CancelAll(const Reporter& reporter);

  size_t posted() const;

  // For the engine.
  Matcher& matcher() { return *matcher_; }

 private:
  std::unique_ptr<Matcher> matcher_;
};

}  // namespace skua::message

#endif  // SKUA_MESSAGE_RECEIVE_QUEUE_H_
