// One core of one process in a job: it opens the flows, runs each step, and exchanges notes with
// the other members through the first server. Every member makes the same calls in the same order.

#ifndef SKUA_APPS_PERF_MEMBER_H_
#define SKUA_APPS_PERF_MEMBER_H_

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "perf/generator.h"
#include "perf/responder.h"

namespace skua::perf {

struct Place {
  std::string job;  // The same for all members, and different for another job.
  size_t index = 0;
  size_t count = 1;
};

class Member final : private Listener {
 public:
  Member(const Plan& plan, Place place, std::unique_ptr<Transport> transport, Monitor& monitor);

  absl::Status Connect();

  // Fills in the step's tally: that of the whole job, or after a failure our own part so far.
  absl::Status Run(Step& step);

  // Says goodbye, and gives the sum of all members' counters.
  Counters Leave();

 private:
  absl::Status OpenEndpoints();
  absl::StatusOr<uint32_t> OpenEndpoint(bool datagram, bool takes_large);
  absl::Status AddFlows(size_t first_flow, size_t endpoints, const std::vector<std::string>& names);
  absl::Status Greet(size_t first_flow, size_t end_flow);
  absl::Status ConnectAllToAll(const std::string& server);
  absl::Status OpenResponder(const std::string& server);
  absl::StatusOr<std::vector<std::string>> Exchange(std::string part);

  // Sends a request on each flow of the range, and waits for as many answers.
  absl::Status Ask(size_t first_flow, size_t end_flow, Kind kind, std::chrono::nanoseconds patience,
                   const std::function<std::string(const Flow&)>& payload);
  void Poll();
  absl::Status GiveUp(size_t first_flow, size_t end_flow, const std::string& symptom);

  void OnMessage(const Message& message) override;
  void OnTransferred(Header header) override;
  void OnUnanswered(Header echo) override;
  void OnFailure(const std::string& cause) override;
  absl::Status OnWelcome(Flow& flow, Bytes payload);

  const Plan& plan_;
  const Place place_;
  Monitor& monitor_;
  Mapping slots_;  // Reads may land here until the transport is gone.
  std::unique_ptr<Transport> transport_;
  std::optional<Responder> responder_;
  std::optional<Generator> generator_;
  std::vector<std::pair<uint32_t, uint32_t>> endpoints_;  // For control, and for data.
  std::vector<Flow> flows_;
  std::map<uint64_t, std::string> names_;  // Of each peer.
  std::string seen_as_;                    // By the last that welcomed us.
  size_t loaded_flows_ = 0;                // They come first.
  size_t meeting_flow_ = 0;                // To the first server.
  size_t answers_ = 0;
  uint64_t rounds_ = 0;
  std::vector<std::string> gathered_;
  absl::Status status_;
};

}  // namespace skua::perf

#endif  // SKUA_APPS_PERF_MEMBER_H_
