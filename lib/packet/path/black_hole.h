// Notices a path that drops long frames and says nothing.
//
// When the oldest packet has been stuck for a while, a tiny probe follows each resend of it. If the
// probe is answered and the packet still is not, that is a strike. A peer that is slow or dead
// earns none, and a path that is merely lossy seldom earns several for one packet.

#ifndef SKUA_PACKET_PATH_BLACK_HOLE_H_
#define SKUA_PACKET_PATH_BLACK_HOLE_H_

#include <chrono>
#include <cstdint>
#include <utility>

#include "base/clock_time.h"
#include "wire/packet.h"

namespace skua::packet {

class BlackHole {
 public:
  static constexpr base::Duration kStuck = std::chrono::milliseconds(20);

  enum class Finding : uint8_t { kNothing, kStrike, kProved };

  void OnProbeSent(wire::PacketNumber oldest) {
    if (std::exchange(suspect_, Shorten(oldest)) != Shorten(oldest)) strikes_ = 0;
    awaits_answer_ = true;
  }

  Finding OnProbeAnswered(wire::PacketNumber oldest) {
    constexpr uint8_t kStrikes = 4;
    if (!std::exchange(awaits_answer_, false) || suspect_ != Shorten(oldest)) {
      return Finding::kNothing;
    }
    strikes_ = (strikes_ + 1) % kStrikes;
    return strikes_ == 0 ? Finding::kProved : Finding::kStrike;
  }

 private:
  static uint16_t Shorten(wire::PacketNumber number) {
    return static_cast<uint16_t>(number.value());
  }

  uint16_t suspect_ = 0;
  uint8_t strikes_ = 0;
  bool awaits_answer_ = false;
};

}  // namespace skua::packet

#endif  // SKUA_PACKET_PATH_BLACK_HOLE_H_
