#include "dpdk/telemetry.h"

#include <rte_telemetry.h>
#include <rte_version.h>

#include <atomic>
#include <cerrno>
#include <optional>

#include "absl/strings/numbers.h"

namespace skua::dpdk {
namespace {

// An answer must fit in 16 KiB.
constexpr size_t kMostTelemetryPeers = 25;

std::atomic<link::StatisticsSource> telemetry_source = nullptr;

void FillDictionary(const link::StatisticsTable& table, rte_tel_data* dictionary) {
  rte_tel_data_start_dict(dictionary);
  for (const auto& [name, text] : table.labels) {
    rte_tel_data_add_dict_string(dictionary, name.c_str(), text.c_str());
  }
  for (const auto& [name, value] : table.values) {
#if RTE_VERSION >= RTE_VERSION_NUM(23, 3, 0, 0)
    rte_tel_data_add_dict_uint(dictionary, name.c_str(), value);
#else
    rte_tel_data_add_dict_u64(dictionary, name.c_str(), value);
#endif
  }
}

std::optional<link::WorkerStatistics> FindWorker(const char* parameter, size_t max_peers) {
  uint32_t id = 0;
  if (parameter == nullptr || !absl::SimpleAtoi(parameter, &id)) return std::nullopt;
  for (link::WorkerStatistics& worker : telemetry_source.load()(max_peers)) {
    if (worker.id == id) return std::move(worker);
  }
  return std::nullopt;
}

int AnswerWorkers(const char* /*command*/, const char* /*parameter*/, rte_tel_data* answer) {
  rte_tel_data_start_array(answer, RTE_TEL_INT_VAL);
  for (const link::WorkerStatistics& worker : telemetry_source.load()(0)) {
    rte_tel_data_add_array_int(answer, static_cast<int>(worker.id));
  }
  return 0;
}

int AnswerWorker(const char* /*command*/, const char* parameter, rte_tel_data* answer) {
  const std::optional<link::WorkerStatistics> found = FindWorker(parameter, 0);
  if (!found) return -EINVAL;
  FillDictionary(found->worker, answer);
  return 0;
}

// An array cannot hold dictionaries, so the peers are the entries "0", "1" and so on of one.
int AnswerPeers(const char* /*command*/, const char* parameter, rte_tel_data* answer) {
  const std::optional<link::WorkerStatistics> found = FindWorker(parameter, kMostTelemetryPeers);
  if (!found) return -EINVAL;
  rte_tel_data_start_dict(answer);
  for (size_t i = 0; i < found->peers.size(); ++i) {
    rte_tel_data* peer = rte_tel_data_alloc();
    if (peer == nullptr) break;
    FillDictionary(found->peers[i], peer);
    if (rte_tel_data_add_dict_container(answer, std::to_string(i).c_str(), peer, 0) != 0) {
      rte_tel_data_free(peer);
    }
  }
  return 0;
}

}  // namespace

void OfferTelemetry(link::StatisticsSource source) {
  link::StatisticsSource none = nullptr;
  if (source == nullptr || !telemetry_source.compare_exchange_strong(none, source)) return;
  rte_telemetry_register_cmd("/skua/workers", AnswerWorkers, "Lists the ids of Skua's workers.");
  rte_telemetry_register_cmd("/skua/worker", AnswerWorker,
                             "A worker's counters. Parameters: int id");
  rte_telemetry_register_cmd("/skua/peers", AnswerPeers,
                             "A worker's peers with the most resends. Parameters: int id");
}

}  // namespace skua::dpdk
