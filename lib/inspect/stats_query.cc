#include "inspect/stats_query.h"

#include <thread>

#include "crypto/keyring.h"
#include "inspect/object_records.h"
#include "inspect/readings.h"
#include "inspect/remote_worker.h"

namespace skua::inspect {
namespace {

// One question to one worker, moved on a step at a time so that all workers are asked together.
class StatsQuery {
 public:
  StatsQuery(const RemoteWorker& worker, size_t max_peers)
      : worker_(worker), max_peers_(std::min(max_peers, kMaxPeerRecords)) {}

  // Returns whether the answer is there.
  bool Step() {
    StatusPage& page = worker_.page();
    if (question_ == 0 && worker_.TakeTurn(Turn::kQuestion)) {
      page.max_peers = static_cast<uint32_t>(max_peers_);
      question_ = ++page.question;
      worker_.Ring();
    }
    return IsAnswered();
  }

  WorkerReport Report() const {
    const StatusPage& page = worker_.page();
    WorkerReport report = StartReport(page);
    if (!IsAnswered()) return report;
    std::vector<PeerRecord> peers(std::min<size_t>(page.peer_records, max_peers_));
    const ssize_t bytes = pread(worker_.descriptor(), peers.data(), std::span(peers).size_bytes(),
                                kPeerRecordsOffset);
    peers.resize(std::max<ssize_t>(bytes, 0) / sizeof(PeerRecord));
    FinishReport(report, page.gauges, peers);
    std::vector<ObjectRecord> objects(std::min<size_t>(page.object_records, kMaxObjectRecords));
    const ssize_t more =
        pread(worker_.descriptor(), objects.data(), std::span(objects).size_bytes(),
              static_cast<off_t>(ObjectRecordsOffset(peers.size())));
    objects.resize(std::max<ssize_t>(more, 0) / sizeof(ObjectRecord));
    report.objects = ObjectsOf(objects);
    return report;
  }

 private:
  bool IsAnswered() const { return question_ != 0 && worker_.page().answer == question_; }

  const RemoteWorker& worker_;
  const size_t max_peers_;
  uint64_t question_ = 0;
};

link::StatisticsTable TableOf(std::vector<std::pair<std::string, std::string>> labels,
                              const std::vector<Reading>& readings) {
  link::StatisticsTable table{.labels = std::move(labels)};
  for (const Reading& reading : readings) table.values.emplace_back(reading.name, reading.value);
  return table;
}

}  // namespace

absl::StatusOr<std::vector<WorkerReport>> QueryWorkers(int process, const InspectOptions& options) {
  const auto workers = RemoteWorker::OpenAll(process);
  if (!workers.ok()) return workers.status();
  std::vector<StatsQuery> queries;
  for (const RemoteWorker& worker : *workers) {
    queries.emplace_back(worker, options.max_peers);
  }
  // Each look may take a core from a worker, so they grow rarer.
  const auto deadline = std::chrono::steady_clock::now() + options.timeout;
  for (std::chrono::microseconds pause(200);
       std::ranges::count_if(queries, &StatsQuery::Step) != std::ssize(queries) &&
       std::chrono::steady_clock::now() < deadline;
       pause = std::min(2 * pause, std::chrono::microseconds(10'000))) {
    std::this_thread::sleep_for(pause);
  }
  std::vector<WorkerReport> reports;
  for (const StatsQuery& query : queries) reports.push_back(query.Report());
  return reports;
}

std::vector<link::WorkerStatistics> OwnStatistics(size_t max_peers) {
  std::vector<link::WorkerStatistics> all;
  const auto reports = QueryWorkers(getpid(), {.max_peers = max_peers});
  if (!reports.ok()) return all;
  const base::HostTable& hosts = base::HostTable::OfProcess();
  for (const WorkerReport& report : *reports) {
    all.push_back({report.id, TableOf({{"device", report.device}}, report.readings)});
    for (const PeerReport& peer : report.peers) {
      link::StatisticsTable& table = all.back().peers.emplace_back(
          TableOf({{"local", hosts.Format(peer.local)}, {"remote", hosts.Format(peer.remote)}},
                  peer.readings));
      if (!peer.moved_to.empty())
        table.labels.emplace_back("moved_to", hosts.Format(peer.moved_to));
      if (peer.key != 0) table.labels.emplace_back("key_id", crypto::FormatKeyId(peer.key));
    }
  }
  return all;
}

}  // namespace skua::inspect
