// The protocol half of a worker: it owns the parts that its endpoints share, and runs the poll.
//
// It does no I/O of its own, reads no clock and starts no thread: links, time and the secret that
// seeds all randomness are arguments, so a simulation runs this very code and replays exactly.
// One thread at a time uses it. Endpoints, queues, counters and regions go before their engine.
//
// Most calls only queue their work. The caller then calls Transmit if urgent() says so.

#ifndef SKUA_MESSAGE_ENGINE_H_
#define SKUA_MESSAGE_ENGINE_H_

#include <skua/types.h>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <new>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "base/clock_time.h"
#include "base/keyed_hash.h"
#include "base/likely.h"
#include "link/link.h"
#include "message/agenda.h"
#include "message/device.h"
#include "message/failure_log.h"
#include "message/flow/flow_control.h"
#include "message/link_pacer.h"
#include "message/match/receive_queue.h"
#include "message/rma/remote_access.h"
#include "message/send/frame_scheduler.h"
#include "packet/context.h"
#include "packet/port.h"
#include "wire/feature_bits.h"

namespace skua::message {

struct EngineOptions {
  Settings settings;
  base::Secret secret{};

  // Asked only to time handlers, in the middle of a poll. It may be empty.
  std::function<base::Time()> clock;

  packet::KeyOptions keys;
  // For devices that take neighbours. It outlives the engine.
  link::LocalHost* local_host = nullptr;

  // For tests. Where packet numbers, lane positions and serials start, instead of at random; and
  // whether every packet goes the general way, with no header prediction and no short cut to a
  // frame. With no features, it is to its peers like the first release.
  std::optional<uint32_t> first_sequence;
  bool always_general = false;
  uint32_t features = wire::kOfferedFeatures;
};

// What the engine holds just now. With no endpoint or queue left, all of it is zero.
struct Usage {
  size_t peers = 0;
  size_t outbound = 0;  // Operations that we started, and reads that we serve.
  size_t inbound = 0;   // Transfers part of the way in.
  size_t notices = 0;   // Grants and the like, not yet acknowledged.
  size_t streams = 0;   // In both directions, beyond the two that every peer has.
  size_t posted = 0;
  size_t unexpected_messages = 0;
  size_t unexpected_bytes = 0;  // With frames that wait for an earlier one.
  size_t copied_bytes = 0;      // The logs of streams, injected payloads and long vectors.

  bool operator==(const Usage&) const = default;
};

class Engine {
 public:
  // What the environment refers to outlives the engine.
  Engine(const EngineOptions& options, const link::Environment& environment);
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  ~Engine();

  // The device lives as long as the engine. Its endpoints use shared memory with those whose
  // devices have the same `host_id`, unless that is zero.
  Device& AddDevice(std::unique_ptr<link::Link> link, uint64_t host_id = 0);
  // The same for a further rail of `first`, before that has an endpoint. There are fewer than
  // wire::kMaxRails.
  Device& AddRail(Device& first, std::unique_ptr<link::Link> link);

  // Takes up to `budget` frames, and returns the frames received and sent. It reads the clock after
  // the links, so that no frame seems to arrive before it did.
  template <typename Clock>
  size_t Poll(Clock& clock, size_t budget = SIZE_MAX);
  size_t Poll(base::Time now) {
    base::FixedClock clock{now};
    agenda_.set_now(now);
    return Poll(clock);
  }

  // An exception from a handler or hook is kept until the poll is over, and this throws the first.
  void RethrowFromCallbacks() { agenda_.Rethrow(); }

  // Memory ran out in the middle of protocol work. Nothing moves any more, but all can be closed.
  bool stopped() const { return agenda_.stopped(); }

  // For a layer above. The first runs `work` as if inside a poll, and then sends as one does;
  // inside a poll it does nothing. The second runs the user's code there, as a handler is run.
  void RunAsPoll(base::Time now, absl::FunctionRef<void()> work);
  void Call(const std::function<void()>& callback) { agenda_.Call(callback); }

  // Whether the last poll left nothing in any link or ring.
  bool AreLinksDrained() const {
    return (SKUA_LIKELY(sole_device_ != nullptr) ? sole_device_->drained()
                                                 : AreAllLinksDrained()) &&
           !packets_.neighbours.has_backlog();
  }

  // Something is queued that may have to leave now. Never true inside a poll.
  bool urgent() const { return agenda_.urgent(); }
  void Transmit(base::Time now);

  // Queues a ticket that has just been logged, and transmits what is due.
  template <typename Clock>
  void Submit(PeerSender& peer, SendStream& stream, const Ticket& ticket, bool more, Clock& clock) {
    ReadyQueue& ready = sending_.ready;
    if (!more && ready.MaySkip() && !agenda_.running()) {
      const base::Time now = clock.Now();
      if (SKUA_UNLIKELY(ready.IsStreaming(now) || !SendAlone(peer, stream, ticket, now))) {
        QueueAndTransmit(peer, stream, ticket, now);
      }
      return;
    }
    peer.OnQueued(stream, ticket.payload_bytes, more);
    if (urgent()) Transmit(clock.Now());
  }

  // Submit, for an answer. If its request is all that this poll has brought, there is nothing to
  // share a burst with, and it leaves from inside the handler.
  template <typename Clock>
  void SubmitAnswer(PeerSender& peer, SendStream& stream, const Ticket& ticket, Clock& clock) {
    if (agenda_.ends_frame() && sending_.ready.empty() && sole_device_ != nullptr &&
        (sole_device_->gathered() == 1 || peer.connection().is_local()) &&
        FrameScheduler::SendAlone(peer, stream, ticket, agenda_.now())) {
      return;
    }
    Submit(peer, stream, ticket, /*more=*/false, clock);
  }

  // Also sends what is held back: batches and acknowledgements.
  void Flush(base::Time now);

  // Comes between Flush and a sleep. False if a neighbour has work for us now; otherwise the next
  // one that has will wake the local host.
  bool PrepareSleep() {
    link_pacer_.OnSleep();
    return stopped() || packets_.neighbours.PrepareSleep();
  }
  // The same again, for a thread that has polled while another sleeps.
  bool RenewSleep() {
    if (stopped() || packets_.neighbours.empty() || packets_.neighbours.is_asleep()) return true;
    packet::Port::SendLocalAcks(packets_);
    return PrepareSleep();
  }

  // When to poll next if nothing arrives: in the past if work waits, kNever if there is no timer.
  base::Time NextDeadline() const;

  // kAlreadyExists if the key is taken. Closing a region fails the transfers that use it.
  absl::StatusOr<Region*> OpenRegion(const RegionOptions& options) {
    return remote_access_.Open(options);
  }
  void CloseRegion(Region& region) { remote_access_.Close(region); }

  // Ends the targets' open operations with kCanceled (clear their queues first for silence). Small
  // ones that were already sent, and injected ones, are still delivered; see Withdrawal.
  void Release(std::span<CompletionTarget> targets);
  void Release(CompletionTarget& target) { Release({&target, 1}); }

  // A device still reads the buffer of an operation that is over. Polling ends this.
  bool draining() const { return outbound_.draining() && !stopped(); }

  // The same for only those that did so at the last mark.
  void MarkDraining() { outbound_.MarkDraining(); }
  bool is_marked_draining() const { return outbound_.is_marked_draining() && !stopped(); }

  // Endpoint::SetKeys, for each that was last given `old`.
  absl::Status ReplaceKeys(const crypto::Keyring* old, const crypto::SharedKeyring& keys);
  void OnNewKeys() { agenda_.AddChore(); }

  KeyId KeyOf(packet::KeyNumber number) const {
    return packets_.keys != nullptr ? packets_.keys->IdOf(number) : 0;
  }

  // Runs `action` once, in a poll, in place of any that was set before.
  void SetAlarm(base::Time due, std::function<void()> action);

  void Log(LogLevel level, std::string_view text) { agenda_.Log(level, text); }

  // Describe(error), or what more is known of why `peer` last failed with it.
  std::string Explain(Address peer, Error error) const;

  base::Time now() const { return agenda_.now(); }  // Of this poll, or the last.
  const Settings& settings() const { return packets_.settings; }
  base::Counters& counters() const { return counters_; }
  base::HostCache& hosts() const { return packets_.hosts; }
  Usage usage() const;

  // What a Counter and a ReceiveQueue are made from.
  TriggerQueue& triggers() { return triggers_; }
  MatchResources& matching() { return matching_; }

  // Of all but the endpoints, which have their own.
  void CheckInvariants() const;

 private:
  // It is handed the parts that it is made of.
  friend class EndpointCore;

  struct Attachment {
    Attachment(std::unique_ptr<link::Link> link, uint64_t host_id, base::Counters& counters,
               Agenda& agenda);

    Device device;
    GrantScheduler grants;
  };

  GrantScheduler& GrantsOf(const Device& device);
  template <typename Clock>
  size_t PollLinks(Clock& clock, size_t budget);
  template <typename Clock>
  size_t PollRingsAndLinks(Clock& clock, size_t budget);
  size_t EndPoll(size_t frames);
  uint64_t LinkFrames() const {
    return counters_[base::Count::kLinkFramesSent] + counters_[base::Count::kLinkFramesReceived];
  }
  size_t GatherFromAll(size_t budget);
  void DispatchAll(base::Time now);
  bool AreAllLinksDrained() const;
  void FireTimers(base::Time now);
  size_t FinishPoll(bool fire_timers, base::Time now);
  void DoChores(base::Time now);
  void BuildFrames(base::Time now);
  void FlushOutboxes(base::Time now);
  bool SendAlone(PeerSender& peer, SendStream& stream, const Ticket& ticket, base::Time now);
  void QueueAndTransmit(PeerSender& peer, SendStream& stream, const Ticket& ticket, base::Time now);

  Agenda agenda_;
  Device* sole_device_ = nullptr;  // Unless there are several, or none.
  base::Counters& counters_;
  SendResources sending_;
  OutboundTable outbound_;
  FrameScheduler scheduler_;
  UnexpectedStore store_;
  Transfers transfers_;
  MatchResources matching_;
  HandlerTime handler_time_;
  FlowControl flow_;
  TriggerQueue triggers_;
  unsigned timers_passed_over_ = 0;
  size_t gather_turn_ = 0;
  size_t receive_streams_ = 0;
  std::vector<std::unique_ptr<Attachment>> devices_;
  GrantScheduler local_grants_;
  LinkPacer link_pacer_;
  bool links_passed_over_ = false;
  packet::Context packets_;
  RemoteAccess remote_access_;
  FailureLog failures_;
};

inline bool Engine::SendAlone(PeerSender& peer, SendStream& stream, const Ticket& ticket,
                              base::Time now) try {
  agenda_.EnterIdle(now);
  const bool sent = FrameScheduler::SendAlone(peer, stream, ticket, now);
  agenda_.Leave();
  if (sent) sending_.ready.OnSkipped();
  return sent;
} catch (const std::bad_alloc&) {
  agenda_.Stop();
  return true;
}

template <typename Clock>
size_t Engine::Poll(Clock& clock, size_t budget) try {
  if (SKUA_UNLIKELY(agenda_.running())) return 0;
  if (SKUA_UNLIKELY(!packets_.neighbours.empty())) return PollRingsAndLinks(clock, budget);
  return EndPoll(PollLinks(clock, budget));
} catch (const std::bad_alloc&) {
  agenda_.Stop();
  return 0;
}

template <typename Clock>
[[gnu::always_inline]] inline size_t Engine::PollLinks(Clock& clock, size_t budget) {
  size_t frames = 0;
  if (Device* device = sole_device_; SKUA_LIKELY(device != nullptr)) {
    frames = device->Gather(agenda_.now(), budget);
    agenda_.EnterIdle(clock.Now());
    device->Dispatch(frames, packets_.connections, agenda_.now());
  } else {
    frames = GatherFromAll(budget);
    agenda_.EnterIdle(clock.Now());
    DispatchAll(agenda_.now());
  }
  return frames;
}

template <typename Clock>
[[gnu::noinline]] size_t Engine::PollRingsAndLinks(Clock& clock, size_t budget) {
  const base::Time now = clock.Now();
  agenda_.EnterIdle(now);
  const uint64_t sent_before = counters_[base::Count::kLocalFramesSent];
  size_t frames = 0;
  // If rings have used up the last budget, the links have the first turn at this one.
  const bool links_first = SKUA_UNLIKELY(links_passed_over_);
  if (!links_first) frames = packet::Port::PollRings(packets_, budget, now);
  if (SKUA_UNLIKELY(links_first || link_pacer_.IsDue(frames != 0, LinkFrames(), now))) {
    links_passed_over_ = frames == budget && budget != 0;
    if (!links_passed_over_) {
      frames += PollLinks(clock, budget - frames);
      link_pacer_.OnLook(LinkFrames(), packets_.connections > packets_.neighbours.size(),
                         agenda_.now());
    }
    if (links_first) frames += packet::Port::PollRings(packets_, budget - frames, agenda_.now());
  }
  frames = EndPoll(frames);
  return frames + (counters_[base::Count::kLocalFramesSent] - sent_before);
}

// Returns `frames`, which have been received, and those that it has sent on links.
[[gnu::always_inline]] inline size_t Engine::EndPoll(size_t frames) {
  // A poll that has received something leaves the timers to a later one, so that its reply goes
  // first. That is bounded in polls, and in time for a program that polls seldom.
  constexpr unsigned kMostBusyPolls = 16;
  constexpr base::Duration kLongestDeferral = std::chrono::microseconds(100);
  const base::Time now = agenda_.now();
  const bool fire =
      packets_.IsTimerDue(now) && (++timers_passed_over_ > kMostBusyPolls || frames == 0 ||
                                   packets_.IsTimerDue(now - kLongestDeferral));
  if (SKUA_UNLIKELY(fire || sole_device_ == nullptr || !sole_device_->outbox().empty() ||
                    agenda_.has_chores() || !sending_.ready.empty() || packets_.acks.IsDue(now))) {
    frames += FinishPoll(fire, now);
  }
  sending_.ready.OnPoll();
  agenda_.Leave();
  return frames;
}

}  // namespace skua::message

#endif  // SKUA_MESSAGE_ENGINE_H_
