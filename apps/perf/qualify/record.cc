#include "perf/qualify/record.h"

#include <cstdio>
#include <set>

#include "absl/strings/str_cat.h"
#include "common/interrupt.h"
#include "perf/result_json.h"
#include "perf/summary.h"

namespace skua::perf::qualify {
namespace {

const char* NameOf(Verdict verdict) { return kVerdictNames.at(static_cast<size_t>(verdict)); }

Json FactsToJson(const Facts& facts) {
  Json json = Json::object();
  for (const auto& [name, value] : facts) json[name] = value;
  return json;
}

Json SideToJson(const Side& side) {
  return {{"device", side.device},
          {"mtu", side.mtu},
          {"facts", FactsToJson(side.facts)},
          {"log", side.log},
          {"counters", side.counters}};
}

Json OutcomeToJson(const Outcome& outcome) {
  Json json = {{"verdict", NameOf(outcome.verdict)}, {"summary", outcome.summary}};
  for (const auto& [name, value] : outcome.figures) json[name] = value;
  json["advice"] = Json::array();
  for (const auto& [problem, cure] : outcome.advice) {
    json["advice"].push_back({{"problem", problem}, {"cure", cure}});
  }
  if (!outcome.run_json.empty()) json["run"] = Json::parse(outcome.run_json);
  return json;
}

}  // namespace

void PrintSide(const char* title, const Side& side) {
  const std::set<std::string> shown = {"host",     "interface", "driver",
                                       "firmware", "speed",     "rdma_firmware"};
  Block block(title);
  block.Row("device", absl::StrCat(side.device, ", MTU ", side.mtu));
  for (const auto& [name, value] : side.facts) {
    if (shown.contains(name)) block.Row(name, value);
  }
  for (const std::string& line : side.log) {
    if (line.starts_with("driver ") || line.starts_with("the link runs")) block.Row("link", line);
  }
  block.Print();
}

void Record::Add(const std::string& check, Outcome outcome) {
  if (apps::IsInterrupted()) return;
  if (outcomes_.empty()) std::puts("Checks");
  std::printf("  %-8s %-14s %s\n", NameOf(outcome.verdict), check.c_str(), outcome.summary.c_str());
  std::fflush(stdout);
  outcomes_.emplace_back(check, std::move(outcome));
}

Verdict Record::verdict() const {
  Verdict worst = Verdict::kOk;
  for (const auto& [check, outcome] : outcomes_) worst = std::max(worst, outcome.verdict);
  return worst;
}

const char* Record::VerdictName() const {
  if (verdict() != Verdict::kFailed && apps::IsInterrupted()) return "interrupted";
  return std::array{"passed", "incomplete", "warning", "failed"}.at(static_cast<size_t>(verdict()));
}

void Record::PrintConclusion() const {
  bool is_first = true;
  for (const auto& [check, outcome] : outcomes_) {
    for (const auto& [problem, cure] : outcome.advice) {
      if (std::exchange(is_first, false)) std::puts("What is wrong");
      std::printf("  %s: %s\n", check.c_str(), problem.c_str());
      if (!cure.empty()) std::printf("    Cure: %s\n", cure.c_str());
    }
  }
  std::printf("Verdict: %s\n", VerdictName());
}

std::string Record::ToJson(const Sides& sides, const Facts& options) const {
  Json json = Preamble("skua-perf qualify");
  json["verdict"] = VerdictName();
  json["options"] = FactsToJson(options);
  json["near"] = SideToJson(sides.near);
  json["far"] = sides.far ? SideToJson(*sides.far) : Json();
  json["checks"] = Json::object();
  for (const auto& [check, outcome] : outcomes_) json["checks"][check] = OutcomeToJson(outcome);
  return Dump(json);
}

}  // namespace skua::perf::qualify
