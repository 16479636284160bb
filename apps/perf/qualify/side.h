// One host's account of itself: what it is, what its link has said, and what it has counted.

#ifndef SKUA_APPS_PERF_QUALIFY_SIDE_H_
#define SKUA_APPS_PERF_QUALIFY_SIDE_H_

#include <string>
#include <utility>
#include <vector>

#include "common/device_string.h"
#include "perf/transport.h"

namespace skua::perf::qualify {

struct Advice {
  std::string problem;
  std::string cure;  // Empty if the problem's own words have it.
};

using Facts = std::vector<std::pair<std::string, std::string>>;

struct Side {
  std::string Encode() const;

  // Leaves every text fit to print.
  [[nodiscard]] bool Decode(Bytes payload);

  bool is_kind(const std::string& kind) const { return apps::KindOf(device) == kind; }

  std::string device;
  uint64_t mtu = 0;  // Zero if the device did not open.
  Facts facts;
  std::vector<std::string> log;  // Of the link, in order.
  std::vector<Advice> advice;
  Counters counters;

  // The time for which the worker's thread has run, and has waited for a core.
  uint64_t running_ns = 0;
  uint64_t waiting_ns = 0;
};

}  // namespace skua::perf::qualify

#endif  // SKUA_APPS_PERF_QUALIFY_SIDE_H_
