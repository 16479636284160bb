// What skua-perf needs of a transport: Skua's own API, or any libfabric provider.
//
// A transport belongs to one thread. It owns its endpoints, receive buffers and regions, and keeps
// each receive posted. A payload given to Send must stay unchanged while the transport lives.

#ifndef SKUA_APPS_PERF_TRANSPORT_H_
#define SKUA_APPS_PERF_TRANSPORT_H_

#include <skua/worker.h>

#include <chrono>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "perf/memory.h"
#include "perf/protocol.h"

namespace skua::perf {

using Counters = std::map<std::string, uint64_t>;

struct Route {
  uint32_t endpoint = 0;
  uint32_t connection = 0;  // Of the active message that is being answered.
  uint64_t peer = 0;
};

// A route in the terms of Skua's own API.
struct NativeRoute {
  Worker& worker;
  Address local;  // With the host that the endpoint was opened on, which may be a wildcard.
  Address peer;
};

// Valid during the call that delivers it.
struct Message {
  Header header;
  Bytes payload;
  Route from;
  bool knows_peer = false;  // Whether `from.peer` is set.
  bool is_call = false;     // If the listener does not answer it at once, it is shed.
};

// Its answer arrives as a message with the header `echo`.
struct OutgoingCall {
  Header header;
  Header echo;
  Bytes payload;
  size_t answer_bytes = 0;
  std::chrono::nanoseconds timeout = kNoTimeout;
};

class Listener {
 public:
  virtual ~Listener() = default;
  virtual void OnMessage(const Message& message) = 0;
  virtual void OnTransferred(Header header) = 0;
  virtual void OnFailure(const std::string& cause) = 0;

  // A call has missed its deadline, or was shed.
  virtual void OnUnanswered(Header /*echo*/) {}
};

class Transport {
 public:
  struct Exposed {
    uint64_t id = 0;
    RemoteAddress remote;
  };

  virtual ~Transport() = default;

  // Endpoints are numbered from zero. `listen` is HOST:PORT, or empty for any port.
  virtual absl::StatusOr<uint32_t> OpenEndpoint(const std::string& listen) = 0;
  virtual absl::StatusOr<uint32_t> OpenDatagramEndpoint() = 0;

  // Adds `count` receives. They take large messages if `bytes` is over kSmallBytes, else small.
  absl::Status AddReceives(uint32_t endpoint, size_t count, size_t bytes);

  // A name is an address in the transport's own form. A peer is a name made ready for one endpoint.
  // Where the route decides our address, Name gives the device's own.
  virtual std::string Name(uint32_t endpoint) = 0;
  virtual absl::StatusOr<std::string> Resolve(const std::string& host_and_port) = 0;
  virtual absl::StatusOr<uint64_t> AddPeer(uint32_t endpoint, const std::string& name) = 0;

  // Takes the memory, and lets peers read and write it.
  virtual absl::StatusOr<Exposed> Expose(Mapping memory) = 0;
  virtual void Conceal(uint64_t id) = 0;

  // These are false if the transport is full: poll, and try again. `more` says that another call
  // follows at once. A failure goes to the listener.
  virtual bool Send(Traffic traffic, Route route, Header header, Bytes payload, bool more) = 0;
  virtual bool SendCopy(Route route, Header header, const std::string& payload) = 0;
  virtual bool Write(Route route, Header header, RemoteAddress to, Bytes payload) = 0;
  virtual bool Read(Route route, Header header, RemoteAddress from, std::span<std::byte> into) = 0;

  // Only Skua's own API has calls. Answer is for the one that is being delivered, and `corrupt`
  // has its caller hear kCorrupt first.
  virtual absl::Status ServeCalls(uint32_t endpoint);
  virtual bool Call(Route route, const OutgoingCall& call);
  virtual void Answer(Bytes /*payload*/, bool /*corrupt*/) {}

  // Makes progress and calls the listener. If nothing has happened for a while it offers the core
  // to others, so a job with more pollers than cores still moves.
  void Poll(Listener& listener);

  // Waits a little for traffic, without using the core.
  virtual void Doze() = 0;

  virtual Counters ReadCounters() const = 0;

  // Whether no send, transfer or receive is under way.
  bool is_idle() const { return free_tasks_.size() == tasks_.size(); }

  // For a caller that gives up on a peer: what is known of why it is silent, if anything. It may
  // wait that long for the cause, and drop what arrives meanwhile.
  virtual std::string FindTrouble(Route /*route*/, std::chrono::nanoseconds /*patience*/) {
    return "";
  }

  // `symptom`, and that trouble.
  absl::Status GiveUp(Route route, const std::string& symptom);

  // Nothing, if the transport is a provider.
  virtual std::optional<NativeRoute> AsNative(Route /*route*/) { return std::nullopt; }

 protected:
  enum class Role : uint8_t { kReceive, kSend, kTransfer, kPull, kCall };

  // The context of an operation. It stays in place until the transport is destroyed.
  struct Task {
    void* provider_scratch[8];  // First, for providers that want a struct fi_context2 there.
    Role role = Role::kSend;
    uint64_t tag = 0;
    Header echo;  // Of a call.
    Route route;
    std::span<std::byte> buffer;
    std::string storage;
  };

  Task& NewTask(Role role, uint64_t tag, Route route);
  void Release(Task& task) { free_tasks_.push_back(&task); }

  // The places of the operations that may be under way.
  std::deque<Task>& tasks() { return tasks_; }

  // Remembers the first failure of a call, for the next poll to report.
  void Fail(const std::string& cause);

  // Posts the receive, now or at a later poll.
  void Repost(Task& receive) {
    if (!PostReceive(receive)) unposted_.push_back(&receive);
  }

 private:
  virtual bool PostReceive(Task& receive) = 0;

  // Whether anything happened.
  virtual bool Progress(Listener& listener) = 0;

  std::deque<Task> tasks_;
  std::vector<Task*> free_tasks_;
  std::vector<Task*> unposted_;
  std::vector<Mapping> receive_memory_;
  std::string failure_;
  unsigned idle_polls_ = 0;
};

// Adds the likely cause to a first request's failure, if that is silence.
absl::Status AskWhetherServed(const absl::Status& status, const std::string& server);

}  // namespace skua::perf

#endif  // SKUA_APPS_PERF_TRANSPORT_H_
