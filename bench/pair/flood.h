// A flood of handshakes at the benchmark's own server, from a kernel socket of the client's
// process. All packets are made beforehand, and leave in trains of one system call each, so that
// the flood takes little of the client's core.

#ifndef SKUA_BENCH_PAIR_FLOOD_H_
#define SKUA_BENCH_PAIR_FLOOD_H_

#include <skua/address.h>
#include <skua/keys.h>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "bench/pair/session.h"

namespace skua::bench {

enum class FloodKind : uint8_t {
  kNone,
  kNoKey,
  kWrongKey,
  kForged,    // The right key's id, which anyone on the path sees, and a wrong signature.
  kRightKey,  // Each confirmation has a valid cookie and a fresh Noise message.
};

struct FloodOptions {
  FloodKind kind = FloodKind::kNone;
  size_t packets_per_s = 200'000;  // Hellos and confirmations, half each.
  size_t train_packets = 32;
};

class Flood {
 public:
  // Prepares enough for `longest`. The server, on IPv4, must be polling, to give out its cookies.
  Flood(const FloodOptions& options, Address server, const SecretKey& servers_key,
        std::chrono::nanoseconds longest);
  Flood(const Flood&) = delete;
  Flood& operator=(const Flood&) = delete;
  ~Flood();

  // Sends a train if one is due. The flood begins with the first call.
  void Pump();

  // Its rate so far, and the share of this thread's time that it took.
  Figures Report() const;

 private:
  using Clock = std::chrono::steady_clock;

  void SendTrain(std::span<const std::byte> train) const;

  const FloodOptions options_;
  const int socket_;
  std::vector<std::vector<std::byte>> trains_;
  size_t sent_trains_ = 0;
  Clock::time_point start_;
  Clock::time_point due_;
  Clock::duration sending_{};
};

}  // namespace skua::bench

#endif  // SKUA_BENCH_PAIR_FLOOD_H_
