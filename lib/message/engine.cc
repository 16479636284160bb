#include "message/engine.h"

#include <algorithm>
#include <chrono>
#include <new>
#include <utility>

#include "message/shared.h"

namespace skua::message {
namespace {

size_t FramesPushed(const Shared& shared) {
  size_t frames = 0;
  for (const auto& attachment : shared.devices) frames += attachment->device.outbox().pushed();
  return frames;
}

void FlushOutboxes(Shared& shared) {
  for (const auto& attachment : shared.devices) attachment->device.outbox().Flush(shared.now);
}

// A backlog of arrivals may hold the very ack that a timer waits for, so timers wait for it to be
// drained. They do not wait for ever under a flood.
void FireTimersIfDrained(Shared& shared, bool drained) {
  constexpr unsigned kMostPollsWithoutTimers = 256;
  if (shared.now < shared.packets.timers.next_due()) return;
  if (!drained && ++shared.polls_without_timers < kMostPollsWithoutTimers) return;
  shared.polls_without_timers = 0;
  shared.packets.FireTimers(shared.now);
}

}  // namespace

Engine::Engine(const EngineOptions& options, const link::Environment& environment)
    : shared_(std::make_unique<Shared>(options, environment, signals_)) {}

Engine::~Engine() {
  shared_->devices.clear();  // Which lets go of every buffer.
  shared_->ledger.Drain();
}

Device& Engine::AddDevice(std::unique_ptr<link::Link> link) {
  shared_->remote_access.OfferAll(*link);
  return shared_->devices
      .emplace_back(
          std::make_unique<Attachment>(std::move(link), shared_->counters, shared_->sender))
      ->device;
}

void Engine::Gather(size_t budget) {
  Shared& shared = *shared_;
  if (shared.running) return;
  const size_t count = shared.devices.size();
  if (count == 1) [[likely]] {
    shared.devices.front()->device.Gather(shared.now, budget);
    return;
  }
  // They take turns to be first, or a busy one would use up every budget.
  ++shared.gather_turn;
  for (size_t i = 0; i < count; ++i) {
    budget -= shared.devices[(shared.gather_turn + i) % count]->device.Gather(shared.now, budget);
  }
}

size_t Engine::Run(base::Time now) try {
  Shared& shared = *shared_;
  if (std::exchange(shared.running, true)) return 0;
  shared.now = now;
  signals_.urgent = false;
  size_t work = 0;
  bool drained = true;
  // By index, since a handler may add a device.
  for (size_t i = 0; i < shared.devices.size(); ++i) {  // NOLINT(modernize-loop-convert)
    Attachment& attachment = *shared.devices[i];
    work += attachment.device.gathered() - attachment.device.outbox().pushed();
    drained &= attachment.device.drained();
    attachment.device.Dispatch(now);
    attachment.granter.Run(now);
  }
  FireTimersIfDrained(shared, drained);
  if (shared.ledger.draining()) shared.ledger.Drain();
  while (Counter* counter = shared.due_counters.PopFront()) counter->FireDueTriggers();
  shared.throttle.Review(now);
  if (shared.sender.has_work()) shared.sender.Run(now, /*coalesce=*/false);
  shared.packets.SendAcks(now, now);
  FlushOutboxes(shared);
  shared.running = false;
  return work + FramesPushed(shared);
} catch (const std::bad_alloc&) {
  shared_->Stop();
  return 0;
}

size_t Engine::Poll(base::Time now) {
  shared_->now = now;
  Gather();
  return Run(now);
}

void Engine::Transmit(base::Time now) try {
  Shared& shared = *shared_;
  if (std::exchange(shared.running, true)) return;
  shared.now = now;
  signals_.urgent = false;
  shared.sender.Run(now, /*coalesce=*/true);
  FlushOutboxes(shared);
  shared.running = false;
} catch (const std::bad_alloc&) {
  shared_->Stop();
}

void Engine::Flush(base::Time now) try {
  Shared& shared = *shared_;
  if (std::exchange(shared.running, true)) return;
  shared.now = now;
  signals_.urgent = false;
  do {
    shared.sender.Run(now, /*coalesce=*/false);
  } while (shared.sender.has_work() && !shared.sender.starved());
  shared.packets.SendAcks(now, base::kNever);
  FlushOutboxes(shared);
  shared.running = false;
} catch (const std::bad_alloc&) {
  shared_->Stop();
}

base::Time Engine::NextDeadline() const {
  // Neither a free buffer nor a released one is announced, so we look again shortly.
  constexpr base::Duration kDeviceWait = std::chrono::microseconds(2);
  const Shared& shared = *shared_;
  if (stopped()) return base::kNever;
  base::Time deadline = std::min(shared.packets.NextDeadline(), shared.throttle.NextDeadline());
  for (const auto& attachment : shared.devices) {
    deadline = std::min(deadline, attachment->granter.NextDeadline());
  }
  if (shared.sender.has_work() || !shared.due_counters.empty()) deadline = base::Time();
  const bool starved =
      std::any_of(shared.devices.begin(), shared.devices.end(),
                  [](const auto& each) { return each->device.outbox().starved(); });
  if (starved && deadline <= shared.now) return shared.now + kDeviceWait;
  return draining() ? std::min(deadline, shared.now + kDeviceWait) : deadline;
}

absl::StatusOr<Region*> Engine::OpenRegion(const RegionOptions& options) {
  return shared_->remote_access.Open(options);
}

void Engine::CloseRegion(Region& region) { shared_->remote_access.Close(region); }

void Engine::Release(Reporter& reporter) {
  if (reporter.open == 0) return;
  shared_->ledger.Release(reporter);
  shared_->transfers.Stop([&](const Inbound& transfer) { return transfer.reporter == &reporter; },
                          Error::kCanceled, Error::kAborted);
}

bool Engine::draining() const { return shared_->ledger.draining() && !stopped(); }

const Settings& Engine::settings() const { return shared_->settings(); }

Usage Engine::usage() const {
  const Shared& shared = *shared_;
  return {.peers = shared.packets.connections,
          .outbound = shared.ledger.pool().in_use(),
          .inbound = shared.transfers.size(),
          .notices = shared.notices.in_use(),
          .posted = shared.posted.in_use(),
          .unexpected_messages = shared.unexpected.messages(),
          .unexpected_bytes = shared.unexpected.bytes(),
          .copied_bytes = shared.copies.bytes_in_use()};
}

}  // namespace skua::message
