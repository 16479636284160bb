// Whether a rail to one peer works in both directions, and when to ask it with a probe.
//
//   new -> up <-> doubted -> down -> up
//
// A rail whose packets are overdue is doubted, and gets no more of them. Only the answer to a probe
// ends that. It is down if it misses several, or loses one again and again, while the peer
// answers on another, so a peer that is merely slow takes no rail down. It then has to answer every
// probe for a time, which grows with each failure: a rail that flaps stays out, and costs no more
// than a dead one.

#ifndef SKUA_PACKET_MULTIPATH_RAIL_HEALTH_H_
#define SKUA_PACKET_MULTIPATH_RAIL_HEALTH_H_

#include <algorithm>
#include <cstdint>

#include "base/clock_time.h"

namespace skua::packet {

class RailHealth {
 public:
  // From the worst to the best.
  enum class State : uint8_t { kNew, kDown, kDoubted, kUp };

  struct Evidence {
    base::Duration timeout;  // After which an answer is overdue.
    base::Time answered;     // When the latest probe left that was answered, on any rail.
    base::Time progress;     // When a packet on this one was last acknowledged.
    bool is_probe_wanted;
  };

  explicit RailHealth(State state) : state_(state) {}

  State state() const { return state_; }
  // From its first failure until it has been up for a while.
  bool is_failing() const { return is_failing_; }
  base::Time next_probe() const { return next_probe_; }
  base::Time last_answered() const { return last_answered_; }  // When that probe left.

  void Doubt(base::Time now);
  // It leads somewhere else now.
  void Forget(base::Time now) {
    Enter(State::kNew, now);
    next_probe_ = now;
  }
  // It is to show that the peer lives.
  void AskSoon(base::Time now);
  // Returns whether to send a probe now.
  bool TakeProbe(const Evidence& evidence, base::Time now);
  // `sent` is later than last_answered(). If the rail is `needed`, no other is up.
  void OnAnswer(base::Time sent, bool needed, base::Time now);

 private:
  void Enter(State state, base::Time now);
  void Fail(base::Time now);
  bool Flaps(base::Time now);
  base::Duration Hold() const;
  base::Duration Interval(base::Duration timeout) const;

  base::Time next_probe_;
  base::Time first_probe_;  // In this state.
  base::Time last_probe_;
  base::Time last_answered_;
  base::Time entered_;
  base::Time answering_since_ = base::kNever;  // While it is down.
  base::Time up_since_;                        // Doubts that came to nothing do not count.
  base::Time last_outage_;
  State state_;
  uint8_t recent_misses_ = 0;  // Of founded doubts in quick succession.
  uint8_t probes_ = 0;         // In this state.
  uint8_t misses_ = 0;
  uint8_t failures_ = 0;
  bool is_asked_ = false;
  bool is_failing_ = false;
};

}  // namespace skua::packet

#endif  // SKUA_PACKET_MULTIPATH_RAIL_HEALTH_H_
