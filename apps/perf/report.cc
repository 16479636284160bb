// skua-perf report: result files in, one page out.

#include <sys/stat.h>

#include "common/command_line.h"
#include "common/output.h"
#include "perf/commands.h"
#include "perf/result_file.h"

namespace skua::perf {
namespace {

bool IsSameFile(const std::string& one, const std::string& other) {
  struct stat first = {};
  struct stat second = {};
  return stat(one.c_str(), &first) == 0 && stat(other.c_str(), &second) == 0 &&
         first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

}  // namespace

int Report(std::span<char* const> arguments) {
  apps::CommandLine line(
      "skua-perf report", "FILE... [OPTION...]",
      "Turns files that --json wrote into one self-contained page, with plots of\n"
      "latency against load and of the percentiles.",
      "  skua-perf report skua.json tcp.json --output comparison.html\n");
  std::vector<std::string> paths;
  std::string output = "report.html";
  std::string title = "skua-perf report";
  line.Add("output", "FILE", "The page (default report.html)", apps::Into(output));
  line.Add("title", "TEXT", "Its heading", apps::Into(title));
  line.AcceptOperands(
      [&](std::string_view path) { return apps::Into(paths.emplace_back())(path); });
  if (const auto exit_status = line.Parse(arguments)) return *exit_status;
  if (paths.empty()) return line.Reject("a result file is needed");

  if (const absl::Status status = apps::CheckWritable(output); !status.ok()) {
    return apps::Conclude(status);
  }
  std::vector<SavedRun> runs;
  for (const std::string& path : paths) {
    if (IsSameFile(path, output)) return line.Reject("--output would overwrite " + path);
    absl::StatusOr<SavedRun> run = ReadResult(path);
    if (!run.ok()) return apps::Conclude(run.status());
    runs.push_back(*std::move(run));
  }
  const absl::Status status = apps::WriteFile(output, RenderPage(title, runs));
  if (status.ok()) std::printf("Wrote %s\n", output.c_str());
  return apps::Conclude(status);
}

}  // namespace skua::perf
