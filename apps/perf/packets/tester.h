// One core of a packet generator. Every core runs the same trials at the same time, and each gets
// the sum of all, so all take the same next step.

#ifndef SKUA_APPS_PERF_PACKETS_TESTER_H_
#define SKUA_APPS_PERF_PACKETS_TESTER_H_

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "absl/functional/function_ref.h"
#include "perf/monitor.h"
#include "perf/packets/control_channel.h"
#include "perf/packets/returns.h"
#include "perf/packets/stream.h"

namespace skua::perf {

// Where the cores meet.
class Crew {
 public:
  // Gives every core's part, by index. It keeps polling while it waits for the others.
  std::vector<Trial> Exchange(Share share, Trial part, ControlChannel& control);

 private:
  std::mutex mutex_;
  std::vector<Trial> gathering_;
  std::vector<Trial> gathered_;
  size_t arrived_ = 0;
  std::atomic<uint64_t> round_ = 0;
};

class Tester {
 public:
  Tester(const PacketPlan& plan, Worker& worker, Share share, Crew& crew, Monitor& monitor);

  // Fails on all cores if it does on one.
  absl::Status Connect();
  void Leave() { control_.Close(); }

  // Its status says why it was cut short, or never began.
  Trial Run(const TrialSpec& spec);

  bool is_first() const { return share_.index == 0; }

 private:
  absl::Status ConnectAlone(absl::StatusOr<DatagramEndpoint>& endpoint);
  // Gives up at an interrupt, or after the plan's timeout with the message `if_late`.
  absl::Status PollUntil(absl::FunctionRef<bool()> done, const std::string& if_late,
                         absl::FunctionRef<void(Clock::time_point)> before_poll);
  absl::Status AwaitFirstEcho(DatagramEndpoint& endpoint);
  absl::Status StartReflector(const TrialSpec& spec, uint64_t key);
  absl::Status StopReflector(Trial& trial);
  void Transmit(DatagramEndpoint& endpoint, Stream& stream, Returns& returns, Trial& trial);
  void AwaitReturns(Returns& returns, const Trial& trial, int64_t ended_ns);
  std::vector<PacketFlow> ListFlows() const;
  Trial Join(Trial part);

  const PacketPlan& plan_;
  Worker& worker_;
  const Share share_;
  Crew& crew_;
  Monitor& monitor_;
  const std::unique_ptr<Transport> transport_;
  ControlChannel control_;

  // Ports that were left open stay as first chosen, so that a flow keeps its path.
  Address server_;
  std::vector<Address> sources_;
  PortRange destinations_;
};

}  // namespace skua::perf

#endif  // SKUA_APPS_PERF_PACKETS_TESTER_H_
