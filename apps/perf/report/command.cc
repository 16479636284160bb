// skua-perf report: result files in; a page, CSV and a verdict out.

#include <filesystem>

#include "common/output.h"
#include "common/units.h"
#include "perf/commands.h"
#include "perf/report/csv.h"
#include "perf/report/page.h"
#include "perf/shared_options.h"

namespace skua::perf {
namespace {

struct ReportOptions {
  std::vector<std::string> paths;
  std::string page_path = "report.html";
  std::string csv_path;
  std::string title = "skua-perf report";
  std::optional<RegressionLimit> limit;
};

bool IsSameFile(const std::string& one, const std::string& other) {
  namespace fs = std::filesystem;
  std::error_code error;
  return !one.empty() && !other.empty() &&
         (fs::equivalent(one, other, error) || fs::absolute(one, error).lexically_normal() ==
                                                   fs::absolute(other, error).lexically_normal());
}

std::optional<int> ParseReportOptions(std::span<char* const> arguments, ReportOptions& options) {
  apps::CommandLine line(
      "skua-perf report", "FILE... [OPTION...]",
      "Turns files that --json wrote into one self-contained page, with the verdict, tables\n"
      "and plots. Of two files, the second is compared with the first.",
      "  skua-perf report skua.json tcp.json --output comparison.html\n"
      "  skua-perf report switch.json --csv switch.csv\n"
      "  skua-perf report before.json after.json --max-regression 5% --compare rate,loss\n");
  std::optional<double> share;
  std::vector<Aspect> aspects = {Aspect::kRate, Aspect::kLatency, Aspect::kLoss};
  line.Add("output", "FILE", "The page (default report.html)", apps::Into(options.page_path));
  line.Add("title", "TEXT", "Its heading", apps::Into(options.title));
  line.Add("csv", "FILE", "Also write every figure there", apps::Into(options.csv_path));
  line.Add("max-regression", "SHARE",
           "Exit with status 3 if a figure of the second file is worse by more, as in 5%",
           apps::Into(share, apps::ParseShare));
  line.Add("compare", "rate|latency|loss,...", "The figures that it holds for (default all)",
           EachItem(aspects, [&aspects](std::string_view text) {
             const absl::StatusOr<size_t> index = apps::ParseChoice(text, kAspectNames);
             if (index.ok()) aspects.push_back(static_cast<Aspect>(*index));
             return index.status();
           }));
  line.AcceptOperands(
      [&](std::string_view path) { return apps::Into(options.paths.emplace_back())(path); });
  if (const auto exit_status = line.Parse(arguments)) return exit_status;

  if (options.paths.empty()) return line.Reject("a result file is needed");
  if (line.Has("compare") && !share) return line.Reject("--compare needs --max-regression");
  if (share && options.paths.size() != 2) {
    return line.Reject("--max-regression needs two files: the baseline, and then the new run");
  }
  if (share) options.limit = {*share, aspects};
  for (const std::string& path : options.paths) {
    if (IsSameFile(path, options.page_path)) return line.Reject("--output would overwrite " + path);
    if (IsSameFile(path, options.csv_path)) return line.Reject("--csv would overwrite " + path);
  }
  if (IsSameFile(options.page_path, options.csv_path))
    return line.Reject("--csv would overwrite the page");
  return std::nullopt;
}

absl::Status WriteAndTell(const std::string& path, const std::string& text) {
  absl::Status status = apps::WriteFile(path, text);
  if (status.ok() && path != "/dev/stdout") std::printf("Wrote %s\n", path.c_str());
  std::fflush(stdout);
  return status;
}

}  // namespace

int Report(std::span<char* const> arguments) {
  ReportOptions options;
  if (const auto exit_status = ParseReportOptions(arguments, options)) return *exit_status;
  absl::Status status = apps::CheckWritable(options.page_path);
  status.Update(apps::CheckWritable(options.csv_path));
  if (!status.ok()) return apps::Conclude(status);

  std::vector<SavedRun> runs;
  for (const std::string& path : options.paths) {
    absl::StatusOr<SavedRun> run = ReadResult(path);
    if (!run.ok()) return apps::Conclude(run.status());
    runs.push_back(*std::move(run));
  }
  std::optional<Comparison> comparison;
  if (runs.size() == 2) comparison = Compare(runs[0], runs[1], options.limit);
  status = WriteAndTell(options.page_path, RenderPage(options.title, runs, comparison));
  if (!options.csv_path.empty())
    status.Update(WriteAndTell(options.csv_path, RenderCsv(runs, comparison)));
  if (!status.ok() || !options.limit) return apps::Conclude(status);

  for (const std::string& failure : comparison->failures)
    std::printf("Failed: %s\n", failure.c_str());
  if (!comparison->failures.empty()) return kMissedExitStatus;
  std::printf("No regression over %s\n", apps::FormatShare(options.limit->share).c_str());
  return 0;
}

}  // namespace skua::perf
