// The life of a peer: first contact, restart, parting, death, and the path between.

#include <algorithm>
#include <set>

#include "core/lab.h"

namespace skua::test {
namespace {

constexpr Settings kDefaults;

// Keeps a copy of each frame that one node sends, to replay later.
class Recording {
 public:
  Recording(Lab& lab, const Node& from) : lab_(lab), from_(from.address()) {
    lab.network().SetFilter([this](const sim::Frame& frame) {
      if (frame.source == from_) {
        frames_.emplace_back(frame.destination,
                             Content(frame.payload.begin(), frame.payload.end()));
      }
      return sim::Verdict();
    });
  }

  void Stop() { lab_.network().SetFilter(nullptr); }

  // Leaves time for an answer between one frame and the next.
  void Replay() {
    ASSERT_GE(frames_.size(), 2U);
    for (const auto& [to, payload] : frames_) {
      lab_.network().Inject(from_, to, payload);
      lab_.RunFor(50us);
    }
    lab_.RunFor(10ms);
  }

 private:
  Lab& lab_;
  Address from_;
  std::vector<std::pair<Address, Content>> frames_;
};

size_t Downs(const Node& node) {
  return std::ranges::count(node.peer_events(), false, &PeerEvent::up);
}

void Restart(Node& node) {
  node.Kill();
  node.Start();
}

void ExpectOneConnectionDespite(const sim::Verdict& mishap, unsigned packets, bool both_start) {
  Lab lab;
  Node& one = lab.Add();
  Node& other = lab.Add();
  unsigned seen = 0;
  lab.network().SetFilter([&](const sim::Frame&) {
    return seen < 6 && ((packets >> seen++) & 1U) != 0 ? mishap : sim::Verdict();
  });
  const Transfer& sent = lab.Send(one, other, 64);
  const Transfer* answer = both_start ? &lab.Send(other, one, 64) : nullptr;
  const Transfer& received = lab.Receive(other, 64);
  const Transfer* answered = both_start ? &lab.Receive(one, 64) : nullptr;
  ASSERT_TRUE(lab.AwaitAll());
  lab.RunFor(1s);
  EXPECT_TRUE(Delivered(sent, received));
  EXPECT_TRUE(!both_start || Delivered(*answer, *answered));
  for (const Node* node : {&one, &other}) {
    EXPECT_EQ(node->usage().peers, 1U);
    EXPECT_EQ(node->peer_events().size(), 1U);
  }
}

TEST(Handshake, AnyOfTheFirstSixPacketsMayBeDroppedDoubledOrSwapped) {
  for (const sim::Verdict mishap : {sim::Verdict{.copies = 0},
                                    {.copies = 2},
                                    {.delay = 1us},
                                    {.delay = 12us},
                                    {.delay = 50ms}}) {
    for (unsigned packets = 0; packets < 64 && !HasFailure(); ++packets) {
      SCOPED_TRACE(testing::Message() << "packets " << packets << ", copies " << mishap.copies
                                      << ", delay " << mishap.delay.count());
      ExpectOneConnectionDespite(mishap, packets, false);
      ExpectOneConnectionDespite(mishap, packets, true);
    }
  }
}

TEST(Handshake, FirstContactCostsOneRoundTrip) {
  Lab lab;
  Node& sender = lab.Add();
  Node& receiver = lab.Add();
  lab.Send(sender, receiver, 64);
  ASSERT_EQ(lab.Await(lab.Receive(receiver, 64)), Error::kNone);
  EXPECT_LT(lab.now().time_since_epoch(), 4 * lab.network().conditions().delay);
}

TEST(Handshake, ASendWaitsForAPeerThatStartsLate) {
  Lab lab;
  Node& sender = lab.Add();
  Node& receiver = lab.Add();
  receiver.Kill();
  const Transfer& sent = lab.Send(sender, receiver, 64);
  lab.RunFor(kDefaults.peer_timeout / 2);
  receiver.Start();
  const Transfer& received = lab.Receive(receiver, 64);
  ASSERT_TRUE(lab.AwaitAll());
  EXPECT_TRUE(Delivered(sent, received));
}

TEST(Handshake, AReplayedFirstContactRunsNothingTwiceAndResetsNothing) {
  enum class After : uint8_t { kNothing, kReceiverRestart, kSenderRestart, kEviction };
  for (const After after :
       {After::kNothing, After::kReceiverRestart, After::kSenderRestart, After::kEviction}) {
    for (const bool reconnected : {false, true}) {
      SCOPED_TRACE(testing::Message() << "case " << int(after) << ", reconnected " << reconnected);
      Lab lab;
      Node& sender = lab.Add({.settings = {.idle_timeout = 100ms}});
      Node& receiver = lab.Add({.settings = {.idle_timeout = 100ms}});
      Recording recording(lab, sender);
      ASSERT_TRUE(lab.Exchange(sender, receiver));
      lab.RunFor(1ms);
      recording.Stop();
      if (after == After::kReceiverRestart) Restart(receiver);
      if (after == After::kSenderRestart) Restart(sender);
      if (after == After::kEviction) {
        ASSERT_TRUE(
            lab.RunUntil([&] { return sender.usage().peers + receiver.usage().peers == 0; }));
      }
      const auto reconnect = [&] {
        return after == After::kReceiverRestart ? lab.Exchange(receiver, sender)
                                                : lab.Exchange(sender, receiver);
      };
      ASSERT_TRUE(!reconnected || reconnect());
      const size_t downs = Downs(sender) + Downs(receiver);
      const uint64_t received = receiver.count(Count::kMessagesReceived);
      recording.Replay();
      EXPECT_EQ(receiver.count(Count::kMessagesReceived), received);
      EXPECT_EQ(receiver.usage().unexpected_messages, 0U);
      if (reconnected) {
        EXPECT_EQ(Downs(sender) + Downs(receiver), downs);
      }
      EXPECT_TRUE(reconnect());
    }
  }
}

TEST(Restart, WhatWasSentFailsOnceAndNewMessagesArriveWhoeverSpeaksFirst) {
  for (const bool survivor_first : {true, false}) {
    Lab lab;
    Node& survivor = lab.Add();
    Node& phoenix = lab.Add();
    lab.Connect(survivor, phoenix);
    const Transfer& announced = lab.Send(survivor, phoenix, kMiB);
    lab.RunFor(1ms);
    phoenix.Kill();
    const Transfer& eager = lab.Send(survivor, phoenix, 64);
    lab.RunFor(1ms);
    phoenix.Start();
    if (!survivor_first) {
      EXPECT_TRUE(lab.Exchange(phoenix, survivor));
    }
    EXPECT_EQ(lab.Await(announced), Error::kPeerReset);
    EXPECT_EQ(lab.Await(eager), Error::kPeerReset);
    EXPECT_TRUE(lab.Exchange(survivor, phoenix, kMiB));
    EXPECT_TRUE(lab.Exchange(phoenix, survivor));
    EXPECT_EQ(Downs(survivor), 1U);
  }
}

TEST(Restart, WhatWasOnlyQueuedGoesOnTheNewConnection) {
  Lab lab;
  Node& survivor = lab.Add();
  Node& phoenix = lab.Add();
  lab.Connect(survivor, phoenix);
  Restart(phoenix);
  std::vector<const Transfer*> sends;
  for (size_t i = 0; i < 500; ++i) sends.push_back(&lab.Send(survivor, phoenix, 8 * kKiB));
  ASSERT_TRUE(lab.AwaitAll());
  const auto first_good = std::ranges::find_if(sends, &Transfer::ok);
  ASSERT_NE(first_good, sends.begin());
  ASSERT_NE(first_good, sends.end());
  for (auto send = first_good; send != sends.end(); ++send) {
    const Transfer& received = lab.Receive(phoenix, 8 * kKiB);
    ASSERT_EQ(lab.Await(received), Error::kNone);
    ASSERT_TRUE(Delivered(**send, received));
  }
}

TEST(Restart, DelayedPacketsOfTheOldRunAreNeverDelivered) {
  for (const bool sender_restarts : {true, false}) {
    Lab lab;
    // The same numbers in both runs, so that only the connection tells them apart.
    Node& sender = lab.Add({.first_sequence = 5});
    Node& receiver = lab.Add({.first_sequence = 5});
    lab.Connect(sender, receiver);
    Recording recording(lab, sender);
    lab.network().Block(sender.address(), receiver.address());
    for (size_t i = 0; i < 5; ++i) lab.Send(sender, receiver, 1000);
    lab.RunFor(1us);
    recording.Stop();
    Restart(sender_restarts ? sender : receiver);
    lab.network().Heal();
    ASSERT_TRUE(lab.AwaitAll());
    lab.Connect(sender, receiver);
    recording.Replay();
    EXPECT_EQ(receiver.usage().unexpected_messages, 0U);
    EXPECT_GT(receiver.count(Count::kDropUnknownConnection), 0U);
    EXPECT_TRUE(lab.Exchange(sender, receiver));
  }
}

TEST(Close, AReceiverWhoseLastAckIsLostLingersAndAcknowledgesAgain) {
  for (size_t lost = 1; lost <= 3; ++lost) {
    Lab lab;
    Node& sender = lab.Add();
    Node& receiver = lab.Add();
    lab.Connect(sender, receiver);
    lab.network().SetFilter([&](const sim::Frame& frame) {
      const bool drop =
          frame.source == receiver.address() && lab.network().statistics().filtered < lost;
      return sim::Verdict{.copies = drop ? 0U : 1U};
    });
    const Transfer& sent = lab.Send(sender, receiver, 64);
    const Transfer& received = lab.Receive(receiver, 64);
    ASSERT_EQ(lab.Await(received), Error::kNone);
    receiver.Close();
    ASSERT_TRUE(lab.RunUntil([&] { return sent.ended && !receiver.alive(); }));
    EXPECT_TRUE(Delivered(sent, received));
    EXPECT_EQ(lab.network().statistics().filtered, lost);
    EXPECT_LT(lab.now() - received.ended_at, kDefaults.linger / 10);
  }
}

TEST(Close, FullWindowsToEightDeadPeersCostOneLinger) {
  Lab lab;
  Node& sender = lab.Add();
  std::vector<const Transfer*> sends;
  for (size_t i = 0; i < 8; ++i) lab.Connect(sender, lab.Add());
  for (size_t i = 1; i <= 8; ++i) {
    lab.nodes()[i].Kill();
    do {
      sends.push_back(&lab.Send(sender, lab.nodes()[i], 500));
    } while (!sends.back()->refused);
    sends.pop_back();
  }
  sender.Close();
  EXPECT_TRUE(lab.RunUntil([&] { return !sender.alive(); }, kDefaults.linger + 1ms));
  for (const Transfer* send : sends) ASSERT_EQ(send->error(), Error::kCanceled);
}

TEST(Close, InjectedSendsAreDeliveredFirstAndThePeerLearnsOfIt) {
  for (uint64_t seed = 1; seed <= 50; ++seed) {
    Lab lab(seed, {.loss = 0.1});
    Node& sender = lab.Add();
    Node& receiver = lab.Add();
    std::vector<std::pair<const Transfer*, const Transfer*>> pairs;
    for (size_t i = 0; i < 20; ++i) {
      pairs.emplace_back(&lab.Send(sender, receiver, 1000, {.level = message::Level::kInject}),
                         &lab.Receive(receiver, 1000));
    }
    sender.Close();
    ASSERT_TRUE(lab.RunUntil([&] { return !sender.alive() && receiver.usage().peers == 0; }));
    for (const auto& [sent, received] : pairs) ASSERT_TRUE(Delivered(*sent, *received));
    EXPECT_EQ(receiver.peer_events().back().cause, Error::kPeerClosed);
  }
}

TEST(Death, BeforeFirstContactMidEagerOrMidRendezvousFailsEachOperationByTheDeadline) {
  for (const size_t size : {size_t{0}, 30 * kKiB, 4 * kMiB}) {
    Lab lab;
    const NodeOptions options = {
        .link = {.burst = 1, .bits_per_second = 1'000'000'000, .egress_queue_bytes = 4 * kKiB}};
    Node& survivor = lab.Add(options);
    Node& victim = lab.Add(options);
    Node& bystander = lab.Add(options);
    std::vector<const Transfer*> doomed;
    if (size != 0) {
      lab.Connect(survivor, victim);
      doomed.push_back(&lab.Receive(survivor, size));
      lab.Receive(victim, size);
      lab.Send(victim, survivor, size);
    }
    for (size_t i = 0; i < 3; ++i) doomed.push_back(&lab.Send(survivor, victim, size));
    if (size != 0) lab.RunFor(100us);
    lab.network().Partition(survivor.address(), victim.address());
    victim.Kill();
    const base::Time death = lab.now();
    EXPECT_TRUE(lab.Exchange(bystander, survivor, kMiB));
    EXPECT_TRUE(lab.Exchange(survivor, bystander, kMiB));
    EXPECT_LT(lab.now() - death, kDefaults.peer_timeout / 10) << "the dead held up the living";
    for (const Transfer* transfer : doomed) {
      EXPECT_EQ(lab.Await(*transfer), Error::kPeerTimeout) << size;
      EXPECT_GT(transfer->ended_at - death, kDefaults.peer_timeout * 0.9);
      EXPECT_LT(transfer->ended_at - death, kDefaults.peer_timeout * 1.05);
    }
    EXPECT_EQ(survivor.peer_events().back().cause, Error::kPeerTimeout);
  }
}

TEST(Death, APeerThatStallsForLessThanTheDeadlineLosesNothing) {
  Lab lab;
  Node& sender = lab.Add();
  Node& receiver = lab.Add();
  const Transfer& sent = lab.Send(sender, receiver, 4 * kMiB);
  const Transfer& received = lab.Receive(receiver, 4 * kMiB);
  lab.RunFor(100us);
  receiver.Freeze(true);
  lab.RunFor(kDefaults.peer_timeout * 8 / 10);
  ASSERT_FALSE(sent.ended);
  receiver.Freeze(false);
  ASSERT_TRUE(lab.AwaitAll());
  EXPECT_TRUE(Delivered(sent, received));
}

TEST(Death, IsNoticedInTimeByAWorkerThatPollsSeldomAndAlwaysFindsAFrame) {
  Lab lab;
  Node& slow = lab.Add();
  Node& chatty = lab.Add();
  Node& dead = lab.Add();
  lab.Connect(slow, chatty);
  lab.Connect(slow, dead);
  dead.Kill();
  const Transfer& send = lab.Send(slow, dead, 64);
  slow.Freeze(true);
  for (const base::Time end = lab.now() + Settings().peer_timeout * 3 / 2; lab.now() < end;) {
    lab.Receive(slow, 8);
    lab.Send(chatty, slow, 8);
    lab.RunFor(10ms);
    slow.engine().Poll(lab.now());
  }
  EXPECT_EQ(slow.count(Count::kPeersFailed), 1U);
  slow.Freeze(false);
  EXPECT_EQ(lab.Await(send), Error::kPeerTimeout);
}

TEST(Death, OfAPinnedPeerReachesTheHookThoughNothingIsOwed) {
  Lab lab;
  Node& watcher = lab.Add({.settings = {.idle_timeout = 1s}});
  Node& victim = lab.Add({.settings = {.idle_timeout = 1s}});
  lab.Connect(watcher, victim);
  ASSERT_TRUE(watcher.endpoint().Pin(victim.address()));
  lab.RunFor(30s);
  EXPECT_EQ(Downs(watcher), 0U);
  watcher.endpoint().Unpin(victim.address());
  ASSERT_TRUE(lab.RunUntil([&] { return watcher.usage().peers == 0; }, 3s));
  lab.Connect(watcher, victim);
  ASSERT_TRUE(watcher.endpoint().Pin(victim.address()));
  victim.Kill();
  lab.RunFor(kDefaults.peer_timeout + 500ms);
  ASSERT_EQ(Downs(watcher), 2U);
  EXPECT_EQ(watcher.peer_events().back().cause, Error::kPeerTimeout);
}

TEST(Idle, PeersPartByAgreementAndASendThatCrossesThePartingArrives) {
  const NodeOptions options = {.settings = {.idle_timeout = 10ms}};
  for (uint64_t seed = 0; seed < 120 && !HasFailure(); ++seed) {
    Lab lab(seed, {.loss = seed < 60 ? 0 : 0.2});
    Node& one = lab.Add(options);
    Node& other = lab.Add(seed % 3 == 0 ? options : NodeOptions());
    ASSERT_TRUE(lab.Exchange(one, other));
    lab.RunFor(5ms);
    const uint64_t frames = lab.network().statistics().sent;
    ASSERT_TRUE(lab.RunUntil([&] { return lab.network().statistics().sent != frames; }));
    lab.RunFor(seed % 60 / 2 * 1us);
    EXPECT_TRUE(seed % 2 == 0 ? lab.Exchange(one, other) : lab.Exchange(other, one));
    EXPECT_TRUE(lab.RunUntil([&] { return one.usage().peers + other.usage().peers == 0; }));
    EXPECT_EQ(lab.Total(Count::kPeersFailed), 0U);
  }
}

TEST(Idle, PeersRestAndPartThoughTheirLastRequestWasRejected) {
  for (const base::Duration silence : {base::Duration(2s), base::Duration(100s)}) {
    Lab lab;
    Node& sender = lab.Add();
    Node& receiver = lab.Add();
    ASSERT_EQ(lab.Await(lab.Send(sender, receiver, 64, {.channel = 9})), Error::kUnknownChannel);
    lab.RunFor(silence);
    EXPECT_EQ(receiver.usage().peers, silence < kDefaults.idle_timeout ? 1U : 0U);
    EXPECT_TRUE(lab.Exchange(sender, receiver));
  }
}

TEST(Idle, TenThousandOneShotClientsHalfOfThemVanishingLeaveNothingBehind) {
  Lab lab;
  Node& server = lab.Add({.settings = {.peer_timeout = 100ms, .idle_timeout = 100ms}});
  Node& clients = lab.Add();
  size_t most_peers = 0;
  for (uint16_t port = 10'000; port < 20'000; ++port) {
    auto client =
        *message::Endpoint::Open(clients.engine(), clients.device(), Address::FromIpv4(0, port));
    message::CompletionTarget target;
    ASSERT_EQ(client->Send({.peer = server.address(), .target = &target}), Error::kNone);
    const Transfer& received = lab.Receive(server, 0);
    ASSERT_TRUE(lab.RunUntil([&] { return received.ended && target.open == 0; }));
    while (port % 2 == 0 && !client->StepClose(lab.now())) {
      clients.engine().Flush(lab.now());
      lab.RunFor(10us);
    }
    client.reset();
    lab.RunFor(1ms);
    most_peers = std::max(most_peers, server.usage().peers);
  }
  EXPECT_LT(most_peers, 200U);
  EXPECT_TRUE(lab.RunUntil([&] { return server.usage().peers == 0; }, 1s));
}

TEST(PathMtu, FramesSettleOnASizeThatPasses) {
  struct Case {
    size_t far_end, hop, at_least;
  };
  for (const Case path : {Case{8972, 8972, 8972},
                          {1472, 8972, 1472},
                          {8972, 1472, 1472},
                          {8972, 1372, 1200},
                          {1472, 1372, 1200}}) {
    for (const double loss : {0.0, 0.05}) {
      Lab lab(path.hop, {.loss = loss, .hop_datagram_bytes = path.hop});
      Node& one = lab.Add({.link = {.max_datagram_bytes = 8972}});
      Node& other = lab.Add({.link = {.max_datagram_bytes = path.far_end}});
      for (size_t i = 0; i < 3; ++i) {
        EXPECT_TRUE(lab.Exchange(one, other, 200 * kKiB));
        EXPECT_TRUE(lab.Exchange(other, one, 200 * kKiB));
        lab.RunFor(100ms);
      }
      for (const Node* node : {&one, &other}) {
        EXPECT_GE(node->peers().at(0).frame_bytes, path.at_least);
        EXPECT_LE(node->peers().at(0).frame_bytes, std::min(path.far_end, path.hop));
      }
    }
  }
}

TEST(PathMtu, APathToAnOldPeerThatShrinksFailsInTimeWithAMessageAboutMtuAndThenWorks) {
  for (const size_t size : {8 * kKiB, kMiB}) {
    Lab lab;
    Node& sender = lab.Add({.link = {.max_datagram_bytes = 8972}});
    Node& receiver = lab.Add({.link = {.max_datagram_bytes = 8972}, .features = 0});
    ASSERT_TRUE(lab.Exchange(sender, receiver, kMiB));
    lab.network().conditions().hop_datagram_bytes = 1372;
    const base::Time start = lab.now();
    Transfer& received = lab.Receive(receiver, size);
    EXPECT_EQ(lab.Await(lab.Send(sender, receiver, size)), Error::kPathMtu);
    EXPECT_LT(lab.now() - start, kDefaults.peer_timeout * 1.05);
    ASSERT_FALSE(sender.log().empty());
    EXPECT_NE(sender.log().back().find("MTU"), std::string::npos) << sender.log().back();
    receiver.queue().Cancel(&received, receiver.target());
    EXPECT_TRUE(lab.Exchange(sender, receiver, kMiB));
    EXPECT_FALSE(received.ok());
  }
}

TEST(PathMtu, IsNotBlamedForAPathThatCameBackOnlyForAMoment) {
  Lab lab;
  Node& sender = lab.Add();
  Node& receiver = lab.Add({.features = 0});
  ASSERT_TRUE(lab.Exchange(sender, receiver, kMiB));
  lab.RunFor(1ms);
  const base::Time moment = lab.now() + kDefaults.peer_timeout * 7 / 10;
  lab.network().SetFilter([&](const sim::Frame& frame) {
    const bool open = lab.now() > moment && lab.now() < moment + 300ms;
    return sim::Verdict{.copies = open && frame.payload.size() < 1200 ? 3U : 0U};
  });
  EXPECT_EQ(lab.Await(lab.Send(sender, receiver, 8 * kKiB)), Error::kPeerTimeout);
}

TEST(PathMtu, IsNotBlamedWhenThePeerIsHeardButHearsNothing) {
  Lab lab;
  Node& sender = lab.Add();
  Node& deaf = lab.Add({.settings = {.peer_timeout = 60s}});
  ASSERT_TRUE(lab.Exchange(sender, deaf, kMiB));
  lab.network().Block(sender.address(), deaf.address());
  lab.Send(deaf, sender, 8);
  lab.Receive(sender, 8);
  EXPECT_EQ(lab.Await(lab.Send(sender, deaf, 8 * kKiB)), Error::kPeerTimeout);
}

}  // namespace
}  // namespace skua::test
