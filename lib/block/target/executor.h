// Runs jobs on the host's volumes: past the block lock and the fence, and then one I/O at a time.
//
// A volume has only so much I/O at once. Beyond that its initiators take turns.

#ifndef SKUA_BLOCK_TARGET_EXECUTOR_H_
#define SKUA_BLOCK_TARGET_EXECUTOR_H_

#include <functional>
#include <utility>

#include "block/target/job.h"

namespace skua::block {

class Executor {
 public:
  // `done` gets each job back, from within Run or Step.
  Executor(size_t shard, std::function<void(Job&)> done) : shard_(shard), done_(std::move(done)) {}

  // The job has its buffer and payload.
  void Run(Job& job);

  // The host's word that an I/O has ended. It only takes note.
  void OnIoEnded(Job& job, int error);

  // Goes on with the jobs that can. Returns how many.
  size_t Step() { return ended_.empty() && locked_out_.empty() ? 0 : Resume(); }

  // Jobs that have not begun end as superseded.
  void Stop() { is_stopping_ = true; }

  bool is_stopping() const { return is_stopping_; }
  bool is_idle() const { return jobs_ == 0; }
  bool has_work() const { return !ended_.empty(); }
  bool waits_for_lock() const { return !locked_out_.empty(); }

 private:
  size_t Resume();
  void Enqueue(Job& job);
  void Dispatch(Export& volume);
  void Begin(Job& job);
  void Continue(Job& job);
  void Finish(Job& job);

  const size_t shard_;
  const std::function<void(Job&)> done_;
  bool is_stopping_ = false;
  size_t jobs_ = 0;
  Job* submitting_ = nullptr;  // Null again if its I/O has ended within the host's callback.
  base::List<Job> ended_;
  base::List<Job> locked_out_;
};

}  // namespace skua::block

#endif  // SKUA_BLOCK_TARGET_EXECUTOR_H_
