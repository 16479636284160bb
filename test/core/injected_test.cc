// Quiet injected messages, which share frames and have no context, behave like any others.

#include <algorithm>
#include <numeric>

#include "core/lab.h"

namespace skua::test {
namespace {

// Message number N has the tag N, and its size and bytes follow from that.
class Injector {
 public:
  explicit Injector(uint64_t seed, double faults = 0, const Settings& receivers = {},
                    const Settings& senders = {})
      : cluster(seed, Faults(faults)),
        sender(cluster.Add({.settings = senders})),
        receiver(cluster.Add({.settings = receivers})),
        counter(sender.engine().triggers()),
        target{.queue = &failures, .counter = &counter} {
    receiver.on_completion = Check;
  }
  ~Injector() {
    if (sender.alive()) sender.engine().Release(target);
    receiver.Kill();
  }

  // False if the queue is full.
  bool Send(uint32_t channel = 0, bool fence = false) {
    Content payload = PayloadOf(sent);
    const iovec buffer = {payload.data(), payload.size()};
    const Error error = sender.Submit(sender.endpoint().SendTagged({.peer = receiver.address(),
                                                                    .buffers = {&buffer, 1},
                                                                    .target = &target,
                                                                    .data = ~sent,
                                                                    .channel = channel,
                                                                    .has_data = sent % 3 == 0,
                                                                    .inject = true,
                                                                    .quiet = true,
                                                                    .more = true,
                                                                    .fence = fence},
                                                                   sent));
    sent += error == Error::kNone ? 1 : 0;
    return error == Error::kNone;
  }

  void Post(size_t count) {
    for (; count != 0; --count) {
      Room& room = rooms_.emplace_back();
      const iovec buffer = {room.bytes.data(), kLargest};
      EXPECT_EQ(
          Error::kNone,
          receiver.Submit(receiver.queue().Post({.pattern = {.ignore = UINT64_MAX, .tagged = true},
                                                 .buffers = {&buffer, 1},
                                                 .context = &room})));
    }
  }

  [[nodiscard]] bool AwaitSends() {
    return cluster.RunUntil([this] { return target.open == 0; });
  }

  // The numbers of the messages that failed, each of which must have failed in this way.
  std::vector<uint64_t> TakeFailed(Error expected) {
    std::vector<uint64_t> numbers;
    for (; !failures.empty(); failures.Pop()) {
      EXPECT_EQ(failures.front().error, expected);
      EXPECT_EQ(failures.front().peer, receiver.address());
      numbers.push_back(failures.front().tag);
    }
    std::ranges::sort(numbers);
    return numbers;
  }

  // The numbers of the messages that have arrived, in the order of the receives that took them.
  std::vector<uint64_t> Arrived() const {
    std::vector<uint64_t> numbers;
    for (const Room& room : rooms_) {
      if (room.number) numbers.push_back(*room.number);
    }
    return numbers;
  }

  Cluster cluster;
  Node& sender;
  Node& receiver;
  message::CompletionQueue failures;
  message::Counter counter;
  message::CompletionTarget target;
  uint64_t sent = 0;

 private:
  static constexpr size_t kLargest = 1100;

  struct Room {
    Content bytes = Content(kLargest);
    std::optional<uint64_t> number;
  };

  static Content PayloadOf(uint64_t number) {
    return Content(number % 50 == 49 ? kLargest - number % 200 : number * 7 % 90,
                   static_cast<std::byte>(number));
  }

  static void Check(const Completion& completion) {
    if (completion.error == Error::kCanceled) return;
    const auto* first = static_cast<const std::byte*>(completion.buffer);
    EXPECT_EQ(Content(first, first + completion.length), PayloadOf(completion.tag));
    EXPECT_EQ(completion.data, completion.tag % 3 == 0 ? ~completion.tag : 0);
    static_cast<Room*>(completion.context)->number = completion.tag;
  }

  std::deque<Room> rooms_;
};

std::vector<uint64_t> Numbers(uint64_t first, uint64_t end) {
  std::vector<uint64_t> numbers(end - first);
  std::iota(numbers.begin(), numbers.end(), first);
  return numbers;
}

TEST(Injected, CountEachMessageAgainstThePeersQueue) {
  Injector injector(1);
  while (injector.Send()) continue;
  EXPECT_EQ(injector.sent, message::kMaxQueuedPerPeer);
  EXPECT_EQ(injector.target.open, injector.sent);
  EXPECT_EQ(injector.sender.usage().outbound, injector.sent);
}

TEST(Injected, ArriveOnceAndInOrderDespiteFaultsAndAFullReceiver) {
  constexpr uint64_t kMessages = 1500;
  uint64_t refusals = 0;
  for (uint64_t seed = 0; seed < 30; ++seed) {
    SCOPED_TRACE(seed);
    Injector injector(
        seed, 0.05 * static_cast<double>(seed % 3),
        {.unexpected_bytes = 16 * kKiB << seed % 4, .unexpected_messages = 20 + seed * 9});
    base::Random& random = injector.cluster.random();
    while (injector.sent < kMessages) {
      for (uint64_t burst = random.Below(150); burst != 0; --burst) injector.Send();
      injector.Post(random.Below(100));
      injector.cluster.RunFor(random.Below(100) * 1us);
    }
    injector.Post(injector.sent);
    ASSERT_TRUE(injector.AwaitSends());
    injector.cluster.RunFor(100ms);
    ASSERT_EQ(injector.Arrived(), Numbers(0, injector.sent));
    EXPECT_EQ(injector.counter.successes(), injector.sent);
    EXPECT_TRUE(injector.failures.empty());
    EXPECT_EQ(injector.sender.usage().outbound, 0U);
    injector.cluster.RunFor(2s);
    EXPECT_EQ(injector.sender.usage(), message::Usage{.peers = 1});
    refusals += injector.sender.count(Count::kNotReadyReceived);
  }
  EXPECT_GT(refusals, 0U);
}

TEST(Injected, KeepTheirPlaceAmongFencedAndAnnouncedMessages) {
  for (uint64_t seed = 0; seed < 24; ++seed) {
    SCOPED_TRACE(seed);
    Injector injector(
        seed, 0.05 * static_cast<double>(seed % 3),
        {.unexpected_bytes = 8 * kKiB * (seed % 5), .unexpected_messages = 1 + seed * 9},
        {.eager_bytes = seed % 4 * 30, .coalesce = seed < 16});
    base::Random& random = injector.cluster.random();
    while (injector.sent < 500) {
      for (uint64_t burst = random.Below(150); burst != 0; --burst) {
        injector.Send(0, /*fence=*/random.Below(40) == 0);
      }
      injector.Post(random.Below(100));
      injector.cluster.RunFor(random.Below(300) * 1us);
    }
    injector.Post(injector.sent);
    ASSERT_TRUE(injector.AwaitSends());
    ASSERT_EQ(injector.Arrived(), Numbers(0, injector.sent));
    EXPECT_EQ(injector.counter.successes(), injector.sent);
    EXPECT_TRUE(injector.failures.empty());
  }
}

TEST(Injected, AreDeliveredBeforeACloseEnds) {
  for (uint64_t seed = 0; seed < 10; ++seed) {
    SCOPED_TRACE(seed);
    Injector injector(seed, 0.05);
    while (injector.Send()) continue;
    injector.sender.engine().Release(injector.target);
    injector.sender.Close();
    ASSERT_TRUE(injector.cluster.RunUntil([&] { return !injector.sender.alive(); }));
    injector.Post(injector.sent);
    injector.cluster.RunFor(1ms);
    ASSERT_EQ(injector.Arrived(), Numbers(0, injector.sent));
    EXPECT_FALSE(injector.sender.leaked());
  }
}

TEST(Injected, ARejectedMessageFailsAlone) {
  Injector injector(1);
  injector.Post(100);
  while (injector.sent < 100) injector.Send(injector.sent == 40 ? 9 : 0);
  ASSERT_TRUE(injector.AwaitSends());
  EXPECT_EQ(injector.TakeFailed(Error::kUnknownChannel), Numbers(40, 41));
  std::vector<uint64_t> others = Numbers(0, 100);
  std::erase(others, 40);
  EXPECT_EQ(injector.Arrived(), others);
  EXPECT_EQ(injector.counter.successes(), others.size());
}

TEST(Injected, AfterARestartWhatWasSentFailsAndTheRestArrives) {
  Injector injector(1);
  injector.Send();
  ASSERT_TRUE(injector.AwaitSends());
  injector.receiver.Kill();
  injector.receiver.Start();
  while (injector.Send()) continue;
  injector.Post(injector.sent);
  ASSERT_TRUE(injector.AwaitSends());
  ASSERT_FALSE(injector.Arrived().empty());
  EXPECT_EQ(injector.TakeFailed(Error::kPeerReset), Numbers(1, injector.Arrived().front()));
  EXPECT_EQ(injector.Arrived(), Numbers(injector.Arrived().front(), injector.sent));
  EXPECT_EQ(injector.counter.successes() + injector.counter.errors(), injector.sent);
}

TEST(Injected, EachMessageFailsWithItsPeer) {
  Injector injector(1);
  injector.receiver.Kill();
  while (injector.sent < 200) injector.Send();
  ASSERT_TRUE(injector.AwaitSends());
  EXPECT_EQ(injector.TakeFailed(Error::kPeerTimeout), Numbers(0, 200));
}

TEST(Injected, AreDeliveredAlthoughTheirTargetIsReleased) {
  Injector injector(1);
  while (injector.sent < 200) injector.Send();
  injector.sender.engine().Release(injector.target);
  EXPECT_EQ(injector.target.open, 0U);
  EXPECT_EQ(injector.TakeFailed(Error::kCanceled).size(), 200U);
  injector.Post(200);
  injector.cluster.RunFor(10ms);
  EXPECT_EQ(injector.Arrived(), Numbers(0, 200));
}

}  // namespace
}  // namespace skua::test
