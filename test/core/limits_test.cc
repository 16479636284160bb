// What happens at each limit: memory caps, queue depths, sizes and the number of peers.

#include <malloc.h>

#include <algorithm>

#include "cluster/puppet.h"
#include "core/lab.h"
#include "message/flow/flow_control.h"

namespace skua::test {
namespace {

// Sends until the queue is full and stays full.
std::vector<const Transfer*> SendUntilStuck(Lab& lab, Node& sender, Node& receiver, size_t size) {
  std::vector<const Transfer*> sends;
  for (size_t refusals = 0; refusals < 2 && sends.size() < 20'000;) {
    const Transfer& send = lab.Send(sender, receiver, size);
    refusals = send.refused ? refusals + 1 : 0;
    if (send.refused) {
      EXPECT_EQ(send.error(), Error::kAgain);
      lab.RunFor(50ms);
    } else {
      sends.push_back(&send);
    }
  }
  return sends;
}

TEST(Caps, EndlessSendsToAPeerThatPostsNothingWaitAndArriveLaterInOrder) {
  const Settings caps = {.unexpected_bytes = 256 * kKiB, .unexpected_messages = 500};
  for (const size_t size : {size_t{0}, size_t{100}, 5 * kKiB}) {
    for (const double loss : {0.0, 0.05}) {
      Lab lab(size, {.loss = loss});
      Node& sender = lab.Add();
      Node& receiver = lab.Add({.settings = caps});
      const std::vector<const Transfer*> sends = SendUntilStuck(lab, sender, receiver, size);
      EXPECT_LE(sends.size(), caps.unexpected_messages + message::kMaxQueuedPerPeer);
      EXPECT_FALSE(lab.RunUntil(
          [&] {
            return receiver.usage().unexpected_bytes > caps.unexpected_bytes ||
                   receiver.usage().unexpected_messages > caps.unexpected_messages ||
                   lab.Total(Count::kPeersFailed) != 0;
          },
          3 * caps.peer_timeout));
      EXPECT_GT(sender.count(Count::kNotReadyReceived), 0U);
      EXPECT_TRUE(lab.Exchange(receiver, sender));
      for (const Transfer* send : sends) {
        const Transfer& received = lab.Receive(receiver, size);
        ASSERT_TRUE(lab.RunUntil([&] { return send->ended && received.ended; }));
        ASSERT_TRUE(Delivered(*send, received));
      }
    }
  }
}

TEST(Caps, TheWantedMessageArrivesFromBehindMoreBytesThanTheCap) {
  const Settings caps = {.unexpected_bytes = 128 * kKiB, .unexpected_messages = 401};
  for (const size_t size : {size_t{1000}, 20 * kKiB}) {
    Lab lab(size, {.loss = 0.02});
    Node& sender = lab.Add();
    Node& receiver = lab.Add({.settings = caps});
    std::vector<const Transfer*> sends;
    for (size_t i = 0; i < 400; ++i) sends.push_back(&lab.Send(sender, receiver, size, {.tag = i}));
    ASSERT_TRUE(lab.Exchange(sender, receiver, size));
    EXPECT_LE(receiver.usage().unexpected_bytes, caps.unexpected_bytes);
    for (size_t i = sends.size(); i-- > 0;) {
      const Transfer& received = lab.Receive(receiver, size, {.tag = i});
      ASSERT_TRUE(lab.RunUntil([&] { return sends[i]->ended && received.ended; }));
      ASSERT_TRUE(Delivered(*sends[i], received));
    }
    ASSERT_TRUE(lab.Exchange(sender, receiver));
    lab.RunFor(10ms);
    EXPECT_FALSE(sender.peers().at(0).announce_only) << "eager sends never resumed";
  }
}

TEST(Caps, AFullStoreStillTakesAMessageThatHasAReceive) {
  Lab lab;
  Node& hog = lab.Add();
  Node& polite = lab.Add();
  Node& receiver =
      lab.Add({.settings = {.unexpected_bytes = 16 * kKiB, .unexpected_messages = 50}});
  const size_t stuck = SendUntilStuck(lab, hog, receiver, 1000).size();
  lab.network().conditions() = {.loss = 0.1, .reordering = 0.3};
  for (const size_t size : {size_t{0}, 20 * kKiB, kMiB}) {
    EXPECT_TRUE(lab.Exchange(polite, receiver, size));
  }
  for (size_t i = 0; i < stuck; ++i) lab.Receive(receiver, 1000);
}

TEST(Caps, AReceiverWithNoRoomToReorderStillGetsEverythingPromptlyUnderLoss) {
  for (uint64_t seed = 1; seed <= 20 && !HasFailure(); ++seed) {
    Lab lab(seed, {.loss = 0.05});
    Node& sender = lab.Add();
    Node& receiver = lab.Add({.settings = {.unexpected_bytes = 4 * kKiB}});
    for (size_t i = 0; i < 1000; ++i) {
      lab.Receive(receiver, 1000);
      lab.Send(sender, receiver, 1000);
    }
    EXPECT_TRUE(lab.RunUntil([&] { return lab.open() == 0; }, 1s)) << lab.open();
    EXPECT_GT(receiver.count(Count::kDropReorderFull), 0U);
  }
}

TEST(Caps, AHeldUpMessageMovesAsSoonAsItsReceiveIsPosted) {
  Lab lab;
  Node& sender = lab.Add();
  Node& receiver = lab.Add({.settings = {.unexpected_messages = 10}});
  for (uint64_t tag = 0; tag <= 10; ++tag) lab.Send(sender, receiver, 64, {.tag = tag});
  lab.RunFor(1s);
  ASSERT_TRUE(sender.peers().at(0).paused);
  const base::Time start = lab.now();
  EXPECT_EQ(lab.Await(lab.Receive(receiver, 64, {.tag = 10})), Error::kNone);
  EXPECT_LT(lab.now() - start, 1ms);
  for (uint64_t tag = 0; tag < 10; ++tag) lab.Receive(receiver, 64, {.tag = tag});
}

TEST(Caps, WhatWasAcknowledgedOutlivesItsSender) {
  Lab lab;
  Node& sender = lab.Add();
  Node& receiver = lab.Add({.settings = {.idle_timeout = 1s}});
  const Transfer& stored = lab.Send(sender, receiver, 20 * kKiB);
  ASSERT_EQ(lab.Await(stored), Error::kNone);
  sender.Kill();
  ASSERT_TRUE(lab.RunUntil([&] { return receiver.usage().peers == 0; }));
  const Transfer& received = lab.Receive(receiver, 20 * kKiB);
  ASSERT_TRUE(lab.AwaitAll());
  EXPECT_TRUE(Delivered(stored, received));
}

TEST(Caps, RemoteWritesWaitWhileTheirCompletionsAreUnread) {
  Lab lab;
  Node& writer = lab.Add();
  Node& target = lab.Add();
  const Window& window = lab.Register(target, 8);
  target.on_completion = nullptr;
  message::CompletionTarget writes;
  constexpr uint64_t kWrites = message::kMaxUnreadCompletions + 1000;
  for (uint64_t i = 0; i < kWrites; ++i) {
    const message::Request request = {
        .peer = target.address(), .target = &writes, .data = i, .has_data = true, .forced = true};
    ASSERT_EQ(writer.endpoint().Write(request, window.at(0)), Error::kNone);
  }
  lab.RunFor(1s);
  EXPECT_EQ(target.completions().size(), message::kMaxUnreadCompletions);
  uint64_t next = 0;
  target.on_completion = [&](const Completion& end) { EXPECT_EQ(end.data, next++); };
  EXPECT_TRUE(lab.RunUntil([&] { return writes.open == 0; }));
  EXPECT_EQ(next, kWrites);
}

// Under a sanitizer the C library sees no heap, and only the other checks bite.
TEST(Scale, AnIdlePeerIsSmallAndHoldsNothingElse) {
  EXPECT_LE(sizeof(message::Peer), 440U);
  EXPECT_LE(sizeof(packet::Session), 152U);
  EXPECT_LE(sizeof(message::Exchange), 1216U);

  // With 6,000 and with 12,000 peers the hash tables are about as full as with 100,000.
  Lab lab;
  Node& server = lab.Add();
  const auto heap_after_more_peers = [&](uint32_t first) {
    for (uint32_t host = first; host < first + 6000; ++host) {
      Puppet puppet(lab, server, Address::FromIpv4(host, 9));
      EXPECT_TRUE(puppet.Connect());
      EXPECT_EQ(server.queue().Post({.quiet = true}), Error::kNone);
      puppet.SendRecord(wire::Lane::kRequests, {});
      const message::Request request = {
          .peer = Address::FromIpv4(host, 9), .target = &server.target(), .quiet = true};
      EXPECT_EQ(server.Submit(server.endpoint().Send(request)), Error::kNone);
      puppet.AcknowledgeAll();
    }
    lab.RunFor(5s);
    const struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
  };
  server.endpoint().SetPeerHook(nullptr);
  const size_t before = heap_after_more_peers(0x0b000000);
  EXPECT_LE(heap_after_more_peers(0x0c000000) - before, 6000 * 512U);
  const uint64_t polls = lab.polls();
  lab.RunFor(20s);
  EXPECT_LT(lab.polls() - polls, 10U) << "idle peers woke their worker";
}

// What the logs of many streams hold once each has had a record of this size acknowledged.
size_t KeptByIdleLogs(size_t record_bytes) {
  base::SizeClassPool pool;
  const base::Ring<message::Ticket> no_tickets;
  std::vector<message::RecordLog> logs(40'000);
  for (message::RecordLog& log : logs) {
    log.Extend(record_bytes, no_tickets, pool);
    log.OnRetired(no_tickets);
    log.CheckInvariants(no_tickets);
  }
  return pool.bytes_in_use();
}

TEST(Scale, IdleStreamsKeepAtMostHalfOfTheMemoryForCopies) {
  EXPECT_EQ(KeptByIdleLogs(2 * kKiB), message::kMaxCopiedBytes / 2);
}

TEST(Scale, FewIdleStreamsKeepTheBlockOfABurst) {
  EXPECT_EQ(KeptByIdleLogs(base::SizeClassPool::kLargestClass), 64 * kKiB);
}

TEST(Limits, PostedReceivesStopExactlyAtTheirs) {
  Lab lab;
  Node& node = lab.Add();
  message::ReceiveQueue queue(node.engine().matching());
  const iovec buffer{};
  size_t posted = 0;
  while (posted <= message::kMaxPosted && queue.Post({.buffers = {&buffer, 1}}) == Error::kNone) {
    ++posted;
  }
  EXPECT_EQ(posted, message::kMaxPosted);
}

TEST(Limits, ACallBeyondOneIsRefusedAtOnceAndStartsNothing) {
  Lab lab;
  Node& sender = lab.Add();
  Node& receiver = lab.Add();
  const Content operands(kMaxAtomicBytes + 8);
  const std::array<uint64_t, kMaxArguments + 1> arguments{};
  const auto refusal = [](const Transfer& one) { return one.refused ? one.error() : Error::kNone; };

  EXPECT_EQ(refusal(lab.Send(sender, receiver, 999, {.segments = kMaxSegments + 1})),
            Error::kTooManySegments);
  EXPECT_EQ(refusal(lab.Receive(receiver, 999, {.segments = kMaxSegments + 1})),
            Error::kTooManySegments);
  EXPECT_EQ(refusal(lab.Send(sender, receiver, kMaxInjectBytes + 1, {.inject = true})),
            Error::kTooLarge);
  EXPECT_EQ(refusal(lab.Apply(sender, receiver, {}, {.operands = operands})), Error::kTooLarge);
  EXPECT_NE(refusal(lab.SendActive(sender, receiver.address(), {.arguments = arguments}, 0)),
            Error::kNone);
  EXPECT_EQ(refusal(lab.Send(sender, Address(), 1)), Error::kInvalidArgument);

  char byte = 0;
  for (const size_t length : {kMaxMessageBytes, SIZE_MAX}) {
    const std::array<iovec, 2> huge = {{{&byte, length}, {&byte, 1}}};
    EXPECT_EQ(sender.endpoint().Send(
                  {.peer = receiver.address(), .buffers = huge, .target = &sender.target()}),
              Error::kTooLarge);
  }
  lab.RunFor(1ms);
  EXPECT_EQ(sender.count(Count::kMessagesSent), 0U);
  EXPECT_EQ(sender.usage().outbound, 0U);
}

TEST(Limits, SendsThatAreCanceledBehindAStuckOneLeaveNoMemoryBehind) {
  Lab lab;
  Node& sender = lab.Add();
  Node& receiver = lab.Add({.settings = {.unexpected_messages = 1}});
  for (size_t i = 0; i < 2; ++i) lab.Send(sender, receiver, 64);
  ASSERT_TRUE(lab.RunUntil([&] { return sender.peers().at(0).paused; }));
  for (size_t i = 0; i < 2000; ++i) {
    ASSERT_TRUE(sender.endpoint().Cancel(sender.target(), &lab.Send(sender, receiver, 1000)));
  }
  EXPECT_LT(sender.usage().copied_bytes, 32 * kKiB);
  for (size_t i = 0; i < 2; ++i) lab.Receive(receiver, 64);
}

TEST(Limits, TheLongestVectorsWorkOnBothSides) {
  Lab lab(1, {.loss = 0.05});
  Node& sender = lab.Add();
  Node& receiver = lab.Add();
  for (const size_t size : {size_t{10}, 20 * kKiB, kMiB}) {
    const Transfer& sent = lab.Send(sender, receiver, size, {.segments = kMaxSegments});
    const Transfer& received = lab.Receive(receiver, size, {.segments = kMaxSegments});
    ASSERT_TRUE(lab.AwaitAll());
    EXPECT_TRUE(Delivered(sent, received));
  }
}

TEST(Limits, APeerTooManyIsRefusedQuicklyOnEitherSideUntilOneLeaves) {
  Lab lab;
  Node& server = lab.Add({.settings = {.max_peers = 2}});
  Node& first = lab.Add();
  Node& late = lab.Add();
  lab.Connect(first, server);
  lab.Connect(lab.Add(), server);
  EXPECT_EQ(lab.Send(server, late, 64).error(), Error::kTooManyPeers);
  const base::Time start = lab.now();
  EXPECT_EQ(lab.Await(lab.Send(late, server, 64)), Error::kTooManyPeers);
  EXPECT_LT(lab.now() - start, 1ms);
  EXPECT_GT(server.count(Count::kDropPeerLimit), 0U);

  first.Kill();
  first.Start();
  EXPECT_TRUE(lab.Exchange(first, server)) << "a restarted peer takes its own place";
  first.Close();
  lab.RunFor(1s);
  EXPECT_TRUE(lab.Exchange(late, server));
}

}  // namespace
}  // namespace skua::test
