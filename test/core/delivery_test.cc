// Messages arrive once, intact and in order, whatever the network does to their packets.

#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <cstring>

#include "core/lab.h"
#include "wire/packet.h"
#include "wire/record.h"

namespace skua::test {
namespace {

// Sends messages of all kinds of sizes both ways. Wildcard receives make any overtaking visible.
void StreamBothWays(Lab& lab, Node& one, Node& other, size_t messages) {
  constexpr std::array<size_t, 6> kLimits = {8, 100, 100, 1500, 9000, 50'000};
  std::vector<std::pair<Transfer*, Transfer*>> pairs;
  std::vector<std::pair<Node*, Transfer*>> unposted;
  const auto post = [&] {
    for (const auto& [to, sent] : std::exchange(unposted, {})) {
      pairs.emplace_back(sent, &lab.Receive(*to, sent->content.size(), {.tag = 0, .ignore = ~0UL}));
    }
  };
  for (size_t i = 0; i < messages; ++i) {
    const bool forward = lab.random().Chance(0.7);
    Node& to = forward ? other : one;
    const size_t size = lab.random().Below(kLimits[lab.random().Below(kLimits.size())]);
    unposted.emplace_back(&to, &lab.Send(forward ? one : other, to, size, {.tag = i}));
    if (lab.random().Chance(0.3)) post();
    if (lab.random().Chance(0.3)) lab.RunFor(base::Duration(lab.random().Below(100'000)));
  }
  post();
  ASSERT_TRUE(lab.AwaitAll());
  for (size_t i = 0; i < messages; ++i) {
    ASSERT_TRUE(Delivered(*pairs[i].first, *pairs[i].second)) << "message " << i;
    ASSERT_EQ(pairs[i].second->completion.tag, i);
  }
}

sim::Statistics StreamThroughFaults(uint64_t seed) {
  base::Random random(seed);
  const auto chance = [&] { return seed % 10 == 0 ? 0.2 : 0.2 * random.Fraction(); };
  Lab lab(
      seed,
      {.loss = chance(), .duplication = chance(), .reordering = chance(), .corruption = chance()});
  Node& one = lab.Add();
  Node& other = lab.Add();
  StreamBothWays(lab, one, other, 40);
  return lab.network().statistics();
}

TEST(Delivery, AThousandBadNetworksDeliverEveryMessageOnceIntactAndInOrder) {
  sim::Statistics total;
  for (uint64_t seed = 1; seed <= 1000 && !HasFailure(); ++seed) {
    const sim::Statistics run = StreamThroughFaults(seed);
    total.lost += run.lost;
    total.duplicated += run.duplicated;
    total.reordered += run.reordered;
    total.corrupted += run.corrupted;
  }
  EXPECT_GT(std::min({total.lost, total.duplicated, total.reordered, total.corrupted}), 10'000U);
}

TEST(Delivery, ASeedReplaysIdentically) {
  for (uint64_t seed = 1; seed <= 20; ++seed) {
    const uint64_t fingerprint = StreamThroughFaults(seed).fingerprint;
    EXPECT_EQ(StreamThroughFaults(seed).fingerprint, fingerprint) << "seed " << seed;
    EXPECT_NE(StreamThroughFaults(seed + 100).fingerprint, fingerprint) << "seed " << seed;
  }
}

TEST(Delivery, APingPongSendsTwoFramesPerRoundTrip) {
  constexpr size_t kRounds = 1000;
  Lab lab;
  Node& client = lab.Add();
  Node& server = lab.Add();
  const auto round_trip = [&] {
    const Transfer& ping = lab.Receive(server, 64, {.tag = 1});
    const Transfer& pong = lab.Receive(client, 64, {.tag = 2});
    lab.Send(client, server, 64, {.tag = 1});
    ASSERT_EQ(lab.Await(ping), Error::kNone);
    lab.Send(server, client, 64, {.tag = 2});
    ASSERT_EQ(lab.Await(pong), Error::kNone);
  };
  for (size_t i = 0; i < 10; ++i) round_trip();
  const uint64_t before = lab.network().statistics().sent;
  for (size_t i = 0; i < kRounds; ++i) round_trip();
  EXPECT_EQ(lab.network().statistics().sent - before, 2 * kRounds);
}

TEST(Delivery, SmallMessagesShareFramesUnlessThatIsTurnedOff) {
  for (const bool coalesce : {true, false}) {
    Lab lab;
    Node& sender = lab.Add({.settings = {.coalesce = coalesce}});
    Node& receiver = lab.Add();
    lab.Connect(sender, receiver);
    const uint64_t before = sender.count(Count::kLinkFramesSent);
    for (size_t i = 0; i < 500; ++i) {
      lab.Receive(receiver, 16);
      lab.Send(sender, receiver, 16);
    }
    ASSERT_TRUE(lab.AwaitAll());
    const uint64_t frames = sender.count(Count::kLinkFramesSent) - before;
    EXPECT_TRUE(coalesce ? frames < 50 : frames >= 500) << frames;
  }
}

TEST(Delivery, CountersThatStartJustShortOfWrappingKeepOrder) {
  for (uint64_t seed = 1; seed <= 40 && !HasFailure(); ++seed) {
    Lab lab(seed, {.loss = 0.1, .reordering = 0.2});
    const uint32_t wrap = seed % 2 == 0 ? UINT32_MAX : INT32_MAX;
    Node& one = lab.Add({.first_sequence = wrap - 9});
    Node& other = lab.Add({.first_sequence = wrap - 9});
    StreamBothWays(lab, one, other, 100);
  }
}

TEST(Delivery, AFlippedBitAnywhereIsDroppedAndResentNeverDelivered) {
  Lab lab;
  Node& sender = lab.Add();
  Node& receiver = lab.Add();
  lab.Connect(sender, receiver);
  size_t frame_bits = 1;
  for (size_t bit = 0; bit < frame_bits; ++bit) {
    bool flipped = false;
    lab.network().SetFilter([&](const sim::Frame& frame) {
      if (frame.source == sender.address() && frame.payload.size() > 64 && !flipped) {
        frame.payload[bit / 8] ^= std::byte{1} << (bit % 8);
        frame_bits = frame.payload.size() * 8;
        flipped = true;
      }
      return sim::Verdict();
    });
    ASSERT_TRUE(lab.Exchange(sender, receiver, 64)) << "bit " << bit;
    lab.network().SetFilter(nullptr);
  }
  EXPECT_GT(frame_bits, 512U);
  EXPECT_EQ(receiver.count(Count::kDropChecksum) + receiver.count(Count::kDropVersion) +
                receiver.count(Count::kDropMalformed),
            frame_bits);
  EXPECT_GE(sender.count(Count::kPacketsResent), frame_bits);
}

TEST(Delivery, AnInjectedBufferMayBeOverwrittenThoughTheFirstCopyIsLost) {
  for (const size_t size : {size_t{1}, size_t{64}, size_t{1400}, kMaxInjectBytes}) {
    Lab lab;
    Node& sender = lab.Add();
    Node& receiver = lab.Add();
    lab.Connect(sender, receiver);
    lab.network().Block(sender.address(), receiver.address());
    const Transfer& received = lab.Receive(receiver, size);
    const Transfer& sent = lab.Send(sender, receiver, size, {.inject = true});
    ASSERT_TRUE(sent.buffer.IsBlank());
    lab.RunFor(1us);
    ASSERT_GT(lab.network().statistics().partitioned, 0U);
    lab.network().Heal();
    ASSERT_TRUE(lab.AwaitAll());
    EXPECT_TRUE(Delivered(sent, received));
  }
}

TEST(Delivery, APacketLostWhileBothSidesSleepIsResentWithinAFewRoundTrips) {
  Lab lab;
  Node& sender = lab.Add();
  Node& receiver = lab.Add();
  lab.Connect(sender, receiver);
  const Transfer& received = lab.Receive(receiver, 64);
  lab.network().Block(sender.address(), receiver.address());
  const Transfer& sent = lab.Send(sender, receiver, 64);
  lab.network().Heal();
  const base::Time start = lab.now();
  const uint64_t polls = lab.polls();
  lab.RunFor(200ms);
  EXPECT_EQ(lab.network().statistics().partitioned, 1U);
  EXPECT_TRUE(Delivered(sent, received));
  EXPECT_LT(received.ended_at - start, 100us);
  EXPECT_LT(lab.polls() - polls, 30U) << "sleepers were woken for nothing";
}

TEST(Delivery, EachFailedBufferAllocationIsOnlyBackPressure) {
  for (const uint64_t failures : {1, 20}) {
    for (uint64_t nth = 1; nth <= 40 && !HasFailure(); ++nth) {
      Lab lab(nth);
      Node& one = lab.Add({.link = {.max_buffers = 2}});
      Node& other = lab.Add({.link = {.max_buffers = 2}});
      (nth % 2 == 0 ? one : other).link().FailAllocations((nth + 1) / 2, failures);
      StreamBothWays(lab, one, other, 60);
      EXPECT_GT(lab.Total(Count::kLinkNoBuffer), 0U);
    }
  }
}

TEST(Delivery, ASendEndsOnlyWhenTheDeviceHasLetGoOfItsBuffer) {
  for (uint64_t seed = 1; seed <= 20; ++seed) {
    Lab lab(seed, {.loss = 0.05});
    Node& sender = lab.Add({.link = {.max_datagram_bytes = 8972, .hold_time = 300us}});
    Node& receiver = lab.Add({.link = {.max_datagram_bytes = 8972}});
    lab.Connect(sender, receiver);
    const Transfer& sent = lab.Send(sender, receiver, 200 * kKiB);
    ASSERT_TRUE(sender.link().RegisterMemory(sent.buffer.memory()).ok());
    const Transfer& received = lab.Receive(receiver, 200 * kKiB);
    ASSERT_EQ(lab.Await(sent), Error::kNone);
    EXPECT_EQ(sender.link().tails_held(), 0U);
    EXPECT_GT(sender.count(Count::kLinkZeroCopyFrames), 0U);
    ASSERT_TRUE(lab.AwaitAll());
    EXPECT_TRUE(Delivered(sent, received));
  }
}

TEST(Delivery, AWithdrawnSendIsDrainingWhileTheDeviceHoldsItThoughNothingIsAcknowledged) {
  Lab lab;
  Node& sender = lab.Add({.link = {.hold_time = 300us}});
  Node& receiver = lab.Add();
  lab.Connect(sender, receiver);
  Requester requester;
  receiver.endpoint().SetHandler(1, [](const ActiveMessage&) {});
  sender.endpoint().SetHandler(1, [&](const ActiveMessage& message) { requester = message.from; });
  ASSERT_EQ(lab.Await(lab.SendActive(receiver, sender.address(), {.handler = 1}, 0)), Error::kNone);

  // A reply that never arrives holds the cumulative ack back, and not the transfer behind it.
  lab.network().SetFilter([](const sim::Frame& frame) {
    const bool reply = frame.payload.size() == 100;
    return sim::Verdict{.copies = reply ? 0U : 1U};
  });
  constexpr size_t kReplyBytes = 100 - wire::kHeaderBytes - wire::kLaneHeaderBytes -
                                 wire::kRecordHeaderBytes[wire::kHasSelector];
  lab.SendActive(sender, receiver.address(), {.handler = 1, .reply_to = requester.connection},
                 kReplyBytes);
  lab.Receive(receiver, kMiB);
  const Transfer& sent = lab.Send(sender, receiver, kMiB);
  ASSERT_TRUE(sender.link().RegisterMemory(sent.buffer.memory()).ok());
  ASSERT_TRUE(lab.RunUntil([&] { return sender.link().tails_held() != 0; }));

  const auto take = std::exchange(sender.on_completion, nullptr);
  message::Engine& engine = sender.engine();
  engine.Release(sender.target());
  ASSERT_TRUE(lab.RunUntil([&] { return !engine.draining(); }));
  EXPECT_EQ(sender.link().tails_held(), 0U);
  sender.on_completion = take;
}

TEST(Delivery, ANodeSendsToItself) {
  Lab lab;
  Node& node = lab.Add();
  StreamBothWays(lab, node, node, 100);
}

// A long range whose pages repeat, apart from its last ones, so that it costs little memory.
class RepeatingRange {
 public:
  static constexpr size_t kPeriod = 3 * kMiB;  // Not a divisor of 4 GiB.

  explicit RepeatingRange(size_t periods)
      : size_((periods + 1) * kPeriod),
        memory_(static_cast<std::byte*>(mmap(nullptr, size_, PROT_READ | PROT_WRITE,
                                             MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0))) {
    const int file = memfd_create("period", 0);
    EXPECT_EQ(ftruncate(file, kPeriod), 0);
    for (size_t i = 0; i < periods; ++i) {
      EXPECT_NE(mmap(memory_ + i * kPeriod, kPeriod, PROT_READ | PROT_WRITE,
                     MAP_SHARED | MAP_FIXED | MAP_POPULATE, file, 0),
                MAP_FAILED);
    }
    close(file);
  }
  ~RepeatingRange() { munmap(memory_, size_); }

  iovec whole() const { return {memory_, size_}; }
  std::byte* first() const { return memory_; }
  std::byte* last() const { return memory_ + size_ - kPeriod; }

 private:
  size_t size_;
  std::byte* memory_;
};

TEST(Delivery, AMessageBeyondFourGibibytesArrivesWhole) {
  constexpr size_t kPeriod = RepeatingRange::kPeriod;
  const RepeatingRange source(4096 * kMiB / kPeriod + 1);
  const RepeatingRange target(4096 * kMiB / kPeriod + 1);
  std::ranges::copy(MakeContent(kPeriod, 1), source.first());
  std::ranges::copy(MakeContent(kPeriod, 2), source.last());

  Lab lab;
  Node& sender = lab.Add({.link = {.max_datagram_bytes = 8972}});
  Node& receiver = lab.Add({.link = {.max_datagram_bytes = 8972}});
  std::vector<Completion> ends;
  sender.on_completion = receiver.on_completion = [&](auto& end) { ends.push_back(end); };
  const iovec from = source.whole();
  const iovec to = target.whole();
  ASSERT_EQ(receiver.queue().Post({.buffers = {&to, 1}}), Error::kNone);
  ASSERT_EQ(sender.endpoint().Send(
                {.peer = receiver.address(), .buffers = {&from, 1}, .target = &sender.target()}),
            Error::kNone);
  ASSERT_TRUE(lab.RunUntil([&] { return ends.size() == 2; }));
  for (const Completion& end : ends) {
    EXPECT_EQ(end.error, Error::kNone);
    EXPECT_EQ(end.length, from.iov_len);
  }
  EXPECT_EQ(std::memcmp(source.first(), target.first(), kPeriod), 0);
  EXPECT_EQ(std::memcmp(source.last(), target.last(), kPeriod), 0);
}

}  // namespace
}  // namespace skua::test
