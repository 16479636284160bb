// The statistics of all workers of the process, for a driver whose framework has a way to export
// them.

#ifndef SKUA_LINK_STATISTICS_H_
#define SKUA_LINK_STATISTICS_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

namespace skua::link {

struct StatisticsTable {
  std::vector<std::pair<std::string, std::string>> labels;
  std::vector<std::pair<std::string, uint64_t>> values;
};

struct WorkerStatistics {
  uint32_t id = 0;
  StatisticsTable worker;
  std::vector<StatisticsTable> peers;
};

// May be called at any time, from any thread that runs no worker. It waits briefly for the workers.
using StatisticsSource = std::vector<WorkerStatistics> (*)(size_t max_peers);

}  // namespace skua::link

#endif  // SKUA_LINK_STATISTICS_H_
