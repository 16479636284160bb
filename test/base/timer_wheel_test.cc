#include "base/timer_wheel.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <vector>

#include "base/random.h"

namespace skua::base {
namespace {

using namespace std::chrono_literals;

// A timer is rounded up to a tick, and one set for the current tick waits for the next.
constexpr Duration kTick = 1024ns;

// Keeps each timer's time in a plain array, and checks the wheel against it.
class WheelModel {
 public:
  WheelModel(uint64_t seed, Time start) : random_(seed), now_(start) {
    due_.fill(kNever);
    latest_.fill(kNever);
  }

  void Step() {
    const size_t index = random_.Below(kTimers);
    switch (random_.Below(8)) {
      case 0:
        return Set(index, kNever);
      case 1:
        return Set(index, now_ - AnySpan());
      case 2:
        return Advance(now_ + AnySpan() / 64);
      case 3:
        return Advance(wheel_.next_due() == kNever ? now_ : std::max(now_, wheel_.next_due()));
      case 4:
        Set(index, kNever);
        return Set(index, now_ + 1ns + AnySpan(), /*last=*/true);
      default:
        return Set(index, now_ + AnySpan());
    }
  }

  // Following next_due() alone must fire every timer, in few steps.
  void Drain() {
    for (size_t steps = 0; wheel_.next_due() != kNever; ++steps) {
      ASSERT_LT(steps, kTimers * 100);
      Advance(std::max(now_, wheel_.next_due()));
    }
    EXPECT_EQ(*std::ranges::min_element(due_), kNever);
  }

 private:
  static constexpr size_t kTimers = 64;

  Duration AnySpan() { return Duration(random_.Below(uint64_t{1} << random_.Below(48))); }

  void Set(size_t index, Time due, bool last = false) {
    last ? wheel_.SetLast(timers_[index], due) : wheel_.Set(timers_[index], due);
    due_[index] = due;
    latest_[index] = due == kNever ? kNever : std::max(due, now_) + kTick;
    ASSERT_EQ(timers_[index].due(), due);
    ASSERT_LE(wheel_.next_due(), std::max(now_, *std::ranges::min_element(latest_)));
  }

  void Advance(Time now) {
    now_ = now;
    while (Timer* timer = wheel_.PopDue(now)) {
      const size_t index = timer - timers_.data();
      ASSERT_LE(due_[index], now) << "fired early, twice or after a cancellation";
      ASSERT_EQ(timer->due(), kNever);
      due_[index] = latest_[index] = kNever;
      if (random_.Chance(0.2)) Set(random_.Below(kTimers), now + AnySpan());
    }
    ASSERT_GT(*std::ranges::min_element(latest_), now) << "a timer is late";
    ASSERT_GT(wheel_.next_due(), now);
  }

  Random random_;
  Time now_;
  TimerWheel wheel_;
  std::array<Timer, kTimers> timers_;
  std::array<Time, kTimers> due_;
  std::array<Time, kTimers> latest_;
};

TEST(TimerWheel, AgreesWithAPlainModel) {
  for (uint64_t seed = 0; seed < 200; ++seed) {
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    WheelModel model(seed, Time(Duration(seed % 2 * Random(seed).Below(uint64_t{1} << 62U))));
    for (int step = 0; step < 2000; ++step) ASSERT_NO_FATAL_FAILURE(model.Step());
    ASSERT_NO_FATAL_FAILURE(model.Drain());
  }
}

TEST(TimerWheel, ATimerSetFromItsOwnExpiryDoesNotHoldUpThePoll) {
  TimerWheel wheel;
  Timer timer;
  const Time now(1s);
  wheel.Set(timer, Time(1us));
  int fired = 0;
  while (wheel.PopDue(now) != nullptr && ++fired < 10) wheel.Set(timer, now);
  EXPECT_EQ(fired, 1);
  EXPECT_EQ(wheel.PopDue(now + kTick), &timer);
}

TEST(TimerWheel, ADestroyedTimerCancelsItself) {
  TimerWheel wheel;
  {
    Timer timer;
    wheel.Set(timer, Time(5us));
  }
  EXPECT_EQ(wheel.PopDue(Time(1s)), nullptr);
  EXPECT_EQ(wheel.next_due(), kNever);
}

TEST(TimerWheel, HoldsATimerAtTheEndOfTime) {
  TimerWheel wheel;
  Timer timer;
  wheel.Set(timer, kNever - 1ns);
  EXPECT_GT(wheel.next_due(), Time(1000h));
  EXPECT_EQ(wheel.PopDue(Time(1000h)), nullptr);
}

}  // namespace
}  // namespace skua::base
