// The connecting host's conversation with one responder.
//
// A worker has one client, or one other transport, at a time: each takes all of its completions.

#ifndef SKUA_APPS_PERF_QUALIFY_CLIENT_H_
#define SKUA_APPS_PERF_QUALIFY_CLIENT_H_

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "perf/qualify/request.h"
#include "perf/transport.h"

namespace skua::perf::qualify {

class Client final : private Listener {
 public:
  // What has come since the client was made.
  struct Progress {
    uint64_t answers = 0;  // Echoes, and writes and reads that have ended.
    uint64_t corrupt = 0;
  };

  // A failure to open shows in the first wait.
  Client(Worker& worker, Address server, std::chrono::nanoseconds patience);
  Client(const Client&) = delete;
  Client& operator=(const Client&) = delete;

  // Fails with kAborted if the server refuses.
  absl::StatusOr<std::string> Ask(const Request& request);

  // Opens a verified session, with echoes. Its region is large enough for `largest_bytes`, and
  // for reads holds the pattern.
  absl::Status Greet(Traffic traffic, size_t largest_bytes);
  void Leave();

  // The two halves of Greet, for a caller that has other workers to poll meanwhile.
  void StartGreeting(Traffic traffic, size_t largest_bytes);
  bool is_greeted() const { return session_.has_value(); }

  // Sends the session's next message. Its echo is checked. False if there is no room now.
  bool Send(size_t size);

  bool Write(size_t offset, Bytes payload);
  bool Read(size_t offset, std::span<std::byte> into);

  void Poll() { transport_->Poll(*this); }

  // Polls until `done`, a failure or an interrupt, or until nothing has come for too long.
  absl::Status Await(const std::function<bool()>& done);

  const absl::Status& status() const { return status_; }
  const Progress& progress() const { return progress_; }
  uint64_t sent() const { return sizes_.size(); }
  RemoteAddress region() const { return region_; }

 private:
  void Post(Kind kind, const std::string& payload);
  void OnMessage(const Message& message) override;
  void OnWelcome(Bytes payload);
  void OnTransferred(Header /*header*/) override { ++progress_.answers; }
  void OnFailure(const std::string& cause) override;

  Worker& worker_;
  const std::chrono::nanoseconds patience_;
  std::unique_ptr<Transport> transport_;
  Route route_;
  absl::Status status_;
  std::optional<std::string> answer_;  // To the last request or goodbye.
  std::optional<Traffic> traffic_;     // Set once a greeting has started.
  std::optional<uint32_t> session_;
  RemoteAddress region_;
  Pattern pattern_;
  std::vector<size_t> sizes_;  // Of each message, by its sequence number.
  Progress progress_;
};

}  // namespace skua::perf::qualify

#endif  // SKUA_APPS_PERF_QUALIFY_CLIENT_H_
