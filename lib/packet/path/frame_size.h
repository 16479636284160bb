// The largest frame known to reach a peer, and when to try for a larger one.
//
// The size grows only when a padded probe has been acknowledged. Probes go out while traffic is
// filling frames: first the most that both links allow, then that and the common sizes below it a
// few times, and after that rarely.
//
// It shrinks when the path does. Packets are never built for less than 1,200 bytes, and a resend
// keeps its length, so from then on a packet may be too long for a frame and go in pieces.

#ifndef SKUA_PACKET_PATH_FRAME_SIZE_H_
#define SKUA_PACKET_PATH_FRAME_SIZE_H_

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>

#include "base/clock_time.h"
#include "base/invariant.h"
#include "wire/keyed.h"
#include "wire/packet.h"

namespace skua::packet {

class FrameSize {
 public:
  // For new packets.
  uint32_t bytes() const { return bytes_; }

  // Of a packet, those that are not its body.
  uint32_t overhead_bytes() const { return overhead_bytes_; }
  void MakeRoomForTag() { overhead_bytes_ = wire::kHeaderBytes + wire::kTagBytes; }

  // A longer packet goes in pieces.
  uint32_t most_whole() const { return most_whole_; }

  // The longest datagram that is thought to pass.
  uint32_t path_bytes() const { return std::min(bytes_, most_whole_); }

  void SetCeiling(size_t bytes) {
    ceiling_ = static_cast<uint16_t>(std::min<size_t>(bytes, 65'000));
  }

  void LowerCeiling(size_t bytes) {
    ceiling_ = static_cast<uint16_t>(std::clamp<size_t>(bytes, bytes_, ceiling_));
  }

  bool IsProbeDue(base::Time now) const { return path_bytes() < ceiling_ && now >= next_probe_; }

  // Calls `send(bytes)` for each probe of one round. `header_bytes` are those of IP and UDP.
  template <typename Send>
  void Probe(base::Time now, base::Duration probe_delay, size_t header_bytes, Send send) {
    constexpr std::array<uint16_t, 9> kCommonMtus = {9000, 4096, 1500, 1450, 1400,
                                                     1280, 1200, 1000, 800};
    send(ceiling_);
    for (const uint16_t mtu : kCommonMtus) {
      const size_t size = mtu - header_bytes;
      if (rounds_ != 0 && path_bytes() < size && size < ceiling_) send(size);
    }
    next_probe_ = now + (rounds_ < kQuickRounds ? 2 * probe_delay * (1U << rounds_++) : kRarely);
  }

  void OnProbeAcknowledged(uint32_t bytes) {
    if (bytes > ceiling_) return;
    bytes_ = std::max(bytes_, static_cast<uint16_t>(bytes));
    most_whole_ = std::max(most_whole_, static_cast<uint16_t>(bytes));
  }

  // The path is said to carry no more than this. Returns whether that is less than was thought.
  bool Shrink(size_t bytes, bool may_split, base::Time now) {
    bytes = std::max(bytes, may_split ? wire::kLeastFrameBytes : wire::kFirstFrameBytes);
    if (bytes >= path_bytes()) return false;
    bytes_ = static_cast<uint16_t>(std::max(bytes, wire::kFirstFrameBytes));
    if (may_split) most_whole_ = static_cast<uint16_t>(bytes);
    rounds_ = kQuickRounds;
    next_probe_ = now + kRarely;
    return true;
  }

  // The size was only a guess, so look for the true one now.
  void ProbeAfresh(base::Time now) {
    rounds_ = 1;
    next_probe_ = now;
  }

  void CheckInvariants() const {
    SKUA_INVARIANT(wire::kFirstFrameBytes <= bytes_ && bytes_ <= ceiling_);
    SKUA_INVARIANT(most_whole_ >= bytes_ || bytes_ == wire::kFirstFrameBytes);
    SKUA_INVARIANT(most_whole_ >= wire::kLeastFrameBytes);
  }

 private:
  static constexpr uint8_t kQuickRounds = 8;
  static constexpr base::Duration kRarely = std::chrono::seconds(10);

  base::Time next_probe_;
  uint16_t bytes_ = wire::kFirstFrameBytes;
  uint16_t most_whole_ = UINT16_MAX;
  uint16_t ceiling_ = wire::kFirstFrameBytes;
  uint8_t rounds_ = 0;
  uint8_t overhead_bytes_ = wire::kHeaderBytes;
};

}  // namespace skua::packet

#endif  // SKUA_PACKET_PATH_FRAME_SIZE_H_
