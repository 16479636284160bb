#include "cluster/node.h"

#include <algorithm>
#include <utility>

#include "cluster/cluster.h"

namespace skua::test {

Node::Node(Cluster& cluster, size_t index, const NodeOptions& options)
    : cluster_(cluster),
      index_(index),
      options_(options),
      address_(Address::FromIpv4(0x0a000001 + static_cast<uint32_t>(index), kPort)),
      log_hook_([this](LogLevel, std::string_view line) { log_.emplace_back(line); }),
      environment_{counters_, log_hook_} {
  options_.link.host = address_.ipv4();
  options_.link.tag = index;
  Start();
}

Node::~Node() {
  on_completion = nullptr;
  on_exit = nullptr;
  Kill();
}

void Node::Start() {
  engine_ = std::make_unique<message::Engine>(
      message::EngineOptions{.settings = options_.settings,
                             .secret = {cluster_.random().Next(), cluster_.random().Next()},
                             .clock = [this] { return cluster_.now(); },
                             .first_sequence = options_.first_sequence,
                             .always_general = options_.always_general,
                             .features = options_.features},
      environment_);
  std::unique_ptr<sim::SimLink> link = cluster_.network().OpenLink(environment_, options_.link);
  link_ = link.get();
  device_ = &engine_->AddDevice(std::move(link));
  queue_ = std::make_unique<message::ReceiveQueue>(engine_->matching());
  target_ = {.queue = &completions_};
  channel_ = {.queue = queue_.get(), .receives = {.queue = &completions_}};
  endpoint_ = message::Endpoint::Open(*engine_, *device_, address_).value();
  endpoint_->OpenChannel(0, channel_);
  endpoint_->SetPeerHook([this](const PeerEvent& event) { peer_events_.push_back(event); });
  engine_->Poll(cluster_.now());
}

void Node::Kill() {
  if (!alive()) return;
  endpoint_.reset();
  queue_->CancelAll(channel_.receives);
  queue_.reset();
  TakeCompletions();
  if (on_exit) on_exit();
  leaked_ |= !engine_->draining() && engine_->usage() != message::Usage();
  engine_.reset();
  next_poll_ = close_by_ = base::kNever;
}

void Node::Close() {
  close_by_ = cluster_.now() + options_.settings.linger;
  Wake();
}

void Node::Spend(base::Duration time) { cluster_.network().AdvanceTo(cluster_.now() + time); }

void Node::Freeze(bool frozen) {
  frozen_ = frozen;
  Wake();
}

bool Node::TryBegin(const message::Draft& draft) {
  base::FixedClock clock{cluster_.now()};
  return endpoint().TryStart(draft, clock);
}

Error Node::Submit(Error result) {
  if (engine_->urgent()) engine_->Transmit(cluster_.now());
  CheckInvariants();
  return result;
}

void Node::Wake() {
  if (!polling_) cluster_.Schedule(*this, cluster_.now());
}

void Node::Poll() {
  if (!alive() || frozen_) return;
  base::Time now = cluster_.now();
  if (now < last_poll_ + poll_gap_) return cluster_.Schedule(*this, last_poll_ + poll_gap_);
  last_poll_ = now;
  polling_ = true;
  engine_->Poll(now);
  now = cluster_.now();
  TakeCompletions();
  const bool closed = close_by_ != base::kNever && (endpoint_->StepClose(now) || now >= close_by_);
  if (engine_->urgent()) engine_->Transmit(now);
  polling_ = false;
  CheckInvariants();
  if (closed) {
    engine_->Flush(now);
    Kill();
    return;
  }
  const base::Time deadline = std::min(engine_->NextDeadline(), close_by_);
  cluster_.Schedule(*this, std::max(deadline, now + Cluster::kPollTime));
}

// A check walks all that the engine holds, so one that holds very much is checked less often.
void Node::CheckInvariants() {
  constexpr size_t kAlwaysChecked = 256;
  if (!cluster_.checks_invariants() || (checks_to_skip_ != 0 && checks_to_skip_-- != 0)) return;
  engine_->CheckInvariants();
  endpoint_->CheckInvariants();
  target_.CheckInvariants();
  const message::Usage held = usage();
  const size_t items = held.peers + held.outbound + held.inbound + held.notices + held.posted +
                       held.unexpected_messages;
  checks_to_skip_ = items > kAlwaysChecked ? items / 16 : 0;
}

void Node::TakeCompletions() {
  while (on_completion && !completions_.empty()) {
    const Completion completion = completions_.front();
    completions_.Pop();
    on_completion(completion);
  }
}

}  // namespace skua::test
