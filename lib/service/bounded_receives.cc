#include "service/bounded_receives.h"

#include <utility>

#include "absl/cleanup/cleanup.h"

namespace skua::service {

BoundedReceives::~BoundedReceives() {
  records_.ForEach([this](Record& record) { Destroy(record); });
}

Error BoundedReceives::Post(message::ReceiveQueue& queue, message::Receive receive,
                            base::Duration timeout, Liveness* liveness) {
  by_address_.Reserve();
  Record& record = records_.Create(*this, queue, receive);
  by_address_.Insert(record);
  absl::Cleanup undo = [&] { Destroy(record); };
  Error error = liveness != nullptr ? liveness->Add(record.source, record) : Error::kNone;
  receive.context = &record;
  if (error == Error::kNone) error = queue.Post(receive);
  if (error != Error::kNone) return error;
  std::move(undo).Cancel();
  by_context_.Add(record);
  reactor_.Set(record, After(reactor_.Now(), timeout));
  return Error::kNone;
}

bool BoundedReceives::End(Record& record, Error cause) {
  base::List<Record, ContextTag>::Remove(record);
  message::ReceiveQueue* queue = std::exchange(record.queue, nullptr);
  if (queue == nullptr || !queue->Cancel(&record, {.queue = &reactor_.completions()})) return false;
  record.cause = cause;
  return true;
}

bool BoundedReceives::Cancel(const message::ReceiveQueue& queue, void* context) {
  const auto is_here = [&](const Record& record) { return record.queue == &queue; };
  while (Record* record = by_context_.Find(context, is_here)) {
    if (End(*record, Error::kCanceled)) return true;
  }
  return false;
}

void BoundedReceives::Forget(const message::ReceiveQueue& queue) {
  records_.ForEach([&](Record& record) {
    if (record.queue == &queue) record.queue = nullptr;
  });
}

[[gnu::noinline]] void BoundedReceives::RestoreIfOurs(Completion& completion) {
  Record* record = by_address_.Find(reinterpret_cast<uintptr_t>(completion.context));
  if (record == nullptr) return;
  completion.context = record->context;
  if (record->cause != Error::kNone) {
    completion.error = record->cause;
    completion.peer = record->source;
  }
  Destroy(*record);
}

void BoundedReceives::Destroy(Record& record) {
  by_address_.Erase(record);
  records_.Destroy(record);
}

}  // namespace skua::service
