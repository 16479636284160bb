// Calls, deadlines and the mailbox through the public C++ API, over real sockets on loopback.

#include <gtest/gtest.h>
#include <poll.h>
#include <skua/worker.h>

#include <array>
#include <chrono>
#include <optional>
#include <thread>
#include <vector>

#include "fabric/heap.h"

namespace skua {
namespace {

using std::chrono::hours;
using std::chrono::milliseconds;

Worker Open() {
  return *Worker::Open({.device = "udp:lo", .settings = {.linger = milliseconds(5)}});
}

class CallsTest : public testing::Test {
 protected:
  Completion Next() {
    Completion next;
    while (worker_.TakeCompletions({&next, 1}) == 0) {
      worker_.Sleep(hours(1));
      worker_.Poll();
    }
    return next;
  }

  Error Call(const CallOptions& options = {}) {
    return client_->Call(server_->address(), 1, buffers_,
                         std::as_writable_bytes(std::span(&answer_, 1)), options);
  }

  uint64_t word_ = 41;
  uint64_t answer_ = 0;
  const std::array<iovec, 1> buffers_ = {{{&word_, sizeof word_}}};
  Worker worker_ = Open();
  std::optional<Endpoint> client_ = *worker_.OpenEndpoint();
  std::optional<Endpoint> server_ = *worker_.OpenEndpoint();
};

TEST_F(CallsTest, ASmallCallWithADeadlineAllocatesNothing) {
  server_->Serve(1, [&](const IncomingCall& call) {
    EXPECT_EQ(server_->Answer(call.id, buffers_), Error::kNone);
  });
  uint64_t allocations = UINT64_MAX;
  // A round may meet a resend, or a peer that has rested, on a busy machine.
  for (size_t round = 0; round < 20; ++round) {
    const uint64_t before = test::Allocations();
    for (size_t i = 0; i < 200; ++i) {
      ASSERT_EQ(Call({.timeout = hours(1)}), Error::kNone);
      ASSERT_EQ(Next().error, Error::kNone);
    }
    allocations = std::min(allocations, test::Allocations() - before);
  }
  EXPECT_EQ(allocations, 0U);
  EXPECT_EQ(answer_, word_);
}

TEST_F(CallsTest, OtherThreadsHandTheirAnswersToASleepingWorker) {
  const Mailbox mailbox = *worker_.OpenMailbox();
  std::vector<std::jthread> threads;
  server_->Serve(1, [&](const IncomingCall& call) {
    threads.emplace_back([&, id = call.id] {
      EXPECT_TRUE(mailbox.Post([&, id] { EXPECT_EQ(server_->Answer(id, {}, 7), Error::kNone); }));
    });
  });
  for (size_t i = 0; i < 50; ++i) ASSERT_EQ(Call(), Error::kNone);
  for (size_t i = 0; i < 50; ++i) EXPECT_EQ(Next().data, 7U);
}

TEST_F(CallsTest, AMailboxWakesAnEventLoopAndOutlivesItsWorker) {
  std::optional<Worker> worker = Open();
  const Mailbox mailbox = *worker->OpenMailbox();
  EXPECT_GT(worker->PrepareSleep(), milliseconds(0));
  bool ran = false;
  EXPECT_TRUE(mailbox.Post([&] { ran = true; }));
  pollfd watched = {.fd = worker->descriptor(), .events = POLLIN};
  EXPECT_EQ(poll(&watched, 1, 0), 1);
  worker->Poll();
  EXPECT_TRUE(ran);
  EXPECT_EQ(poll(&watched, 1, 0), 0);
  worker.reset();
  EXPECT_FALSE(mailbox.Post([] {}));
}

TEST_F(CallsTest, SleepsEndForTimersAndDeadlines) {
  server_->Serve(1, [](const IncomingCall&) {});
  worker_.StartTimer(milliseconds(2), [&] {
    EXPECT_EQ(client_->Receive(buffers_, {.context = &word_, .timeout = milliseconds(2)}),
              Error::kNone);
  });
  EXPECT_LE(worker_.PrepareSleep(), milliseconds(3));
  const Completion receive = Next();
  EXPECT_EQ(receive.error, Error::kDeadline);
  EXPECT_EQ(receive.context, &word_);
  ASSERT_EQ(Call({.timeout = milliseconds(2)}), Error::kNone);
  EXPECT_EQ(Next().error, Error::kDeadline);
}

TEST_F(CallsTest, AReceiveWithADeadlineIsOtherwiseLikeAny) {
  const ReceiveOptions options = {.context = &answer_,
                                  .source = client_->address(),
                                  .timeout = hours(1),
                                  .ends_with_source = true};
  ASSERT_EQ(server_->ReceiveTagged(3, buffers_, options), Error::kNone);
  ASSERT_EQ(client_->SendTagged(server_->address(), 3, buffers_, {.quiet = true}), Error::kNone);
  const Completion received = Next();
  EXPECT_EQ(received.error, Error::kNone);
  EXPECT_EQ(received.context, &answer_);
  EXPECT_FALSE(server_->Cancel(&answer_));

  ASSERT_EQ(server_->ReceiveTagged(3, buffers_, options), Error::kNone);
  EXPECT_TRUE(server_->Cancel(&answer_));
  EXPECT_EQ(Next().error, Error::kCanceled);

  ASSERT_EQ(server_->ReceiveTagged(3, buffers_, options), Error::kNone);
  client_.reset();
  EXPECT_EQ(Next().error, Error::kPeerClosed);
  EXPECT_EQ(server_->Receive(buffers_, {.ends_with_source = true}), Error::kInvalidArgument);
}

TEST_F(CallsTest, APollThatRunsATimerIsNotIdle) {
  bool stop = false;
  worker_.StartTimer(milliseconds(1), [&] { stop = true; });
  while (!stop) {
    if (worker_.Poll() == 0) worker_.Sleep(kNoTimeout);
  }
  EXPECT_EQ(worker_.Poll(), 0U);
}

TEST_F(CallsTest, ADeadlineIsExplained) {
  const Address nobody = server_->address();
  server_.reset();
  ASSERT_EQ(client_->Call(nobody, 1, {}, {}, {.timeout = milliseconds(100)}), Error::kNone);
  EXPECT_EQ(Next().error, Error::kDeadline);
  EXPECT_EQ(worker_.Explain(nobody, Error::kDeadline),
            "the deadline passed: nothing listens on that port at " + nobody.ToString());
}

TEST(ShardsAndWatches, OneShardHearsThatAnotherServersShardIsBack) {
  std::array<Worker, 2> workers = {Open(), Open()};
  std::array<std::optional<Endpoint>, 2> watchers;
  std::array<std::optional<Endpoint>, 2> servers;
  const auto open = [&](std::array<std::optional<Endpoint>, 2>& shards, Address address) {
    for (size_t i = 0; i < 2; ++i) {
      shards[i] = *workers[i].OpenEndpoint({.address = address, .shard = {i, 2}});
      address = shards[i]->address();
    }
    return address;
  };
  open(watchers, {});
  const Address server = open(servers, {});
  std::optional<PeerEvent> last;
  watchers[1]->SetPeerHook([&](const PeerEvent& event) { last = event; });
  const auto await = [&](bool up) {
    while (!last || last->up != up) {
      for (Worker& worker : workers) worker.Poll();
    }
  };
  ASSERT_EQ(watchers[1]->Watch(*AddressOfShard(server, 1), milliseconds(200)), Error::kNone);
  await(true);
  servers = {};
  await(false);
  // The shard that gets the answers to knocks has a connection that knows no id of its peer.
  const DatagramEndpoint deaf = *workers[0].OpenDatagramEndpoint();
  ASSERT_EQ(watchers[0]->Send(deaf.address(), {}, {.quiet = true}), Error::kNone);
  open(servers, server);
  await(true);
  EXPECT_EQ(last->cause, Error::kPeerReset);
  Completion failure;
  EXPECT_EQ(workers[0].TakeCompletions({&failure, 1}), 0U) << "it waited for that connection's end";
}

TEST_F(CallsTest, AllThatIsOpenEndsOnceWithItsEndpoint) {
  server_->Serve(1, [](const IncomingCall&) {});
  const std::array peers = {server_->address()};
  std::array<char, 4> contexts{};
  ASSERT_EQ(Call({.context = contexts.data()}), Error::kNone);
  ASSERT_EQ(client_->CallGroup(peers, 1, buffers_, {.context = &contexts[1]}), Error::kNone);
  ASSERT_EQ(client_->Receive(buffers_, {.context = &contexts[2], .timeout = hours(1)}),
            Error::kNone);
  ASSERT_EQ(client_->AwaitRoom(peers[0], &contexts[3]), Error::kNone);
  ASSERT_EQ(client_->Watch(peers[0], hours(1)), Error::kNone);
  client_.reset();
  for (Completion end; worker_.TakeCompletions({&end, 1}) != 0;) {
    EXPECT_EQ(end.error, Error::kCanceled);
    ++*static_cast<char*>(end.context);
  }
  EXPECT_EQ(contexts, (std::array<char, 4>{1, 1, 1, 1}));
}

}  // namespace
}  // namespace skua
