// Several workers on each host's device, in pairs: whether each gets its own frames, and directly.
//
// One thread polls them in turn. That shows where frames land, whatever cores the hosts have free.

#include <algorithm>
#include <list>

#include "absl/strings/str_cat.h"
#include "common/units.h"
#include "perf/qualify/checks.h"
#include "perf/qualify/client.h"

namespace skua::perf::qualify {
namespace {

constexpr uint64_t kMessagesEach = 2000;
constexpr uint64_t kMessagesInFlight = 32;
constexpr size_t kMessageBytes = 1000;  // No two share a frame of the usual MTU.

struct Landings {
  uint64_t received = 0;
  uint64_t handed_over = 0;
};

Landings CountLandings(const std::vector<Worker*>& workers) {
  Landings total;
  for (const Worker* worker : workers) {
    Counters counters = CountersOf(*worker);
    total.received += counters["link_frames_received"];
    total.handed_over += counters["link_handed_over"];
  }
  return total;
}

absl::StatusOr<std::string> AskFar(const Context& context, const Request& request) {
  return Client(context.worker, context.server, context.timeout).Ask(request);
}

// Gives the number of corrupt payloads.
absl::StatusOr<uint64_t> ExchangeInPairs(const Context& context,
                                         const std::vector<Worker*>& workers, Reader ports) {
  std::list<Client> clients;
  for (Worker* worker : workers) {
    clients.emplace_back(*worker, context.server.WithPort(ports.Number()), context.timeout)
        .StartGreeting(Traffic::kTagged, kMessageBytes);
  }
  const auto advance_all = [&] {
    for (Client& client : clients) {
      client.Poll();
      const uint64_t goal = std::min(kMessagesEach, client.progress().answers + kMessagesInFlight);
      while (client.is_greeted() && client.sent() < goal && client.Send(kMessageBytes)) {
      }
    }
  };
  uint64_t corrupt = 0;
  size_t number = 0;
  for (Client& client : clients) {
    const absl::Status status = client.Await([&] {
      advance_all();
      return client.progress().answers >= kMessagesEach;
    });
    ++number;
    if (!status.ok()) {
      return absl::UnavailableError(absl::StrCat("worker ", number, ": ", status.message()));
    }
    corrupt += client.progress().corrupt;
  }
  for (Client& client : clients) client.Leave();
  return corrupt;
}

void JudgeLandings(const std::string& host, const Side& side, Landings landings, Outcome& outcome) {
  // Some are handed over whenever a worker is late for its poll.
  constexpr double kUsualShare = 0.2;
  const double share =
      std::min(1.0, static_cast<double>(landings.handed_over) /
                        static_cast<double>(std::max<uint64_t>(landings.received, 1)));
  outcome.figures.emplace_back(host + "_handed_over_percent", 100 * share);
  if (share <= kUsualShare || side.is_kind("memif")) return;
  outcome.Warn(
      absl::StrCat("on the ", host, " host, ", apps::FormatShare(share),
                   " of the frames land with another worker, who hands them over"),
      side.is_kind("pci") || side.is_kind("dpdk")
          ? "this matters only with several workers. Give queues= one for each; if the NIC cannot "
            "steer, give each worker a NIC"
          : "this matters only with several workers. Give each an interface, or use udp or pci");
}

}  // namespace

Outcome CheckWorkers(const Context& context) {
  std::list<Worker> further;
  std::vector<Worker*> workers = {&context.worker};
  while (workers.size() < context.workers) {
    absl::StatusOr<Worker> worker = Worker::Open(context.recorder.worker_options());
    if (!worker.ok()) return Outcome::Failed(worker.status(), "try fewer --workers");
    workers.push_back(&further.emplace_back(*std::move(worker)));
  }
  const auto ports = AskFar(context, {Request::Kind::kWorkers, context.workers});
  if (!ports.ok()) return Outcome::Failed(ports.status(), "try fewer --workers");

  const Landings before = CountLandings(workers);
  const absl::StatusOr<uint64_t> corrupt = ExchangeInPairs(context, workers, Reader(*ports));
  const Landings after = CountLandings(workers);
  const absl::StatusOr<std::string> far_totals = AskFar(context, {Request::Kind::kRest});
  if (!corrupt.ok()) {
    return Outcome::Failed(corrupt.status(),
                           absl::StrCat("open the ", context.workers, " UDP ports after ",
                                        context.server.port(), " in every firewall on the path"));
  }
  if (!far_totals.ok()) return Outcome::Failed(far_totals.status());

  const uint64_t messages = kMessagesEach * workers.size();
  Outcome outcome = {
      .summary = absl::StrCat(workers.size(), " on each host passed ", messages, " messages, ",
                              *corrupt, " corrupt"),
      .figures = {{"workers", workers.size()}, {"messages", messages}, {"corrupt", *corrupt}}};
  if (*corrupt > 0) outcome.Fail("payloads arrived corrupt", kCorruptionCure);
  JudgeLandings("near", context.recorder.side(),
                {after.received - before.received, after.handed_over - before.handed_over},
                outcome);
  Reader far(*far_totals);
  JudgeLandings("far", *context.far, {far.Number(), far.Number()}, outcome);
  return outcome;
}

}  // namespace skua::perf::qualify
