#include "block/initiator/initiator.h"

#include <algorithm>
#include <utility>

namespace skua::block {

Initiator::Initiator(Worker worker, Endpoint endpoint, TargetName target,
                     Clock::duration peer_timeout, Clock::duration patience)
    : worker_(std::move(worker)),
      patience_(patience),
      session_(std::make_unique<Session>(worker_, std::move(endpoint), std::move(target),
                                         peer_timeout)) {}

void Initiator::Close() {
  session_.reset();
  finished_.Splice(running_);
  for (Task& task : finished_) task.Cancel();
  ReportFinished();
}

size_t Initiator::Poll() {
  base::List<Call> ended;
  const size_t work = session_->Step(Clock::now(), ended);
  while (Call* call = ended.PopFront()) {
    Part& part = static_cast<Part&>(*call);
    Task& task = *part.task;
    if (!task.OnEnded(part)) continue;
    base::List<Task>::Remove(task);
    finished_.PushBack(task);
  }
  return work + ReportFinished();
}

// What a callback submits waits for the next poll, also if it fails at once.
size_t Initiator::ReportFinished() {
  base::List<Task> due;
  due.Splice(finished_);
  size_t count = 0;
  for (; Task* task = due.PopFront(); ++count) {
    task->Report();
    const bool was_inquiry =
        inquiries_.remove_if([&](const Task& each) { return &each == task; }) != 0;
    if (!was_inquiry) spare_transfers_.PushFront(*task);
  }
  return count;
}

std::chrono::nanoseconds Initiator::PrepareSleep() {
  if (!finished_.empty()) return {};
  const Clock::duration longest = session_->LongestSleep(Clock::now());
  return longest <= Clock::duration::zero() ? std::chrono::nanoseconds()
                                            : std::min(longest, worker_.PrepareSleep());
}

void Initiator::Inquire(std::optional<std::string> name, skua_blk_callback done, void* user) {
  running_.PushBack(inquiries_.emplace_back(*session_, std::move(name), done, user));
}

void Initiator::Submit(OpenVolume& volume, const skua_blk_request& request) {
  Task* const spare = spare_transfers_.PopFront();
  Transfer& transfer = spare != nullptr ? static_cast<Transfer&>(*spare)
                                        : transfers_.emplace_back(*session_, patience_);
  (transfer.Start(volume, request) ? finished_ : running_).PushBack(transfer);
}

}  // namespace skua::block
