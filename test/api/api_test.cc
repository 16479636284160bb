// The public C++ API over real sockets on loopback.

#include <gtest/gtest.h>
#include <netinet/in.h>
#include <poll.h>
#include <sched.h>
#include <skua/launcher.h>
#include <skua/worker.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <deque>
#include <memory>
#include <stdexcept>
#include <vector>

namespace skua {
namespace {

using std::chrono::milliseconds;

std::vector<std::byte> Filled(size_t size) {
  std::vector<std::byte> bytes(size);
  for (size_t i = 0; i < size; ++i) bytes[i] = static_cast<std::byte>(i * 31 + i / 251);
  return bytes;
}

std::array<iovec, 1> Whole(std::vector<std::byte>& bytes) {
  return {{{bytes.data(), bytes.size()}}};
}

struct Side {
  explicit Side(const Settings& settings = {.linger = milliseconds(5)})
      : worker(*Worker::Open({.device = "udp:lo", .settings = settings})),
        endpoint(*worker.OpenEndpoint()) {}

  void Poll() {
    worker.Poll();
    for (Completion completion; worker.TakeCompletions({&completion, 1}) != 0;) {
      done.push_back(completion);
    }
  }

  Worker worker;
  std::optional<Endpoint> endpoint;
  std::deque<Completion> done;
};

class ApiTest : public testing::Test {
 protected:
  template <typename Condition>
  void PollUntil(Condition condition) {
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(20);
    while (!condition()) {
      ASSERT_LT(std::chrono::steady_clock::now(), deadline);
      a_.Poll();
      b_.Poll();
    }
  }

  Completion Next(Side& side) {
    PollUntil([&] { return !side.done.empty(); });
    if (side.done.empty()) return {.error = Error::kNoMessage};
    const Completion completion = side.done.front();
    side.done.pop_front();
    return completion;
  }

  Side a_;
  Side b_;
  Address to_b_ = b_.endpoint->address();
};

TEST_F(ApiTest, AnUrgentRequestPassesAFullQueueAndItsReplyCanFollowSuit) {
  std::vector<Priority> handled;
  b_.endpoint->SetHandler(1, [&](const ActiveMessage& request) {
    handled.push_back(request.priority);
    EXPECT_EQ(
        b_.endpoint->Reply(request.from, 1, {}, {}, {.quiet = true, .priority = request.priority}),
        Error::kNone);
  });
  std::vector<Priority> answered;
  a_.endpoint->SetHandler(1,
                          [&](const ActiveMessage& reply) { answered.push_back(reply.priority); });
  std::vector<std::byte> payload = Filled(1000);
  size_t queued = 0;
  while (a_.endpoint->Request(to_b_, 1, {}, Whole(payload), {.quiet = true}) == Error::kNone)
    ++queued;
  EXPECT_EQ(a_.endpoint->Request(to_b_, 1, {}, {}, {.priority = Priority(3)}),
            Error::kInvalidArgument);
  ASSERT_EQ(a_.endpoint->Request(to_b_, 1, {}, {}, {.priority = Priority::kUrgent}), Error::kNone);
  PollUntil([&] { return answered.size() == queued + 1; });
  EXPECT_EQ(handled.front(), Priority::kUrgent);
  EXPECT_EQ(answered.front(), Priority::kUrgent);
}

TEST_F(ApiTest, TaggedMessagesOfEverySizeArriveIntact) {
  for (const size_t size : {0, 1, 64, 1100, 1200, 9000, 32768, 32769, 5 << 20}) {
    std::vector<std::byte> sent = Filled(size);
    std::vector<std::byte> received(size);
    ASSERT_EQ(b_.endpoint->ReceiveTagged(7, Whole(received), {.context = &received}), Error::kNone);
    ASSERT_EQ(a_.endpoint->SendTagged(to_b_, 7, Whole(sent), {.data = 42}), Error::kNone);
    const Completion arrived = Next(b_);
    EXPECT_EQ(arrived.error, Error::kNone);
    EXPECT_EQ(arrived.context, &received);
    EXPECT_EQ(arrived.length, size);
    EXPECT_EQ(arrived.data, 42U);
    EXPECT_EQ(arrived.peer, a_.endpoint->address());
    EXPECT_EQ(Next(a_).error, Error::kNone);
    EXPECT_TRUE(sent == received) << size;
  }
}

TEST_F(ApiTest, PeekDescribesAMessageAndCancelEndsAReceive) {
  std::vector<std::byte> sent = Filled(100);
  ASSERT_EQ(a_.endpoint->SendTagged(to_b_, 0x35, Whole(sent)), Error::kNone);
  EXPECT_EQ(Next(a_).error, Error::kNone);
  EXPECT_FALSE(b_.endpoint->Peek(0x30));
  EXPECT_EQ(b_.endpoint->Peek(0x30, {.ignore = 0xf}).value_or(Completion()).length, 100U);

  ASSERT_EQ(b_.endpoint->Receive(Whole(sent), {.context = &sent}), Error::kNone);
  EXPECT_TRUE(b_.endpoint->Cancel(&sent));
  EXPECT_EQ(Next(b_).error, Error::kCanceled);
  EXPECT_FALSE(b_.endpoint->Cancel(&sent));
}

TEST_F(ApiTest, AnEndpointCanSendToItself) {
  std::vector<std::byte> sent = Filled(200'000);
  std::vector<std::byte> received(sent.size());
  ASSERT_EQ(b_.endpoint->Send(to_b_, Whole(sent)), Error::kNone);
  ASSERT_EQ(b_.endpoint->Receive(Whole(received)), Error::kNone);
  EXPECT_EQ(Next(b_).error, Error::kNone);
  EXPECT_EQ(Next(b_).error, Error::kNone);
  EXPECT_TRUE(sent == received);
}

TEST_F(ApiTest, RemoteAccessWorksUntilTheRegionIsDestroyed) {
  std::vector<std::byte> memory(300'000);
  std::optional<Region> region = *b_.worker.Register(memory, {.read = true, .write = true});
  const RemoteAddress start = {region->key(), 0};
  std::vector<std::byte> written = Filled(memory.size());
  std::vector<std::byte> read(memory.size());
  ASSERT_EQ(a_.endpoint->Write(to_b_, start, Whole(written)), Error::kNone);
  ASSERT_EQ(a_.endpoint->Read(to_b_, start, Whole(read), {.fence = true}), Error::kNone);
  EXPECT_EQ(Next(a_).error, Error::kNone);
  EXPECT_EQ(Next(a_).error, Error::kNone);
  EXPECT_TRUE(written == read);

  const std::array<std::byte, 1> five = {std::byte{5}};
  std::array<std::byte, 1> old{};
  ASSERT_EQ(a_.endpoint->Apply(to_b_, {region->key(), 1},
                               {.type = AtomicType::kUint8, .operands = five, .result = old}),
            Error::kNone);
  EXPECT_EQ(Next(a_).error, Error::kNone);
  EXPECT_EQ(old[0], std::byte{31});
  EXPECT_EQ(memory[1], std::byte{36});

  region.reset();
  ASSERT_EQ(a_.endpoint->Write(to_b_, start, Whole(written)), Error::kNone);
  EXPECT_EQ(Next(a_).error, Error::kBadKey);
}

TEST_F(ApiTest, ALargeRequestIsPulledAndAnsweredLater) {
  std::vector<std::byte> sent = Filled(100'000);
  std::vector<std::byte> pulled(sent.size());
  Requester requester;
  uint64_t answer = 0;
  b_.endpoint->SetHandler(1, [&](const ActiveMessage& message) {
    requester = message.from;
    EXPECT_EQ(message.length, sent.size());
    EXPECT_EQ(b_.endpoint->Pull(message.pending, Whole(pulled)), Error::kNone);
  });
  a_.endpoint->SetHandler(2, [&](const ActiveMessage& message) { answer = message.arguments[0]; });
  ASSERT_EQ(a_.endpoint->Request(to_b_, 1, {}, Whole(sent)), Error::kNone);
  EXPECT_EQ(Next(b_).operation, Operation::kPull);
  EXPECT_TRUE(sent == pulled);
  ASSERT_EQ(b_.endpoint->Reply(requester, 2, std::array<uint64_t, 1>{99}, {}), Error::kNone);
  PollUntil([&] { return answer == 99; });
  EXPECT_EQ(Next(a_).error, Error::kNone);

  ASSERT_EQ(a_.endpoint->Request(to_b_, 3, {}, {}), Error::kNone);
  EXPECT_EQ(Next(a_).error, Error::kUnknownHandler);
}

TEST_F(ApiTest, ClosingCancelsOpenOperationsAndTellsThePeer) {
  std::vector<PeerEvent> events;
  b_.endpoint->SetPeerHook([&](const PeerEvent& event) { events.push_back(event); });
  ASSERT_EQ(a_.endpoint->Send(to_b_, {}), Error::kNone);
  EXPECT_EQ(Next(a_).error, Error::kNone);
  ASSERT_EQ(a_.endpoint->Receive({}), Error::kNone);
  a_.endpoint.reset();
  EXPECT_EQ(Next(a_).error, Error::kCanceled);
  PollUntil([&] { return events.size() == 2; });
  EXPECT_TRUE(events.front().up);
  EXPECT_EQ(events.back().cause, Error::kPeerClosed);
}

TEST_F(ApiTest, AnEndpointThatIsClosingRunsNoneOfItsCallbacks) {
  int calls = 0;
  b_.endpoint->SetHandler(1, [&](const ActiveMessage&) { ++calls; });
  ASSERT_EQ(a_.endpoint->Request(to_b_, 1, {}, {}), Error::kNone);
  EXPECT_EQ(Next(a_).error, Error::kNone);
  b_.endpoint->SetPeerHook([&](const PeerEvent&) { ++calls; });

  // An unacknowledged send keeps the connection open for the request behind it.
  ASSERT_EQ(b_.endpoint->Send(a_.endpoint->address(), {}), Error::kNone);
  ASSERT_EQ(a_.endpoint->Request(to_b_, 1, {}, {}), Error::kNone);
  b_.endpoint.reset();
  EXPECT_EQ(calls, 1);
  EXPECT_NE(Next(a_).error, Error::kNone);
}

TEST_F(ApiTest, AnExceptionFromAHandlerLeavesThePollAndCostsNoMessage) {
  std::vector<uint64_t> seen;
  b_.endpoint->SetHandler(1, [&](const ActiveMessage& message) {
    seen.push_back(message.arguments[0]);
    if (message.arguments[0] == 1) throw std::runtime_error("from the handler");
  });
  for (const uint64_t word : {0, 1, 2}) {
    ASSERT_EQ(a_.endpoint->Request(to_b_, 1, {&word, 1}, {}, {.more = true}), Error::kNone);
  }
  EXPECT_THROW(PollUntil([] { return false; }), std::runtime_error);
  for (int i = 0; i < 3 && !HasFailure(); ++i) EXPECT_EQ(Next(a_).error, Error::kNone);
  EXPECT_EQ(seen, (std::vector<uint64_t>{0, 1, 2}));
}

TEST(LogHook, MayThrowAtALineOfTheDriver) {
  const auto log = [](LogLevel, std::string_view line) {
    if (line.starts_with("udp: cannot send")) throw std::runtime_error("from the log");
  };
  absl::StatusOr<Worker> worker = Worker::Open({.device = "udp:lo", .log = log});
  ASSERT_TRUE(worker.ok());
  absl::StatusOr<Endpoint> endpoint = worker->OpenEndpoint();
  ASSERT_TRUE(endpoint.ok());
  const auto poll = [&](int times, const bool& done) {
    for (int i = 0; i < times && !done; ++i) {
      if (worker->Poll() == 0) worker->Sleep(std::chrono::milliseconds(1));
    }
  };
  bool heard = false;
  endpoint->SetHandler(1, [&](const ActiveMessage&) { heard = true; });
  // Loopback has no route there, so nothing leaves.
  ASSERT_EQ(endpoint->Request(Address::FromIpv4(0xc0000201, 9), 1, {}, {}, {.more = true}),
            Error::kNone);
  EXPECT_THROW(poll(1000, heard), std::runtime_error);
  ASSERT_EQ(endpoint->Request(endpoint->address(), 1, {}, {}), Error::kNone);
  poll(10'000, heard);
  EXPECT_TRUE(heard);
}

TEST_F(ApiTest, APeerHookMayReplaceItself) {
  auto captured = std::make_shared<int>();
  const std::weak_ptr<int> watch = captured;
  std::optional<bool> outlived_replacement;
  const auto replace = [&] {
    b_.endpoint->SetPeerHook(nullptr);
    outlived_replacement = !watch.expired();
  };
  b_.endpoint->SetPeerHook([&replace, kept = std::move(captured)](const PeerEvent&) { replace(); });
  ASSERT_EQ(a_.endpoint->Send(to_b_, {}), Error::kNone);
  EXPECT_EQ(Next(a_).error, Error::kNone);
  EXPECT_EQ(outlived_replacement, true);
  EXPECT_TRUE(watch.expired());
}

TEST_F(ApiTest, OnlyTheEndpointThatGotARequestCanPullIt) {
  std::vector<std::byte> payload(100'000);
  uint64_t pending = 0;
  b_.endpoint->SetHandler(1, [&](const ActiveMessage& message) { pending = message.pending; });
  ASSERT_EQ(a_.endpoint->Request(to_b_, 1, {}, Whole(payload)), Error::kNone);
  PollUntil([&] { return pending != 0; });
  EXPECT_EQ(b_.worker.OpenEndpoint()->Pull(pending, {}), Error::kNoMessage);
  EXPECT_EQ(b_.endpoint->Pull(pending, {}), Error::kNone);
  EXPECT_EQ(Next(a_).error, Error::kNone);
}

TEST_F(ApiTest, ABusyDeviceDoesNotUseUpEveryBudget) {
  const Endpoint second =
      *b_.worker.OpenEndpoint({.address = *ResolveAddress("127.0.0.1:0"), .device = "udp"});
  const sockaddr_in first = {
      .sin_family = AF_INET, .sin_port = htons(to_b_.port()), .sin_addr = {htonl(to_b_.ipv4())}};
  const int noise = socket(AF_INET, SOCK_DGRAM, 0);
  ASSERT_EQ(a_.endpoint->Send(second.address(), {}), Error::kNone);
  while (a_.done.empty()) {
    for (int i = 0; i < 2; ++i) {
      sendto(noise, "x", 1, 0, reinterpret_cast<const sockaddr*>(&first), sizeof first);
    }
    b_.worker.Poll(/*budget=*/1);
    a_.Poll();
  }
  close(noise);
  EXPECT_EQ(a_.done.front().error, Error::kNone);
}

TEST_F(ApiTest, AForkedChildThatDestroysWhatItInheritedLeavesTheParentConnected) {
  std::vector<std::byte> memory(64);
  std::optional<Region> region = *b_.worker.Register(memory, {.write = true});
  std::vector<PeerEvent> events;
  a_.endpoint->SetPeerHook([&](const PeerEvent& event) { events.push_back(event); });
  ASSERT_EQ(a_.endpoint->Send(to_b_, {}), Error::kNone);
  EXPECT_EQ(Next(a_).error, Error::kNone);
  const pid_t child = fork();
  if (child == 0) {
    region.reset();
    b_.~Side();
    _exit(0);
  }
  int status = -1;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);

  ASSERT_EQ(a_.endpoint->Write(to_b_, {region->key(), 0}, Whole(memory)), Error::kNone);
  EXPECT_EQ(Next(a_).error, Error::kNone);
  EXPECT_EQ(events.size(), 1U);
}

TEST_F(ApiTest, TheDescriptorWakesASleeperOnAnArrival) {
  PollUntil([&] { return b_.worker.PrepareSleep() > milliseconds(1); });
  ASSERT_EQ(a_.endpoint->Send(to_b_, {}), Error::kNone);
  pollfd watched = {.fd = b_.worker.descriptor(), .events = POLLIN};
  EXPECT_EQ(poll(&watched, 1, 10'000), 1);
  EXPECT_GT(b_.worker.Poll(), 0U);
}

TEST_F(ApiTest, BadArgumentsAreRefusedAtOnce) {
  const std::vector<iovec> too_many(kMaxSegments + 1);
  std::vector<std::byte> large(kMaxInjectBytes + 1);
  EXPECT_EQ(a_.endpoint->Send(to_b_, too_many), Error::kTooManySegments);
  EXPECT_EQ(a_.endpoint->Send(to_b_, Whole(large), {.inject = true}), Error::kTooLarge);
  EXPECT_EQ(a_.endpoint->Send(Address(), {}), Error::kInvalidArgument);
  EXPECT_EQ(a_.endpoint->Pull(12345, {}), Error::kNoMessage);
}

TEST(WorkerTest, ASendToNobodyFailsAtTheDeadline) {
  const Address nobody = Side().endpoint->address();
  Side side({.peer_timeout = milliseconds(30)});
  ASSERT_EQ(side.endpoint->Send(nobody, {}), Error::kNone);
  while (side.done.empty()) {
    side.worker.Sleep(milliseconds(1000));
    side.Poll();
  }
  EXPECT_EQ(side.done.front().error, Error::kPeerTimeout);
}

void ExpectError(const absl::Status& status, std::string_view words) {
  EXPECT_FALSE(status.ok());
  EXPECT_NE(status.ToString().find(words), std::string::npos) << status;
}

TEST(WorkerTest, AWrongDeviceOrSettingNamesItsCause) {
  ExpectError(Worker::Open({.device = "tcp:eth0"}).status(), "memif:NAME");
  ExpectError(Worker::Open({.settings = {.peer_timeout = milliseconds(0)}}).status(),
              "peer_timeout (ms) is 0; it must be from 1");
}

TEST(AddressTest, ResolvesHostAndPort) {
  EXPECT_EQ(ResolveAddress(" 127.0.0.1:7000 ")->ToString(), "127.0.0.1:7000");
  EXPECT_EQ(*ResolveAddress(":80"), Address::FromIpv4(0, 80));
  for (const char* text : {"127.0.0.1", "127.0.0.1:65536", "127.0.0.1:-1", "::1:80"}) {
    ExpectError(ResolveAddress(text).status(), "HOST:PORT");
  }
  for (const char* text : {"10.0.2:7000", "10.0.0.010:7000", "10.0.0.256:7000"}) {
    ExpectError(ResolveAddress(text).status(), "is not an IPv4 address");
  }
}

TEST(LauncherTest, RunsTheBodyPinnedAndLeavesTheCallerAlone) {
  cpu_set_t before;
  cpu_set_t after;
  sched_getaffinity(0, sizeof before, &before);
  const int core = sched_getcpu();
  const absl::Status status =
      Launch({.device = "udp:lo"}, std::to_string(core), [&](const Lcore& lcore) {
        cpu_set_t pinned;
        sched_getaffinity(0, sizeof pinned, &pinned);
        EXPECT_EQ(CPU_COUNT(&pinned), 1);
        EXPECT_EQ(sched_getcpu(), core);
        EXPECT_TRUE(lcore.worker.OpenEndpoint().ok());
        return absl::AbortedError("from the body");
      });
  ExpectError(status, "from the body");
  sched_getaffinity(0, sizeof after, &after);
  EXPECT_TRUE(CPU_EQUAL(&before, &after));
}

TEST(LauncherTest, RunsNothingIfOneCoreIsWrong) {
  const auto never = [](const Lcore&) { return absl::InternalError("ran"); };
  const std::string core = std::to_string(sched_getcpu());
  ExpectError(Launch({.device = "udp:lo"}, core + ",1023", never), "core 1023");
  ExpectError(Launch({}, "3-1", never), "0-3,8");
  ExpectError(Launch({}, "1,1", never), "twice");
}

}  // namespace
}  // namespace skua
