// What the user asked for.

#ifndef SKUA_APPS_PERF_PLAN_H_
#define SKUA_APPS_PERF_PLAN_H_

#include <array>
#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "perf/protocol.h"
#include "perf/thresholds.h"

namespace skua::perf {

enum class Arrival : uint8_t { kFixed, kPoisson, kBurst };
inline constexpr std::array kArrivalNames = {"fixed", "poisson", "burst"};

struct Pacing {
  Arrival arrival = Arrival::kFixed;
  uint64_t burst = 32;
};

enum class Layout : uint8_t { kIncast, kAllToAll };
inline constexpr std::array kLayoutNames = {"incast", "all-to-all"};

enum class Reply : uint8_t { kEcho, kAcknowledge };
inline constexpr std::array kReplyNames = {"echo", "ack"};

struct WeightedSize {
  bool operator==(const WeightedSize&) const = default;

  uint64_t bytes = 0;
  uint64_t weight = 1;
};

// The sizes of one step.
using Mix = std::vector<WeightedSize>;

std::string DescribeMix(const Mix& mix);
uint64_t LargestOf(const Mix& mix);

// Where a side runs.
struct Placement {
  bool uses_skua() const { return provider.empty() || provider == "skua"; }

  std::string device;
  std::string provider;  // Empty for Skua's own API.
  std::string cores;
  std::optional<std::chrono::nanoseconds> timeout;  // If the user gave one.
  bool serves = false;                              // If so, it says why it turns peers away.
};

// Where a generator's result goes.
struct Output {
  std::string json_path;
  std::string label;
  bool quiet = false;
};

struct Plan {
  uint64_t largest_bytes() const;

  // The most operations that one core keeps in flight.
  uint64_t DepthFor(const Mix& mix) const;

  // The most steps that a search takes for one size.
  static constexpr int kSearchSteps = 24;

  std::string command;
  Placement placement;
  std::vector<std::string> servers;
  Traffic traffic = Traffic::kTagged;
  Reply reply = Reply::kEcho;
  Layout layout = Layout::kIncast;
  Pacing pacing;
  std::vector<Mix> mixes;
  std::vector<double> rates;  // For the whole job, per second. Empty for a closed loop.
  std::optional<uint64_t> depth;
  std::optional<std::chrono::nanoseconds> deadline;  // Of each call, from its start.
  uint64_t peers = 1;
  uint64_t seed = 1;
  std::chrono::nanoseconds duration = std::chrono::seconds(2);
  std::chrono::nanoseconds warm_up = std::chrono::milliseconds(200);
  std::chrono::nanoseconds timeout = std::chrono::seconds(15);
  bool verify = false;
  bool search = false;
  Thresholds thresholds;
  Output output;
};

}  // namespace skua::perf

#endif  // SKUA_APPS_PERF_PLAN_H_
