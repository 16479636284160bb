// The C API's calls, groups, deadlines, watches, timers and mailbox.

#include <gmock/gmock.h>
#include <skua/skua.h>
#include <skua/types.h>

#include <algorithm>
#include <array>
#include <new>
#include <string>
#include <thread>
#include <vector>

#include "api/c_fixture.h"
#include "fabric/heap.h"

namespace skua::test {
namespace {

using testing::ElementsAre;

constexpr int64_t kMillisecond = 1'000'000;
constexpr int64_t kHour = 3'600'000 * kMillisecond;
constexpr uint8_t kEcho = 1;
constexpr uint8_t kHold = 2;

void Echo(void* endpoint, const skua_incoming_call* call) {
  const iovec same = {const_cast<void*>(call->request), call->length};
  EXPECT_EQ(skua_answer(static_cast<skua_endpoint*>(endpoint), call->id, &same, 1, 0), SKUA_OK);
}

void Hold(void* held, const skua_incoming_call* call) {
  static_cast<std::vector<skua_incoming_call>*>(held)->push_back(*call);
}

void Count(void* count) { ++*static_cast<int*>(count); }

class CCallsTest : public CApiTest {
 protected:
  void SetUp() override {
    ASSERT_NO_FATAL_FAILURE(CApiTest::SetUp());
    ASSERT_EQ(skua_serve(b_, kEcho, Echo, b_, nullptr), SKUA_OK);
    ASSERT_EQ(skua_serve(b_, kHold, Hold, &held_, nullptr), SKUA_OK);
  }

  skua_error Call(uint8_t handler, std::string& request, skua_call_options options = {}) {
    options.size = sizeof options;
    const iovec buffer = {request.data(), request.size()};
    return skua_call(a_, to_b_, handler, &buffer, 1, answer_.data(), answer_.size(), &options);
  }

  // Returns the id under which the server holds it.
  uint64_t HeldCall(skua_call_options options = {}) {
    held_.clear();
    EXPECT_EQ(Call(kHold, hello_, options), SKUA_OK);
    PollUntil([&] { return !held_.empty(); });
    return held_.empty() ? 0 : held_[0].id;
  }

  void ExpectOutcome(skua_error error, uint64_t flags) {
    const skua_completion done = Next(SKUA_OPERATION_CALL);
    EXPECT_EQ(done.error, error);
    EXPECT_EQ(done.flags, flags);
  }

  std::string hello_ = "hello";
  std::string answer_ = std::string(8, '-');
  std::vector<skua_incoming_call> held_;
};

TEST_F(CCallsTest, ACallOfAnySizeGetsItsAnswer) {
  for (const size_t size : {0, 64, 3'000'000}) {
    std::string request(size, 'r');
    answer_.assign(size, '-');
    ASSERT_EQ(Call(kEcho, request, {.context = &request, .priority = SKUA_PRIORITY_HIGH}), SKUA_OK);
    const skua_completion done = Next(SKUA_OPERATION_CALL);
    EXPECT_EQ(done.error, SKUA_OK);
    EXPECT_EQ(done.context, &request);
    EXPECT_EQ(done.peer, to_b_);
    EXPECT_EQ(done.length, size);
    EXPECT_TRUE(answer_ == request);
  }
}

TEST_F(CCallsTest, TheOutcomeHasTheServersCodeAndSaysWhetherItsHandlerMayHaveRun) {
  const uint64_t call = HeldCall();
  EXPECT_EQ(held_[0].size, sizeof held_[0]);
  EXPECT_EQ(held_[0].peer, skua_endpoint_address(a_));
  EXPECT_EQ(skua_time_left(b_, call), INT64_MAX);
  ASSERT_EQ(skua_answer(b_, call, nullptr, 0, 404), SKUA_OK);
  EXPECT_EQ(skua_answer(b_, call, nullptr, 0, 0), SKUA_ERROR_NO_MESSAGE);
  EXPECT_EQ(skua_time_left(b_, call), -1);
  const skua_completion failed = Next(SKUA_OPERATION_CALL);
  EXPECT_EQ(failed.error, SKUA_ERROR_CALL_FAILED);
  EXPECT_EQ(failed.data, 404U);
  EXPECT_EQ(failed.flags, SKUA_COMPLETION_DATA | SKUA_COMPLETION_MAY_HAVE_RUN);

  ASSERT_EQ(skua_shed(b_, HeldCall()), SKUA_OK);
  ExpectOutcome(SKUA_ERROR_OVERLOADED, 0);

  const uint64_t canceled = HeldCall({.context = this, .timeout_ns = kHour});
  EXPECT_THAT(skua_time_left(b_, canceled), testing::AllOf(testing::Gt(0), testing::Le(kHour)));
  ASSERT_EQ(skua_cancel(a_, this), SKUA_OK);
  ExpectOutcome(SKUA_ERROR_CANCELED, SKUA_COMPLETION_MAY_HAVE_RUN);

  const skua_serve_options closed = {.size = sizeof closed, .max_open = SKUA_ZERO};
  ASSERT_EQ(skua_serve(b_, kEcho, Echo, b_, &closed), SKUA_OK);
  ASSERT_EQ(Call(kEcho, hello_), SKUA_OK);
  ExpectOutcome(SKUA_ERROR_OVERLOADED, 0);

  ASSERT_EQ(skua_serve(b_, kEcho, nullptr, nullptr, nullptr), SKUA_OK);
  ASSERT_EQ(Call(kEcho, hello_), SKUA_OK);
  ExpectOutcome(SKUA_ERROR_UNKNOWN_HANDLER, 0);
}

TEST_F(CCallsTest, ADeadlineEndsACallOrAReceiveAndOneBelowZeroHasPassed) {
  for (const int64_t timeout_ns : {kMillisecond, int64_t{-1}, INT64_MIN}) {
    ASSERT_EQ(Call(kHold, hello_, {.timeout_ns = timeout_ns}), SKUA_OK);
    EXPECT_EQ(Next(SKUA_OPERATION_CALL).error, SKUA_ERROR_DEADLINE);
    const skua_receive_options options = {
        .size = sizeof options, .context = this, .timeout_ns = timeout_ns};
    ASSERT_EQ(skua_receive_tagged(b_, 1, nullptr, 0, &options), SKUA_OK);
    const skua_completion done = Next(SKUA_OPERATION_RECEIVE);
    EXPECT_EQ(done.error, SKUA_ERROR_DEADLINE);
    EXPECT_EQ(done.context, this);
  }
}

TEST_F(CCallsTest, ASmallCallAllocatesNothing) {
  const auto call = [&] {
    ASSERT_EQ(Call(kEcho, hello_, {.timeout_ns = kHour}), SKUA_OK);
    skua_completion done{};
    PollUntil([&] { return skua_worker_completions(worker_, &done, 1, sizeof done) == 1; });
    ASSERT_EQ(done.error, SKUA_OK);
  };
  for (int i = 0; i < 1000; ++i) call();
  // A stall of the machine can make a connection rest, or resend, and so allocate once.
  uint64_t fewest = UINT64_MAX;
  for (int round = 0; round < 5 && fewest != 0; ++round) {
    const uint64_t before = Allocations();
    for (int i = 0; i < 1000; ++i) call();
    fewest = std::min(fewest, Allocations() - before);
  }
  EXPECT_EQ(fewest, 0U);
}

TEST_F(CCallsTest, AGroupWritesOneByteForEachMember) {
  const std::array<skua_address, 2> members = {to_b_, skua_endpoint_address(a_)};
  std::array<uint8_t, 3> outcomes = {99, 99, 99};
  skua_group_options options = {
      .size = sizeof options, .context = this, .outcomes = outcomes.data()};
  ASSERT_EQ(skua_call_group(a_, members.data(), 2, kEcho, nullptr, 0, &options), SKUA_OK);
  const skua_completion done = Next(SKUA_OPERATION_GROUP);
  EXPECT_EQ(done.error, SKUA_ERROR_NO_QUORUM);
  EXPECT_EQ(done.context, this);
  EXPECT_EQ(done.data, 1U);
  EXPECT_THAT(outcomes, ElementsAre(SKUA_OK, SKUA_ERROR_UNKNOWN_HANDLER, 99));

  ASSERT_EQ(skua_serve(a_, kEcho, Hold, &held_, nullptr), SKUA_OK);
  options.quorum = 1;
  ASSERT_EQ(skua_call_group(a_, members.data(), 2, kEcho, nullptr, 0, &options), SKUA_OK);
  EXPECT_EQ(Next(SKUA_OPERATION_GROUP).error, SKUA_OK);
  EXPECT_THAT(outcomes, ElementsAre(SKUA_OK, SKUA_ERROR_IN_PROGRESS, 99));
}

TEST_F(CCallsTest, AGroupGetsItsTaggedMessageAndNamesEachMemberOnce) {
  const std::array<skua_address, 3> members = {to_b_, skua_endpoint_address(a_), to_b_};
  const iovec buffer = {hello_.data(), hello_.size()};
  EXPECT_EQ(skua_send_to_group(a_, members.data(), 3, 7, &buffer, 1, nullptr),
            SKUA_ERROR_INVALID_ARGUMENT);
  ASSERT_EQ(skua_send_to_group(a_, members.data(), 2, 7, &buffer, 1, nullptr), SKUA_OK);
  EXPECT_EQ(Next(SKUA_OPERATION_GROUP).data, 2U);
  const iovec room = {answer_.data(), answer_.size()};
  ASSERT_EQ(skua_receive_tagged(b_, 7, &room, 1, nullptr), SKUA_OK);
  EXPECT_EQ(Next(SKUA_OPERATION_RECEIVE).length, hello_.size());
  EXPECT_EQ(answer_, "hello---");
}

TEST_F(CCallsTest, AWatchAndAReceiveHearThatThePeerHasGone) {
  const skua_address to_a = skua_endpoint_address(a_);
  const skua_receive_options options = {
      .size = sizeof options, .source = to_a, .flags = SKUA_RECEIVE_ENDS_WITH_SOURCE};
  EXPECT_EQ(skua_watch(b_, to_a, 0), SKUA_ERROR_INVALID_ARGUMENT);
  ASSERT_EQ(skua_watch(b_, to_a, kHour), SKUA_OK);
  PollUntil([&] { return !events_.empty(); });
  ASSERT_EQ(skua_receive(b_, nullptr, 0, &options), SKUA_OK);
  ASSERT_EQ(skua_serve(a_, kEcho, Echo, a_, nullptr), SKUA_OK);
  ASSERT_EQ(skua_call(b_, to_a, kEcho, nullptr, 0, nullptr, 0, nullptr), SKUA_OK);
  EXPECT_EQ(Next(SKUA_OPERATION_CALL).error, SKUA_OK);
  skua_endpoint_close(std::exchange(a_, nullptr));
  EXPECT_EQ(Next(SKUA_OPERATION_RECEIVE).error, SKUA_ERROR_PEER_CLOSED);
  EXPECT_EQ(events_, (Events{{1, SKUA_OK}, {0, SKUA_ERROR_PEER_CLOSED}}));
  EXPECT_EQ(skua_unwatch(b_, to_a), SKUA_OK);
}

TEST_F(CCallsTest, AFullQueueReportsWhenItHasRoom) {
  const skua_send_options quiet = {
      .size = sizeof quiet, .flags = SKUA_SEND_QUIET, .priority = SKUA_PRIORITY_LOW};
  skua_error error = SKUA_OK;
  while (error == SKUA_OK) error = skua_send(a_, to_b_, nullptr, 0, &quiet);
  ASSERT_EQ(error, SKUA_ERROR_AGAIN);
  ASSERT_EQ(skua_await_room(a_, to_b_, SKUA_PRIORITY_LOW, this), SKUA_OK);
  EXPECT_EQ(Next(SKUA_OPERATION_ROOM).context, this);
  EXPECT_EQ(skua_send(a_, to_b_, nullptr, 0, &quiet), SKUA_OK);
}

TEST_F(CCallsTest, ATimerEndsASleepAndRunsOnceUnlessCanceled) {
  int runs = 0;
  uint64_t kept = 0;
  uint64_t canceled = 0;
  ASSERT_EQ(skua_timer_start(worker_, 0, Count, &runs, &canceled), SKUA_OK);
  ASSERT_EQ(skua_timer_start(worker_, kMillisecond, Count, &runs, &kept), SKUA_OK);
  EXPECT_EQ(skua_timer_cancel(worker_, canceled), SKUA_OK);
  PollUntil([&] { return runs != 0 || skua_worker_sleep(worker_, INT64_MAX) != SKUA_OK; });
  EXPECT_EQ(runs, 1);
  EXPECT_EQ(skua_timer_cancel(worker_, kept), SKUA_ERROR_NO_MESSAGE);
}

TEST_F(CCallsTest, AnotherThreadHandsItsAnswerOver) {
  skua_mailbox* mailbox = nullptr;
  ASSERT_EQ(skua_mailbox_open(worker_, &mailbox, nullptr), SKUA_OK);
  struct Job {
    skua_endpoint* server;
    uint64_t call;
  } job = {b_, HeldCall()};
  const skua_action answer = [](void* given) {
    const auto [server, call] = *static_cast<Job*>(given);
    EXPECT_EQ(skua_answer(server, call, nullptr, 0, 0), SKUA_OK);
  };
  const std::jthread other([&] {
    EXPECT_EQ(skua_mailbox_post(mailbox, answer, &job), SKUA_OK);
    skua_mailbox_close(mailbox);
  });
  EXPECT_EQ(Next(SKUA_OPERATION_CALL).error, SKUA_OK);
}

TEST(CMailboxTest, ItOutlivesItsWorkerEvenOneThatFailed) {
  for (const bool fails : {false, true}) {
    // A failed worker is abandoned, which is no leak while something points to it.
    static skua_worker* worker = nullptr;
    const skua_worker_options options = {.size = sizeof options, .device = "udp:lo"};
    skua_mailbox* mailbox = nullptr;
    ASSERT_EQ(skua_worker_open(&options, &worker, nullptr), SKUA_OK);
    ASSERT_EQ(skua_mailbox_open(worker, &mailbox, nullptr), SKUA_OK);
    const skua_action exhausted = [](void*) { throw std::bad_alloc(); };
    ASSERT_EQ(skua_mailbox_post(mailbox, exhausted, nullptr), SKUA_OK);
    if (fails) {
      EXPECT_EQ(skua_worker_poll(worker, 32), -SKUA_ERROR_FATAL);
    }
    EXPECT_EQ(skua_worker_close(worker), SKUA_OK);
    EXPECT_EQ(skua_mailbox_post(mailbox, exhausted, nullptr), SKUA_ERROR_CANCELED);
    skua_mailbox_close(mailbox);
  }
}

TEST_F(CCallsTest, MistakesAreRefusedAndEveryErrorHasItsPhrase) {
  constexpr skua_error kInvalid = SKUA_ERROR_INVALID_ARGUMENT;
  EXPECT_EQ(Call(kEcho, hello_, {.priority = 256}), kInvalid);
  EXPECT_EQ(skua_call(a_, to_b_, kEcho, nullptr, 0, nullptr, 1, nullptr), kInvalid);
  EXPECT_EQ(skua_call(a_, 0, kEcho, nullptr, 0, nullptr, 0, nullptr), kInvalid);
  EXPECT_EQ(skua_shed(b_, 0), SKUA_ERROR_NO_MESSAGE);
  EXPECT_EQ(skua_await_room(a_, to_b_, 256, nullptr), kInvalid);
  EXPECT_EQ(skua_timer_start(worker_, 0, nullptr, nullptr, nullptr), kInvalid);
  EXPECT_EQ(skua_call_group(a_, nullptr, 1, kEcho, nullptr, 0, nullptr), kInvalid);
  EXPECT_EQ(skua_call_group(a_, &to_b_, 0, kEcho, nullptr, 0, nullptr), kInvalid);
  EXPECT_EQ(skua_call_group(a_, &to_b_, SIZE_MAX, kEcho, nullptr, 0, nullptr),
            SKUA_ERROR_TOO_LARGE);

  skua_receive_options options = {.size = sizeof options, .flags = SKUA_RECEIVE_ENDS_WITH_SOURCE};
  EXPECT_EQ(skua_receive(b_, nullptr, 0, &options), kInvalid);
  options.flags = 2;
  EXPECT_EQ(skua_receive(b_, nullptr, 0, &options), SKUA_ERROR_UNSUPPORTED);
  options.size = offsetof(skua_receive_options, timeout_ns);
  EXPECT_EQ(skua_receive(b_, nullptr, 0, &options), SKUA_OK);

  skua_reason reason;
  for (int code = SKUA_ERROR_DEADLINE; code <= SKUA_ERROR_NO_SUCH_SHARD; ++code) {
    const auto error = static_cast<skua_error>(code);
    EXPECT_STREQ(skua_describe(error), Describe(static_cast<Error>(code)));
    EXPECT_STREQ(skua_worker_explain(worker_, to_b_, error, &reason), skua_describe(error));
  }
}

}  // namespace
}  // namespace skua::test
