// Streams and priorities: each has its own order, back-pressure, fence and queue limit, and none
// skips a message.

#include <algorithm>
#include <set>

#include "cluster/isolation.h"
#include "core/lab.h"
#include "wire/packet.h"

namespace skua::test {
namespace {

constexpr std::array kPriorities = {Priority::kLow, Priority::kNormal, Priority::kHigh,
                                    Priority::kUrgent};

// A channel for each, all leading to the node's one queue.
void OpenChannels(Node& node, uint32_t count) {
  for (uint32_t id = 1; id <= count; ++id) node.endpoint().OpenChannel(id, node.channel());
}

// Until the stream is paused and its queue is full. The messages have the tag 0.
std::vector<const Transfer*> Flood(Lab& lab, Node& from, Node& to, How how) {
  std::vector<const Transfer*> sends;
  how.tag = 0;
  for (bool refused = false;;) {
    const Transfer& send = lab.Send(from, to, 100, how);
    if (std::exchange(refused, send.refused) && refused) return sends;
    refused ? lab.RunFor(20ms) : sends.push_back(&send);
  }
}

void ExpectInOrder(Lab& lab, Node& to, const std::vector<const Transfer*>& sends) {
  std::vector<const Transfer*> receives;
  for (const Transfer* send : sends)
    receives.push_back(&lab.Receive(to, send->content.size(), {.tag = 0}));
  ASSERT_TRUE(lab.AwaitAll()) << lab.Holdings();
  for (size_t i = 0; i < sends.size(); ++i) ASSERT_TRUE(Delivered(*sends[i], *receives[i]));
}

TEST(Streams, OneThatIsFloodedHoldsUpNoOther) {
  const std::array<How, 4> streams = {
      {{}, {.channel = 1}, {.channel = 2}, {.priority = Priority::kLow}}};
  for (const How& flooded : streams) {
    Lab lab(flooded.channel, Faults(0.02));
    Node& sender = lab.Add();
    Node& receiver = lab.Add({.settings = {.unexpected_messages = 100}});
    OpenChannels(receiver, 2);
    const std::vector<const Transfer*> stuck = Flood(lab, sender, receiver, flooded);
    for (How other : streams) {
      if (other.channel == flooded.channel && other.priority == flooded.priority) continue;
      other.tag = 1;
      // It is stored although the flood has taken all the common room.
      const Transfer& sent = lab.Send(sender, receiver, 2000, other);
      ASSERT_EQ(lab.Await(sent), Error::kNone);
      const Transfer& received = lab.Receive(receiver, 2000, {.tag = 1});
      ASSERT_EQ(lab.Await(received), Error::kNone);
      EXPECT_TRUE(Delivered(sent, received));
    }
    ExpectInOrder(lab, receiver, stuck);
  }
}

TEST(Streams, AFenceWaitsOnlyForItsOwn) {
  Lab lab;
  Node& sender = lab.Add();
  Node& receiver = lab.Add();
  OpenChannels(receiver, 2);
  lab.Send(sender, receiver, kMiB, {.tag = 1, .channel = 1});
  const Transfer& behind = lab.Send(sender, receiver, 8, {.channel = 1, .fence = true});
  EXPECT_EQ(lab.Await(lab.Send(sender, receiver, 8, {.channel = 2, .fence = true})), Error::kNone);
  EXPECT_EQ(lab.Await(lab.Send(sender, receiver, 8, {.fence = true})), Error::kNone);
  const Transfer& further_behind = lab.Send(sender, receiver, 8, {.channel = 1});
  lab.RunFor(5s);
  EXPECT_FALSE(behind.ended || further_behind.ended);
  lab.Receive(receiver, kMiB, {.tag = 1});
  for (size_t i = 0; i < 4; ++i) lab.Receive(receiver, 8);
  EXPECT_TRUE(lab.AwaitAll());
}

TEST(Streams, EndlessRejectionsInOneNeitherCompleteNorHoldUpAnothersOperations) {
  Lab lab(1, Faults(0.05));
  Node& sender = lab.Add();
  Node& receiver = lab.Add();
  OpenChannels(receiver, 11);
  std::vector<const Transfer*> rejected;
  for (uint32_t i = 0; i < 5000; ++i)
    rejected.push_back(&lab.Write(sender, receiver, {}, 8, {.channel = 2 + i % 10}));
  for (size_t i = 0; i < 10; ++i)
    ASSERT_EQ(lab.Await(lab.Send(sender, receiver, 8, {.channel = 1})), Error::kNone);
  for (size_t i = 0; i < 10; ++i) lab.Receive(receiver, 8);
  EXPECT_GT(lab.open(), 1000U) << "the rejections were over too soon to show anything";
  ASSERT_TRUE(lab.AwaitAll());
  for (const Transfer* send : rejected) ASSERT_EQ(send->error(), Error::kBadKey);
  EXPECT_LT(sender.count(Count::kLinkBytesSent), 5000 * 300U) << "each rejection cost a window";
}

TEST(Streams, OneWhoseChannelClosesFailsAllItHoldsAtOnce) {
  Lab lab;
  Node& sender = lab.Add();
  Node& receiver = lab.Add({.settings = {.unexpected_messages = 1}});
  OpenChannels(receiver, 1);
  const std::vector<const Transfer*> stuck = Flood(lab, sender, receiver, {.channel = 1});
  receiver.endpoint().CloseChannel(1);
  ASSERT_TRUE(lab.AwaitAll());
  EXPECT_EQ(stuck.back()->error(), Error::kUnknownChannel);
  EXPECT_EQ(receiver.count(Count::kRequestsRejected), 1U);
}

TEST(Streams, AreFreedAtRestAlsoWhileTheirPeerIsBusy) {
  Lab lab(1, {.loss = 0.05});
  Node& sender = lab.Add();
  Node& receiver = lab.Add();
  OpenChannels(receiver, 1000);
  for (int round = 0; round < 2; ++round) {
    for (uint32_t id = 1; id <= 1000; ++id) {
      lab.Receive(receiver, 8, {.tag = id});
      lab.Send(sender, receiver, 8, {.tag = id, .channel = id});
    }
    ASSERT_TRUE(lab.AwaitAll());
    EXPECT_EQ(sender.usage().streams, 1000U);
    EXPECT_EQ(receiver.usage().streams, 1000U);
    for (int i = 0; i < 40; ++i) {
      ASSERT_TRUE(round == 0 || lab.Exchange(sender, receiver));
      lab.RunFor(100ms);
    }
    EXPECT_EQ(sender.usage().streams + receiver.usage().streams, 0U);
  }
}

TEST(Streams, APeerWithoutThemGetsEverythingInOne) {
  Lab lab(1, Faults(0.05));
  Node& sender = lab.Add();
  Node& receiver = lab.Add({.features = 0});
  OpenChannels(receiver, 1);
  // The first round is queued before the handshake shows what the peer has.
  for (int round = 0; round < 2; ++round) {
    std::vector<std::pair<const Transfer*, const Transfer*>> pairs;
    for (uint32_t i = 0; i < 200; ++i) {
      const size_t size = i % 7 == 0 ? 50 * kKiB : i;
      const How how = {.tag = i % 8, .channel = i / 4 % 2, .priority = kPriorities[i % 4]};
      pairs.emplace_back(&lab.Send(sender, receiver, size, how),
                         &lab.Receive(receiver, size, {.tag = i % 8}));
    }
    ASSERT_TRUE(lab.AwaitAll());
    for (const auto& [sent, received] : pairs) ASSERT_TRUE(Delivered(*sent, *received));
    EXPECT_EQ(sender.usage().streams, 0U);
  }
}

TEST(Priorities, AreServedInOrderAndTheLowestStillMoves) {
  Lab lab;
  const NodeOptions options = {.link = {.bits_per_second = 1'000'000'000}};
  Node& sender = lab.Add(options);
  Node& receiver = lab.Add(options);
  std::array<size_t, 4> handled{};
  receiver.endpoint().SetHandler(
      1, [&](const ActiveMessage& message) { ++handled[message::RankOf(message.priority)]; });
  for (const Priority priority : kPriorities) {
    for (size_t i = 0; i < 1024; ++i)
      lab.SendActive(sender, receiver.address(), {.handler = 1}, 1000, {.priority = priority});
  }
  ASSERT_TRUE(lab.RunUntil([&] { return handled[3] == 1024; }));
  EXPECT_NEAR(handled[2], 128, 2);
  EXPECT_NEAR(handled[1], 16, 2);
  EXPECT_NEAR(handled[0], 2, 1);
}

TEST(Priorities, AHealthCheckPassesABacklogForASlowHandler) {
  for (const auto& [clients, cost] : {std::pair(size_t{1}, 750us), {4, 5us}, {100, 100us}}) {
    Lab lab;
    lab.set_checks_invariants(false);
    Node& server = lab.Add();
    std::vector<size_t> served(1 + clients);
    server.endpoint().SetHandler(1, [&, time = cost](const ActiveMessage& request) {
      server.Spend(time);
      ++served[request.from.address.ipv4() - server.address().ipv4()];
    });
    const size_t each = std::min<size_t>(1000, 10'000 / clients);
    for (size_t i = 0; i < clients; ++i) {
      Node& client = lab.Add();
      for (size_t j = 0; j < each; ++j)
        lab.SendActive(client, server.address(), {.handler = 1}, 64);
    }
    const base::Duration work = cost * clients * each;
    for (int i = 0; i < 3; ++i) {
      lab.RunFor(work / 8);
      const Transfer& check = lab.SendActive(lab.nodes()[1], server.address(), {.handler = 1}, 0,
                                             {.priority = Priority::kUrgent});
      const size_t before = lab.open();
      ASSERT_EQ(lab.Await(check), Error::kNone);
      EXPECT_LT(cost * (before - lab.open()), 12ms) << clients;
    }
    EXPECT_GT(*std::ranges::min_element(served.begin() + 1, served.end()), 0U)
        << "a client starves";
    ASSERT_TRUE(lab.AwaitAll());
    EXPECT_LT(lab.now().time_since_epoch(), work * 11 / 10) << "the server idles";
  }
}

TEST(Priorities, ASlowHandlerIsKeptBusyByOneFarClient) {
  Lab lab(1, {.delay = 1ms});
  Node& client = lab.Add();
  Node& server = lab.Add();
  server.endpoint().SetHandler(1, [&](const ActiveMessage&) { server.Spend(200us); });
  for (size_t i = 0; i < 1000; ++i) lab.SendActive(client, server.address(), {.handler = 1}, 64);
  ASSERT_TRUE(lab.AwaitAll());
  EXPECT_LT(lab.now().time_since_epoch(), 320ms) << "the handler needs 200 ms";
}

TEST(Priorities, GoFirstAmongAWorkersPeersToo) {
  Lab lab;
  const NodeOptions options = {.link = {.bits_per_second = 10'000'000'000}};
  Node& sender = lab.Add(options);
  for (size_t i = 0; i <= 100; ++i) lab.Connect(sender, lab.Add(options));
  for (size_t i = 0; i < 3000; ++i) {
    lab.Receive(lab.nodes()[1 + i % 100], 1000);
    lab.Send(sender, lab.nodes()[1 + i % 100], 1000);
  }
  const base::Time start = lab.now();
  lab.Send(sender, lab.nodes().back(), 64, {.priority = Priority::kHigh});
  ASSERT_EQ(lab.Await(lab.Receive(lab.nodes().back(), 64)), Error::kNone);
  EXPECT_LT(lab.now() - start, 100us) << "the link's own queue holds 52 us, and the backlog 2,600";
}

TEST(Priorities, OrderLongTransfersToo) {
  Lab lab;
  const NodeOptions options = {.link = {.bits_per_second = 10'000'000'000}};
  Node& reader = lab.Add(options);
  Node& owner = lab.Add(options);
  const Window& window = lab.Register(owner, kMiB);
  for (size_t i = 0; i < 20; ++i) lab.Read(reader, owner, window.at(0), kMiB);
  lab.RunFor(100us);
  const base::Time start = lab.now();
  ASSERT_EQ(lab.Await(lab.Read(reader, owner, window.at(0), kMiB, {.priority = Priority::kHigh})),
            Error::kNone);
  EXPECT_LT(lab.now() - start, 1500us) << "each read needs 900 us";
}

TEST(Priorities, TheResultsOfShortReadsHoldUpNoOtherStream) {
  for (const Priority priority : {Priority::kNormal, Priority::kUrgent}) {
    Lab lab;
    const NodeOptions options = {.link = {.bits_per_second = 1'000'000'000}};
    Node& reader = lab.Add(options);
    Node& owner = lab.Add(options);
    OpenChannels(owner, 1);
    const Window& window = lab.Register(owner, kKiB);
    for (size_t i = 0; i < 1000; ++i) lab.Read(reader, owner, window.at(0), kKiB, {.channel = 1});
    lab.RunFor(1ms);
    for (size_t i = 0; i < 2; ++i) {
      lab.Receive(reader, 8);
      ASSERT_EQ(lab.Await(lab.Send(owner, reader, 8, {.priority = priority})), Error::kNone);
      ASSERT_EQ(lab.Await(lab.Read(reader, owner, window.at(0), 8, {.priority = priority})),
                Error::kNone);
    }
    EXPECT_GT(lab.open(), 500U);
  }
}

TEST(Priorities, ThousandsOfLongMessagesUnderWayPauseNoRequest) {
  Lab lab;
  const NodeOptions options = {.settings = {.eager_bytes = kKiB},
                               .link = {.bits_per_second = 1'000'000'000}};
  Node& sender = lab.Add(options);
  Node& receiver = lab.Add(options);
  receiver.endpoint().SetHandler(1, [](const ActiveMessage&) {});
  for (size_t i = 0; i < 10'000; ++i) {
    lab.Receive(receiver, 4 * kKiB);
    while (lab.Send(sender, receiver, 4 * kKiB, {.priority = Priority::kLow}).refused)
      lab.RunFor(500us);
  }
  lab.RunFor(2ms);
  ASSERT_GT(receiver.usage().inbound, 8192U);
  EXPECT_EQ(lab.Await(lab.SendActive(sender, receiver.address(), {.handler = 1}, 0)), Error::kNone);
  EXPECT_EQ(sender.count(Count::kNotReadyReceived), 0U);
}

TEST(Priorities, KeepTheirOrderWhenAPeerWithoutStreamsComesBackWithThem) {
  Lab lab;
  Node& sender = lab.Add();
  Node& receiver = lab.Add({.settings = {.unexpected_messages = 1}, .features = 0});
  const How how = {.tag = 0, .priority = Priority::kHigh};
  std::vector<const Transfer*> sends = Flood(lab, sender, receiver, how);
  receiver.Kill();
  receiver.set_features(wire::kStreams);
  receiver.Start();
  ASSERT_TRUE(lab.RunUntil([&] { return sender.count(Count::kPeersFailed) != 0; }));
  std::erase_if(sends, [](const Transfer* send) { return send->ended; });
  ASSERT_TRUE(sender.endpoint().Cancel(sender.target(), const_cast<Transfer*>(sends.back())));
  sends.back() = &lab.Send(sender, receiver, 100, how);
  ExpectInOrder(lab, receiver, sends);
}

TEST(Priorities, EachHasItsDscpAlsoWhenResent) {
  for (const auto& [priority, dscp] : {std::pair(Priority::kLow, 8),
                                       {Priority::kNormal, 0},
                                       {Priority::kHigh, 34},
                                       {Priority::kUrgent, 46}}) {
    Lab lab(1, {.loss = 0.1});
    Node& sender = lab.Add();
    Node& receiver = lab.Add();
    std::set<int> seen;
    lab.network().SetFilter([&](const sim::Frame& frame) {
      if (frame.payload.size() > 500 &&
          base::Load<wire::Header>(frame.payload.data()).type() == wire::PacketType::kData)
        seen.insert(frame.dscp);
      return sim::Verdict();
    });
    const Window& window = lab.Register(receiver, 100 * kKiB);
    for (const size_t size : {kKiB + 1, 8 * kKiB, 100 * kKiB}) {
      lab.Write(sender, receiver, window.at(0), size, {.priority = priority});
      lab.Read(sender, receiver, window.at(0), size, {.priority = priority});
    }
    ASSERT_TRUE(lab.AwaitAll());
    EXPECT_EQ(seen, std::set{dscp});
    lab.network().SetFilter(nullptr);
  }
}

TEST(Priorities, AValueThatIsNoneIsRefused) {
  Lab lab;
  Node& sender = lab.Add();
  Node& receiver = lab.Add({.features = 0});
  lab.Connect(sender, receiver);
  for (const int value : {-2, 3, 4}) {
    EXPECT_EQ(lab.Send(sender, receiver, 8, {.priority = Priority(value)}).error(),
              Error::kInvalidArgument);
  }
}

TEST(Priorities, AnUrgentRoundTripPassesABacklog) {
  for (const UrgentPlan& plan :
       {UrgentPlan{.switch_has_priorities = false, .load_both_ways = false},
        {.load_both_ways = false, .client_speedup = 4}}) {
    const UrgentResult result = RunUrgent(plan);
    EXPECT_LE(result.p99, 3 * result.idle);
    EXPECT_GE(result.utilisation, 0.9);
    EXPECT_LT(result.resent, 0.01);
  }
}

TEST(NoGaps, ALongMessageThatDiedWithItsSenderFailsItsReceiveIfOthersFollow) {
  for (const uint32_t channel : {0, 1}) {
    Lab lab;
    Node& sender = lab.Add();
    Node& receiver = lab.Add();
    OpenChannels(receiver, 1);
    std::vector<const Transfer*> sends;
    for (const size_t size : {size_t{8}, kMiB, size_t{9}, kMiB, kMiB})
      sends.push_back(&lab.Send(sender, receiver, size, {.channel = channel}));
    lab.RunFor(1ms);
    sender.Kill();
    ASSERT_TRUE(lab.RunUntil([&] { return receiver.usage().peers == 0; }));
    EXPECT_EQ(receiver.usage().unexpected_messages, 3U) << "the stream may end before the last two";
    EXPECT_EQ(lab.Await(lab.Receive(receiver, kMiB)), Error::kNone);
    EXPECT_EQ(lab.Await(lab.Receive(receiver, kMiB)), Error::kPeerTimeout);
    const Transfer& third = lab.Receive(receiver, kMiB);
    ASSERT_EQ(lab.Await(third), Error::kNone);
    EXPECT_TRUE(Delivered(*sends[2], third));
  }
}

TEST(NoGaps, WhatIsReleasedBeforeAnInjectedMessageArrivesOrFails) {
  // With a store of one, the long message is announced and refused. With two, it never leaves.
  for (const size_t ahead : {1, 2}) {
    Lab lab;
    Node& sender = lab.Add();
    Node& receiver = lab.Add({.settings = {.unexpected_messages = 1}});
    for (size_t i = 0; i < ahead; ++i) lab.Send(sender, receiver, 1, {.inject = true});
    lab.RunFor(1ms);
    lab.Send(sender, receiver, kMiB);
    lab.RunFor(1us);
    const Transfer& small = lab.Send(sender, receiver, 100);
    const Transfer& eager = lab.Send(sender, receiver, 20 * kKiB);
    lab.Send(sender, receiver, 3, {.inject = true});
    sender.engine().Release(sender.target());
    lab.RunFor(1ms);
    for (size_t i = 0; i < ahead; ++i) ASSERT_EQ(lab.Await(lab.Receive(receiver, 1)), Error::kNone);
    EXPECT_EQ(lab.Await(lab.Receive(receiver, kMiB)), Error::kAborted);
    for (const Transfer* sent : {&small, &eager}) {
      const Transfer& received = lab.Receive(receiver, kMiB);
      ASSERT_EQ(lab.Await(received), Error::kNone);
      EXPECT_EQ(received.content, sent->content);
    }
    const Transfer& injected = lab.Receive(receiver, kMiB);
    ASSERT_EQ(lab.Await(injected), Error::kNone);
    EXPECT_EQ(injected.completion.length, 3U);
  }
}

TEST(NoGaps, AReleaseLetsNothingPassAFenceBehindWhatItGaveUp) {
  for (const base::Duration head_start : {0us, 100us}) {
    Lab lab;
    const NodeOptions options = {.link = {.bits_per_second = 1'000'000'000}};
    Node& writer = lab.Add(options);
    Node& owner = lab.Add(options);
    const Window& data = lab.Register(owner, kMiB);
    const Window& flag = lab.Register(owner, 8);
    const Content before = flag.memory;
    lab.Write(writer, owner, data.at(0), kMiB);
    lab.Write(writer, owner, flag.at(0), 8, {.fence = true});
    lab.Write(writer, owner, flag.at(0), 8, {.inject = true});
    lab.RunFor(head_start);
    writer.engine().Release(writer.target());
    lab.RunFor(1s);
    EXPECT_EQ(flag.memory, before);
  }
}

TEST(NoGaps, AReleaseCopiesLittle) {
  Lab lab;
  Node& sender = lab.Add();
  Node& receiver = lab.Add();
  for (size_t i = 0; i < 200; ++i) lab.Send(sender, receiver, 20 * kKiB);
  lab.Send(sender, receiver, 1, {.inject = true});
  sender.engine().Release(sender.target());
  EXPECT_LT(sender.usage().copied_bytes, 300 * kKiB);
  for (size_t i = 0; i < 200; ++i) {
    const Error error = lab.Await(lab.Receive(receiver, 20 * kKiB));
    ASSERT_TRUE(error == Error::kNone || error == Error::kAborted);
  }
  EXPECT_EQ(lab.Await(lab.Receive(receiver, 1)), Error::kNone);
}

// The filter runs when a burst is sent, which is after its later frames have been sealed.
TEST(LiveMemory, AReadOfARegionThatKeepsChangingNeverFailsAChecksum) {
  Lab lab;
  Node& reader = lab.Add();
  Node& owner = lab.Add();
  Window& window = lab.Register(owner, kMiB);
  lab.network().SetFilter([&](const sim::Frame&) {
    for (size_t at = 0; at < kMiB; at += kKiB)
      window.memory[at] = static_cast<std::byte>(lab.random().Next());
    return sim::Verdict();
  });
  EXPECT_EQ(lab.Await(lab.Read(reader, owner, window.at(0), kMiB)), Error::kNone);
  lab.network().SetFilter(nullptr);
  EXPECT_EQ(reader.count(Count::kDropChecksum), 0U);
}

}  // namespace

}  // namespace skua::test
