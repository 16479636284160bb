#include "cluster/node.h"

#include <algorithm>
#include <utility>

#include "cluster/cluster.h"

namespace skua::test {

namespace {

void Fill(base::MutableBytes bytes, base::Random& random) {
  for (std::byte& byte : bytes) byte = static_cast<std::byte>(random.Next());
}

// Each rail is on a network of its own.
uint32_t HostNumber(size_t node, size_t rail) {
  return static_cast<uint32_t>(0x0a000001 + node + (rail << 20U));
}

crypto::SharedKeyring RingOf(const std::vector<SecretKey>& keys) {
  return keys.empty() ? nullptr : crypto::Keyring::Make(keys).value();
}

}  // namespace

SecretKey TestKey(uint64_t number) {
  SecretKey key;
  base::Random random(number);
  Fill(key.bytes, random);
  return key;
}

KeyId IdOfTestKey(uint64_t number) { return RingOf({TestKey(number)})->first().id; }

Node::Node(Cluster& cluster, size_t index, const NodeOptions& options)
    : cluster_(cluster),
      index_(index),
      options_(options),
      address_(cluster.Host(HostNumber(index, 0), options.ipv6).WithPort(kPort)),
      log_hook_([this](LogLevel, std::string_view line) { log_.emplace_back(line); }),
      environment_{counters_, log_hook_, cluster.hosts()} {
  options_.link.host = HostNumber(index, 0);
  if (options.ipv6)
    options_.link.other_hosts.insert(options_.link.other_hosts.begin(), address_.WithPort(0));
  options_.link.tag = index;
  for (size_t rail = 1; rail <= options_.rails.size(); ++rail) {
    sim::LinkOptions& link = options_.rails[rail - 1];
    link.host = HostNumber(index, rail);
    link.tag = index;
    if (options.ipv6) link.other_hosts = {HostOfRail(rail)};
  }
  Start();
}

Address Node::HostOfRail(size_t rail) const {
  return cluster_.Host(HostNumber(index_, rail), options_.ipv6);
}

Node::~Node() {
  on_completion = nullptr;
  on_exit = nullptr;
  Kill();
}

void Node::Start() {
  if (options_.machine != 0) {
    local_host_ = cluster_.machine(options_.machine).OpenHost(local_rules_, [this] {
      cluster_.Schedule(*this, cluster_.now() + Cluster::kPollTime);
    });
  }
  engine_ = std::make_unique<message::Engine>(
      message::EngineOptions{
          .settings = options_.settings,
          .secret = {cluster_.random().Next(), cluster_.random().Next()},
          .clock = [this] { return cluster_.now(); },
          .keys = {.draw_random =
                       [this](base::MutableBytes bytes) { Fill(bytes, cluster_.random()); },
                   .first_count = options_.first_count,
                   .on_seal = cluster_.on_seal},
          .local_host = local_host_.get(),
          .first_sequence = options_.first_sequence,
          .always_general = options_.always_general,
          .features = options_.features},
      environment_);
  std::unique_ptr<sim::SimLink> link = cluster_.network().OpenLink(environment_, options_.link);
  link_ = link.get();
  device_ = &engine_->AddDevice(std::move(link), options_.machine);
  for (const sim::LinkOptions& rail : options_.rails) {
    engine_->AddRail(*device_, cluster_.network().OpenLink(environment_, rail));
  }
  queue_ = std::make_unique<message::ReceiveQueue>(engine_->matching());
  target_ = {.queue = &completions_};
  channel_ = {.queue = queue_.get(), .receives = {.queue = &completions_}};
  const Address any = (options_.ipv6 ? base::kAnyIpv6 : Address()).WithPort(kPort);
  endpoint_ = message::Endpoint::Open(*engine_, *device_, options_.any_host ? any : address_,
                                      nullptr, RingOf(options_.keys))
                  .value();
  endpoint_->OpenChannel(0, channel_);
  endpoint_->SetPeerHook([this](const PeerEvent& event) { peer_events_.push_back(event); });
  engine_->Poll(cluster_.now());
}

void Node::Kill() {
  if (!alive()) return;
  if (layer_ != nullptr) std::exchange(layer_, nullptr)->Stop();
  endpoint_.reset();
  queue_->CancelAll(channel_.receives);
  queue_.reset();
  TakeCompletions();
  if (on_exit) on_exit();
  leaked_ |= !engine_->draining() && engine_->usage() != message::Usage();
  engine_.reset();
  local_host_.reset();
  next_poll_ = close_by_ = base::kNever;
}

void Node::Close() {
  if (layer_ != nullptr) std::exchange(layer_, nullptr)->Stop();
  close_by_ = cluster_.now() + options_.settings.linger;
  Wake();
}

void Node::SetKeys(const std::vector<SecretKey>& keys) {
  options_.keys = keys;
  if (alive() && !keys.empty() && endpoint_->keys() != nullptr)
    endpoint().SetKeys(RingOf(keys)).IgnoreError();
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
  const base::Time layer_due =
      layer_ != nullptr ? layer_->AfterPoll(*engine_, cluster_.now()) : base::kNever;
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
  const base::Time deadline =
      engine_->RenewSleep() ? std::min({engine_->NextDeadline(), close_by_, layer_due}) : now;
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
