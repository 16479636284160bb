// Which receive a message takes, and what its completion says.

#include <algorithm>

#include "core/lab.h"

namespace skua::test {
namespace {

using message::PeekAction;

// One frame, several frames, and a rendezvous.
constexpr std::array<size_t, 3> kEachProtocol = {200, 20 * kKiB, 300 * kKiB};

// A slow cable, so that a message takes many steps to arrive.
constexpr NodeOptions kSlow = {.link = {.bits_per_second = 10'000'000'000}};

class Matching : public testing::Test {
 protected:
  Matching() { lab.Connect(sender, receiver); }

  std::optional<Completion> Peek(uint64_t tag, PeekAction action = PeekAction::kLook) {
    return receiver.queue().Peek({.tag = tag, .tagged = true}, action, nullptr);
  }

  Lab lab;
  Node& sender = lab.Add(kSlow);
  Node& receiver = lab.Add(kSlow);
};

TEST_F(Matching, EverySizeAroundAThresholdArrivesExpectedOrNot) {
  std::vector<size_t> sizes;
  for (size_t size = 0; size < 3100; ++size) sizes.push_back(size);
  for (size_t power = 4 * kKiB; power <= 256 * kKiB; power *= 2) {
    sizes.insert(sizes.end(), {power - 1, power, power + 1});
  }
  for (const size_t size : sizes) {
    ASSERT_TRUE(lab.Exchange(sender, receiver, size)) << size;
    const Transfer& sent = lab.Send(sender, receiver, size, {.data = size, .segments = 3});
    lab.RunFor(100us);
    const Transfer& received = lab.Receive(receiver, size, {.segments = 2});
    ASSERT_TRUE(lab.AwaitAll());
    ASSERT_TRUE(Delivered(sent, received)) << size;
    ASSERT_EQ(received.completion.data, size);
  }
}

TEST_F(Matching, EmptyMessagesAndEmptySegmentsKeepTheirTagAndData) {
  std::array<char, 4> text = {'s', 'k', 'u', 'a'};
  const std::vector<std::vector<iovec>> vectors = {
      {}, {{nullptr, 0}}, {{text.data(), 0}}, {{text.data(), 1}, {nullptr, 0}, {&text[1], 3}}};
  std::vector<Completion> ends;
  sender.on_completion = receiver.on_completion = [&](auto& end) { ends.push_back(end); };
  for (const std::vector<iovec>& vector : vectors) {
    for (const bool posted_first : {true, false}) {
      std::array<char, 4> copy{};
      std::vector<iovec> into = vector;
      if (into.size() == 3) into = {{copy.data(), 2}, {nullptr, 0}, {&copy[2], 2}};
      ASSERT_EQ(sender.endpoint().SendTagged({.peer = receiver.address(),
                                              .buffers = vector,
                                              .target = &sender.target(),
                                              .data = ~1UL,
                                              .has_data = true},
                                             ~2UL),
                Error::kNone);
      if (!posted_first) lab.RunFor(1ms);
      ASSERT_EQ(receiver.queue().Post({.pattern = {.tag = ~2UL, .tagged = true}, .buffers = into}),
                Error::kNone);
      lab.RunFor(1ms);
      ASSERT_EQ(ends.size(), 2U);
      const Completion& end = ends[ends[0].operation == Operation::kReceive ? 0 : 1];
      EXPECT_EQ(end.error, Error::kNone);
      EXPECT_TRUE(end.tagged && end.has_data && end.tag == ~2UL && end.data == ~1UL);
      EXPECT_EQ(end.peer, sender.address());
      EXPECT_EQ(end.length, into.size() == 3 ? 4U : 0U);
      EXPECT_TRUE(end.length == 0 || copy == text);
      ends.clear();
    }
  }
}

TEST_F(Matching, AMessageTakesTheOldestReceiveThatMatches) {
  Node& stranger = lab.Add();
  Transfer& untagged = lab.Receive(receiver, 8);
  Transfer& directed = lab.Receive(receiver, 8, {.tag = 0x15, .source = stranger.address()});
  Transfer& masked = lab.Receive(receiver, 8, {.tag = 0x1f, .ignore = 0xf});
  Transfer& exact = lab.Receive(receiver, 8, {.tag = 0x15});
  Transfer& any = lab.Receive(receiver, 8, {.tag = 0, .ignore = ~0UL});
  for (const Transfer* expected : {&masked, &exact, &any}) {
    const Transfer& sent = lab.Send(sender, receiver, 8, {.tag = 0x15});
    lab.RunFor(1ms);
    EXPECT_TRUE(Delivered(sent, *expected));
    EXPECT_EQ(expected->completion.tag, 0x15U);
  }
  const Transfer& plain = lab.Send(sender, receiver, 8);
  const Transfer& strange = lab.Send(stranger, receiver, 8, {.tag = 0x15});
  ASSERT_TRUE(lab.AwaitAll());
  EXPECT_TRUE(Delivered(plain, untagged));
  EXPECT_TRUE(Delivered(strange, directed));
}

TEST_F(Matching, AReceiveTooSmallIsTruncatedBeforeDuringOrAfterArrival) {
  for (const size_t size : kEachProtocol) {
    for (const size_t room : {size_t{0}, size_t{1}, size / 2, size - 1}) {
      for (const auto wait : {0us, 8us, 12us, 1000us}) {
        SCOPED_TRACE(testing::Message() << size << " into " << room << " after " << wait.count());
        const Transfer& sent = lab.Send(sender, receiver, size);
        lab.RunFor(wait);
        const Transfer& received = lab.Receive(receiver, room, {.segments = 2});
        ASSERT_EQ(lab.Await(received), Error::kTruncated);
        EXPECT_EQ(received.completion.length, room);
        EXPECT_EQ(received.completion.dropped, size - room);
        EXPECT_TRUE(std::ranges::equal(received.content, std::span(sent.content).first(room)));
        EXPECT_EQ(lab.Await(sent), Error::kNone);
        ASSERT_TRUE(lab.Exchange(sender, receiver));
      }
    }
  }
}

TEST_F(Matching, APeekGivesTheTrueLengthAndAClaimHidesTheMessage) {
  for (const size_t size : kEachProtocol) {
    EXPECT_FALSE(Peek(7));
    const Transfer& first = lab.Send(sender, receiver, size, {.tag = 7, .data = 42});
    const Transfer& second = lab.Send(sender, receiver, size + 1, {.tag = 7});
    lab.RunFor(1ms);
    const Completion seen = Peek(7).value();
    EXPECT_TRUE(seen.length == size && seen.tag == 7 && seen.has_data && seen.data == 42);
    EXPECT_EQ(seen.peer, sender.address());
    Transfer* claim = lab.Claim(receiver, {.tag = 7});
    ASSERT_NE(claim, nullptr);
    EXPECT_EQ(claim->completion.length, size);
    EXPECT_EQ(Peek(7).value().length, size + 1);
    const Transfer& received = lab.Receive(receiver, size + 1, {.tag = 7});
    lab.TakeClaimed(receiver, *claim, size);
    ASSERT_TRUE(lab.AwaitAll());
    EXPECT_TRUE(Delivered(first, *claim));
    EXPECT_TRUE(Delivered(second, received));
    EXPECT_EQ(receiver.queue().ReceiveClaimed({.context = claim}), Error::kNoMessage);
  }
}

TEST_F(Matching, ADiscardedMessageCompletesItsSenderEvenInMidArrival) {
  for (const size_t size : kEachProtocol) {
    for (const bool claimed : {false, true}) {
      const Transfer& sent = lab.Send(sender, receiver, size, {.tag = 7});
      ASSERT_TRUE(lab.RunUntil([&] { return receiver.usage().unexpected_messages != 0; }));
      const std::optional<Completion> gone =
          claimed ? lab.DiscardClaimed(receiver, *lab.Claim(receiver, {.tag = 7}))
                  : Peek(7, PeekAction::kDiscard);
      EXPECT_EQ(gone.value().length, size);
      EXPECT_FALSE(Peek(7));
      EXPECT_EQ(lab.Await(sent), Error::kNone);
      EXPECT_TRUE(lab.Exchange(sender, receiver));
    }
  }
}

TEST_F(Matching, AMultiReceiveBufferFilledExactlyIsReleasedOnce) {
  for (const bool posted_first : {true, false}) {
    std::vector<const Transfer*> sends;
    for (size_t i = 0; i < 5; ++i) sends.push_back(&lab.Send(sender, receiver, 256));
    if (!posted_first) lab.RunFor(1ms);
    const Transfer& buffer = lab.Receive(receiver, 1024, {.multi_min_bytes = 1});
    const Transfer& overflow = lab.Receive(receiver, 256);
    ASSERT_TRUE(lab.AwaitAll());
    ASSERT_EQ(buffer.parts.size(), 4U);
    for (size_t i = 0; i < 4; ++i) {
      EXPECT_EQ(buffer.parts[i].second, sends[i]->content);
      EXPECT_EQ(buffer.parts[i].first.buffer_released, i == 3);
    }
    EXPECT_TRUE(Delivered(*sends[4], overflow));
  }
}

TEST_F(Matching, AMultiReceiveBufferIsReleasedAfterItsSlowestWriter) {
  Node& slow = lab.Add({.link = {.bits_per_second = 100'000'000}});
  const Transfer& buffer = lab.Receive(receiver, 100 * kKiB + 64, {.multi_min_bytes = 64});
  const Transfer& large = lab.Send(slow, receiver, 100 * kKiB);
  ASSERT_TRUE(lab.RunUntil([&] { return receiver.usage().inbound != 0; }));
  const Transfer& small = lab.Send(sender, receiver, 64);
  ASSERT_EQ(lab.Await(small), Error::kNone);
  EXPECT_FALSE(buffer.ended);
  ASSERT_TRUE(lab.AwaitAll());
  ASSERT_EQ(buffer.parts.size(), 2U);
  EXPECT_EQ(buffer.parts[0].second, small.content);
  EXPECT_EQ(buffer.parts[1].second, large.content);
}

TEST_F(Matching, CancelAtEveryStepOfARendezvousEndsItOnceAndLosesNoMessage) {
  constexpr size_t kSize = 100 * kKiB;
  std::array<size_t, 2> outcomes{};
  for (auto wait = 0us; wait < 150us; wait += 2us) {
    const Transfer& sent = lab.Send(sender, receiver, kSize);
    Transfer* received = &lab.Receive(receiver, kSize);
    lab.RunFor(wait);
    const bool canceled = receiver.queue().Cancel(received, receiver.target());
    ++outcomes[canceled ? 1 : 0];
    if (canceled) {
      EXPECT_EQ(lab.Await(*received), Error::kCanceled);
      received = &lab.Receive(receiver, kSize);
    }
    ASSERT_TRUE(lab.AwaitAll());
    EXPECT_TRUE(Delivered(sent, *received));
  }
  EXPECT_GT(std::min(outcomes[0], outcomes[1]), 0U);
}

TEST_F(Matching, ASendCanBeCanceledOnlyBeforeAnyOfItHasLeft) {
  Transfer& left = lab.Send(sender, receiver, 100 * kKiB);
  Transfer& held = lab.Send(sender, receiver, 64, {.more = true});
  const Transfer& behind = lab.Send(sender, receiver, 64, {.more = true});
  EXPECT_FALSE(sender.endpoint().Cancel(sender.target(), &left));
  EXPECT_TRUE(sender.endpoint().Cancel(sender.target(), &held));
  const Transfer& first = lab.Receive(receiver, 100 * kKiB);
  const Transfer& second = lab.Receive(receiver, 64);
  ASSERT_TRUE(lab.AwaitAll());
  EXPECT_EQ(held.error(), Error::kCanceled);
  EXPECT_TRUE(Delivered(left, first));
  EXPECT_TRUE(Delivered(behind, second));
}

TEST_F(Matching, ASenderThatWithdrawsAtAnyStepNeverDeliversOtherBytes) {
  for (const size_t size : kEachProtocol) {
    for (auto wait = 0us; wait < 300us; wait += 5us) {
      lab.network().conditions().loss = 0.1;
      Transfer& received = lab.Receive(receiver, size);
      const Transfer& sent = lab.Send(sender, receiver, size);
      lab.RunFor(wait);
      sender.engine().Release(sender.target());
      EXPECT_EQ(sender.target().open, 0U);
      lab.RunFor(100ms);
      receiver.queue().Cancel(&received, receiver.target());
      ASSERT_TRUE(lab.AwaitAll());
      EXPECT_TRUE(received.ok() ? received.content == sent.content
                                : !sent.ok() && (received.error() == Error::kAborted ||
                                                 received.error() == Error::kCanceled))
          << size << " after " << wait.count() << ": " << Describe(received.error());
    }
  }
  EXPECT_EQ(lab.Total(Count::kPeersFailed), 0U);
}

TEST_F(Matching, AQueueOfEightCompletionsReadSlowlyLosesAndRepeatsNothing) {
  const auto take = std::exchange(receiver.on_completion, nullptr);
  std::vector<std::pair<const Transfer*, const Transfer*>> pairs;
  size_t taken = 0;
  while (taken < 300) {
    for (size_t i = 0; i < 3 && pairs.size() < 300; ++i) {
      pairs.emplace_back(&lab.Send(sender, receiver, 64), &lab.Receive(receiver, 64));
    }
    lab.RunFor(50us);
    ASSERT_FALSE(receiver.completions().empty());
    take(receiver.completions().front());
    receiver.completions().Pop();
    ASSERT_TRUE(Delivered(*pairs[taken].first, *pairs[taken].second));
    ++taken;
  }
  EXPECT_TRUE(receiver.completions().empty());
}

TEST_F(Matching, AChannelThatIsNotOpenFailsTheSendAndNothingElse) {
  for (const size_t size : kEachProtocol) {
    const Transfer& before = lab.Send(sender, receiver, 64);
    const Transfer& lost = lab.Send(sender, receiver, size, {.channel = 9});
    const Transfer& after = lab.Send(sender, receiver, 64);
    const Transfer& first = lab.Receive(receiver, 64);
    const Transfer& second = lab.Receive(receiver, 64);
    ASSERT_TRUE(lab.AwaitAll());
    EXPECT_EQ(lost.error(), Error::kUnknownChannel);
    EXPECT_TRUE(Delivered(before, first));
    EXPECT_TRUE(Delivered(after, second));
  }
}

TEST_F(Matching, ClosingAChannelAtAnyStepEndsBothSidesAndStopsTheWrites) {
  for (const size_t size : kEachProtocol) {
    for (auto wait = 0us; wait < 100us; wait += 4us) {
      Transfer& received = lab.Receive(receiver, size);
      lab.Send(sender, receiver, size);
      lab.Send(sender, receiver, size);
      lab.RunFor(wait);
      receiver.endpoint().CloseChannel(0);
      receiver.queue().Cancel(&received, receiver.target());
      ASSERT_TRUE(lab.AwaitAll()) << size << " after " << wait.count();
      EXPECT_EQ(receiver.usage().unexpected_messages, 0U);
      receiver.endpoint().OpenChannel(0, receiver.channel());
      ASSERT_TRUE(lab.Exchange(sender, receiver));
    }
  }
}

}  // namespace
}  // namespace skua::test
