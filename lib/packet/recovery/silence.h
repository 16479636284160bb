// How long a peer has owed us an answer, and what its silence is to be blamed on.
//
// The deadline counts only time in which the worker was polled. A peer that keeps answering small
// packets while a large one stays unacknowledged is not silent: the path has shrunk.

#ifndef SKUA_PACKET_RECOVERY_SILENCE_H_
#define SKUA_PACKET_RECOVERY_SILENCE_H_

#include <algorithm>
#include <bit>
#include <cstdint>

#include "base/clock_time.h"

namespace skua::packet {

class Silence {
 public:
  base::Time since() const { return since_; }
  void Restart(base::Time now) { since_ = now; }

  // We were not polled for this long, which is not the peer's doing.
  void Excuse(base::Duration absence, base::Time now) { since_ = std::min(now, since_ + absence); }

  // The peer has shown that it hears us, without ending the wait.
  void NoteAnswer() { answered_ = true; }

  // Call now and then during the wait.
  void Sample(base::Duration timeout, base::Time now) {
    const auto sixteenth =
        static_cast<unsigned>((now - since_) / (timeout / 16 + base::Duration(1)));
    if (sixteenth < 8) {
      late_answers_ = 0;
    } else if (answered_) {
      late_answers_ |= 1U << (sixteenth - 8);
    }
    answered_ = false;
  }

  // Answers that come all together may only mean that the path was back for a moment.
  bool was_answered_throughout() const { return std::popcount(late_answers_) >= 4; }

 private:
  base::Time since_;
  bool answered_ = false;     // Since the last sample.
  uint8_t late_answers_ = 0;  // A bit for each of the deadline's last eight sixteenths with that.
};

}  // namespace skua::packet

#endif  // SKUA_PACKET_RECOVERY_SILENCE_H_
