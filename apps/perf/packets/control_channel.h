// A packet generator's session with `skua-perf serve`: one request at a time, and its answer.

#ifndef SKUA_APPS_PERF_PACKETS_CONTROL_CHANNEL_H_
#define SKUA_APPS_PERF_PACKETS_CONTROL_CHANNEL_H_

#include <chrono>
#include <optional>
#include <string>

#include "perf/transport.h"

namespace skua::perf {

class ControlChannel final : private Listener {
 public:
  // The transport outlives it.
  explicit ControlChannel(Transport& transport) : transport_(transport) {}

  absl::Status Open(const std::string& server, std::chrono::nanoseconds patience);
  void Close();

  absl::StatusOr<std::string> Ask(Kind kind, const std::string& payload,
                                  std::chrono::nanoseconds patience);

  // Polls the worker, and so runs the handlers of its datagram endpoints too.
  void Poll() { transport_.Poll(*this); }

 private:
  void OnMessage(const Message& message) override;
  void OnTransferred(Header /*header*/) override {}
  void OnFailure(const std::string& cause) override { answer_ = absl::UnavailableError(cause); }

  Transport& transport_;
  Route route_;
  std::optional<uint32_t> session_;  // While the server answers.
  std::optional<absl::StatusOr<std::string>> answer_;
};

}  // namespace skua::perf

#endif  // SKUA_APPS_PERF_PACKETS_CONTROL_CHANNEL_H_
