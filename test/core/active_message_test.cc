// Handlers, replies and pulls, and the counters and triggers that chain operations.

#include <algorithm>

#include "core/lab.h"
#include "message/completion/counter.h"

namespace skua::test {
namespace {

constexpr uint16_t kAsk = 1;
constexpr uint16_t kAnswer = 2;

class ActiveMessages : public testing::Test {
 protected:
  Transfer& Ask(Node& from, Node& to, uint64_t argument, size_t size) {
    return lab.SendActive(from, to.address(), {.handler = kAsk, .arguments = {&argument, 1}}, size);
  }

  Transfer& Answer(Node& from, const Requester& to, uint64_t argument, size_t size) {
    return lab.SendActive(
        from, to.address,
        {.handler = kAnswer, .arguments = {&argument, 1}, .reply_to = to.connection}, size);
  }

  Lab lab{1, Faults(0.1)};
  Node& client = lab.Add();
  Node& server = lab.Add();
};

TEST_F(ActiveMessages, HandlersRunOnceInSendOrderWithTheirArgumentsAndPayload) {
  std::vector<const Transfer*> sends;
  size_t handled = 0;
  server.endpoint().SetHandler(kAsk, [&](const ActiveMessage& message) {
    EXPECT_EQ(message.from.address, client.address());
    EXPECT_EQ(message.arguments.size(), handled % (kMaxArguments + 1));
    EXPECT_EQ(std::ranges::count(message.arguments, handled), std::ssize(message.arguments));
    EXPECT_EQ(message.pending, 0U);
    EXPECT_TRUE(std::ranges::equal(message.payload, sends.at(handled++)->content));
  });
  for (size_t i = 0; i <= kInlinePayloadBytes; ++i) {
    const std::vector<uint64_t> arguments(i % (kMaxArguments + 1), i);
    sends.push_back(&lab.SendActive(client, server.address(), {kAsk, arguments}, i));
    lab.RunFor(2us);
  }
  ASSERT_TRUE(lab.AwaitAll());
  EXPECT_EQ(handled, sends.size());
}

TEST_F(ActiveMessages, ALargePayloadComesHeaderFirstAndIsPulledLaterInAnyOrder) {
  std::vector<uint64_t> pending;
  server.endpoint().SetHandler(kAsk, [&](const ActiveMessage& message) {
    EXPECT_EQ(message.length, 100 * kKiB);
    EXPECT_TRUE(message.payload.empty());
    pending.push_back(message.pending);
  });
  const std::array sends = {&Ask(client, server, 0, 100 * kKiB),
                            &Ask(client, server, 1, 100 * kKiB),
                            &Ask(client, server, 2, 100 * kKiB)};
  lab.RunFor(30s);
  ASSERT_EQ(pending.size(), 3U);
  EXPECT_EQ(lab.open(), 3U);
  const Transfer& whole = lab.Pull(server, pending[2], 100 * kKiB);
  const Transfer& part = lab.Pull(server, pending[1], 10);
  lab.Pull(server, pending[0], 0);
  EXPECT_EQ(lab.Pull(server, pending[2], 10).error(), Error::kNoMessage);
  ASSERT_TRUE(lab.AwaitAll());
  EXPECT_TRUE(Delivered(*sends[2], whole));
  EXPECT_EQ(part.error(), Error::kTruncated);
  EXPECT_TRUE(sends[0]->ok() && sends[1]->ok());
}

TEST_F(ActiveMessages, PeersThatFloodEachOtherWithRequestsGetEveryReplyInOrder) {
  constexpr uint64_t kRequests = 5000;
  std::array<uint64_t, 2> asked{};
  std::array<uint64_t, 2> answered{};
  for (Node* node : {&client, &server}) {
    node->endpoint().SetHandler(kAsk, [&, node](const ActiveMessage& message) {
      EXPECT_FALSE(Answer(*node, message.from, message.arguments[0], 1000).refused);
    });
    node->endpoint().SetHandler(kAnswer, [&, node](const ActiveMessage& message) {
      EXPECT_EQ(message.arguments[0], answered[node->index()]++);
    });
  }
  while (std::min(answered[0], answered[1]) < kRequests && lab.now().time_since_epoch() < 10s) {
    while (asked[0] < kRequests && !Ask(client, server, asked[0], 8).refused) ++asked[0];
    while (asked[1] < kRequests && !Ask(server, client, asked[1], 8).refused) ++asked[1];
    lab.RunFor(200us);
  }
  EXPECT_EQ(answered, (std::array{kRequests, kRequests}));
}

TEST_F(ActiveMessages, AReplyPassesRequestsThatAreHeldUp) {
  Node& full = lab.Add({.settings = {.unexpected_messages = 2}});
  bool answered = false;
  full.endpoint().SetHandler(kAnswer, [&](const ActiveMessage&) { answered = true; });
  server.endpoint().SetHandler(kAsk, [&](auto& message) { Answer(server, message.from, 0, 8); });
  for (size_t i = 0; i < 5; ++i) lab.Send(server, full, 8);
  lab.RunFor(100ms);
  ASSERT_TRUE(server.peers().at(0).paused);
  Ask(full, server, 0, 8);
  EXPECT_TRUE(lab.RunUntil([&] { return answered; }));
  for (size_t i = 0; i < 5; ++i) lab.Receive(full, 8);
}

TEST_F(ActiveMessages, AnUnknownHandlerIsAnErrorAtTheSenderAndItsNeighboursRunOnce) {
  std::vector<uint64_t> seen;
  server.endpoint().SetHandler(kAsk, [&](auto& message) { seen.push_back(message.arguments[0]); });
  std::vector<uint64_t> expected;
  std::vector<const Transfer*> unknown;
  for (uint64_t i = 0; i < 30; ++i) {
    Ask(client, server, expected.emplace_back(i), 8);
    unknown.push_back(&lab.SendActive(client, server.address(), {.handler = 99}, i * i * i));
  }
  ASSERT_TRUE(lab.AwaitAll());
  EXPECT_EQ(seen, expected);
  for (const Transfer* send : unknown) EXPECT_EQ(send->error(), Error::kUnknownHandler);
}

TEST_F(ActiveMessages, AReplyToAnUnknownHandlerIsAnErrorAtItsSender) {
  std::vector<const Transfer*> replies;
  server.endpoint().SetHandler(kAsk, [&](const ActiveMessage& message) {
    replies.push_back(&Answer(server, message.from, 0, message.arguments[0]));
  });
  Ask(client, server, 8, 0);
  Ask(client, server, 100 * kKiB, 0);
  ASSERT_TRUE(lab.AwaitAll());
  ASSERT_EQ(replies.size(), 2U);
  for (const Transfer* reply : replies) EXPECT_EQ(reply->error(), Error::kUnknownHandler);
}

TEST_F(ActiveMessages, NeitherAReplyNorAPullReachesTheNextRunOfARequester) {
  ActiveMessage request;
  server.endpoint().SetHandler(kAsk, [&](const ActiveMessage& message) { request = message; });
  Ask(client, server, 0, 100 * kKiB);
  ASSERT_TRUE(lab.RunUntil([&] { return request.pending != 0; }));
  client.Kill();
  client.Start();
  client.endpoint().SetHandler(kAnswer, [](auto&) { ADD_FAILURE() << "a reply to the old run"; });
  ASSERT_TRUE(lab.Exchange(client, server));
  EXPECT_EQ(lab.Await(Answer(server, request.from, 0, 8)), Error::kPeerReset);
  EXPECT_EQ(lab.Pull(server, request.pending, 100 * kKiB).error(), Error::kNoMessage);
}

TEST(Counters, TriggersFireInThresholdOrderAndMayChainOperations) {
  Lab lab(1, Faults(0.1));
  Node& sender = lab.Add();
  Node& receiver = lab.Add();
  message::Counter counter(sender.engine().triggers());
  message::CompletionTarget target = {.queue = &sender.completions(), .counter = &counter};
  std::vector<uint64_t> fired;
  for (const uint64_t threshold : {3, 1, 2, 9}) {
    counter.When(threshold, {.action =
                                 [&, threshold](bool canceled) {
                                   if (canceled) return;
                                   EXPECT_EQ(counter.successes() + counter.errors(), threshold);
                                   fired.push_back(threshold);
                                   lab.Send(sender, receiver, 8, {.target = &target});
                                 },
                             .owner = &lab});
  }
  lab.Send(sender, receiver, 8, {.channel = 5, .target = &target});
  for (size_t i = 0; i < 3; ++i) lab.Receive(receiver, 8);
  ASSERT_TRUE(lab.AwaitAll());
  EXPECT_EQ(fired, (std::vector<uint64_t>{1, 2, 3}));
  EXPECT_EQ(counter.successes(), 3U);
  EXPECT_EQ(counter.errors(), 1U);
  EXPECT_EQ(counter.CancelTriggers(&lab), 1U);
}

}  // namespace
}  // namespace skua::test
