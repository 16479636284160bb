// Seeing inside: the statistics and packets of running workers, in this process or another, and
// what a device offers.
//
// Every worker can be inspected, the libfabric provider's too, with no setting. Only the process's
// own user and root are let in. Counters are read from shared memory, so they can be had even from
// a process that is stuck; all else needs the worker to poll or to sleep on its descriptor.

#ifndef SKUA_INSPECT_H_
#define SKUA_INSPECT_H_

#include <skua/address.h>
#include <skua/types.h>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace skua {

// The two texts last as long as the program.
struct Reading {
  std::string_view name;
  std::string_view meaning;
  uint64_t value = 0;
  bool cumulative = false;  // Counts events since the start, rather than what is held now.
};

// A rail to a peer, or one of the paths over which that rail sprays.
struct PathReport {
  uint32_t rail = 0;             // Its place among the rails that have opened, from zero.
  std::optional<uint32_t> path;  // None for the rail as a whole. Zero has the port of `local`.
  Address local;
  Address remote;
  std::vector<Reading> readings;
};

struct PeerReport {
  Address local;
  Address remote;  // Where the peer was first met, which stays its name.
  std::vector<Reading> readings;
  Address moved_to;  // Where it is now, if that is elsewhere.
  KeyId key = 0;     // Of its connection.

  // Each rail, followed by its paths. Empty if there is only one way to the peer. A worker reports
  // 65,536 at most.
  std::vector<PathReport> paths;
};

// Something of the program's own that a worker reports, such as a volume. Other processes get the
// first 65,536 readings of a worker, and 31 bytes of a kind or a reading's name, 63 of an object's
// name and 95 of a meaning.
struct ObjectReport {
  std::string kind;  // It and the readings' names are of lower-case letters, digits and '_'.
  std::string name;
  std::vector<Reading> readings;
};

// Runs when somebody asks for a report: in Poll, PrepareSleep or Report. It must not use the
// worker, and the texts of its readings must outlive the call.
using ReportHook = std::function<std::vector<ObjectReport>()>;

struct WorkerReport {
  uint32_t id = 0;  // The worker's descriptor, so unique within the process.
  std::string device;

  // If not, the worker did not poll in time: there are only cumulative readings, and no peers.
  bool answered = false;

  std::vector<Reading> readings;
  std::vector<PeerReport> peers;  // Those with the most resends first.
  std::vector<ObjectReport> objects;
};

struct InspectOptions {
  size_t max_peers = 100;  // For each worker.
  std::chrono::milliseconds timeout{1000};
};

// kNotFound if there is no such process or it has no worker, and kPermissionDenied if it is someone
// else's. A thread that runs a worker asks that one with Worker::Report instead.
SKUA_ABI_2 [[gnu::visibility("default")]] absl::StatusOr<std::vector<WorkerReport>> Inspect(
    int process, const InspectOptions& options = {});

struct CaptureOptions {
  uint64_t limit_bytes = uint64_t{64} << 20U;  // Of the output.
  size_t snap_bytes = 65535;                   // Of each datagram's payload.

  // Asked every few milliseconds, first once the workers are recording. Empty means always.
  std::function<bool()> keep_going;

  // Also records each encrypted packet as it would be with no key, on a second interface for each
  // worker. The output then holds all that the keys protect, though never a key.
  bool clear_text = false;
};

struct CaptureResult {
  uint64_t frames = 0;
  uint64_t missed = 0;  // The workers were faster than the output. They never wait for it.
  uint64_t bytes = 0;
  bool reached_limit = false;
};

// Writes what the workers of `process` send and receive to the descriptor `output`, as pcapng,
// until the limit is reached, keep_going says no, or no worker is left. One at a time per process.
SKUA_ABI_2 [[gnu::visibility("default")]] absl::StatusOr<CaptureResult> Capture(
    int process, int output, const CaptureOptions& options = {});

struct DeviceReport {
  Address address;  // With port zero.
  size_t max_datagram_bytes = 0;
  size_t receive_capacity_bytes = 0;
  bool wakes_on_arrival = false;      // If not, a sleeper has to look again now and then.
  std::vector<std::string> facts;     // How the driver has set the device up.
  std::vector<std::string> warnings;  // What it had to give up, each with its cure.
};

// Opens the device and closes it again. It also reads the file of key_file=. With several rails,
// the address and the sizes are the first one's, and each has a fact.
SKUA_ABI_2 [[gnu::visibility("default")]] absl::StatusOr<DeviceReport> ProbeDevice(
    std::string_view device);

// Whether the driver for a kind of device, such as "xdp", can be loaded. Opens nothing.
[[gnu::visibility("default")]] absl::Status ProbeDriver(std::string_view kind);

}  // namespace skua

#endif  // SKUA_INSPECT_H_
