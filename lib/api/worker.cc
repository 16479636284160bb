#include <skua/worker.h>

#include <algorithm>
#include <utility>

#include "api/state.h"
#include "inspect/readings.h"
#include "worker/shards.h"

namespace skua {

Region::Region(std::unique_ptr<State> state) : state_(std::move(state)) {}
Region::Region(Region&&) noexcept = default;
Region& Region::operator=(Region&& other) noexcept {
  AbandonIfInherited(state_);
  state_ = std::move(other.state_);
  return *this;
}
Region::~Region() { AbandonIfInherited(state_); }

uint64_t Region::key() const { return state_->region.key; }

absl::StatusOr<Worker> Worker::Open(const WorkerOptions& options) {
  auto core = worker::Core::Open(options.device, options.settings, options.log);
  if (!core.ok()) return core.status();
  auto state = std::make_unique<State>();
  state->core = *std::move(core);
  return Worker(std::move(state));
}

base::Duration Worker::State::UntilExtrasAreDue() const {
  const base::Time due =
      made_extras != nullptr ? made_extras->reactor.PrepareSleep() : base::kNever;
  return due == base::kNever ? base::Duration::max()
                             : std::max(due - core->Now(), base::Duration());
}

Worker::Worker(std::unique_ptr<State> state) : state_(std::move(state)) {}
Worker::Worker(Worker&&) noexcept = default;
Worker& Worker::operator=(Worker&& other) noexcept {
  AbandonIfInherited(state_);
  state_ = std::move(other.state_);
  return *this;
}
Worker::~Worker() { AbandonIfInherited(state_); }

absl::StatusOr<Endpoint> Worker::OpenEndpoint(const EndpointOptions& options) {
  crypto::SharedKeyring keys;
  if (options.keys) {
    absl::StatusOr<crypto::SharedKeyring> made = KeyringOf(*options.keys);
    if (!made.ok()) return made.status();
    keys = *std::move(made);
  }
  auto endpoint =
      options.shard.count == 0 && options.shard.index == 0
          ? state_->core->OpenEndpoint(options.address, options.device, nullptr, keys)
          : worker::OpenShard(*state_->core, options.address, options.device, options.shard, keys);
  if (!endpoint.ok()) return endpoint.status();
  return Endpoint(std::make_unique<Endpoint::State>(*state_, *std::move(endpoint)));
}

absl::StatusOr<Region> Worker::Register(std::span<std::byte> memory, Access access) {
  const absl::StatusOr<message::Region*> region = state_->core->engine().OpenRegion(
      {.memory = memory.data(), .size = memory.size(), .access = access});
  if (!region.ok()) return region.status();
  return Region(std::make_unique<Region::State>(*state_->core, **region));
}

size_t Worker::Poll(size_t budget) {
  worker::Core& core = *state_->core;
  size_t work = core.Poll(budget);
  if (SKUA_UNLIKELY(state_->made_extras != nullptr)) work = state_->made_extras->AfterPoll(work);
  core.engine().RethrowFromCallbacks();
  if (state_->thrown) [[unlikely]] {
    std::rethrow_exception(std::exchange(state_->thrown, nullptr));
  }
  return work;
}

size_t Worker::TakeCompletions(std::span<Completion> completions) {
  message::CompletionQueue& queue = state_->completions;
  if (queue.empty()) return 0;
  const size_t count = std::min(completions.size(), queue.size());
  for (size_t i = 0; i < count; ++i) completions[i] = queue.entries()[i];
  queue.Pop(count);
  return SKUA_LIKELY(state_->made_extras == nullptr)
             ? count
             : state_->made_extras->Restore(completions.first(count));
}

std::string Worker::Explain(Address peer, Error error) const {
  return state_->core->engine().Explain(peer, error);
}

void Worker::Flush() { state_->core->Flush(); }

int Worker::descriptor() const { return state_->core->descriptor(); }

std::chrono::nanoseconds Worker::PrepareSleep() {
  const std::chrono::nanoseconds longest =
      std::min(state_->core->PrepareSleep(), state_->UntilExtrasAreDue());
  return state_->completions.empty() ? longest : std::chrono::nanoseconds::zero();
}

void Worker::Sleep(std::chrono::nanoseconds timeout) {
  timeout = std::min(timeout, state_->UntilExtrasAreDue());
  if (state_->completions.empty()) state_->core->Sleep(timeout);
}

void Worker::SetReportHook(ReportHook hook) { state_->core->SetReportHook(std::move(hook)); }

WorkerReport Worker::Report(size_t max_peers) const { return state_->core->Report(max_peers); }

std::vector<Reading> Worker::Statistics() const {
  return inspect::ReadingsOf(state_->core->counters());
}

}  // namespace skua
