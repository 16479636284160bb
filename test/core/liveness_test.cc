// Watches, timers, and receives that do not wait for ever.

#include <deque>
#include <vector>

#include "core/appliance.h"
#include "core/lab.h"

namespace skua::test {
namespace {

class Liveness : public testing::Test {
 protected:
  // The next event of the watcher, and how long it took.
  std::pair<PeerEvent, base::Duration> NextEvent() {
    const base::Time start = lab_.now();
    const size_t before = watcher_.node().peer_events().size();
    EXPECT_TRUE(lab_.RunUntil([&] { return watcher_.node().peer_events().size() > before; }));
    return {watcher_.node().peer_events().back(), lab_.now() - start};
  }

  Error Receive(void* context, base::Duration timeout, Address source = {}) {
    const iovec room = {&word_, sizeof word_};
    return watcher_.receives().Post(
        watcher_.node().queue(),
        {.pattern = {.source = source}, .buffers = {&room, 1}, .context = context}, timeout,
        source.empty() ? nullptr : &watcher_->liveness());
  }

  uint64_t word_ = 0;
  Lab lab_;
  Appliance watcher_{lab_, lab_.Add()};
  Node& peer_ = lab_.Add();
};

TEST_F(Liveness, HearsInTimeOfADeathOnceAndOfANewProcess) {
  for (const uint32_t features : {wire::kOfferedFeatures, 0U}) {
    Node& peer = lab_.Add({.features = features});
    ASSERT_EQ(watcher_->liveness().Watch(peer.address(), 100ms), Error::kNone);
    EXPECT_TRUE(NextEvent().first.up);
    for (const auto pause : {0ms, 17ms, 49ms, 200'000ms}) {
      const size_t events = watcher_.node().peer_events().size();
      lab_.RunFor(pause);
      peer.Kill();
      const auto [death, until_death] = NextEvent();
      EXPECT_EQ(death.cause, Error::kPeerTimeout);
      EXPECT_LE(until_death, 100ms);
      lab_.RunFor(pause);
      peer.Start();
      const auto [rebirth, until_rebirth] = NextEvent();
      EXPECT_TRUE(rebirth.up);
      EXPECT_EQ(rebirth.cause, Error::kPeerReset);
      EXPECT_LE(until_rebirth, 100ms);
      EXPECT_EQ(watcher_.node().peer_events().size(), events + 2);
    }
    watcher_->liveness().Unwatch(peer.address());
    peer.Close();
    lab_.RunFor(1s);
    EXPECT_EQ(watcher_->liveness().size(), 0U);
  }
}

TEST_F(Liveness, TellsAQuickRestartFromAPartitionThatHeals) {
  ASSERT_EQ(watcher_->liveness().Watch(peer_.address(), 100ms), Error::kNone);
  lab_.RunFor(1s);
  peer_.Kill();
  peer_.Start();
  lab_.RunFor(100ms);
  lab_.network().Partition(watcher_.address(), peer_.address());
  lab_.RunFor(1s);
  lab_.network().Heal();
  lab_.RunFor(100ms);
  std::vector<std::pair<bool, Error>> seen;
  for (const PeerEvent& event : watcher_.node().peer_events())
    seen.emplace_back(event.up, event.cause);
  EXPECT_EQ(seen, (decltype(seen){{true, Error::kNone},
                                  {false, Error::kPeerReset},
                                  {true, Error::kPeerReset},
                                  {false, Error::kPeerTimeout},
                                  {true, Error::kNone}}));
}

TEST_F(Liveness, ReportsAPeerThatNeverWasThere) {
  peer_.Kill();
  ASSERT_EQ(watcher_->liveness().Watch(peer_.address(), 100ms), Error::kNone);
  const auto [event, waited] = NextEvent();
  EXPECT_FALSE(event.up);
  EXPECT_LE(waited, 100ms);
  EXPECT_EQ(watcher_->liveness().Watch(peer_.address(), 0ms), Error::kInvalidArgument);
  EXPECT_EQ(watcher_->liveness().Watch({}, 1s), Error::kInvalidArgument);
}

TEST_F(Liveness, TellsOfAPeerThatWasConnectedAndOfItsDeathOnlyOnce) {
  lab_.Connect(watcher_.node(), peer_);
  ASSERT_EQ(watcher_->liveness().Watch(peer_.address(), 100ms), Error::kNone);
  EXPECT_TRUE(NextEvent().first.up);
  peer_.Kill();
  EXPECT_FALSE(NextEvent().first.up);
  const size_t events = watcher_.node().peer_events().size();
  EXPECT_EQ(lab_.Await(lab_.Send(watcher_.node(), peer_, 8)), Error::kPeerTimeout);
  EXPECT_EQ(watcher_.node().peer_events().size(), events);
}

TEST_F(Liveness, BlamesThePeerNeitherForLossNorForOurOwnAbsence) {
  ASSERT_EQ(watcher_->liveness().Watch(peer_.address(), 100ms), Error::kNone);
  lab_.network().conditions().loss = 0.1;
  for (size_t i = 0; i < 100; ++i) {
    lab_.RunFor(337ms);
    watcher_.node().Freeze(true);
    lab_.RunFor(500ms);
    watcher_.node().Freeze(false);
  }
  EXPECT_EQ(watcher_.node().peer_events().size(), 1U);
}

TEST_F(Liveness, CostsEachOfAThousandPeersTwoSmallProbesInItsTime) {
  for (size_t i = 0; i < 1000; ++i) {
    Node& peer = lab_.Add();
    ASSERT_EQ(watcher_->liveness().Watch(peer.address(), 4s), Error::kNone);
    if (i % 2 == 0) peer.Kill();
  }
  lab_.RunFor(5s);
  const uint64_t before = watcher_.node().count(Count::kLinkBytesSent);
  lab_.RunFor(40s);
  EXPECT_LE(watcher_.node().count(Count::kLinkBytesSent) - before, 1000 * 20 * wire::kHeaderBytes);
  EXPECT_EQ(watcher_.node().usage(), message::Usage{.peers = 500});
  EXPECT_EQ(watcher_.node().peer_events().size(), 1000U);
}

TEST_F(Liveness, EndsAReceiveWithItsSourceAndThenWatchesNoMore) {
  int context = 0;
  ASSERT_EQ(Receive(&context, kNoTimeout, peer_.address()), Error::kNone);
  lab_.RunFor(100s);
  ASSERT_TRUE(watcher_.ended.empty());
  peer_.Kill();
  lab_.RunFor(Settings().peer_timeout);
  ASSERT_EQ(watcher_.ended.size(), 1U);
  EXPECT_EQ(watcher_.ended[0].context, &context);
  EXPECT_EQ(watcher_.ended[0].error, Error::kPeerTimeout);
  EXPECT_EQ(watcher_.ended[0].peer, peer_.address());
  lab_.RunFor(10s);
  EXPECT_EQ(watcher_->liveness().size() + watcher_.open(), 0U);
}

TEST_F(Liveness, ReceivesWithOneContextEndAtTheirOwnDeadlines) {
  for (const auto timeout : {30ms, 10ms, 20ms}) ASSERT_EQ(Receive(nullptr, timeout), Error::kNone);
  for (size_t ended = 0; ended < 3; ++ended) {
    lab_.RunFor(9ms);
    EXPECT_EQ(watcher_.ended.size(), ended);
    lab_.RunFor(1005us);
    EXPECT_EQ(watcher_.ended.at(ended).error, Error::kDeadline);
  }
}

TEST_F(Liveness, TimersRunOnceInOrderAndMayStartOthers) {
  std::vector<int> order;
  service::Reactor& reactor = watcher_.reactor();
  const TimerId never = reactor.StartTimer(2ms, [&] { order.push_back(-1); });
  reactor.StartTimer(3ms, [&] { order.push_back(3); });
  const TimerId first = reactor.StartTimer(1ms, [&] {
    order.push_back(1);
    EXPECT_TRUE(reactor.CancelTimer(never));
    reactor.StartTimer(0ms, [&] { order.push_back(2); });
  });
  reactor.StartTimer(kNoTimeout, [&] { order.push_back(-1); });
  lab_.RunFor(1s);
  EXPECT_EQ(order, (std::vector{1, 2, 3}));
  EXPECT_FALSE(reactor.CancelTimer(first));
}

}  // namespace
}  // namespace skua::test
