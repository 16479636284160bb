#include <algorithm>
#include <iostream>
#include <nlohmann/json.hpp>

#include "absl/strings/str_cat.h"
#include "common/units.h"
#include "info/checks.h"
#include "info/commands.h"

namespace skua::info {
namespace {

const char* NameOf(Verdict verdict) {
  return std::array{"ok", "note", "problem"}.at(static_cast<size_t>(verdict));
}

std::string MachineAsTable(const std::vector<Offer>& offers, const std::vector<Finding>& findings) {
  Table devices;
  for (const Offer& offer : offers) devices.push_back({offer.device, offer.summary});
  Table checks;
  for (const Finding& finding : findings) {
    checks.push_back({NameOf(finding.verdict), finding.subject, finding.text});
    if (!finding.cure.empty()) checks.push_back({"", "", "$ " + finding.cure});
  }
  return absl::StrCat("Devices\n", Render(devices), "\nChecks\n", Render(checks));
}

std::string MachineAsJson(const std::vector<Offer>& offers, const std::vector<Finding>& findings) {
  Json json = {{"version", 1}};
  for (const Offer& offer : offers) {
    json["devices"].push_back({{"device", offer.device}, {"summary", offer.summary}});
  }
  for (const Finding& finding : findings) {
    json["checks"].push_back({{"subject", finding.subject},
                              {"verdict", NameOf(finding.verdict)},
                              {"text", finding.text},
                              {"cure", finding.cure}});
  }
  return Render(json);
}

}  // namespace

absl::Status ShowMachine(const Options& options) {
  const Machine machine = Machine::Survey();
  const std::vector<Offer> offers = ListDevices(machine);
  std::vector<Finding> findings = CheckMachine(machine);
  findings.insert(findings.begin(), CheckOwnAddress());
  std::ranges::move(CheckDrivers(), std::back_inserter(findings));
  findings.push_back(CheckProvider());
  std::cout << (options.format == Format::kJson ? MachineAsJson(offers, findings)
                                                : MachineAsTable(offers, findings));
  const auto problem = std::ranges::find(findings, Verdict::kProblem, &Finding::verdict);
  if (!options.strict || problem == findings.end()) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat(problem->subject, ": ", problem->text));
}

absl::Status ShowDevice(const Options& options) {
  const absl::StatusOr<DeviceReport> report = ProbeDevice(options.device);
  if (!report.ok()) return report.status();
  std::string host = report->address.ToString();
  host.resize(host.rfind(':'));
  if (report->address.is_ipv6()) host = host.substr(1, host.size() - 2);
  if (options.format == Format::kJson) {
    std::cout << Render(Json{{"version", 1},
                             {"device", options.device},
                             {"address", host},
                             {"max_datagram_bytes", report->max_datagram_bytes},
                             {"receive_capacity_bytes", report->receive_capacity_bytes},
                             {"wakes_on_arrival", report->wakes_on_arrival},
                             {"facts", report->facts},
                             {"warnings", report->warnings}});
    return absl::OkStatus();
  }
  Table table = {{"address", host},
                 {"largest datagram", absl::StrCat(report->max_datagram_bytes, " B")},
                 {"receive capacity", apps::FormatSize(report->receive_capacity_bytes)},
                 {"a sleeper", report->wakes_on_arrival ? "is woken by an arrival"
                                                        : "has to look again now and then"}};
  for (const std::string& fact : report->facts) table.push_back({"set-up", fact});
  for (const std::string& warning : report->warnings) table.push_back({"warning", warning});
  std::cout << Printable(options.device) << '\n' << Render(table);
  return absl::OkStatus();
}

}  // namespace skua::info
