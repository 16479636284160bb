#include "core/workload/nuisances.h"

namespace skua::test {

Nuisances::Nuisances(World& world) : world_(world), inboxes_(world.nodes().size()) {
  for (size_t count = world.Chance(0.5) ? 1 + world.Below(3) : 0; count != 0; --count) {
    Node& node = world.AddWithExtras({.settings = {.unexpected_bytes = world.Below(64 * kKiB),
                                                   .unexpected_messages = 1 + world.Below(20)},
                                      .features = world.Chance(0.8) ? wire::kOfferedFeatures : 0,
                                      .ipv6 = world.ipv6()});
    const auto kind = static_cast<Kind>(world.Below(4));
    if (kind == Kind::kRarePoller) node.PollEvery((1 + world.Below(20)) * 1ms);
    nuisances_.emplace_back(&node, kind);
    inboxes_.emplace_back();
    OnStart(node);
    node.on_exit = [this, &node] { OnExit(node); };
  }
}

void Nuisances::OnStart(Node& node) {
  Inbox& inbox = inboxes_[node.index()];
  inbox.queue = std::make_unique<message::ReceiveQueue>(node.engine().matching());
  inbox.channel = {.queue = inbox.queue.get()};
  node.endpoint().OpenChannel(kChannel, inbox.channel);
}

void Nuisances::OnExit(Node& node) { inboxes_[node.index()].queue.reset(); }

void Nuisances::Send(Node& from, Node& to) {
  for (size_t count = world_.Below(20); count != 0; --count) {
    // Not from where receives write, since a link may hold it.
    static const std::vector<std::byte> kZeros(100 * kKiB);
    const iovec buffer = {const_cast<std::byte*>(kZeros.data()),
                          world_.Below(world_.Chance(0.9) ? 2000 : kZeros.size())};
    static_cast<void>(
        from.Submit(from.Begin(message::Draft::Message({.peer = to.address(),
                                                        .buffers = {&buffer, 1},
                                                        .target = &inboxes_[from.index()].target,
                                                        .channel = kChannel}))));
  }
}

void Nuisances::Consume(Node& node, size_t messages) {
  if (!node.alive()) return;
  const iovec buffer = {bytes_.data(), bytes_.size()};
  message::ReceiveQueue& queue = *inboxes_[node.index()].queue;
  node.engine();  // Which arranges a poll.
  for (; messages != 0 && queue.Peek({}, {}, nullptr); --messages) {
    EXPECT_EQ(node.Submit(queue.Post({.buffers = {&buffer, 1}})), Error::kNone);
  }
}

void Nuisances::Act() {
  if (nuisances_.empty() || !world_.Chance(0.15)) return;
  const auto [nuisance, kind] = nuisances_[world_.Below(nuisances_.size())];
  Node& node = world_.AnyNode();
  if (!node.alive()) return;
  Send(node, *nuisance);
  if (nuisance->alive()) Send(*nuisance, node);
  if (kind == Kind::kDying && world_.Chance(0.3)) nuisance->Kill();
  if (kind == Kind::kHoarder) return;
  for (Node* consumer : {&node, nuisance}) Consume(*consumer, kind == Kind::kSlowConsumer ? 2 : 50);
}

void Nuisances::CheckHealthyPairsProgress() {
  Lab& lab = world_.lab();
  for (Node& from : world_.nodes()) {
    Node& to = world_.AnyPeerOf(from);
    // This may find out that the connection is stale, and waits out any back-off.
    static_cast<void>(lab.Await(lab.Write(from, to, {}, 1)));
    const base::Time start = lab.now();
    const size_t size = world_.AnySize();
    message::ReceiveQueue& queue = to.queue();
    const Transfer& sent = lab.Send(from, to, size);
    EXPECT_TRUE(lab.RunUntil([&] { return queue.Peek({}, {}, nullptr).has_value(); }, 1s))
        << "no room was left to store a message";
    const Transfer& received = lab.Receive(to, size);
    ASSERT_TRUE(lab.RunUntil([&] { return sent.ended && received.ended; }));
    EXPECT_TRUE(Delivered(sent, received));
    EXPECT_LT(lab.now() - start, 1s);
  }
}

void Nuisances::Drain() {
  for (const auto& [nuisance, kind] : nuisances_) nuisance->PollEvery({});
  for (Node& node : world_.lab().nodes()) Consume(node, SIZE_MAX);
}

}  // namespace skua::test
