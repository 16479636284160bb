// The client end of the block protocol: requests as they travel, on the thread that calls Step.
//
// Every request is idempotent, so to reconnect is to send again whatever was unanswered when the
// connection ended, once the locator has found the target again. Each volume has its own queue and
// they send in turn, so one whose disk is stuck holds up no other.

#ifndef SKUA_BLOCK_INITIATOR_SESSION_H_
#define SKUA_BLOCK_INITIATOR_SESSION_H_

#include <skua/worker.h>

#include <array>
#include <list>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/intrusive_list.h"
#include "block/initiator/locator.h"
#include "block/initiator/run_watch.h"
#include "block/protocol.h"

namespace skua::block {

struct Call;

// What a session keeps for one volume.
struct Lane : base::ListNode<Lane> {
  uint64_t volume = 0;
  size_t users = 0;
  uint32_t token = 0;  // Only if `volume` is zero.

  base::List<Call> queued;
  size_t open = 0;
  size_t unfetched = 0;  // Open writes whose payload the target has yet to take.

  // Writes that were answered, and how many of them a flush has covered.
  uint64_t writes = 0;
  uint64_t flushed_writes = 0;
  uint64_t epoch = 0;
  uint64_t losses = 0;           // How often the target may have lost writes that were not flushed.
  uint64_t reported_losses = 0;  // Those that some flush has failed for.
};

// One request and its outcome. From Submit until Step gives it back, it and its buffers are the
// session's.
struct Call : base::ListNode<Call> {
  Request request;     // The session chooses the volume, the tag, and what names the initiator.
  bool lists = false;  // It is the list call, and no request.
  Buffers buffers;     // The payload of a write, or else the room for the answer.

  // How long to go on trying after the target was first found to be gone.
  Clock::duration patience{};

  Error error = Error::kNone;  // Why there was no answer.
  std::string cause;           // The same in words, with all that is known.
  Status status = Status::kOk;
  size_t answer_bytes = 0;
  uint64_t epoch = 0;

  bool ok() const { return error == Error::kNone && status == Status::kOk; }

  // The session's own.
  struct Progress {
    Lane* lane = nullptr;
    bool sending = false;
    bool receiving = false;
    bool answered = false;
    uint64_t writes_before = 0;
    size_t moves = 0;  // How often it has met another volume, and looked elsewhere.
    std::optional<Clock::time_point> failing_since;
    std::optional<Clock::time_point> searching_since;
  } progress;
};

class Session {
 public:
  // The worker is the session's alone, and must outlive it.
  Session(Worker& worker, Endpoint endpoint, TargetName target, Clock::duration peer_timeout);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session();

  Lane& OpenLane(const skua_blk_volume_info& volume);
  void CloseLane(Lane& lane);

  RunWatch& runs() { return runs_; }

  // For the calls that name no volume.
  Lane& control() { return lanes_.front(); }

  // Any number may be submitted. Those of a lane are sent in order, and may take effect in any.
  void Submit(Lane& lane, Call& call);

  // Appends the calls that have ended. Never blocks. Returns zero if there was nothing to do.
  size_t Step(Clock::time_point now, base::List<Call>& ended);

  // Where the target was last found, and as the user wrote it.
  Address target() const { return locator_->target(); }
  const std::string& name() const { return locator_->name(); }

  // The longest safe sleep, as far as the session itself goes.
  Clock::duration LongestSleep(Clock::time_point now) const;

 private:
  size_t SendQueued(base::List<Call>& ended);
  bool MaySend(const Lane& lane) const;
  bool Send(Call& call, bool more);
  void Search(base::List<Call>& ended);
  void Tick();
  void OnPeer(const PeerEvent& event);
  void Withdraw(Call& call, Error cause);
  void OnCompletion(const Completion& completion, base::List<Call>& ended);
  void OnAnswer(Call& call, const Completion& completion);
  void Conclude(Call& call, base::List<Call>& ended);
  bool ShouldRetry(Call& call);
  bool ShouldLookElsewhere(const Call& call) const;
  void Queue(Call& call);
  Endpoint& endpoint() { return locator_->endpoint(); }

  Worker& worker_;
  const Clock::duration peer_timeout_;
  uint64_t identity_ = 0;
  uint64_t generation_ = 0;
  uint64_t next_tag_ = 0;
  std::list<Lane> lanes_;
  base::List<Lane> turns_;  // Those with a call queued.
  base::List<Call> open_;
  base::List<Call> resting_;  // To be tried again at the next tick.
  size_t open_count_ = 0;
  size_t unfetched_ = 0;
  std::array<Completion, 32> completions_;
  Clock::time_point now_;
  Clock::time_point next_tick_;
  bool heard_ = false;  // Since the last tick.
  bool pinging_ = false;
  bool has_met_target_ = false;
  bool has_news_ = false;  // A call was queued, or got room, since the last try to send.

  const Lane* last_served_ = nullptr;  // On this connection.
  std::unique_ptr<Locator> locator_;
  RunWatch runs_;
};

}  // namespace skua::block

#endif  // SKUA_BLOCK_INITIATOR_SESSION_H_
