// What is reported about a worker and its peers: from the engine's state to plain numbers, which
// can cross to another process, and from those to named readings.

#ifndef SKUA_INSPECT_READINGS_H_
#define SKUA_INSPECT_READINGS_H_

#include <skua/inspect.h>

#include <span>
#include <vector>

#include "base/host_cache.h"
#include "inspect/status_file.h"
#include "message/endpoint.h"

namespace skua::inspect {

WorkerGauges GaugesOf(const message::Usage& usage);

struct PeerRecords {
  std::vector<PeerRecord> peers;
  std::vector<PathRecord> paths;
};

// At most `limit`, those with the most resends first.
PeerRecords PeersOf(const base::List<message::Endpoint>& endpoints, base::HostCache& hosts,
                    size_t limit);

std::vector<Reading> ReadingsOf(const base::Counters& counters);

// A report with the counters alone, and the rest of it, whose hosts enter this process's HostTable.
WorkerReport StartReport(const StatusPage& page);
void FinishReport(WorkerReport& report, const WorkerGauges& gauges, const PeerRecords& records);

}  // namespace skua::inspect

#endif  // SKUA_INSPECT_READINGS_H_
