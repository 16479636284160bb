// The client end of the block protocol, on the thread that calls Step.
//
// Every request is idempotent and the target keeps no session, so to reconnect is to send again
// whatever was unanswered when the connection ended, once the locator has found the target again.

#ifndef SKUA_APPS_BLK_INITIATOR_H_
#define SKUA_APPS_BLK_INITIATOR_H_

#include <skua/worker.h>

#include <array>
#include <chrono>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "blk/locator.h"
#include "blk/protocol.h"

namespace skua::blk {

// One request and its outcome. From Submit until Step gives it back, it and its data are the
// initiator's.
struct Call {
  Request request;  // The initiator chooses the tag.
  void* data = nullptr;
  void* owner = nullptr;

  // How long to go on trying after the target was first found to be gone.
  Clock::duration patience{};

  Error error = Error::kNone;  // Why there was no answer.
  std::string cause;           // The same in words, with all that is known.
  Status status = Status::kOk;
  uint64_t losses = 0;  // How often, so far, the target has lost writes that were not flushed.

  bool ok() const { return error == Error::kNone && status == Status::kOk; }

  // The initiator's own.
  struct Progress {
    size_t slot = 0;
    bool sending = false;
    bool receiving = false;
    bool answered = false;
    uint64_t writes_before = 0;
    size_t moves = 0;  // How often it has met another volume, and looked elsewhere.
    std::optional<Clock::time_point> failing_since;
    std::optional<Clock::time_point> searching_since;
  } progress;
};

// "a read of 4096 bytes at 8192 failed: ..."
std::string DescribeFailure(const Call& call);

class Initiator {
 public:
  // The worker is the initiator's alone, and must outlive it. `settings` are those it was opened
  // with.
  static absl::StatusOr<std::unique_ptr<Initiator>> Open(Worker& worker, TargetName target,
                                                         const Settings& settings);
  static absl::StatusOr<std::unique_ptr<Initiator>> Open(Worker& worker, Address target);
  Initiator(const Initiator&) = delete;
  Initiator& operator=(const Initiator&) = delete;
  ~Initiator();

  // Any number may be submitted. They are sent in order, and may take effect in any.
  void Submit(Call& call);

  // Appends the calls that have ended. Never blocks. Returns zero if there was nothing to do.
  size_t Step(Clock::time_point now, std::vector<Call*>& ended);

  // Where the target was last found.
  Address target() const { return locator_->target(); }

  // The longest safe sleep, as far as the initiator's own timers go.
  Clock::duration LongestSleep(Clock::time_point now) const;

 private:
  Initiator(Worker& worker, TargetName target, Clock::duration peer_timeout, Endpoint endpoint);

  bool Send(Call& call, bool more);
  void Search(std::vector<Call*>& ended);
  void Tick();
  void OnPeer(const PeerEvent& event);
  void Withdraw(Call& call, Error cause);
  void OnCompletion(const Completion& completion, std::vector<Call*>& ended);
  void OnAnswer(Call& call, const Completion& completion);
  bool ShouldRetry(Call& call);
  bool ShouldLookElsewhere(Call& call);
  Endpoint& endpoint() { return locator_->endpoint(); }

  Worker& worker_;
  const Clock::duration peer_timeout_;
  uint64_t next_tag_;
  std::deque<Call*> queued_;
  std::vector<Call*> open_;
  std::vector<Call*> resting_;  // To be tried again at the next tick.
  std::array<Completion, 32> completions_;
  Clock::time_point now_;
  Clock::time_point next_tick_;
  bool heard_ = false;  // Since the last tick.
  bool pinging_ = false;
  bool has_met_target_ = false;

  // Writes that were answered, and how many of them a flush has covered.
  uint64_t writes_ = 0;
  uint64_t flushed_writes_ = 0;
  uint64_t epoch_ = 0;
  uint64_t losses_ = 0;

  std::optional<Locator> locator_;
};

}  // namespace skua::blk

#endif  // SKUA_APPS_BLK_INITIATOR_H_
