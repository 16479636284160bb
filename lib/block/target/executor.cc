#include "block/target/executor.h"

#include <cerrno>

namespace skua::block {
namespace {

Status FromErrno(int error) {
  if (error == ENOSPC || error == EDQUOT || error == EFBIG) return Status::kNoSpace;
  return error == EOPNOTSUPP ? Status::kUnsupported : Status::kIoError;
}

Export& VolumeOf(const Job& job) { return *job.queue->volume; }

}  // namespace

void Executor::Run(Job& job) {
  Export& volume = VolumeOf(job);
  job.executor = this;
  ++jobs_;
  ++volume.users;
  if (job.request.changes_volume() && volume.options.block_bytes > 1) {
    job.claim.begin = job.plan.begin();
    job.claim.end = job.plan.end();
    job.claim.is_partial = job.plan.has_edges();
    job.holds_lock = true;
    volume.shared->lock.Join(job.claim, shard_);
    if (!volume.shared->lock.IsGranted(job.claim)) return locked_out_.PushBack(job);
  }
  Enqueue(job);
}

void Executor::Enqueue(Job& job) {
  Export& volume = VolumeOf(job);
  if (volume.turns.empty() && volume.at_host < volume.options.depth) return Begin(job);
  job.queue->ready.PushBack(job);
  volume.turns.Add(*job.queue);
}

void Executor::Dispatch(Export& volume) {
  while (!volume.turns.empty() && volume.at_host < volume.options.depth) {
    Queue& queue = *volume.turns.PopFront();
    Job& job = *queue.ready.PopFront();
    if (!queue.ready.empty()) volume.turns.PushBack(queue);
    Begin(job);
  }
}

void Executor::Begin(Job& job) {
  Export& volume = VolumeOf(job);
  ++volume.at_host;
  if (is_stopping_) {
    job.status = Status::kSuperseded;
  } else if (volume.is_removed) {
    job.status = Status::kWrongVolume;
  } else if (job.request.changes_volume() && !job.is_writing) {
    job.is_writing = job.queue->gate->BeginWrite();
    if (!job.is_writing) job.status = Status::kSuperseded;
  }
  if (job.status != Status::kOk) return Finish(job);
  job.submitted = std::chrono::steady_clock::now();
  Continue(job);
}

void Executor::Continue(Job& job) {
  Export& volume = VolumeOf(job);
  while (job.error == 0 && job.plan.Next(job)) {
    submitting_ = &job;
    volume.options.submit(volume.options.user, &job);
    if (std::exchange(submitting_, nullptr) != nullptr) return;
  }
  volume.counters.disk_time_ns += (std::chrono::steady_clock::now() - job.submitted).count();
  if (job.error != 0) job.status = FromErrno(job.error);
  Finish(job);
}

void Executor::OnIoEnded(Job& job, int error) {
  job.error = error < 0 ? -error : error;
  if (submitting_ == &job) {
    submitting_ = nullptr;
  } else {
    ended_.PushBack(job);
  }
}

void Executor::Finish(Job& job) {
  Export& volume = VolumeOf(job);
  if (std::exchange(job.holds_lock, false)) volume.shared->lock.Leave(job.claim, shard_);
  --volume.at_host;
  --volume.users;
  --jobs_;
  done_(job);
}

// A job that is done still has its queue and volume, since it ends no sooner than the next step.
size_t Executor::Resume() {
  size_t count = 0;
  for (; Job* job = ended_.PopFront(); ++count) {
    Export& volume = VolumeOf(*job);
    Continue(*job);
    Dispatch(volume);
  }
  for (Job& job : locked_out_) {
    if (!VolumeOf(job).shared->lock.IsGranted(job.claim)) continue;
    base::List<Job>::Remove(job);
    Enqueue(job);
    ++count;
  }
  return count;
}

}  // namespace skua::block
