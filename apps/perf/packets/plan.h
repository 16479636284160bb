// What the user asked of `packets` or `rfc2544`.

#ifndef SKUA_APPS_PERF_PACKETS_PLAN_H_
#define SKUA_APPS_PERF_PACKETS_PLAN_H_

#include <array>
#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "perf/packets/ports.h"
#include "perf/plan.h"

namespace skua::perf {

enum class Direction : uint8_t { kBoth, kOneWay };
inline constexpr std::array kDirectionNames = {"both", "one-way"};

// What is at the far end: `skua-perf serve`, something that returns UDP as it came, or unknown.
enum class FarEnd : uint8_t { kSkua, kEcho, kNone };
inline constexpr std::array kFarEndNames = {"skua", "echo", "none"};

enum class Benchmark : uint8_t { kThroughput, kLatency, kLoss, kBackToBack };
inline constexpr std::array kBenchmarkNames = {"throughput", "latency", "loss", "back-to-back"};

inline constexpr std::array<uint64_t, 7> kStandardFrameBytes = {64,   128,  256, 512,
                                                                1024, 1280, 1518};

const Mix& Imix(bool ipv6 = false);
std::string DescribeFrames(const Mix& sizes);  // "64 B", "IMIX"

// The mean bits of the line that a frame takes, its preamble and gap included.
double LineBitsOf(const Mix& sizes);

// A rate as it was typed.
struct FrameRate {
  enum class Unit : uint8_t { kFrames, kBits, kShareOfLine, kMost };

  double value = 0;
  Unit unit = Unit::kMost;
};

struct PacketPlan {
  // In frames a second; zero for as many as can be sent.
  double FramesPerSecond(FrameRate rate, const Mix& sizes) const;
  Thresholds ThresholdsFor(const Mix& sizes) const;

  bool uses_ipv6() const;
  bool Includes(Benchmark benchmark) const;

  std::string command;
  Placement placement;
  std::vector<std::string> servers;
  std::vector<Address> addresses;  // Of each server, once the plan has been aimed.
  FarEnd far_end = FarEnd::kSkua;
  Direction direction = Direction::kBoth;
  std::vector<Mix> sizes;
  bool has_default_sizes = false;
  std::optional<double> line_bits_per_s;
  std::optional<PortRange> source_ports;  // If not given, one on each core.
  std::optional<PortRange> destination_ports;
  Pacing pacing;
  uint64_t seed = 1;
  std::chrono::nanoseconds duration = std::chrono::seconds(2);
  std::chrono::nanoseconds wait = std::chrono::milliseconds(500);
  std::chrono::nanoseconds timeout = std::chrono::seconds(15);
  Thresholds thresholds;  // But for the rate, which depends on the size.
  std::optional<FrameRate> min_rate;
  Output output;

  // Of `packets`.
  std::vector<FrameRate> rates;

  // Of `rfc2544`.
  std::vector<Benchmark> benchmarks;
  double resolution = 0.005;
  uint64_t repeats = 3;
};

}  // namespace skua::perf

#endif  // SKUA_APPS_PERF_PACKETS_PLAN_H_
