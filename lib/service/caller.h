// The calls that one endpoint has made, from the request to the one outcome of each.
//
// A call is an active message and a reply. The engine runs a record at most once, and never sends
// one to a later run of the peer unless it had not left, so neither is a handler run twice. An open
// call pins its peer, whose death therefore ends it. Each has a CompletionTarget of its own, by
// which its request and the pull of its answer are taken back when it ends early.
//
// The members of groups go through here as well, and may be plain tagged sends. A short one is left
// in its queue, which can be too long to search at every deadline.

#ifndef SKUA_SERVICE_CALLER_H_
#define SKUA_SERVICE_CALLER_H_

#include <skua/calls.h>

#include <cstdint>
#include <span>

#include "base/indexed_pool.h"
#include "message/endpoint.h"
#include "service/context_index.h"
#include "service/reactor.h"

namespace skua::service {

inline constexpr size_t kMaxOpenCalls = size_t{1} << 20U;

// Takes an outcome in place of the program's queue.
class Listener {
 public:
  virtual void OnOutcome(const Completion& outcome) = 0;

 protected:
  ~Listener() = default;
};

struct Order {
  Address peer;
  message::Buffers request;
  std::span<std::byte> answer;
  CallOptions options;
  uint8_t handler = 0;

  // For groups.
  Listener* listener = nullptr;
  bool is_send = false;
  bool is_loose = false;
  uint64_t tag = 0;
};

class Caller {
 public:
  Caller(Reactor& reactor, message::Endpoint& endpoint);
  Caller(const Caller&) = delete;
  Caller& operator=(const Caller&) = delete;

  // No outcome comes during it. `handle`, if given, is for Withdraw.
  Error Start(const Order& order, base::Time now, uint64_t* handle = nullptr);
  Error Call(Address peer, uint8_t handler, message::Buffers request, std::span<std::byte> answer,
             const CallOptions& options, base::Time now);

  // Each ends a call with kCanceled: the program's own with this context, or this one.
  bool Cancel(void* context);
  void Withdraw(uint64_t handle);

  // The call goes on, but no longer has room for its answer.
  void DropAnswer(uint64_t handle);

  // Also ends those that wait for a device, so the owner must wait for that.
  void CancelAll();

  // Comes last, while the endpoint is there. What is still open then is never reported.
  void Stop();

  void OnPeerDown(const PeerEvent& event, base::List<message::Pin>& pins);
  bool has_work() const { return !results_.empty() || !draining_.empty(); }
  void Work();

  size_t size() const { return calls_.in_use(); }

 private:
  struct Open final : Alarm, message::Pin, base::ListNode<ContextTag> {
    enum class State : uint8_t { kSending, kWaiting, kPulling, kDraining };

    Open(Caller& owner, const Order& order);
    void OnDue(base::Time now) override;
    Completion Outcome() const;

    Caller& caller;
    message::CompletionTarget target;
    Address peer;
    void* context;
    std::span<std::byte> answer;
    Listener* listener;
    uint64_t verdict = 0;
    size_t length = 0;  // Of the whole answer.
    State state;
    bool is_send;
    bool is_loose = false;  // Its request has the common target, and is never taken back.
  };

  Error Begin(const Order& order, base::Time now, uint64_t* handle);
  void OnAnswer(const ActiveMessage& message);
  void OnResult(const Completion& result);

  // `error` ends it, with no answer.
  void Fail(Open& call, Error error);
  void Finish(Open& call);
  void Report(Open& call);

  Reactor& reactor_;
  message::Endpoint& endpoint_;
  message::CompletionQueue results_{8};
  message::CompletionTarget unreported_;
  message::CompletionTarget loose_{.queue = &results_};
  base::List<message::Pin> draining_;  // Calls that have ended, whose request a device still reads.
  ContextIndex<Open> by_context_;
  base::IndexedPool<Open> calls_;
};

}  // namespace skua::service

#endif  // SKUA_SERVICE_CALLER_H_
