// Two endpoints of the C API on one worker, over real sockets on loopback.

#ifndef SKUA_TEST_API_C_FIXTURE_H_
#define SKUA_TEST_API_C_FIXTURE_H_

#include <gtest/gtest.h>
#include <skua/skua.h>

#include <chrono>
#include <map>
#include <string>
#include <utility>
#include <vector>

namespace skua::test {

class CApiTest : public testing::Test {
 protected:
  void SetUp() override {
    const skua_worker_options options = {
        .size = sizeof options,
        .device = "udp:lo",
        .log = [](void* log, skua_log_level,
                  const char* line) { *static_cast<std::string*>(log) += line; },
        .log_user = &log_};
    const skua_endpoint_options watched = {
        .size = sizeof watched,
        .peer_event =
            [](void* events, skua_address, int up, skua_error cause) {
              static_cast<Events*>(events)->emplace_back(up, cause);
            },
        .peer_event_user = &events_};
    ASSERT_EQ(skua_worker_open(&options, &worker_, nullptr), SKUA_OK);
    ASSERT_EQ(skua_endpoint_open(worker_, nullptr, &a_, nullptr), SKUA_OK);
    ASSERT_EQ(skua_endpoint_open(worker_, &watched, &b_, nullptr), SKUA_OK);
    to_b_ = skua_endpoint_address(b_);
  }

  void TearDown() override {
    skua_endpoint_close(a_);
    skua_endpoint_close(b_);
    EXPECT_EQ(skua_worker_close(worker_), SKUA_OK);
  }

  template <typename Condition>
  void PollUntil(Condition condition) {
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(20);
    while (!condition()) {
      ASSERT_LT(std::chrono::steady_clock::now(), deadline);
      ASSERT_GE(skua_worker_poll(worker_, 32), 0);
    }
  }

  skua_completion Next(skua_operation operation) {
    PollUntil([&] {
      for (skua_completion done; skua_worker_completions(worker_, &done, 1, sizeof done) != 0;) {
        done_.emplace(done.operation, done);
      }
      return done_.contains(operation);
    });
    if (!done_.contains(operation)) return {.error = SKUA_ERROR_NO_MESSAGE};
    return done_.extract(done_.lower_bound(operation)).mapped();
  }

  using Events = std::vector<std::pair<int, skua_error>>;
  std::string log_;
  Events events_;
  std::multimap<skua_operation, skua_completion> done_;
  skua_worker* worker_ = nullptr;
  skua_endpoint* a_ = nullptr;
  skua_endpoint* b_ = nullptr;
  skua_address to_b_ = 0;
};

}  // namespace skua::test

#endif  // SKUA_TEST_API_C_FIXTURE_H_
