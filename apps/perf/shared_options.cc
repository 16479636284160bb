#include "perf/shared_options.h"

#include <algorithm>
#include <bit>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "common/device.h"
#include "common/host_port.h"
#include "common/units.h"

namespace skua::perf {
namespace {

using apps::Into;

// As 10,000 and 1,500 do, and 64,128 and 100,200,300 do not.
bool LooksLikeOneNumber(const std::vector<std::string>& items) {
  const auto is_padded = [](const std::string& item) {
    return item.size() > 1 && item[0] == '0' && absl::ascii_isdigit(item[1]);
  };
  if (items.size() > 1 && std::any_of(items.begin() + 1, items.end(), is_padded)) return true;
  unsigned number = 0;
  return items.size() == 2 && items[0].size() <= 3 && absl::SimpleAtoi(items[0], &number) &&
         items[1].size() == 3 && absl::SimpleAtoi(items[1], &number) &&
         !std::has_single_bit(number);
}

}  // namespace

absl::Status ForEachItem(std::string_view text, const apps::Setter& take) {
  const std::vector<std::string> items = absl::StrSplit(std::string(text), ',');
  if (LooksLikeOneNumber(items)) {
    return absl::InvalidArgumentError(absl::StrCat(
        "'", std::string(text), "' is ambiguous: a comma separates steps, not thousands. ",
        "Leave it out, or give a step its unit, as in 100B or 100/s"));
  }
  absl::Status status;
  for (const std::string& item : items) status.Update(take(item));
  return status;
}

absl::Status AddToMix(std::string_view text, SizeParser parse_size, std::vector<Mix>& mixes) {
  const size_t colon = text.find(':');
  const auto size = parse_size(text.substr(0, colon));
  const auto weight =
      apps::ParseCount(colon == std::string_view::npos ? "1" : text.substr(colon + 1));
  if (!size.ok()) return size.status();
  if (!weight.ok()) return weight.status();
  if (*weight == 0 || *weight > UINT32_MAX) {
    return absl::OutOfRangeError("a weight is from 1 to 4G");
  }
  mixes.resize(1);
  mixes[0].push_back({*size, *weight});
  return absl::OkStatus();
}

void AddServersOption(apps::CommandLine& line, const std::string& help,
                      std::vector<std::string>& servers) {
  line.Add("connect", "HOST:PORT,...", help, EachItem(servers, [&servers](std::string_view text) {
             servers.emplace_back(text);
             const absl::StatusOr<uint16_t> port = PortOf(text);
             if (!port.ok() || (*port != 0 && !text.starts_with(':'))) return port.status();
             return absl::InvalidArgumentError("give the host and port that the server printed");
           }));
}

void AddPacingOptions(apps::CommandLine& line, Pacing& pacing) {
  line.Add("arrival", "Evenly spaced (default), at random, or in bursts",
           apps::OneOf(pacing.arrival, kArrivalNames));
  line.Add("burst", "N", "How many are due at the same instant on a core (default 32)",
           Into(pacing.burst, apps::ParseCount));
}

const char* SettlePacing(const apps::CommandLine& line, Pacing& pacing) {
  if (line.Has("burst") && !line.Has("arrival")) pacing.arrival = Arrival::kBurst;
  if (line.Has("burst") && pacing.arrival != Arrival::kBurst)
    return "--burst needs --arrival burst";
  return pacing.burst == 0 ? "--burst must not be zero" : nullptr;
}

void AddLatencyThreshold(apps::CommandLine& line, Thresholds& thresholds) {
  line.Add("max-p99", "TIME", "Exit with status 3 if the round trip's p99 is longer",
           Into(thresholds.max_p99, apps::ParseDuration));
}

void AddOutputOptions(apps::CommandLine& line, Output& output) {
  line.Add("json", "FILE", "Write the result there", Into(output.json_path));
  line.Add("label", "TEXT", "Names the result in the file and in a report", Into(output.label));
  line.AddSwitch("quiet", "No lines of progress", output.quiet);
}

void AddPlacementOptions(apps::CommandLine& line, Placement& placement) {
  apps::AddDeviceOption(line, placement.device);
  line.Add("provider", "NAME", "Go through this libfabric provider, not Skua's own API",
           Into(placement.provider));
  AddCoresOption(line, placement);
}

void AddCoresOption(apps::CommandLine& line, Placement& placement) {
  line.Add("cores", "LIST", "A pinned worker on each, such as 2 or 0-3,8 (default one, unpinned)",
           Into(placement.cores));
}

const char* FindMisplacement(const apps::CommandLine& line, const Placement& placement) {
  if (placement.uses_skua() || !line.Has("device")) return nullptr;
  return "--device and its faults are Skua's: another provider finds its device from the address";
}

absl::StatusOr<uint16_t> PortOf(std::string_view host_and_port) {
  const absl::StatusOr<apps::HostPort> parts = apps::HostPort::Parse(host_and_port);
  if (!parts.ok()) return parts.status();
  return parts->port;
}

}  // namespace skua::perf
