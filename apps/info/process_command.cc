#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <nlohmann/json.hpp>
#include <thread>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "common/interrupt.h"
#include "common/units.h"
#include "info/commands.h"
#include "info/statistics_text.h"

namespace skua::info {
namespace {

using SteadyClock = std::chrono::steady_clock;

std::vector<int> AllProcesses() {
  std::vector<int> processes;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator("/proc", error)) {
    int process = 0;
    if (absl::SimpleAtoi(entry.path().filename().string(), &process)) processes.push_back(process);
  }
  return processes;
}

std::string ProgramOf(int process) {
  std::string name;
  std::ifstream file(absl::StrCat("/proc/", process, "/comm"));
  std::getline(file, name, '\0');
  if (name.ends_with('\n')) name.pop_back();
  return name;
}

SteadyClock::time_point EndOf(const Options& options) {
  return options.duration ? SteadyClock::now() + *options.duration : SteadyClock::time_point::max();
}

absl::StatusOr<Snapshot> TakeSnapshot(const Options& options) {
  auto workers = Inspect(*options.process, {.max_peers = options.max_peers});
  if (!workers.ok()) return workers.status();
  const std::chrono::duration<double> now = std::chrono::system_clock::now().time_since_epoch();
  return Snapshot{*options.process, ProgramOf(*options.process), now.count(), *std::move(workers)};
}

absl::StatusOr<int> OpenOutput(const std::string& path) {
  if (path == "-") {
    if (isatty(STDOUT_FILENO) == 0) return STDOUT_FILENO;
    return absl::InvalidArgumentError("a capture is not for a terminal; give a file, or a pipe");
  }
  // It holds payloads, so it is for its owner alone. It is cut to size once the capture runs.
  const int file = open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR);
  if (file < 0) return absl::ErrnoToStatus(errno, "cannot write " + path);
  return file;
}

// A file that was there before, or that the shell has made, may be open to others.
absl::Status MakePrivate(int output, const std::string& path) {
  struct stat facts {};
  if (fstat(output, &facts) == 0 && !S_ISREG(facts.st_mode)) return absl::OkStatus();
  if (facts.st_uid == geteuid() && fchmod(output, S_IRUSR | S_IWUSR) == 0) return absl::OkStatus();
  return absl::PermissionDeniedError("cannot keep other users from reading the clear text in " +
                                     (path == "-" ? "standard output" : path) +
                                     "; give a new file");
}

}  // namespace

absl::Status ShowProcesses(const Options& options) {
  Table table = {{"pid", "program", "worker", "device"}};
  Json list = Json::array();
  for (const int process : AllProcesses()) {
    const auto workers = Inspect(process, {.max_peers = 0, .timeout = {}});
    if (!workers.ok()) continue;
    const std::string program = ProgramOf(process);
    for (const WorkerReport& worker : *workers) {
      table.push_back({absl::StrCat(process), program, absl::StrCat(worker.id), worker.device});
      list.push_back(
          {{"pid", process}, {"program", program}, {"id", worker.id}, {"device", worker.device}});
    }
  }
  if (options.format == Format::kJson) {
    std::cout << Render(Json{{"version", 1}, {"workers", list}});
  } else {
    std::cout << (list.empty() ? "No process that this user may inspect has a worker.\n"
                               : Render(table));
  }
  return absl::OkStatus();
}

absl::Status ShowStatistics(const Options& options) {
  const SteadyClock::time_point end = EndOf(options);
  std::optional<Snapshot> earlier;
  for (SteadyClock::time_point next = SteadyClock::now();; std::this_thread::sleep_until(next)) {
    absl::StatusOr<Snapshot> snapshot = TakeSnapshot(options);
    if (earlier && absl::IsNotFound(snapshot.status())) return absl::OkStatus();
    if (!snapshot.ok()) return snapshot.status();
    std::cout << Render(*snapshot, options.format, earlier ? &*earlier : nullptr) << std::flush;
    if (!options.interval || !std::cout) return absl::OkStatus();
    next = std::max(next + *options.interval, SteadyClock::now());
    if (next > end) return absl::OkStatus();
    earlier = *std::move(snapshot);
  }
}

absl::Status RunCapture(const Options& options) {
  // So that a mistaken id leaves no empty file behind.
  const auto workers = Inspect(*options.process, {.max_peers = 0, .timeout = {}});
  if (!workers.ok()) return workers.status();
  const absl::StatusOr<int> output = OpenOutput(options.capture_path);
  if (!output.ok()) return output.status();
  if (options.clear_text) {
    if (absl::Status status = MakePrivate(*output, options.capture_path); !status.ok())
      return status;
  }
  apps::CatchInterrupts();
  std::signal(SIGPIPE, SIG_IGN);
  std::optional<SteadyClock::time_point> end;
  CaptureOptions wish = {.clear_text = options.clear_text};
  wish.limit_bytes = options.limit_bytes.value_or(wish.limit_bytes);
  wish.snap_bytes = options.snap_bytes.value_or(wish.snap_bytes);
  wish.keep_going = [&] {
    if (!end) {
      end = EndOf(options);
      // This has no effect on a pipe.
      [[maybe_unused]] const int cut =
          *output == STDOUT_FILENO ? 0 : ftruncate(*output, lseek(*output, 0, SEEK_CUR));
      std::cerr << "Capturing up to " << apps::FormatSize(wish.limit_bytes)
                << (options.clear_text ? ", with clear text" : "") << "; Ctrl-C stops.\n";
    }
    return !apps::IsInterrupted() && SteadyClock::now() < *end;
  };
  const absl::StatusOr<CaptureResult> result = Capture(*options.process, *output, wish);
  if (!result.ok()) return result.status();
  if (close(*output) != 0) return absl::ErrnoToStatus(errno, "cannot write the capture");
  std::cerr << "Captured " << result->frames << " frames in " << apps::FormatSize(result->bytes)
            << (result->reached_limit ? ", which is the limit"
                                      : absl::StrCat(", and missed ", result->missed))
            << ".\n";
  return absl::OkStatus();
}

}  // namespace skua::info
