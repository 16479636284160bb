#include "message/engine.h"

#include <algorithm>
#include <chrono>
#include <new>
#include <utility>

#include "base/invariant.h"
#include "base/likely.h"
#include "message/send/withdrawal.h"
#include "packet/port.h"

namespace skua::message {

namespace {

// What neighbours may have been granted together. It is read from where it lies, so nothing can
// overflow: the limit only keeps a long transfer from standing before others for long.
constexpr link::Properties kLocalGrants = {.receive_capacity_bytes = 4 * wire::kMostLoanBytes,
                                           .delay_allowance = std::chrono::microseconds(300)};

}  // namespace

Engine::Attachment::Attachment(std::unique_ptr<link::Link> link, uint64_t host_id,
                               base::Counters& counters, Agenda& agenda)
    : device(std::move(link), host_id, counters), grants(agenda, device.link().properties()) {}

Engine::Engine(const EngineOptions& options, const link::Environment& environment)
    : agenda_(environment.log),
      counters_(environment.counters),
      sending_(agenda_, options.settings.coalesce),
      outbound_(sending_, counters_, [this](uint64_t transfer) { transfers_.Abandon(transfer); }),
      scheduler_(sending_.ready, outbound_, options.settings, counters_),
      store_(options.settings),
      transfers_(outbound_, packets_.look_ahead, counters_),
      matching_{store_, transfers_, sending_.copies, counters_},
      handler_time_(agenda_, options.clock),
      flow_(sending_, outbound_, transfers_, store_, handler_time_, counters_),
      triggers_(agenda_),
      local_grants_(agenda_, kLocalGrants),
      packets_{options.settings,
               counters_,
               environment.hosts,
               base::SecretStream(options.secret),
               options.first_sequence,
               options.always_general,
               options.features,
               options.keys,
               {options.local_host, counters_}},
      remote_access_(outbound_, transfers_, counters_, packets_.random) {}

Engine::~Engine() {
  devices_.clear();  // Which lets go of every buffer.
  outbound_.Drain();
}

Device& Engine::AddDevice(std::unique_ptr<link::Link> link, uint64_t host_id) {
  Device& device =
      devices_
          .emplace_back(std::make_unique<Attachment>(std::move(link), host_id, counters_, agenda_))
          ->device;
  sole_device_ = devices_.size() == 1 ? &device : nullptr;
  remote_access_.AddLink(device.link());
  return device;
}

Device& Engine::AddRail(Device& first, std::unique_ptr<link::Link> link) {
  Device& rail = AddDevice(std::move(link));
  first.AddRail(rail);
  GrantsOf(first).AddLink(rail.link().properties());
  return rail;
}

absl::Status Engine::ReplaceKeys(const crypto::Keyring* old, const crypto::SharedKeyring& keys) {
  OnNewKeys();
  return packet::Port::ReplaceKeys(packets_, old, keys);
}

void Engine::SetAlarm(base::Time due, std::function<void()> action) {
  packets_.on_alarm = std::move(action);
  packets_.timers.Set(packets_.alarm, due);
}

std::string Engine::Explain(Address peer, Error error) const {
  for (const auto& attachment : devices_) {
    const std::optional<packet::Diagnosis> present = attachment->device.Diagnose(peer);
    if (present && (error == present->error || error == Error::kPeerTimeout))
      return present->Describe(hosts().table());
    if (present && error == Error::kDeadline) {
      return std::string(Describe(error)) + ": " + present->Describe(hosts().table());
    }
  }
  const packet::Diagnosis* past = failures_.Find(peer);
  return past != nullptr && past->error == error ? past->Describe(hosts().table())
                                                 : Describe(error);
}

GrantScheduler& Engine::GrantsOf(const Device& device) {
  return (*std::ranges::find_if(devices_,
                                [&](const auto& each) { return &each->device == &device; }))
      ->grants;
}

// They take turns to be first, or a busy one would use up every budget.
size_t Engine::GatherFromAll(size_t budget) {
  ++gather_turn_;
  size_t frames = 0;
  for (size_t i = 0; i < devices_.size(); ++i) {
    frames += devices_[(gather_turn_ + i) % devices_.size()]->device.Gather(agenda_.now(),
                                                                            budget - frames);
  }
  return frames;
}

void Engine::DispatchAll(base::Time now) {
  // By index, since a handler may add a device.
  for (size_t i = 0; i < devices_.size(); ++i)
    devices_[i]->device.DispatchRuns(packets_.connections, now);
}

bool Engine::AreAllLinksDrained() const {
  return std::ranges::all_of(devices_, [](const auto& each) { return each->device.drained(); });
}

// A backlog of arrivals may hold the very ack that a timer waits for, so it defers the timers for
// longer than a poll that has merely received something.
[[gnu::noinline]] void Engine::FireTimers(base::Time now) {
  constexpr unsigned kMostPollsInBacklog = 256;
  if (!AreLinksDrained() && timers_passed_over_ < kMostPollsInBacklog) return;
  timers_passed_over_ = 0;
  if (now >= packets_.timers.next_due()) {
    for (const auto& attachment : devices_) attachment->device.DispatchTroubles(now);
  }
  packet::Port::FireTimers(packets_, now);
}

// Returns the frames that it has sent.
size_t Engine::FinishPoll(bool fire_timers, base::Time now) {
  const uint64_t sent_before = counters_[base::Count::kLinkFramesSent];
  if (fire_timers) FireTimers(now);
  if (agenda_.has_chores()) DoChores(now);
  if (!sending_.ready.empty()) {
    // Data would take the last buffer of a link that is short of them, poll after poll.
    if (SKUA_UNLIKELY(scheduler_.starved())) packet::Port::SendAcks(packets_, now, now);
    BuildFrames(now);
  }
  if (packets_.acks.IsDue(now)) packet::Port::SendAcks(packets_, now, now);
  FlushOutboxes(now);
  return counters_[base::Count::kLinkFramesSent] - sent_before;
}

[[gnu::noinline]] void Engine::DoChores(base::Time now) {
  if (packets_.has_new_keys) packet::Port::TakeNewKeys(packets_, now);
  outbound_.Drain();
  triggers_.Fire();
  flow_.Review(now);
  if (handler_time_.has_work()) handler_time_.Review(AreLinksDrained(), now);
  bool more = handler_time_.has_work() || outbound_.draining() || !triggers_.empty() ||
              flow_.has_work() || packets_.has_new_keys;
  for (const auto& attachment : devices_) {
    attachment->grants.Run(now);
    more |= attachment->grants.has_work();
  }
  local_grants_.Run(now);
  agenda_.set_has_chores(more || local_grants_.has_work());
}

void Engine::BuildFrames(base::Time now) {
  if (SKUA_UNLIKELY(!packets_.dialing.empty())) packet::Port::StartHandshakes(packets_, now);
  scheduler_.Run(now);
}

void Engine::FlushOutboxes(base::Time now) {
  if (SKUA_LIKELY(sole_device_ != nullptr)) return sole_device_->outbox().Flush(now);
  for (const auto& attachment : devices_) attachment->device.outbox().Flush(now);
}

[[gnu::noinline]] void Engine::QueueAndTransmit(PeerSender& peer, SendStream& stream,
                                                const Ticket& ticket, base::Time now) {
  peer.OnQueued(stream, ticket.payload_bytes, /*more=*/false);
  if (urgent()) Transmit(now);
}

void Engine::Transmit(base::Time now) try {
  if (!agenda_.Enter(now)) return;
  if (!sending_.ready.ShouldHold(now)) {
    BuildFrames(now);
    FlushOutboxes(now);
  }
  agenda_.Leave();
} catch (const std::bad_alloc&) {
  agenda_.Stop();
}

void Engine::RunAsPoll(base::Time now, absl::FunctionRef<void()> work) try {
  if (!agenda_.Enter(std::max(now, agenda_.now()))) return;
  work();
  packet::Port::StartHandshakes(packets_, agenda_.now());
  FinishPoll(/*fire_timers=*/false, agenda_.now());
  sending_.ready.OnPoll();
  agenda_.Leave();
} catch (const std::bad_alloc&) {
  agenda_.Stop();
}

void Engine::Flush(base::Time now) try {
  if (!agenda_.Enter(now)) return;
  do {
    BuildFrames(now);
  } while (!sending_.ready.empty() && !scheduler_.starved());
  sending_.ready.OnPoll();
  packet::Port::SendAcks(packets_, now, base::kNever);
  packet::Port::SendLocalAcks(packets_);
  FlushOutboxes(now);
  agenda_.Leave();
} catch (const std::bad_alloc&) {
  agenda_.Stop();
}

base::Time Engine::NextDeadline() const {
  // Neither a free buffer nor a released one is announced, so we look again shortly.
  constexpr base::Duration kDeviceWait = std::chrono::microseconds(2);
  if (stopped()) return base::kNever;
  base::Time deadline =
      std::min({packets_.NextDeadline(), flow_.NextDeadline(), local_grants_.NextDeadline()});
  bool starved = false;
  for (const auto& attachment : devices_) {
    deadline = std::min(deadline, attachment->grants.NextDeadline());
    starved |= attachment->device.outbox().starved();
  }
  if (!sending_.ready.empty() || !triggers_.empty() || packets_.has_new_keys)
    deadline = base::Time();
  if (packets_.neighbours.HasWork()) return {};
  if (starved && deadline <= agenda_.now()) return agenda_.now() + kDeviceWait;
  return draining() ? std::min(deadline, agenda_.now() + kDeviceWait) : deadline;
}

void Engine::Release(std::span<CompletionTarget> targets) {
  Withdrawal(sending_, outbound_, targets).Release();
  for (const CompletionTarget& target : targets) {
    if (target.open == 0) continue;
    transfers_.Stop([&](const Purpose& purpose) { return purpose.target == &target; },
                    Error::kCanceled, Error::kAborted);
  }
}

Usage Engine::usage() const {
  size_t posted = matching_.posted.in_use();
  for (const ReceiveQueue& queue : matching_.queues) posted += queue.unindexed_receives();
  size_t streams = receive_streams_;
  for (const PeerSender& peer : sending_.senders) {
    if (peer.further_streams() != nullptr) streams += peer.further_streams()->size();
  }
  return {.peers = packets_.connections,
          .outbound = outbound_.Count(),
          .inbound = transfers_.size(),
          .notices = sending_.notices.in_use(),
          .streams = streams,
          .posted = posted,
          .unexpected_messages = store_.messages(),
          .unexpected_bytes = store_.bytes(),
          .copied_bytes = sending_.copies.bytes_in_use()};
}

void Engine::CheckInvariants() const {
  agenda_.CheckInvariants();
  if (agenda_.running()) return;
  packets_.CheckInvariants();
  sending_.ready.CheckInvariants();
  outbound_.CheckInvariants();
  transfers_.CheckInvariants();
  store_.CheckInvariants();
  remote_access_.CheckInvariants();
  flow_.CheckInvariants();
  triggers_.CheckInvariants();
  local_grants_.CheckInvariants();
  for (const ReceiveQueue& queue : matching_.queues) queue.CheckInvariants();
  for (const auto& attachment : devices_) {
    attachment->device.CheckInvariants();
    attachment->grants.CheckInvariants();
  }
  SKUA_INVARIANT(!outbound_.draining() || agenda_.has_chores());
}

}  // namespace skua::message
