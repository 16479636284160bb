#include "bench/one_thread/trials.h"

#include <algorithm>
#include <vector>

#include "absl/strings/str_cat.h"
#include "bench/pair/session.h"
#include "common/units.h"

namespace skua::bench {

int RunTrials(apps::CommandLine& line, std::span<char* const> arguments, const Trials& trials) {
  std::chrono::nanoseconds duration = std::chrono::milliseconds(200);
  std::vector<std::string> chosen;
  line.Add("duration", "TIME", "Of each case, after its warm-up (200ms)",
           apps::Into(duration, apps::ParseDuration));
  line.AcceptOperands([&](std::string_view name) {
    chosen.emplace_back(name);
    return absl::OkStatus();
  });
  if (const auto exit_status = line.Parse(arguments)) return *exit_status;
  const auto is_known = [&](const std::string& name) { return trials.contains(name); };
  if (chosen.empty() || !std::all_of(chosen.begin(), chosen.end(), is_known)) {
    std::string mistake = "name cases from among";
    for (const auto& [name, trial] : trials) absl::StrAppend(&mistake, " ", name);
    return line.Reject(mistake);
  }
  for (const std::string& name : chosen) PrintFigures(name, {{"ns", trials.at(name)(duration)}});
  return 0;
}

double MedianOver(std::chrono::nanoseconds duration, const std::function<double()>& batch) {
  constexpr size_t kLeastBatches = 3;
  std::vector<double> values;
  const auto end = std::chrono::steady_clock::now() + duration;
  while (values.size() < kLeastBatches || std::chrono::steady_clock::now() < end) {
    values.push_back(batch());
  }
  std::sort(values.begin(), values.end());
  return values[values.size() / 2];
}

}  // namespace skua::bench
