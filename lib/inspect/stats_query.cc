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
    PeerRecords records;
    records.peers = Read<PeerRecord>(page.peer_records, max_peers_, kPeerRecordsOffset);
    const auto objects = Read<ObjectRecord>(page.object_records, kMaxObjectRecords,
                                            ObjectRecordsOffset(records.peers.size()));
    records.paths = Read<PathRecord>(page.path_records, kMaxPathRecords,
                                     PathRecordsOffset(records.peers.size(), objects.size()));
    FinishReport(report, page.gauges, records);
    report.objects = ObjectsOf(objects);
    return report;
  }

 private:
  template <typename Record>
  std::vector<Record> Read(size_t count, size_t most, size_t offset) const {
    std::vector<Record> records(std::min(count, most));
    const ssize_t bytes = pread(worker_.descriptor(), records.data(),
                                std::span(records).size_bytes(), static_cast<off_t>(offset));
    records.resize(std::max<ssize_t>(bytes, 0) / sizeof(Record));
    return records;
  }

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
