// Calls and groups among slow, dead and many peers.

#include <deque>
#include <stdexcept>
#include <vector>

#include "core/appliance.h"
#include "core/lab.h"

namespace skua::test {
namespace {

constexpr uint8_t kEcho = 1;
constexpr uint8_t kLater = 2;

class Calls : public testing::Test {
 protected:
  Appliance& Add(const NodeOptions& options = {}, const ServeOptions& limits = {}) {
    Appliance& added = appliances_.emplace_back(lab_, lab_.Add(options));
    added->callee().Serve(
        kEcho,
        [&added](const IncomingCall& call) {
          const iovec same = {const_cast<std::byte*>(call.request.data()), call.request.size()};
          EXPECT_EQ(added->callee().Answer(call.id, {&same, 1}, 0), Error::kNone);
        },
        limits);
    added->callee().Serve(
        kLater, [this](const IncomingCall& call) { later_.push_back(call.id); }, limits);
    return added;
  }

  void Call(Address server, uint8_t handler, size_t bytes = 8, const CallOptions& options = {}) {
    const iovec request = {request_.data(), bytes};
    ASSERT_EQ(client_.node().Submit(client_->caller().Call(server, handler, {&request, 1}, room_,
                                                           options, lab_.now())),
              Error::kNone);
  }

  Error ToGroup(const std::vector<Address>& peers, size_t bytes, const GroupOptions& options,
                bool is_send = false) {
    const iovec request = {request_.data(), bytes};
    return client_.node().Submit(client_->groups().Start(
        peers, {.request = {&request, 1}, .handler = kEcho, .is_send = is_send, .tag = 5}, options,
        lab_.now()));
  }

  Completion Next() {
    if (!lab_.RunUntil([&] { return !client_.ended.empty(); })) return {.error = Error::kNoMessage};
    const Completion next = client_.ended.front();
    client_.ended.pop_front();
    return next;
  }

  void ExpectNext(Error error, bool may_have_run) {
    const Completion next = Next();
    EXPECT_EQ(next.error, error);
    EXPECT_EQ(next.may_have_run, may_have_run) << Describe(error);
  }

  Content request_ = MakeContent(4 * kMiB, 1);
  Content room_ = Content(4 * kMiB);
  std::vector<CallId> later_;
  Lab lab_;
  std::deque<Appliance> appliances_;
  Appliance& client_ = Add();
  Appliance& server_ = Add();
};

TEST_F(Calls, CarryAnySizeBothWays) {
  for (const size_t bytes :
       {size_t{0}, size_t{64}, size_t{1024}, size_t{1025}, size_t{5000}, 4 * kMiB}) {
    Call(server_.address(), kEcho, bytes);
    const Completion end = Next();
    EXPECT_EQ(end.error, Error::kNone);
    ASSERT_EQ(end.length, bytes);
    EXPECT_TRUE(
        std::ranges::equal(std::span(room_).first(bytes), std::span(request_).first(bytes)));
  }
  lab_.RunFor(1ms);
  EXPECT_EQ(client_.open() + server_.open(), 0U);
}

TEST_F(Calls, TakeOnePacketEachWay) {
  Call(server_.address(), kEcho);
  Next();
  const uint64_t before = lab_.network().statistics().sent;
  for (size_t i = 0; i < 100; ++i) {
    Call(server_.address(), kEcho, 64, {.timeout = 1s});
    Next();
  }
  EXPECT_LE(lab_.network().statistics().sent - before, 202U);
}

TEST_F(Calls, AreShedByAServerThatIsClosing) {
  Call(server_.address(), kEcho);
  ExpectNext(Error::kNone, true);
  server_->callee().StopServing();
  server_.node().endpoint().StartClose();
  Call(server_.address(), kEcho);
  ExpectNext(Error::kOverloaded, false);
}

TEST_F(Calls, SayAtOnceThatThereIsNoSuchHandlerOrTheServerIsOld) {
  const Node& old = lab_.Add({.features = 0});
  for (const size_t bytes : {size_t{8}, kMiB}) {
    Call(server_.address(), 9, bytes);
    ExpectNext(Error::kUnknownHandler, false);
    Call(old.address(), kEcho, bytes);
    ExpectNext(Error::kPeerTooOld, false);
  }
  EXPECT_LT(lab_.now(), base::Time(1ms));
}

TEST_F(Calls, EndWithTheirServerAndSayWhetherTheyHadLeft) {
  Call(server_.address(), kLater);
  lab_.RunFor(100s);  // An answer may take longer than any of the worker's timeouts.
  ASSERT_TRUE(client_.ended.empty());
  server_.node().Kill();
  ExpectNext(Error::kPeerTimeout, true);
  Call(server_.address(), kLater);
  ExpectNext(Error::kPeerTimeout, false);
  Call(server_.address(), kLater, 8, {.timeout = 1ms});
  ExpectNext(Error::kDeadline, false);
}

TEST_F(Calls, IgnoreAnAnswerThatIsLateOrStillArriving) {
  for (const bool in_mid_transfer : {false, true}) {
    const base::Time deadline = lab_.now() + 1ms;
    Call(server_.address(), kLater, 8, {.timeout = 1ms});
    lab_.RunFor(in_mid_transfer ? 950us : 2ms);
    EXPECT_EQ(server_->callee().TimeLeft(later_.back()) > 0us, in_mid_transfer);
    const iovec answer = {request_.data(), request_.size()};
    ASSERT_EQ(server_.node().Submit(server_->callee().Answer(later_.back(), {&answer, 1}, 0)),
              Error::kNone);
    ExpectNext(Error::kDeadline, true);
    if (in_mid_transfer) {
      EXPECT_LT(lab_.now() - deadline, 5us);
      EXPECT_EQ(room_[100], request_[100]);
    }
    std::ranges::fill(room_, std::byte{});
    lab_.RunFor(1s);
    EXPECT_EQ(room_, Content(room_.size()));
    EXPECT_EQ(server_.open(), 0U);
  }
}

TEST_F(Calls, AreShedBeyondTheServersLimits) {
  Appliance& small = Add({}, {.max_open = 2, .max_request_bytes = kMiB});
  Call(Add({}, {.max_request_bytes = 100}).address(), kEcho, 101);
  ExpectNext(Error::kTooLarge, false);
  Call(small.address(), kEcho, kMiB + 1);
  ExpectNext(Error::kTooLarge, false);
  for (size_t i = 0; i < 3; ++i) Call(small.address(), kLater);
  ExpectNext(Error::kOverloaded, false);
  ASSERT_EQ(later_.size(), 2U);
  EXPECT_EQ(small.node().Submit(small->callee().Shed(later_[0])), Error::kNone);
  ExpectNext(Error::kOverloaded, false);
  EXPECT_EQ(small.node().Submit(small->callee().Answer(later_[1], {}, 5)), Error::kNone);
  EXPECT_EQ(Next().data, 5U);
}

TEST_F(Calls, ThatExpiredWhileTheServerWasBusyAreSkipped) {
  Call(server_.address(), kEcho);
  Next();
  server_.node().PollEvery(200ms);
  lab_.RunFor(250ms);
  Call(server_.address(), kLater, 8, {.timeout = 20ms});
  Call(server_.address(), kLater, 8, {.timeout = 500ms});
  ExpectNext(Error::kDeadline, true);
  ASSERT_TRUE(lab_.RunUntil([&] { return !later_.empty(); }));
  EXPECT_EQ(later_.size(), 1U);
  EXPECT_EQ(server_.node().count(Count::kCallsExpired), 1U);
  EXPECT_LT(server_->callee().TimeLeft(later_[0]), 400ms);
}

TEST_F(Calls, OfAServerInSteadyOverloadAreMostlyThoseThatAreStillWanted) {
  server_->callee().Serve(3,
                          [&](const IncomingCall& call) {
                            server_.node().Spend(10ms);
                            EXPECT_EQ(server_->callee().Answer(call.id, {}, 0), Error::kNone);
                          },
                          {});
  Call(server_.address(), kEcho);
  Next();
  server_.node().Freeze(true);
  for (size_t i = 0; i < 100; ++i) {
    Call(server_.address(), 3, 8, {.timeout = 50ms});
    lab_.RunFor(5ms);
  }
  server_.node().Freeze(false);
  lab_.RunFor(2s);
  EXPECT_LE(server_.node().count(Count::kCallsServed), 1 + 5U);
}

TEST_F(Calls, WhoseTimeIsUpAreNotSent) {
  Call(server_.address(), kEcho);
  Next();
  Call(server_.address(), kLater, 8, {.timeout = 0ms});
  ExpectNext(Error::kDeadline, false);
  EXPECT_EQ(server_.node().count(Count::kActiveMessagesReceived), 1U);
}

TEST(Lateness, IsNotFooledForLongByAClockThatJumps) {
  service::Lateness lateness;
  const base::Time now(100s);
  EXPECT_EQ(lateness.Of(7, 0, 1, now), 0s);
  EXPECT_GT(lateness.Of(7, 1, 2, now + 50s), 49s);
  EXPECT_GT(lateness.Of(7, 2, 2, now + 50s), 49s);
  EXPECT_EQ(lateness.Of(7, 1'000'000'000, 3, now + 51s), 0s);
  EXPECT_GT(lateness.Of(7, 2'000'000'000, 4, now + 53s), 990ms);
}

TEST_F(Calls, FailWhenTheirHandlerThrows) {
  server_->callee().Serve(3, [](const IncomingCall&) { throw std::runtime_error("no"); }, {});
  for (const size_t bytes : {size_t{8}, kMiB}) {
    Call(server_.address(), 3, bytes);
    EXPECT_EQ(Next().data, kHandlerThrew);
    EXPECT_THROW(server_.node().engine().RethrowFromCallbacks(), std::runtime_error);
  }
}

TEST_F(Calls, ToAThousandPeersEndEachInItsOwnWay) {
  for (size_t i = 0; i < 1000; ++i) {
    Appliance& server = Add();
    if (i % 4 == 1) server.node().Kill();
    if (i % 4 == 2) server.node().PollEvery(30ms);
    Call(server.address(), i % 4 == 3 ? kLater : kEcho, 2000, {.timeout = 500ms});
  }
  lab_.RunFor(501ms);
  EXPECT_EQ(std::ranges::count(client_.ended, Error::kNone, &Completion::error), 500);
  EXPECT_EQ(std::ranges::count(client_.ended, Error::kDeadline, &Completion::error), 500);
  EXPECT_EQ(std::ranges::count(client_.ended, false, &Completion::may_have_run), 250);
}

TEST_F(Calls, AGroupCompletesAtItsQuorumAndItsSlowMemberStillGetsTheBytes) {
  Appliance& slow = Add();
  Appliance& dead = Add();
  dead.node().Kill();
  slow.node().Freeze(true);
  const Content sent(request_.begin(), request_.begin() + kMiB);
  const Transfer& quick = lab_.Receive(server_.node(), kMiB, {.tag = 5});
  const Transfer& late = lab_.Receive(slow.node(), kMiB, {.tag = 5});
  std::vector<Error> outcomes(3);
  ASSERT_EQ(ToGroup({slow.address(), server_.address(), dead.address()}, kMiB,
                    {.quorum = 1, .outcomes = outcomes}, /*is_send=*/true),
            Error::kNone);
  EXPECT_EQ(Next().error, Error::kNone);
  EXPECT_LT(lab_.now(), base::Time(2ms));
  EXPECT_EQ(outcomes, (std::vector{Error::kInProgress, Error::kNone, Error::kInProgress}));
  std::ranges::fill(request_, std::byte{});
  slow.node().Freeze(false);
  lab_.RunFor(11s);
  EXPECT_EQ(quick.content, sent);
  EXPECT_EQ(late.content, sent);
  EXPECT_EQ(client_.open(), 0U);
  EXPECT_TRUE(client_.ended.empty());
}

TEST_F(Calls, AGroupWithNoQuorumHasEveryOutcome) {
  std::vector<Address> peers;
  for (size_t i = 0; i < 1000; ++i) peers.push_back(Add().address());
  appliances_.back().node().Kill();
  std::vector<Error> outcomes(peers.size());
  ASSERT_EQ(ToGroup(peers, 64, {.timeout = 50ms, .outcomes = outcomes}), Error::kNone);
  const Completion end = Next();
  EXPECT_EQ(end.error, Error::kNoQuorum);
  EXPECT_EQ(end.data, 999U);
  EXPECT_EQ(outcomes.back(), Error::kDeadline);
  EXPECT_EQ(ToGroup({peers[0], peers[1], peers[0]}, 8, {}), Error::kInvalidArgument);
  EXPECT_EQ(ToGroup({}, 8, {}), Error::kInvalidArgument);
  EXPECT_EQ(ToGroup({server_.address()}, 8, {.quorum = 2}), Error::kInvalidArgument);
}

TEST_F(Calls, AMemberWithAFullQueueDelaysNoOther) {
  Appliance& stuck = Add();
  stuck.node().Freeze(true);
  for (size_t i = 0; i < 3000; ++i) {
    ASSERT_EQ(ToGroup({stuck.address(), server_.address()}, 64, {.quorum = 1}), Error::kNone);
    ASSERT_EQ(Next().error, Error::kNone);
  }
  EXPECT_LT(lab_.now(), base::Time(50ms));
  EXPECT_EQ(ToGroup({stuck.address(), server_.address()}, 64, {.quorum = 2}), Error::kAgain);
  stuck.node().Freeze(false);
  lab_.RunFor(1s);
  EXPECT_EQ(stuck.node().count(Count::kCallsServed), 3000U);
}

TEST_F(Calls, DeadlinesOfADeadMemberLeaveTheOthersTheirPace) {
  Appliance& dead = Add();
  dead.node().Kill();
  for (size_t i = 0; i < 20'000; ++i) {
    ASSERT_EQ(ToGroup({dead.address(), server_.address()}, 8, {.timeout = 50ms, .quorum = 1}),
              Error::kNone);
    ASSERT_EQ(Next().error, Error::kNone);
  }
  lab_.RunFor(51ms);
  EXPECT_EQ(client_.open(), 0U);
}

TEST_F(Calls, OfACallerThatTakesNoAnswersAreShedAndNoOthers) {
  server_->callee().Serve(
      3,
      [&](const IncomingCall& call) {
        const iovec all = {request_.data(), request_.size()};
        EXPECT_EQ(server_->callee().Answer(call.id, {&all, 1}, 0), Error::kNone);
      },
      {});
  Call(server_.address(), kEcho);
  Next();
  for (size_t i = 0; i < 100; ++i) Call(server_.address(), 3);
  client_.node().engine().Flush(lab_.now());
  client_.node().Freeze(true);
  Appliance& other = Add();
  lab_.RunFor(1ms);
  ASSERT_EQ(
      other.node().Submit(other->caller().Call(server_.address(), kEcho, {}, {}, {}, lab_.now())),
      Error::kNone);
  lab_.RunFor(1ms);
  EXPECT_EQ(server_.node().count(Count::kCallsShed), 100 - 64U);
  EXPECT_EQ(other.ended.at(0).error, Error::kNone);
  client_.node().Kill();
}

TEST_F(Calls, AreCanceledByContextOldestFirst) {
  std::vector<char> contexts(500);
  for (size_t i = 0; i < 1000; ++i)
    Call(server_.address(), kLater, 8, {.context = &contexts[i / 2]});
  for (size_t i = 1000; i-- > 0;) {
    ASSERT_TRUE(client_->Cancel(&contexts[i / 2]));
    EXPECT_EQ(Next().context, &contexts[i / 2]);
  }
  EXPECT_FALSE(client_->Cancel(contexts.data()));
}

TEST_F(Calls, RoomIsAnnouncedWhenThePeerTakesMoreOrFails) {
  const auto fill = [&](Appliance& peer) {
    peer.node().Freeze(true);
    while (client_->caller().Call(peer.address(), kLater, {}, {}, {}, lab_.now()) == Error::kNone) {
    }
    ASSERT_EQ(client_->room_waiters().Add(peer.address(), Priority::kNormal, &peer), Error::kNone);
  };
  std::vector<Appliance*> peers;
  for (size_t i = 0; i < 40; ++i) fill(*peers.emplace_back(&Add()));
  std::vector<void*> told;
  client_.on_completion = [&](const Completion& end) {
    if (end.operation == Operation::kRoom) told.push_back(end.context);
  };
  lab_.RunFor(1s);
  EXPECT_TRUE(told.empty());
  peers[30]->node().Freeze(false);
  lab_.RunFor(200ms);
  EXPECT_EQ(told, std::vector<void*>{peers[30]});
  lab_.RunFor(10s);
  EXPECT_EQ(told.size(), 40U);
  client_.on_completion = nullptr;
}

}  // namespace
}  // namespace skua::test
