#include "core/workload/world.h"

#include <algorithm>

namespace skua::test {

World::World(uint64_t seed, bool kills, Extras extras)
    : kills_(kills), extras_(extras), lab_(seed) {
  const auto rate = [this] { return Chance(0.3) ? 0 : 0.2 * lab_.random().Fraction(); };
  lab_.network().conditions() = {.loss = rate(),
                                 .duplication = rate(),
                                 .reordering = rate(),
                                 .corruption = rate() / 2,
                                 .delay = (1 + Below(20)) * 1us,
                                 .reorder_delay = Chance(0.2) ? 5ms : 50us,
                                 .hop_datagram_bytes = Chance(0.2) ? 1200 + Below(4000) : SIZE_MAX,
                                 .switch_queue_bytes = (10 + Below(100)) * kKiB,
                                 .ecn_threshold_bytes = Below(50 * kKiB),
                                 .expedited_dscp = static_cast<uint8_t>(Chance(0.5) ? 34 : 64)};
  further_streams_ = Chance(0.3) ? 0 : lab_.random().Fraction();
  ipv6_ = Chance(0.4);
  largest_size_ = Chance(0.1) ? 150'000 : 40'000;
  if (seed % 3 == 0) UseKeys();
  for (size_t nodes = 2 + Below(kMaxNodes - 1); nodes != 0; --nodes) {
    nodes_.emplace_back(AddWithExtras(AnyOptions()));
  }
}

Node& World::AddWithExtras(NodeOptions options) {
  if (extras_.neighbours && Chance(extras_.paths ? 0.6 : 0.85)) options.machine = 1;
  if (extras_.neighbours && Chance(0.4)) options.settings.eager_bytes = 64 * kKiB;
  if (extras_.paths) AddPaths(options);
  Node& node = lab_.Add(options);
  if (extras_.neighbours) ChooseLocalRules(node);
  return node;
}

void World::AddPaths(NodeOptions& options) {
  for (size_t rails = Chance(0.2) ? 0 : 1 + Below(2); rails != 0; --rails) {
    options.rails.push_back(AnyOptions().link);
  }
  const auto any_paths = [this] { return Chance(0.5) ? 1 : 2 + Below(link::kMaxPaths - 1); };
  options.link.paths = any_paths();
  for (sim::LinkOptions& rail : options.rails) rail.paths = any_paths();
}

void World::ChooseLocalRules(Node& node) {
  const double failures = Chance(0.6) ? 0 : lab_.random().Fraction();
  const link::Attempt failure = Chance(0.3) ? link::Attempt::kRefused : link::Attempt::kLater;
  sim::LocalRules& rules = node.local_rules();
  rules.before_read = [this, &rules, failures, failure] {
    rules.reads = Chance(failures) ? failure : link::Attempt::kDone;
  };
  if (Chance(0.05)) rules.lines = link::Attempt::kRefused;
}

// Connections soon take their next key, and for some that is where the count on the wire wraps.
void World::UseKeys() {
  lab_.UseKeys({TestKey(1), TestKey(2)},
               (Chance(0.5) ? 1 : 256) * wire::kPacketsPerKey - 1 - Below(200));
  if (Chance(0.5)) return;  // With a witness, no packet is sealed the short way.
  lab_.on_seal = [this](const SecretKey& key, uint64_t count) {
    EXPECT_TRUE(nonces_.emplace(base::Load<uint64_t>(key.bytes.data()), count).second)
        << "a key and nonce were used twice";
  };
}

NodeOptions World::AnyOptions() {
  NodeOptions options;
  options.settings.coalesce = Chance(0.8);
  if (Chance(0.7)) options.settings.eager_bytes = Below(12 * kKiB);
  if (Chance(0.3)) options.settings.unexpected_bytes = Below(32 * kKiB);
  if (Chance(0.3)) options.settings.unexpected_messages = 1 + Below(8);
  if (Chance(0.3)) options.settings.idle_timeout = 1ms;
  if (Chance(0.3)) options.link.max_datagram_bytes = 1200 + Below(8000);
  if (Chance(0.2)) options.link.max_buffers = 1 + Below(8);
  if (Chance(0.2)) options.link.burst = 1 + Below(4);
  if (Chance(0.2)) options.link.bits_per_second = 1'000'000'000;
  if (Chance(0.3)) options.link.receive_capacity_bytes = (4 + Below(32)) * kKiB;
  if (!kills_ && Chance(0.2)) options.link.hold_time = Below(200) * 1us;
  if (Chance(0.3)) options.first_sequence = UINT32_MAX - Below(50);
  options.always_general = Chance(0.25);
  if (Chance(0.2)) options.features = 0;
  if (Chance(0.3)) options.settings.keepalive = Below(2) * 500ms;
  options.ipv6 = ipv6_;
  options.any_host = Chance(0.5);
  return options;
}

Node& World::AnyPeerOf(Node& node) {
  const size_t nodes = nodes_.size();
  return Chance(0.05) ? node : lab_.nodes()[(node.index() + 1 + Below(nodes - 1)) % nodes];
}

Node& World::NodeAt(Address address) {
  return *std::ranges::find(lab_.nodes(), address, &Node::address);
}

size_t World::AnySize() {
  const std::array<size_t, 8> limits = {16, 100, 100, 1500, 1500, 5000, 12'000, largest_size_};
  return Below(limits[Below(limits.size())]);
}

How World::AnyFlags(Node& from, size_t size) {
  return {.segments = Chance(0.8) ? 1 : 1 + Below(8),
          .channel = Chance(further_streams_) ? static_cast<uint32_t>(Below(kChannels)) : 0,
          .priority = Chance(further_streams_) ? Priority(int(Below(4)) - 1) : Priority::kNormal,
          .level = Chance(0.8) ? message::Level::kTransmit : message::Level(Below(3)),
          .inject = size <= kMaxInjectBytes && Chance(0.2),
          .more = Chance(0.2),
          .fence = Chance(0.03),
          .target = &groups_[from.index()][Below(2)].target};
}

World::Group& World::GroupOf(const Attempt& attempt) {
  auto& groups = groups_[attempt.from->index()];
  return groups[attempt.target == &groups[0].target ? 0 : 1];
}

Attempt& World::Track(Node& from, Node& to, const How& how, Transfer& transfer) {
  Attempt& attempt =
      attempts_.emplace_back(Attempt{.transfer = &transfer,
                                     .from = &from,
                                     .to = &to,
                                     .never_sent = transfer.refused,
                                     .ends_early = how.level == message::Level::kInject,
                                     .quiet = how.quiet,
                                     .stream = {how.channel, how.priority},
                                     .target = how.target});
  if (transfer.refused) return attempt;
  GroupOf(attempt).attempts.push_back(&attempt);
  if (Chance(0.03)) Cancel(attempt);
  return attempt;
}

bool World::Cancel(Attempt& attempt) {
  if (attempt.transfer->ended || attempt.withdrawn) return false;
  const bool canceled = attempt.from->endpoint().Cancel(*attempt.target, attempt.transfer);
  attempt.never_sent |= canceled;
  return canceled;
}

void World::Trigger(Node& node, std::function<void()> action) {
  Group& group = groups_[node.index()][Below(2)];
  const uint64_t threshold = group.counter->successes() + group.counter->errors() + Below(5);
  group.thresholds.insert(threshold);
  node.engine();  // Which arranges a poll: the trigger may be due already.
  group.counter->When(threshold, {.action = [&group, threshold, action](bool canceled) {
                        if (canceled) return;
                        EXPECT_GE(group.counter->successes() + group.counter->errors(), threshold);
                        EXPECT_EQ(group.thresholds.extract(group.thresholds.begin()).value(),
                                  threshold);
                        action();
                      }});
}

void World::Release(Node& node) {
  // The lab overwrites the buffer of an ended operation, and does not wait for Engine::draining.
  if (node.options().link.hold_time != 0us) return;
  Group& group = groups_[node.index()][Below(2)];
  for (Attempt* attempt : group.attempts) attempt->withdrawn |= !attempt->transfer->ended;
  node.engine().Release(group.target);
  EXPECT_EQ(group.target.open, 0U);
}

void World::OnStart(Node& node) {
  const base::Bytes all_memory(reinterpret_cast<const std::byte*>(1), PTRDIFF_MAX);
  EXPECT_TRUE(node.link().RegisterMemory(all_memory).ok());
  for (uint32_t id = 1; id < kChannels; ++id) node.endpoint().OpenChannel(id, node.channel());
  for (Group& group : groups_[node.index()]) {
    group.counter = std::make_unique<message::Counter>(node.engine().triggers());
    group.target = {.queue = &node.completions(), .counter = group.counter.get()};
  }
}

void World::OnExit(Node& node) {
  CollectQuietEnds();
  CheckCounters(node);
  for (Group& group : groups_[node.index()]) {
    for (Attempt* attempt : group.attempts) {
      attempt->withdrawn |= attempt->transfer->error() == Error::kCanceled;
    }
    group = {};
  }
}

bool World::HasOpenOperations() const {
  return std::ranges::any_of(groups_, [](const auto& groups) {
    return groups[0].target.open + groups[1].target.open != 0;
  });
}

void World::CollectQuietEnds() {
  for (Node& node : nodes_) {
    for (Group& group : groups_[node.index()]) {
      if (group.target.open != 0 || !node.completions().empty()) continue;
      for (Attempt* attempt : group.attempts) {
        if (attempt->quiet && !attempt->transfer->ended) lab_.EndQuietly(*attempt->transfer);
      }
    }
  }
}

bool World::Excuses(Error error, const Node& one, const Node& other) const {
  if (!Disturbed(one, other)) return false;
  if (error == Error::kPathMtu) return IsOld(one) || IsOld(other);
  return error == Error::kPeerTimeout || error == Error::kPeerReset || error == Error::kPeerClosed;
}

testing::AssertionResult World::EndedAs(const Attempt& attempt, Error expected) const {
  const Error error = attempt.transfer->error();
  const bool excused = (attempt.withdrawn && error == Error::kCanceled) ||
                       Excuses(error, *attempt.from, *attempt.to);
  if (attempt.never_sent && !attempt.transfer->refused) expected = Error::kCanceled;
  if (attempt.transfer->ended && (error == expected || excused)) return testing::AssertionSuccess();
  return testing::AssertionFailure()
         << "operation " << int(attempt.transfer->completion.operation) << " from "
         << attempt.from->index() << " to " << attempt.to->index() << " ended with '"
         << (attempt.transfer->ended ? Describe(error) : "nothing") << "', not '"
         << Describe(expected) << "'";
}

bool World::Confirmed(const Attempt& attempt) const {
  return attempt.transfer->ok() && !(attempt.ends_early && Disturbed(*attempt.from, *attempt.to));
}

void World::CancelTriggers(Node& node) {
  for (Group& group : groups_[node.index()]) {
    const uint64_t count = group.counter->successes() + group.counter->errors();
    EXPECT_TRUE(group.thresholds.empty() || *group.thresholds.begin() > count)
        << "a trigger never fired";
    EXPECT_EQ(group.counter->CancelTriggers(nullptr), group.thresholds.size());
  }
}

void World::CheckCounters(const Node& node) const {
  for (const Group& group : groups_[node.index()]) {
    const auto successes = static_cast<uint64_t>(
        std::ranges::count_if(group.attempts, [](auto* one) { return one->transfer->ok(); }));
    EXPECT_EQ(group.target.open, 0U);
    EXPECT_EQ(group.counter->successes(), successes);
    EXPECT_EQ(group.counter->errors(), group.attempts.size() - successes);
  }
}

}  // namespace skua::test
