#include "blk/client/gateway.h"

#include <sched.h>
#include <semaphore.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <cerrno>
#include <utility>

#include "blk/hosting.h"

namespace skua::blk {
namespace {

using Clock = std::chrono::steady_clock;

// How long one thread polls with no work before it sleeps.
constexpr auto kSpin = std::chrono::microseconds(200);

// How often a caller yields before it leaves the polling to another. Where each has a core, this
// bounds what they burn together.
constexpr int kTurnsInCompany = 8;

// While others poll too, one caller in this many polls at once. The rest first let another thread
// bring its request, so that one system call sends several.
constexpr unsigned kBatch = 4;

// How long the initiator may go unpolled after a call, with its acknowledgement unsent.
constexpr auto kRest = std::chrono::milliseconds(1);

}  // namespace

// On its caller's stack, which may be gone as soon as the state is kEnded.
struct Gateway::Call {
  enum class State : uint8_t { kPolling, kSleeping, kEnded };

  bool has_ended() const { return state.load(std::memory_order_acquire) == State::kEnded; }

  Gateway& gateway;
  Start start;
  Answer answer;
  Call* next = nullptr;
  size_t slot = 0;
  std::atomic<State> state = State::kPolling;
  // Unlike the standard library's, a POSIX semaphore may be destroyed as soon as its wait returns.
  sem_t woken;
};

absl::StatusOr<std::unique_ptr<Gateway>> Gateway::Open(const InitiatorOptions& options) {
  absl::StatusOr<Initiator> initiator = OpenInitiator(options);
  if (!initiator.ok()) return initiator.status();
  const int doorbell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
  if (doorbell < 0) return absl::ErrnoToStatus(errno, "cannot create an eventfd");
  return std::unique_ptr<Gateway>(new Gateway(*std::move(initiator), doorbell));
}

Gateway::Gateway(Initiator initiator, int doorbell)
    : initiator_(std::move(initiator)),
      doorbell_(doorbell),
      background_(&Gateway::RunBackground, this) {}

Gateway::~Gateway() {
  is_stopping_ = true;
  Ring();
  background_.join();
  close(doorbell_);
}

Answer Gateway::List() {
  return Run([&](skua_blk_callback done, void* user) {
    return skua_blk_list(initiator_.get(), done, user);
  });
}

Answer Gateway::Describe(const std::string& name) {
  return Run([&](skua_blk_callback done, void* user) {
    return skua_blk_describe(initiator_.get(), name.c_str(), done, user);
  });
}

skua_error Gateway::OpenVolume(const skua_blk_volume_info& info, skua_blk_volume** volume) {
  const std::lock_guard lock(mutex_);
  Ring();  // It may start a timer.
  return skua_blk_volume_open(initiator_.get(), &info, volume);
}

void Gateway::CloseVolume(skua_blk_volume* volume) {
  const std::lock_guard lock(mutex_);
  skua_blk_volume_close(volume);
}

Answer Gateway::Submit(skua_blk_volume* volume, skua_blk_request request) {
  return Run([&](skua_blk_callback done, void* user) {
    request.size = sizeof request;
    request.done = done;
    request.user = user;
    return skua_blk_submit(volume, &request);
  });
}

// Whoever is about to sleep sets its flag and then reads the counts, and whoever changes a count
// then reads the flag. So one of the two sees the other.
Answer Gateway::Run(Start start) {
  Call call = {.gateway = *this, .start = start};
  ++pollers_;
  had_caller_.store(true, std::memory_order_relaxed);
  if (is_watching_ && is_watching_.exchange(false)) Ring();
  call.next = arrivals_.load(std::memory_order_relaxed);
  while (!arrivals_.compare_exchange_weak(call.next, &call)) continue;
  PollFor(call);

  sem_init(&call.woken, 0, 0);
  Call::State expected = Call::State::kPolling;
  const bool sleeps = call.state.compare_exchange_strong(expected, Call::State::kSleeping);
  if (sleeps) ++sleepers_;
  if (--pollers_ == 0 && sleepers_ > 0 && is_resting_.exchange(false)) Ring();
  while (sleeps && sem_wait(&call.woken) != 0) continue;
  sem_destroy(&call.woken);
  return std::move(call.answer);
}

void Gateway::PollFor(const Call& call) {
  const Clock::time_point deadline = Clock::now() + kSpin;
  for (int turn = 1;; ++turn) {
    if (turn > 1 || pollers_ == 1 || ++batched_ % kBatch == 0) TryPoll();
    if (call.has_ended()) return;
    if (turn >= kTurnsInCompany && (pollers_ > 1 || Clock::now() >= deadline)) return;
    sched_yield();
    if (call.has_ended()) return;
  }
}

// True if there was work. A thread that is woken may take the core, so the lock is given up first.
bool Gateway::TryPoll() noexcept {
  std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock) return false;
  StartArrivals();
  const int work = skua_blk_initiator_poll(initiator_.get());
  has_failed_ = work < 0;
  while (has_failed_ && !open_.empty()) End(*open_.back(), Answer::OfRefusal(SKUA_ERROR_FATAL));
  Call* ended = std::exchange(ended_, nullptr);
  lock.unlock();
  while (ended != nullptr) {
    Call& call = *std::exchange(ended, ended->next);
    if (call.state.exchange(Call::State::kEnded) != Call::State::kSleeping) continue;
    --sleepers_;
    sem_post(&call.woken);
  }
  return work > 0;
}

void Gateway::StartArrivals() {
  if (arrivals_.load(std::memory_order_relaxed) == nullptr) return;
  Call* oldest = nullptr;
  for (Call* call = arrivals_.exchange(nullptr); call != nullptr;) {
    Call* const older = std::exchange(call->next, oldest);
    oldest = std::exchange(call, older);
  }
  const auto done = [](void* user, const skua_blk_result* result) {
    Call& call = *static_cast<Call*>(user);
    call.gateway.End(call, Answer::Of(*result));
  };
  while (oldest != nullptr) {
    Call& call = *std::exchange(oldest, oldest->next);
    call.slot = open_.size();
    open_.push_back(&call);
    const skua_error error = call.start(done, &call);
    if (error != SKUA_OK) End(call, Answer::OfRefusal(error));
  }
}

void Gateway::End(Call& call, Answer answer) {
  call.answer = std::move(answer);
  open_.back()->slot = call.slot;
  open_[call.slot] = open_.back();
  open_.pop_back();
  call.next = std::exchange(ended_, &call);
}

void Gateway::Ring() const { eventfd_write(doorbell_, 1); }

void Gateway::RunBackground() {
  Clock::time_point last_work = Clock::now();
  const auto callers_poll = [&] { return pollers_ > 0 || sleepers_ <= 0; };
  while (!is_stopping_) {
    if (pollers_ > 0 || (sleepers_ <= 0 && had_caller_.exchange(false))) {
      is_resting_ = true;
      if (callers_poll()) Wait(-1, kRest);
      is_resting_ = false;
      last_work = Clock::now();
    } else if (TryPoll()) {
      last_work = Clock::now();
    } else if (sleepers_ > 0 && Clock::now() - last_work < kSpin) {
      sched_yield();
    } else {
      SleepOnInitiator();
    }
  }
}

void Gateway::SleepOnInitiator() {
  is_watching_ = true;
  std::unique_lock lock(mutex_);
  if (pollers_ == 0 && arrivals_ == nullptr) {
    skua_blk_initiator* const initiator = initiator_.get();
    const std::chrono::nanoseconds wait(has_failed_ ? INT64_MAX
                                                    : skua_blk_initiator_prepare_sleep(initiator));
    const int descriptor = has_failed_ ? -1 : skua_blk_initiator_descriptor(initiator);
    lock.unlock();
    Wait(descriptor, wait);
  }
  is_watching_ = false;
}

void Gateway::Wait(int descriptor, std::chrono::nanoseconds at_most) const {
  SleepOn(at_most, descriptor, doorbell_);
  eventfd_t rings = 0;
  eventfd_read(doorbell_, &rings);
}

}  // namespace skua::blk
