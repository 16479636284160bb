#include "perf/qualify/recorder.h"

#include <algorithm>
#include <fstream>

#include "absl/strings/str_cat.h"
#include "common/device_string.h"
#include "common/keys.h"
#include "common/output.h"
#include "perf/frame_sizes.h"
#include "perf/qualify/survey.h"

namespace skua::perf::qualify {

bool IsLinkLoss(const Advice& advice) {
  return advice.problem.starts_with("the link is down") ||
         advice.problem.starts_with("the link went down");
}

// Two NICs of one host would otherwise pass every check in shared memory.
std::string Recorder::OnItsLink(const std::string& device) {
  return apps::OptionOf(device, "local").empty() && !device.empty() ? device + ",local=0" : device;
}

Recorder::Recorder(const std::string& device, const std::string& core, const Settings& settings)
    : options_{.device = OnItsLink(device),
               .settings = settings,
               .log = [this](LogLevel level,
                             std::string_view text) { Log(level, std::string(text)); }},
      side_{.device = device} {
  side_.facts = {{"core", core.empty() ? "not pinned" : core},
                 {"peer_timeout_ms", absl::StrCat(settings.peer_timeout.count())},
                 {"eager_bytes", absl::StrCat(settings.eager_bytes)}};
  SurveyMachine(side_);
  machine_facts_ = side_.facts.size();
}

absl::Status Recorder::Inspect(Worker& worker) {
  const absl::StatusOr<Endpoint> endpoint = worker.OpenEndpoint();
  if (!endpoint.ok()) return endpoint.status();
  const Address own = endpoint->local_address();
  side_.mtu = endpoint->max_datagram_bytes() + IpAndUdpBytes(own.is_ipv6());
  SurveyInterface(own, side_);
  return absl::OkStatus();
}

void Recorder::InspectWayTo(Address peer) {
  if (!side_.is_kind("udp") || !apps::DeviceNameOf(side_.device).empty()) return;
  if (const absl::StatusOr<Address> own = FindSource(peer); own.ok()) {
    side_.facts.resize(machine_facts_);
    SurveyInterface(*own, side_);
  }
}

void Recorder::Log(LogLevel level, const std::string& text) {
  constexpr size_t kMostLines = 40;
  const auto is_this = [&](const Advice& advice) { return advice.problem == text; };
  if (side_.log.size() < kMostLines) side_.log.push_back(text);
  if (apps::IsNewsOfKeys(text)) apps::Say(text);
  if (text == "the link is up") {
    for (Advice& advice : side_.advice) {
      if (IsLinkLoss(advice)) advice.problem = "the link went down, and came back";
    }
  }
  // The loss of a peer fails the check that was using it.
  if (level != LogLevel::kInfo && !text.starts_with("peer ") && side_.advice.size() < kMostLines &&
      std::ranges::none_of(side_.advice, is_this)) {
    side_.advice.push_back({text});
  }
}

void Recorder::NoteContact() { std::erase_if(side_.advice, IsLinkLoss); }

Side Recorder::SideWithCounters(const Worker& worker) const {
  Side side = side_;
  side.counters = CountersOf(worker);
  std::ifstream("/proc/thread-self/schedstat") >> side.running_ns >> side.waiting_ns;
  return side;
}

Counters CountersOf(const Worker& worker) {
  Counters counters;
  for (const Reading& reading : worker.Statistics()) counters.emplace(reading.name, reading.value);
  return counters;
}

}  // namespace skua::perf::qualify
