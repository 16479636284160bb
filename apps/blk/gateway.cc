#include "blk/gateway.h"

#include <semaphore.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <cerrno>
#include <utility>

#include "blk/idler.h"

namespace skua::blk {

absl::StatusOr<std::unique_ptr<Gateway>> Gateway::Open(const WorkerOptions& options,
                                                       TargetName target) {
  absl::StatusOr<Worker> worker = Worker::Open(options);
  if (!worker.ok()) return worker.status();
  std::unique_ptr<Gateway> gateway(new Gateway(*std::move(worker)));
  auto initiator = Initiator::Open(gateway->worker_, std::move(target), options.settings);
  if (!initiator.ok()) return initiator.status();
  gateway->initiator_ = *std::move(initiator);
  gateway->doorbell_ = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
  if (gateway->doorbell_ < 0) return absl::ErrnoToStatus(errno, "cannot create an eventfd");
  gateway->thread_ = std::thread(&Gateway::Loop, gateway.get());
  return gateway;
}

Gateway::~Gateway() {
  if (thread_.joinable()) {
    stopping_ = true;
    eventfd_write(doorbell_, 1);
    thread_.join();
  }
  if (doorbell_ >= 0) close(doorbell_);
}

// Unlike the standard library's, a POSIX semaphore may be destroyed as soon as its wait returns.
void Gateway::Run(std::span<Call> calls) {
  sem_t ended;
  sem_init(&ended, 0, 0);
  {
    const std::lock_guard lock(mutex_);
    for (Call& call : calls) {
      call.owner = &ended;
      submitted_.push_back(&call);
    }
    has_submissions_ = true;
  }
  if (sleeping_.exchange(false)) eventfd_write(doorbell_, 1);
  for (size_t left = calls.size(); left != 0;) left -= sem_wait(&ended) == 0 ? 1 : 0;
  sem_destroy(&ended);
}

size_t Gateway::TakeSubmissions() {
  if (!has_submissions_) return 0;
  const std::lock_guard lock(mutex_);
  has_submissions_ = false;
  for (Call* call : submitted_) initiator_->Submit(*call);
  const size_t count = submitted_.size();
  submitted_.clear();
  return count;
}

void Gateway::Loop() {
  Idler idler(worker_, kDefaultSpin, doorbell_);
  std::vector<Call*> ended;
  while (!stopping_) {
    const Clock::time_point now = Clock::now();
    size_t work = TakeSubmissions();
    work += initiator_->Step(now, ended);
    for (const Call* call : ended) sem_post(static_cast<sem_t*>(call->owner));
    ended.clear();
    if (work == 0) std::this_thread::yield();  // The callers may be waiting for this core.
    if (!idler.IsDrowsy(work)) continue;

    // A submitter sets its flag and reads ours, and we do the opposite, so one sees the other.
    sleeping_ = true;
    if (!has_submissions_) idler.Sleep(initiator_->LongestSleep(now));
    sleeping_ = false;
    eventfd_t rings = 0;
    eventfd_read(doorbell_, &rings);
  }
}

}  // namespace skua::blk
