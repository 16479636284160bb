// The calls that one endpoint serves, from the request's arrival to its answer.
//
// A request that is still at its sender is fetched whole before its handler runs. An answer is
// always copied, so nothing of the server's has to outlive the call that gives it.

#ifndef SKUA_SERVICE_CALLEE_H_
#define SKUA_SERVICE_CALLEE_H_

#include <skua/calls.h>

#include <array>
#include <cstdint>
#include <memory>

#include "base/hash_table.h"
#include "base/indexed_pool.h"
#include "message/endpoint.h"
#include "service/lateness.h"
#include "service/reactor.h"

namespace skua::service {

class Callee {
 public:
  // Of the long answers that one caller has yet to take. Beyond it, its further calls are shed.
  static constexpr size_t kMostOwedBytes = size_t{256} << 20U;

  Callee(Reactor& reactor, message::Endpoint& endpoint) : reactor_(reactor), endpoint_(endpoint) {}
  Callee(const Callee&) = delete;
  Callee& operator=(const Callee&) = delete;
  ~Callee();

  void Serve(uint8_t id, CallHandler handler, const ServeOptions& options);
  void StopServing();

  Error Answer(CallId id, message::Buffers answer, uint32_t failure);
  Error Shed(CallId id);
  base::Duration TimeLeft(CallId id) const;

  bool has_work() const { return !results_.empty(); }
  void Work();

  size_t size() const { return calls_.in_use() + copies_.in_use(); }

 private:
  // What outlives a change of handler.
  struct Service {
    std::shared_ptr<const CallHandler> handler;
    ServeOptions options;
    size_t open = 0;
    size_t fetching_bytes = 0;
  };

  struct Open {
    Requester from;
    uint64_t handle;  // The caller's.
    base::Time deadline;
    Service* service;
    KeyId key;
    Priority priority;
    bool handed_over = false;
  };

  // A long request or answer, while the engine moves it.
  struct Copy {
    std::unique_ptr<std::byte[]> bytes;
    size_t size = 0;
    uint64_t call = 0;        // For a request.
    uint32_t connection = 0;  // For an answer.
  };

  void OnRequest(Service& service, const CallHandler& handler, const ActiveMessage& message);
  void Fetch(Open& call, const ActiveMessage& message);
  void OnFetched(const Copy& request, Error error);
  void Run(Open& call, const CallHandler& handler, base::Bytes request);
  void TurnAway(Open& call, Error why);
  Open* FindHandedOver(CallId id) const;
  Error Reply(Open& call, message::Buffers answer, uint64_t verdict);
  Error ReplyAtLength(message::Draft draft);
  void Close(Open& call);
  bool OwesTooMuch(uint32_t connection) const;

  Reactor& reactor_;
  message::Endpoint& endpoint_;
  message::CompletionQueue results_{8};
  message::CompletionTarget copied_{.queue = &results_};
  message::CompletionTarget unreported_;
  std::array<Service, 256> services_;
  base::IndexedPool<Open> calls_;
  base::IndexedPool<Copy> copies_;
  base::HashMap<uint32_t, size_t> owed_bytes_;  // By connection.
  size_t all_owed_bytes_ = 0;
  std::unique_ptr<Lateness> lateness_;  // From the first handler on.
};

}  // namespace skua::service

#endif  // SKUA_SERVICE_CALLEE_H_
