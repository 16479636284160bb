// The reports as programs know them that were built for the first release, whose PeerReport had no
// `moved_to`, whose DeviceReport had no lines, and whose CaptureOptions had no `clear_text`.

#include <skua/inspect.h>
#include <skua/worker.h>

#include <functional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#pragma GCC visibility push(default)

namespace skua::first {

struct PeerReadings {
  Address local;
  Address remote;
  std::vector<Reading> readings;
};

struct WorkerReadings {
  uint32_t id;
  std::string device;
  bool answered;
  std::vector<Reading> readings;
  std::vector<PeerReadings> peers;
};

absl::StatusOr<std::vector<WorkerReadings>> InspectProcess(
    int process, const InspectOptions& options) asm("_ZN4skua7InspectEiRKNS_14InspectOptionsE");
WorkerReadings Report(const Worker& worker, size_t max_peers) asm("_ZNK4skua6Worker6ReportEm");

struct DeviceFigures {
  Address address;
  size_t max_datagram_bytes;
  size_t receive_capacity_bytes;
  bool wakes_on_arrival;
};

absl::StatusOr<DeviceFigures> Probe(std::string_view device) asm(
    "_ZN4skua11ProbeDeviceESt17basic_string_viewIcSt11char_traitsIcEE");

struct CaptureLimits {
  uint64_t limit_bytes;
  size_t snap_bytes;
  std::function<bool()> keep_going;
};

absl::StatusOr<CaptureResult> CaptureProcess(
    int process, int output,
    const CaptureLimits& limits) asm("_ZN4skua7CaptureEiiRKNS_14CaptureOptionsE");

}  // namespace skua::first

#pragma GCC visibility pop

namespace skua::first {
namespace {

WorkerReadings Narrow(WorkerReport report) {
  WorkerReadings narrow{
      report.id, std::move(report.device), report.answered, std::move(report.readings), {}};
  for (PeerReport& peer : report.peers) {
    narrow.peers.push_back({peer.local, peer.remote, std::move(peer.readings)});
  }
  return narrow;
}

}  // namespace

absl::StatusOr<std::vector<WorkerReadings>> InspectProcess(int process,
                                                           const InspectOptions& options) {
  absl::StatusOr<std::vector<WorkerReport>> reports = Inspect(process, options);
  if (!reports.ok()) return reports.status();
  std::vector<WorkerReadings> narrow;
  for (WorkerReport& report : *reports) narrow.push_back(Narrow(std::move(report)));
  return narrow;
}

WorkerReadings Report(const Worker& worker, size_t max_peers) {
  return Narrow(worker.Report(max_peers));
}

absl::StatusOr<DeviceFigures> Probe(std::string_view device) {
  const absl::StatusOr<DeviceReport> report = ProbeDevice(device);
  if (!report.ok()) return report.status();
  return DeviceFigures{report->address, report->max_datagram_bytes, report->receive_capacity_bytes,
                       report->wakes_on_arrival};
}

absl::StatusOr<CaptureResult> CaptureProcess(int process, int output, const CaptureLimits& limits) {
  return Capture(process, output, {limits.limit_bytes, limits.snap_bytes, limits.keep_going});
}

}  // namespace skua::first
