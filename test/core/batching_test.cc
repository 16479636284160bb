// When a send leaves at once, and when it waits to share a frame or a burst.

#include "core/lab.h"

namespace skua::test {
namespace {

class Batching : public testing::TestWithParam<bool> {
 protected:
  Batching() {
    for (size_t i = 0; i < 40; ++i) lab.Connect(sender, lab.Add());
    lab.RunFor(1ms);
    frames_before = sender.count(Count::kLinkFramesSent);
  }

  void Send(size_t peer, const How& how = {}) {
    Node& to = lab.nodes()[1 + peer];
    lab.Receive(to, 64);
    lab.Send(sender, to, 64, how);
  }

  uint64_t frames() const { return sender.count(Count::kLinkFramesSent) - frames_before; }

  const bool coalesce = GetParam();
  Lab lab;
  Node& sender = lab.Add({.settings = {.coalesce = coalesce}});
  uint64_t frames_before = 0;
};

TEST_P(Batching, SixteenSendsAfterAPollLeaveAtOnceAndTheNextAtThePoll) {
  for (const size_t peers : {1, 20}) {
    frames_before += frames();
    for (size_t i = 0; i < 16; ++i) {
      Send(i % peers);
      ASSERT_EQ(frames(), i + 1);
    }
    Send(0);
    Send(0);
    EXPECT_EQ(frames(), 16U);
    lab.RunFor(1us);
    EXPECT_EQ(frames(), coalesce ? 17U : 18U);
    lab.RunFor(1ms);
  }
}

TEST_P(Batching, FramesForManyPeersLeaveAsOneBurstWithNoPoll) {
  for (size_t i = 0; i < 16; ++i) Send(0);
  for (size_t peer = 0; peer < 31; ++peer) Send(peer);
  EXPECT_EQ(frames(), 16U);
  Send(31);
  EXPECT_EQ(frames(), 16U + 32);
}

TEST_P(Batching, AStreamGoesOnAcrossAPollAndEndsWithAPause) {
  for (size_t i = 0; i < 40; ++i) Send(0);
  lab.RunFor(1us);
  uint64_t before = frames();
  Send(0);
  EXPECT_EQ(frames(), before);
  lab.RunFor(1ms);
  before = frames();
  Send(0);
  EXPECT_EQ(frames(), before + 1);
}

TEST_P(Batching, ABatchThatItsCallerEndsLeavesWhole) {
  for (size_t i = 0; i < 20; ++i) Send(i, {.more = true});
  EXPECT_EQ(frames(), 0U);
  Send(20);
  EXPECT_EQ(frames(), 21U);
}

TEST_P(Batching, AFlushSendsWhatWaits) {
  for (size_t i = 0; i < 20; ++i) Send(i);
  sender.engine().Flush(lab.now());
  EXPECT_EQ(frames(), 20U);
}

INSTANTIATE_TEST_SUITE_P(Coalescing, Batching, testing::Bool());

}  // namespace
}  // namespace skua::test
