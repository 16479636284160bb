// skua-perf qualify: whether Skua works, and how well, between two hosts.

#include <skua/launcher.h>

#include <algorithm>
#include <cstdio>
#include <thread>

#include "common/device.h"
#include "common/device_string.h"
#include "common/output.h"
#include "common/units.h"
#include "perf/commands.h"
#include "perf/locate.h"
#include "perf/qualify/course.h"
#include "perf/qualify/listener.h"
#include "perf/shared_options.h"

namespace skua::perf {
namespace qualify {
namespace {

struct Options {
  std::string listen;
  std::string connect;
  std::string device;
  std::string core;
  std::string json_path = "skua-qualify.json";
  std::chrono::nanoseconds duration = std::chrono::seconds(5);
  std::chrono::nanoseconds timeout = std::chrono::seconds(15);
  uint64_t workers = std::clamp(std::thread::hardware_concurrency(), 2U, 4U);
};

// Null if there is none.
const char* FindMistake(const apps::CommandLine& line, const Options& options) {
  if (line.Has("listen") == line.Has("connect")) {
    return "give --listen HOST:PORT on one host, and then --connect HOST:PORT on the other";
  }
  if (options.core.find_first_of(",-") != std::string::npos) {
    return "--cores takes one core here; --workers sets the number of workers";
  }
  if (apps::RailsOf(options.device).size() > 1) return "qualify one rail at a time";
  if (options.timeout < std::chrono::seconds(1)) return "--timeout is at least 1s";
  if (line.Has("listen")) {
    if (line.Has("duration") || line.Has("workers") || line.Has("json")) {
      return "--duration, --workers and --json belong with --connect";
    }
    const bool has_room = *PortOf(options.listen) + kFurtherPorts <= UINT16_MAX;
    return has_room ? nullptr : "--listen leaves no room for the 16 ports that follow it";
  }
  if (*PortOf(options.connect) == 0 || options.connect.starts_with(':')) {
    return "give --connect the host and port that the listener printed";
  }
  if (options.duration.count() == 0) return "--duration must not be zero";
  if (options.workers < 2 || options.workers > kMostWorkers) return "--workers is from 2 to 16";
  return options.json_path.empty() ? "--json needs a file's name" : nullptr;
}

std::optional<int> ParseOptions(std::span<char* const> arguments, Options& options) {
  apps::CommandLine line(
      "skua-perf qualify", "--listen HOST:PORT | --connect HOST:PORT [OPTION...]",
      "Checks that Skua works between two hosts, measures it, and says how to cure what is wrong.\n"
      "It writes one file, to attach to a bug report.",
      "  skua-perf qualify --listen :7000 --device pci:0000:3b:00.0,ip=10.0.0.1/24 --cores 2\n"
      "  skua-perf qualify --connect 10.0.0.1:7000 --device xdp:eth1 --cores 2\n");
  const auto address = [](std::string& target) {
    return [&target](std::string_view text) { return PortOf(target = text).status(); };
  };
  line.Add("listen", "HOST:PORT",
           "Be the far host, until a qualification has ended. No host means every\n"
           "address of the device. It also takes the ports that follow, one for each worker",
           address(options.listen));
  line.Add("connect", "HOST:PORT", "Run the checks against that host", address(options.connect));
  apps::AddDeviceOption(line, options.device);
  line.Add("cores", "N", "The core to run on (default unpinned)", apps::Into(options.core));
  line.Add("workers", "N", "On each host, in the check of queues (default one a CPU, from 2 to 4)",
           apps::Into(options.workers, apps::ParseCount));
  line.Add("duration", "TIME", "Of each of the five timed runs (default 5s)",
           apps::Into(options.duration, apps::ParseDuration));
  line.Add("timeout", "TIME", "Give up after this long with no answer (default 15s)",
           apps::Into(options.timeout, apps::ParseDuration));
  line.Add("json", "FILE", "Write the result there (default skua-qualify.json)",
           apps::Into(options.json_path));
  if (const auto exit_status = line.Parse(arguments)) return exit_status;
  if (const char* mistake = FindMistake(line, options)) return line.Reject(mistake);
  return std::nullopt;
}

absl::Status OnDevice(const Options& options, Recorder& recorder,
                      const std::function<absl::Status(Worker&)>& body) {
  return Launch(recorder.worker_options(), options.core, [&](const Lcore& core) {
    const absl::Status status = recorder.Inspect(core.worker);
    return status.ok() ? body(core.worker) : status;
  });
}

int Connect(const Options& options, Recorder& recorder) {
  const absl::StatusOr<std::vector<Address>> addresses = ResolveAddresses(options.connect);
  absl::Status status =
      addresses.ok() ? apps::CheckWritable(options.json_path) : addresses.status();
  if (!status.ok()) return apps::Conclude(status);

  Record record;
  Sides sides;
  status = OnDevice(options, recorder, [&](Worker& worker) {
    // If none answers, the check of contact says why the best does not.
    const Address server = Locate(*addresses, worker, options.timeout).value_or(addresses->front());
    recorder.InspectWayTo(server);
    sides = RunCourse({worker, recorder, server, options.core, options.duration, options.timeout,
                       options.workers},
                      record);
    return absl::OkStatus();
  });
  if (!status.ok()) {
    sides = {recorder.side()};
    record.Add("device", Outcome::Failed(status));
    record.Add("set_up", sides.near.advice.empty()
                             ? Outcome{Verdict::kSkipped, "the device did not open"}
                             : JudgeSetUp(sides));
  }
  record.PrintConclusion();
  const auto time = [](std::chrono::nanoseconds value) {
    return apps::FormatDuration(static_cast<double>(value.count()));
  };
  status = apps::WriteFile(options.json_path,
                           record.ToJson(sides, {{"connect", options.connect},
                                                 {"workers", std::to_string(options.workers)},
                                                 {"duration", time(options.duration)},
                                                 {"timeout", time(options.timeout)}}));
  if (!status.ok()) return apps::Conclude(status);
  std::printf("Wrote %s\n", options.json_path.c_str());
  return record.verdict() == Verdict::kFailed ? 1 : ExitStatusOf(false);
}

}  // namespace
}  // namespace qualify

int Qualify(std::span<char* const> arguments) {
  qualify::Options options;
  if (const auto exit_status = qualify::ParseOptions(arguments, options)) return *exit_status;
  apps::CatchInterrupts();
  qualify::Recorder recorder(
      options.device, options.core,
      {.peer_timeout = std::chrono::ceil<std::chrono::milliseconds>(options.timeout)});
  if (options.listen.empty()) return qualify::Connect(options, recorder);
  return apps::Conclude(qualify::OnDevice(options, recorder, [&](Worker& worker) {
    return qualify::Listen(worker, recorder, options.listen);
  }));
}

}  // namespace skua::perf
