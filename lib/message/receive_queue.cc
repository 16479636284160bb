#include "message/receive_queue.h"

#include "message/engine.h"
#include "message/matcher.h"

namespace skua::message {

ReceiveQueue::ReceiveQueue(Engine& engine) : matcher_(std::make_unique<Matcher>(engine.shared())) {}

ReceiveQueue::~ReceiveQueue() = default;

Error ReceiveQueue::Post(const Receive& receive) { return matcher_->Post(receive); }

std::optional<Completion> ReceiveQueue::Peek(const Pattern& pattern, PeekAction action,
                                             void* context) {
  return matcher_->Peek(pattern, action, context);
}

Error ReceiveQueue::ReceiveClaimed(const Receive& receive) {
  return matcher_->ReceiveClaimed(receive);
}

std::optional<Completion> ReceiveQueue::DiscardClaimed(void* context) {
  return matcher_->DiscardClaimed(context);
}

bool ReceiveQueue::Cancel(void* context, const Reporter& reporter) {
  return matcher_->Cancel(context, reporter);
}

void ReceiveQueue::CancelAll(const Reporter& reporter) { matcher_->CancelAll(reporter); }

size_t ReceiveQueue::posted() const { return matcher_->posted(); }

}  // namespace skua::message
