#include <skua/inspect.h>

#include "inspect/stats_query.h"
#include "worker/driver_table.h"

namespace skua {

absl::StatusOr<std::vector<WorkerReport>> Inspect(int process, const InspectOptions& options) {
  return inspect::QueryWorkers(process, options);
}

absl::StatusOr<DeviceReport> ProbeDevice(std::string_view device) {
  base::Counters counters;
  const LogHook log = [](LogLevel, std::string_view) {};
  const auto opened = worker::OpenLink(device, {counters, log});
  if (!opened.ok()) return opened.status();
  const link::Properties& properties = (*opened)->properties();
  return DeviceReport{.address = properties.address,
                      .max_datagram_bytes = properties.max_datagram_bytes,
                      .receive_capacity_bytes = properties.receive_capacity_bytes,
                      .wakes_on_arrival = (*opened)->PrepareSleep({}).descriptor >= 0};
}

absl::Status ProbeDriver(std::string_view kind) { return worker::LoadDriver(kind); }

}  // namespace skua
