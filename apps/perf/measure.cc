// skua-perf latency, rate, bandwidth and load: a member on each core takes the plan's steps.

#include <cstdlib>
#include <random>

#include "common/interrupt.h"
#include "common/output.h"
#include "common/units.h"
#include "perf/commands.h"
#include "perf/cores.h"
#include "perf/locate.h"
#include "perf/member.h"
#include "perf/options.h"
#include "perf/result_file.h"
#include "perf/search.h"
#include "perf/summary.h"

namespace skua::perf {
namespace {

// The first of these variables that is set.
std::string Variable(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (const char* value = std::getenv(name)) return value;
  }
  return "";
}

// This process's place among those that mpirun or srun started. No MPI library is needed for that.
Place FindRank() {
  const auto rank =
      apps::ParseCount(Variable({"OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID"}));
  const auto ranks =
      apps::ParseCount(Variable({"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"}));
  if (!rank.ok() || !ranks.ok() || *rank >= *ranks) return {std::to_string(std::random_device()())};
  return {Variable({"PMIX_NAMESPACE", "SLURM_JOB_ID"}), *rank, *ranks};
}

// Every member sees the same tallies, and so takes the same steps.
class Course {
 public:
  Course(const Plan& plan, Member& member, bool speaks)
      : plan_(plan), member_(member), speaks_(speaks) {}

  Result Run() && {
    for (const Mix& mix : plan_.mixes) plan_.search ? Search(mix) : Sweep(mix);
    // The steps that were not taken have held nothing.
    result_.incomplete = stopped_ && plan_.thresholds.any();
    result_.counters = member_.Leave();
    const auto local = result_.counters.find("local_frames_sent");
    if (speaks_ && local != result_.counters.end() && local->second != 0) {
      apps::Say(
          "this ran in shared memory, since the server is on this host; to measure the link, add "
          ",local=0 to the device");
    }
    return std::move(result_);
  }

 private:
  void Sweep(const Mix& mix) {
    for (const double rate : plan_.rates.empty() ? std::vector{0.0} : plan_.rates) {
      if (!Take(mix, rate)) return;
      result_.headline = result_.steps.size() - 1;
      result_.missed = result_.missed || !result_.steps.back().missed.empty();
    }
  }

  void Search(const Mix& mix) {
    std::optional<size_t> best;
    RateSearch search(plan_.rates.front());
    for (std::optional<double> rate; (rate = search.next()) && Take(mix, *rate);) {
      Step& step = result_.steps.back();
      Thresholds limits = plan_.thresholds;
      limits.min_rate.reset();  // It judges the outcome, and does not steer.
      const bool held = step.tally.Judge(limits).empty();
      search.Report(*rate, held);
      if (held && !stopped_) best = result_.steps.size() - 1;
      result_.headline = best.value_or(result_.steps.size() - 1);
    }
    if (stopped_ && !best) return;
    result_.missed = result_.missed || !best || !result_.steps[*best].missed.empty();
    if (speaks_) PrintSearchOutcome(plan_, best ? &result_.steps[*best] : nullptr);
  }

  // False if no step was added.
  bool Take(const Mix& mix, double rate) {
    if (stopped_) return false;
    Step& step = result_.steps.emplace_back(Step{mix, rate});
    const absl::Status status = member_.Run(step);
    result_.error = std::string(status.message());
    stopped_ = !status.ok() || step.tally.interruptions > 0;
    step.missed = step.tally.Judge(plan_.thresholds, rate);
    if (speaks_) PrintStep(plan_, step);
    return true;
  }

  const Plan& plan_;
  Member& member_;
  const bool speaks_;
  bool stopped_ = false;
  Result result_;
};

// Puts in place of a name the address at which its server is.
absl::Status LocateServer(const Plan& plan, const Lcore& core, std::string& server) {
  const absl::StatusOr<std::vector<Address>> addresses = ResolveAddresses(server);
  // Another provider may have names of its own.
  if (!addresses.ok()) return plan.placement.uses_skua() ? addresses.status() : absl::OkStatus();
  const auto open = [&](Address address) {
    return OpenTransport(core, {plan.placement.provider, address.ToString()});
  };
  const absl::StatusOr<Address> found = Locate(*addresses, open, plan.timeout);
  if (!found.ok()) return AskWhetherServed(found.status(), server);
  server = found->ToString();
  return absl::OkStatus();
}

// Only the job's first member fills in `result`.
absl::Status MeasureOnCore(Plan plan, const Place& rank, const Lcore& core, Monitor& monitor,
                           std::optional<Result>& result) {
  for (std::string& server : plan.servers) {
    if (absl::Status status = LocateServer(plan, core, server); !status.ok()) return status;
  }
  auto transport = OpenTransport(
      core, {plan.placement.provider, plan.servers.front(), false, IsRma(plan.traffic)});
  if (!transport.ok()) return transport.status();
  const Place place = {rank.job, rank.index * core.count + core.index, rank.count * core.count};
  Member member(plan, place, *std::move(transport), monitor);
  if (absl::Status status = member.Connect(); !status.ok()) {
    return AskWhetherServed(status, plan.servers.front());
  }
  Result ours = Course(plan, member, place.index == 0).Run();
  ours.members = place.count;
  const std::string error = ours.error;
  if (place.index == 0) result = std::move(ours);
  return error.empty() ? absl::OkStatus() : absl::AbortedError(error);
}

}  // namespace

int Measure(const std::string& command, std::span<char* const> arguments) {
  Plan plan;
  if (const auto exit_status = ParsePlan(command, arguments, plan)) return *exit_status;
  const Place rank = FindRank();
  absl::Status status = apps::CheckWritable(rank.index == 0 ? plan.output.json_path : "");
  if (plan.traffic == Traffic::kDatagram)
    status.Update(CheckAllowsDatagrams(plan.placement, "--op datagram"));
  if (!status.ok()) return apps::Conclude(status);

  apps::CatchInterrupts();
  std::optional<Result> result;
  {
    Monitor monitor(!plan.output.quiet && rank.index == 0 ? DescribeSecond : nullptr);
    status = OnEachCore(plan.placement, [&](const Lcore& core) {
      return MeasureOnCore(plan, rank, core, monitor, result);
    });
  }
  if (result) {
    if (!plan.output.json_path.empty()) {
      status.Update(apps::WriteFile(plan.output.json_path, ResultToJson(plan, *result)));
    }
    for (const Step& step : result->steps) {
      if (step.tally.corrupt > 0) status.Update(absl::DataLossError("payloads arrived corrupt"));
    }
  }
  if (!status.ok()) return apps::Conclude(status);
  return ExitStatusOf(result && result->missed);
}

}  // namespace skua::perf
