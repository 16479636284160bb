// How much longer than the round trip suggests a tail-loss probe waits, on a host that is late.
//
// A probe that was not needed is load on a host that is already behind, and one that is put off
// slows the recovery from a loss. So probes have a budget. Credit for one is earned by every 512
// packets sent, and for several by a probe that proves needed. While there is credit a probe leaves
// on time, so a busy or lossy pair of peers never waits. Without credit it waits as long as the
// host has lately been late.
//
// Each connection learns that from its own probes. A worker also learns it for all of them, because
// one stall would otherwise draw a probe for each of a thousand peers before any was answered.

#ifndef SKUA_PACKET_PATIENCE_H_
#define SKUA_PACKET_PATIENCE_H_

#include <array>
#include <cstdint>

#include "base/clock_time.h"

namespace skua::packet {

// In each call, `sent` is a running count of packets, which may wrap.
class Patience {
 public:
  Patience() = default;
  Patience(uint32_t sent, int8_t credit) : counted_(Earnings(sent)), credit_(credit) {}

  bool HasCredit(uint32_t sent) const { return Credit(sent) > 0; }

  // What a probe without credit waits.
  base::Duration wait() const;

  // Returns whether there was credit for it.
  bool PayForProbe(uint32_t sent);

  void OnNeededProbe();
  void OnEarlyProbe(base::Duration answered_after);
  void Double();

 private:
  static uint16_t Earnings(uint32_t sent);
  int Credit(uint32_t sent) const;

  uint16_t counted_ = 0;  // The earnings that `credit_` includes.
  int8_t credit_ = 0;
  uint8_t level_ = 0;  // Each one doubles the wait.
};

// A worker's. It grows only when many peers are silent, so a few slow or dead ones delay nobody.
class SharedPatience {
 public:
  base::Duration Wait(uint32_t sent) const {
    return patience_.HasCredit(sent) ? base::Duration() : patience_.wait();
  }

  // A connection that has no credit of its own has begun to probe.
  void OnSilence(uint32_t connection, uint32_t sent);
  void OnNeededProbe() { patience_.OnNeededProbe(); }

 private:
  static constexpr int8_t kPeers = 8;

  Patience patience_{0, kPeers};
  std::array<uint32_t, kPeers> latest_{};  // The connections counted last. No id is zero.
};

}  // namespace skua::packet

#endif  // SKUA_PACKET_PATIENCE_H_
