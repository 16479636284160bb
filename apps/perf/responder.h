// The answering side: it keeps a session for each flow of each generator.
//
// It checks and answers data, lends memory for RMA, reflects packets, and lets the members of a job
// exchange notes. A session that is slow or gone holds up no other.

#ifndef SKUA_APPS_PERF_RESPONDER_H_
#define SKUA_APPS_PERF_RESPONDER_H_

#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "perf/packets/reflector.h"
#include "perf/transport.h"

namespace skua::perf {

class Responder {
 public:
  struct Totals {
    uint64_t sessions = 0;
    uint64_t messages = 0;
    uint64_t corrupt = 0;
    uint64_t frames = 0;  // Of packet trials.
  };

  explicit Responder(Transport& transport) : transport_(transport) {}

  // Opens the endpoint. `listen` is HOST:PORT, or empty for any port.
  absl::Status Open(const std::string& listen);
  std::string name() const { return transport_.Name(endpoint_); }

  void OnMessage(const Message& message);

  // Sends the acknowledgements that a poll made due, and what found no room before.
  void AfterPoll() {
    if (reflector_.is_busy()) TendReflector();
    if (!owing_.empty()) PayDebts();
  }

  // Drops the sessions of generators that have vanished.
  void Expire(Clock::time_point now);

  size_t open_sessions() const { return sessions_.size() - free_sessions_.size(); }
  const Totals& totals() const { return totals_; }

 private:
  struct Answer {
    Kind kind;
    uint32_t sequence = 0;
    size_t size = 0;  // Of an echo.
    std::string text;
  };

  struct Session {
    Hello hello;
    uint32_t flow = 0;
    Route control;
    Route data;
    Pattern pattern;
    std::optional<uint64_t> region;
    Clock::time_point deadline;
    uint32_t received = 0;
    uint32_t acknowledged = 0;
    bool owing = false;
    bool closing = false;
    std::deque<Answer> backlog;
  };

  struct Meeting {
    Clock::time_point deadline;
    std::map<uint64_t, std::pair<uint32_t, std::string>> parts;  // By member: session and part.
  };

  void OnHello(const Message& message);
  absl::StatusOr<Welcome> Equip(Session& session);
  absl::Status EquipRegion(Session& session, Welcome& welcome);
  absl::Status EquipDatagrams(Session& session, Welcome& welcome);
  void OnData(uint32_t id, const Message& message);
  void OnGather(uint32_t id, Bytes payload);
  absl::Status StartTrial(uint32_t id, const Message& message);
  absl::Status StopTrial(uint32_t id, Bytes payload);
  void TendReflector();

  void Owe(uint32_t id);
  void Queue(uint32_t id, Answer answer);
  bool SendEcho(const Session& session, uint32_t sequence, size_t size);
  bool Pay(Session& session);
  void PayDebts();
  void Close(uint32_t id);

  Transport& transport_;
  uint32_t endpoint_ = 0;
  std::optional<uint32_t> datagram_endpoint_;
  bool takes_large_ = false;
  std::vector<std::unique_ptr<Session>> sessions_;
  std::deque<uint32_t> free_sessions_;
  std::vector<uint32_t> owing_;
  std::map<std::string, Meeting> meetings_;
  Reflector reflector_;
  Totals totals_;
};

}  // namespace skua::perf

#endif  // SKUA_APPS_PERF_RESPONDER_H_
