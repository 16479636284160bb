// The far end of packet trials, on one core of a server: it counts frames, and sends them back.
//
// Its ports are open only during a trial. It answers a frame only if that comes from the host that
// started the trial over the reliable transport, is intact under the trial's key, and is new. So it
// never sends more than it gets, nor to a stranger.

#ifndef SKUA_APPS_PERF_PACKETS_REFLECTOR_H_
#define SKUA_APPS_PERF_PACKETS_REFLECTOR_H_

#include <list>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "perf/packets/control.h"
#include "perf/transport.h"

namespace skua::perf {

class Reflector {
 public:
  // Gives the first port. A session has one trial at a time.
  absl::StatusOr<uint16_t> Start(uint32_t session, const NativeRoute& route,
                                 const TrialStart& start);

  // False if the session has no trial.
  [[nodiscard]] bool Stop(uint32_t session, const TrialStop& stop);
  void Abandon(uint32_t session);

  bool is_busy() const { return !stations_.empty(); }

  // Sends the poll's echoes, and hands over the report of a trial that has ended.
  void AfterPoll(absl::FunctionRef<void(uint32_t session, const TrialReport&)> report);

 private:
  struct Run {
    uint32_t session;
    Address generator;  // With port zero.
    bool echo_all;
    Checker checker;
    LinkDrops drops_before;
    int64_t started_ns;
    uint64_t unreflected = 0;
    std::optional<TrialStop> stop;
  };

  // Trials that ask for the same ports share them, as the cores of one generator may.
  struct Station {
    Worker& worker;
    PortRange ports;
    DatagramEndpoint endpoint;
    std::vector<std::unique_ptr<Run>> runs;  // Never empty.
    std::span<DatagramBuffer> reserved;
    size_t filled = 0;
  };

  int64_t Now();
  void OnDatagrams(Station& station, std::span<const Datagram> datagrams);
  static std::byte* Echo(Station& station, const Datagram& datagram);
  static void SendEchoes(Station& station);
  Run* Find(uint32_t session);
  TrialReport Finish(Worker& worker, Run& run);

  std::list<Station> stations_;
  std::optional<int64_t> now_ns_;  // Of this poll.
};

}  // namespace skua::perf

#endif  // SKUA_APPS_PERF_PACKETS_REFLECTOR_H_
