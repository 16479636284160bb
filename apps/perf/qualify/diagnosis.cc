#include "perf/qualify/diagnosis.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "common/units.h"
#include "perf/qualify/recorder.h"

namespace skua::perf::qualify {
namespace {

using absl::StrCat;

uint64_t CounterOf(const Side& side, const char* name) {
  const auto found = side.counters.find(name);
  return found == side.counters.end() ? 0 : found->second;
}

// One host's counters over a stretch of time. All zero for a host that gave none.
class Growth {
 public:
  Growth(std::string host, const std::optional<Side>& before, const std::optional<Side>& after)
      : host_(std::move(host)), before_(before.value_or(Side())), after_(after.value_or(Side())) {}

  uint64_t operator[](const char* name) const {
    return CounterOf(after_, name) - std::min(CounterOf(after_, name), CounterOf(before_, name));
  }
  double Share(const char* part, const char* whole) const {
    return static_cast<double>((*this)[part]) /
           static_cast<double>(std::max<uint64_t>((*this)[whole], 1));
  }
  const std::string& host() const { return host_; }
  const Side& side() const { return after_; }

 private:
  std::string host_;
  Side before_;
  Side after_;
};

void JudgeLoss(const Growth& sender, const Growth& receiver, Outcome& outcome) {
  constexpr double kHarmlessLoss = 0.001;
  const double loss = sender.Share("packets_lost", "packets_sent");
  outcome.figures.emplace_back(sender.host() + "_lost_percent", 100 * loss);
  absl::StrAppend(&outcome.summary, outcome.summary.empty() ? "" : ", ", apps::FormatShare(loss),
                  " of ", sender["packets_sent"], " packets from the ", sender.host(), " host");
  if (loss <= kHarmlessLoss) return;
  const std::string problem =
      StrCat(apps::FormatShare(loss), " of what the ", sender.host(), " host sends is lost");
  const auto explains = [&](uint64_t drops) { return drops * 2 >= sender["packets_lost"]; };
  if (explains(sender["fault_dropped"] + sender["fault_corrupted"])) {
    outcome.Warn(problem + " on purpose", "take the faults out of its device string");
  } else if (explains(receiver["drop_link_overrun"])) {
    outcome.Warn(StrCat(problem, ": the ", receiver.host(), " host does not keep up"),
                 receiver.side().is_kind("udp")
                     ? "give it a free core with --cores, and raise its net.core.rmem_max"
                     : "give it a free core on its NIC's NUMA node with --cores");
  } else if (explains(sender["drop_link_overrun"] + sender["drop_link_send"])) {
    outcome.Warn(problem + " in its own queues", "look at its log in the file, and at its qdisc");
  } else {
    outcome.Warn(problem + " on the path",
                 "look at the switches' drop counters and at any rate limit; on RoCE, give dscp= "
                 "the lossless class");
  }
}

void JudgeDrops(const Growth& growth, Outcome& outcome) {
  const std::string host = StrCat("the ", growth.host(), " host");
  if (const uint64_t damaged = growth["drop_checksum"] + growth["drop_authentication"];
      damaged > 0) {
    outcome.Warn(StrCat(host, " dropped ", damaged, " damaged packets"),
                 "check the cables, optics and switches on the path");
  }
  if (growth["drop_link_down"] > 0 || std::ranges::any_of(growth.side().advice, IsLinkLoss)) {
    outcome.Warn(StrCat("the link of ", host, " went down during the run"),
                 "check its cable and its switch port, and look at its log in the file");
  }
  if (growth["drop_bad_record"] > 0) {
    outcome.Fail(StrCat(host, " got packets that break the protocol"), "report it with this file");
  }
}

void JudgeCore(const std::string& host, const Side& before, const Side& after, Outcome& outcome) {
  constexpr double kHarmlessWait = 0.05;
  const auto waited = static_cast<double>(after.waiting_ns - before.waiting_ns);
  const auto ran = static_cast<double>(after.running_ns - before.running_ns);
  absl::StrAppend(&outcome.summary,
                  outcome.summary.empty() ? "time spent waiting for a core: " : ", ");
  if (ran == 0) return absl::StrAppend(&outcome.summary, "not known on the ", host, " host");
  const double share = waited / (waited + ran);
  absl::StrAppend(&outcome.summary, apps::FormatShare(share), " on the ", host, " host");
  outcome.figures.emplace_back(host + "_waiting_percent", 100 * share);
  if (share <= kHarmlessWait) return;
  outcome.Warn(StrCat("the ", host, " host shares its core, so the figures are too slow"),
               "give it a core on which nothing else runs, with --cores");
}

}  // namespace

Outcome JudgeCores(const Sides& before, const Sides& after) {
  Outcome outcome;
  JudgeCore("near", before.near, after.near, outcome);
  if (before.far && after.far) JudgeCore("far", *before.far, *after.far, outcome);
  return outcome;
}

Outcome JudgeCounters(const Sides& before, const Sides& after) {
  const Growth near("near", before.near, after.near);
  const Growth far("far", before.far, after.far);
  Outcome outcome;
  JudgeLoss(near, far, outcome);
  if (after.far) JudgeLoss(far, near, outcome);
  JudgeDrops(near, outcome);
  JudgeDrops(far, outcome);
  return outcome;
}

Outcome JudgeSetUp(const Sides& sides) {
  Outcome outcome;
  const auto add = [&](const char* host, const Side& side) {
    for (const auto& [problem, cure] : side.advice) {
      outcome.Warn(StrCat("on the ", host, " host, ", problem), cure);
    }
  };
  add("near", sides.near);
  if (sides.far) add("far", *sides.far);
  outcome.summary = outcome.advice.empty() ? "nothing was given up" : "see below";
  return outcome;
}

std::string CureForSilence(const Side& near, Address server) {
  if (CounterOf(near, "drop_link_down") > 0) {
    return near.is_kind("memif")
               ? "start `skua-perf qualify --listen` with the same device string"
               : "this link has no carrier; check the cable, the switch port and the speed";
  }
  if (CounterOf(near, "drop_no_route") > 0) {
    return "the far host cannot be found; start it first, and check both subnets, gateway= and "
           "vlan=";
  }
  return StrCat("run `skua-perf qualify --listen :", server.port(),
                "` on the far host, and open that UDP port in every firewall; verbs talks only to "
                "verbs");
}

}  // namespace skua::perf::qualify
