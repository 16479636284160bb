// The largest frame known to reach a peer, and when to try for a larger one.
//
// A numbered packet cannot be split again, so the size only grows, and only when a padded probe has
// been acknowledged. Probes go out while traffic is filling frames: first the most that both links
// allow, then that and the common sizes below it a few times, and after that rarely.

#ifndef SKUA_PACKET_PATH_FRAME_SIZE_H_
#define SKUA_PACKET_PATH_FRAME_SIZE_H_

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>

#include "base/clock_time.h"
#include "base/invariant.h"
#include "wire/packet.h"

namespace skua::packet {

class FrameSize {
 public:
  uint32_t bytes() const { return bytes_; }

  void SetCeiling(size_t bytes) {
    ceiling_ = static_cast<uint16_t>(std::min<size_t>(bytes, 65'000));
  }

  bool IsProbeDue(base::Time now) const { return bytes_ < ceiling_ && now >= next_probe_; }

  // Calls `send(bytes)` for each probe of one round.
  template <typename Send>
  void Probe(base::Time now, base::Duration probe_delay, Send send) {
    // The UDP payloads for MTUs of 9000, 4096, 1500, 1450, 1400 and 1280.
    constexpr std::array<uint16_t, 6> kCommonSizes = {8972, 4068, 1472, 1422, 1372, 1252};
    constexpr uint8_t kQuickRounds = 8;
    send(ceiling_);
    for (const uint16_t size : kCommonSizes) {
      if (rounds_ != 0 && bytes_ < size && size < ceiling_) send(size);
    }
    next_probe_ = now + (rounds_ < kQuickRounds ? 2 * probe_delay * (1U << rounds_++)
                                                : std::chrono::seconds(10));
  }

  void OnProbeAcknowledged(uint32_t bytes) {
    if (bytes > bytes_ && bytes <= ceiling_) bytes_ = static_cast<uint16_t>(bytes);
  }

  void CheckInvariants() const {
    SKUA_INVARIANT(wire::kFirstFrameBytes <= bytes_ && bytes_ <= ceiling_);
  }

 private:
  base::Time next_probe_;
  uint16_t bytes_ = wire::kFirstFrameBytes;
  uint16_t ceiling_ = wire::kFirstFrameBytes;
  uint8_t rounds_ = 0;
};

}  // namespace skua::packet

#endif  // SKUA_PACKET_PATH_FRAME_SIZE_H_
