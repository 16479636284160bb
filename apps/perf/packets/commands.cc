// skua-perf packets and rfc2544: a tester on each core takes the plan's trials.

#include "perf/commands.h"

#include <mutex>

#include "common/output.h"
#include "perf/cores.h"
#include "perf/packets/aim.h"
#include "perf/packets/options.h"
#include "perf/packets/result_file.h"
#include "perf/packets/summary.h"
#include "perf/packets/tester.h"

namespace skua::perf {
namespace {

// Runs `course` on every core, if all have reached the far end.
absl::Status OnEachTester(PacketPlan& plan, Monitor::Describe live_line,
                          const std::function<void(Tester&)>& course) {
  absl::Status allowed = CheckAllowsDatagrams(plan.placement, "this command");
  allowed.Update(apps::CheckWritable(plan.output.json_path));
  if (!allowed.ok()) return allowed;
  apps::CatchInterrupts();
  Crew crew;
  Monitor monitor(plan.output.quiet ? nullptr : std::move(live_line));
  std::once_flag once;
  absl::Status aimed;
  return OnEachCore(plan.placement, [&](const Lcore& core) {
    std::call_once(once, [&] { aimed = Aim(plan, core.worker); });
    if (!aimed.ok()) return aimed;
    Tester tester(plan, core.worker, {core.index, core.count}, crew, monitor);
    absl::Status status = tester.Connect();
    if (status.ok()) course(tester);
    tester.Leave();
    return status;
  });
}

absl::Status Save(const PacketPlan& plan, const std::string& json) {
  return plan.output.json_path.empty() ? absl::OkStatus()
                                       : apps::WriteFile(plan.output.json_path, json);
}

struct Steps {
  std::vector<Trial> trials;
  bool missed = false;
  absl::Status status;
};

Steps TakeSteps(const PacketPlan& plan, Tester& tester) {
  Steps steps;
  for (const Mix& sizes : plan.sizes) {
    for (const FrameRate rate : plan.rates) {
      Trial trial = tester.Run({sizes, plan.FramesPerSecond(rate, sizes), plan.duration});
      steps.status = trial.status;
      if (trial.out.flows == 0) {  // It never began.
        if (!steps.trials.empty()) steps.trials.back().status = trial.status;
        return steps;
      }
      const std::vector<std::string> missed = trial.Judge(plan.ThresholdsFor(sizes));
      steps.missed = steps.missed || !missed.empty();
      if (tester.is_first()) PrintTrial(plan, trial, missed);
      steps.trials.push_back(std::move(trial));
      if (!steps.status.ok() || steps.trials.back().out.interrupted) return steps;
    }
  }
  return steps;
}

}  // namespace

int Packets(std::span<char* const> arguments) {
  PacketPlan plan;
  if (const auto exit_status = ParsePacketsPlan(arguments, plan)) return *exit_status;
  Steps steps;
  absl::Status status = OnEachTester(plan, std::bind_front(DescribePacketSecond, plan.direction),
                                     [&](Tester& tester) {
                                       Steps ours = TakeSteps(plan, tester);
                                       if (tester.is_first()) steps = std::move(ours);
                                     });
  status.Update(steps.status);
  if (!steps.trials.empty()) status.Update(Save(plan, PacketsToJson(plan, steps.trials)));
  return status.ok() ? ExitStatusOf(steps.missed) : apps::Conclude(status);
}

int Rfc2544(std::span<char* const> arguments) {
  PacketPlan plan;
  if (const auto exit_status = ParseRfc2544Plan(arguments, plan)) return *exit_status;
  Rfc2544Result result;
  absl::Status status = OnEachTester(plan, nullptr, [&](Tester& tester) {
    const bool speaks = tester.is_first() && !plan.output.quiet;
    Rfc2544Suite suite(plan, std::bind_front(&Tester::Run, &tester), [&](const Progress& progress) {
      if (speaks) PrintProgress(progress);
    });
    if (speaks) PrintEstimate(plan, suite.EstimateSeconds());
    Rfc2544Result ours = std::move(suite).Run();
    if (tester.is_first()) result = std::move(ours);
  });
  if (!status.ok()) return apps::Conclude(status);
  PrintRfc2544(plan, result);
  status = result.status;
  status.Update(Save(plan, Rfc2544ToJson(plan, result)));
  return status.ok() ? ExitStatusOf(result.missed()) : apps::Conclude(status);
}

}  // namespace skua::perf
