#include <skua/inspect.h>

#include "absl/strings/str_cat.h"
#include "inspect/stats_query.h"
#include "worker/driver_table.h"
#include "worker/key_file.h"

namespace skua {
namespace {

std::string DescribeRail(size_t index, const link::Properties& rail, base::HostCache& hosts) {
  return absl::StrCat("rail ", index, ": address ",
                      hosts.Find(rail.address).value_or(base::IpHost()).ToString(),
                      ", largest datagram ", rail.max_datagram_bytes, " B, ", rail.paths,
                      rail.paths == 1 ? " path" : " paths");
}

}  // namespace

absl::StatusOr<std::vector<WorkerReport>> Inspect(int process, const InspectOptions& options) {
  return inspect::QueryWorkers(process, options);
}

absl::StatusOr<DeviceReport> ProbeDevice(std::string_view device) {
  base::Counters counters;
  DeviceReport report;
  const LogHook log = [&report](LogLevel level, std::string_view text) {
    (level == LogLevel::kInfo ? report.facts : report.warnings).emplace_back(text);
  };
  const absl::StatusOr<std::shared_ptr<worker::KeyFile>> file = worker::KeyFile::Of(device, log);
  if (!file.ok()) return file.status();
  if (*file != nullptr) report.facts.push_back("encrypted, with " + (*file)->Describe());
  base::HostCache hosts;
  const auto opened = worker::OpenRails(device, {counters, log, hosts});
  if (!opened.ok()) return opened.status();
  const link::Properties& properties = opened->front()->properties();
  report.address = properties.address;
  report.max_datagram_bytes = properties.max_datagram_bytes;
  report.receive_capacity_bytes = properties.receive_capacity_bytes;
  report.wakes_on_arrival = true;
  for (size_t index = 0; const std::unique_ptr<link::Link>& rail : *opened) {
    report.wakes_on_arrival &= rail->PrepareSleep({}).descriptor >= 0;
    if (opened->size() == 1 && properties.paths == 1) break;
    report.facts.push_back(DescribeRail(index++, rail->properties(), hosts));
  }
  return report;
}

absl::Status ProbeDriver(std::string_view kind) { return worker::LoadDriver(kind); }

}  // namespace skua
