// The lock that the provider's threads share.

#include <gtest/gtest.h>

#include <atomic>
#include <chrono>
#include <cstdint>
#include <mutex>
#include <thread>

#include "os/biased_lock.h"
#include "os/cpu.h"

namespace skua::os {
namespace {

// The main thread runs long enough between the intrusions to win its privilege back.
TEST(BiasedLock, ExcludesIntrudersWhetherOrNotTheFavouriteIsPrivileged) {
  constexpr uint64_t kIntrusions = 100;
  BiasedLock lock;
  lock.AllowBias();
  volatile uint64_t count = 0;
  const auto add_one_slowly = [&count](int pauses) {
    const uint64_t before = count;
    for (; pauses != 0; --pauses) Pause();
    count = before + 1;
  };
  std::atomic<int> running = 2;
  const auto intrude = [&](bool politely) {
    for (uint64_t done = 0; done < kIntrusions; ++done) {
      std::this_thread::sleep_for(std::chrono::milliseconds(2));
      if (!politely) lock.lock();
      while (politely && !lock.try_lock()) continue;
      add_one_slowly(100);
      lock.unlock();
    }
    --running;
  };
  uint64_t own = 0;
  {
    const std::jthread polite(intrude, true);
    const std::jthread blunt(intrude, false);
    for (; running != 0; ++own) {
      Pause();
      const std::lock_guard guard(lock);
      add_one_slowly(1);
    }
  }
  EXPECT_EQ(uint64_t{count}, own + 2 * kIntrusions);
}

TEST(BiasedLock, CannotBeTriedWhileTheFavouriteIsInside) {
  BiasedLock lock;
  lock.AllowBias();
  for (int turn = 0; turn < 10'000; ++turn) const std::lock_guard guard(lock);
  const auto try_elsewhere = [&lock] {
    bool taken = false;
    std::thread([&] { taken = std::unique_lock(lock, std::try_to_lock).owns_lock(); }).join();
    return taken;
  };
  lock.lock();
  EXPECT_FALSE(try_elsewhere());
  EXPECT_FALSE(try_elsewhere());
  lock.unlock();
  EXPECT_TRUE(try_elsewhere());
}

TEST(BiasedLock, PassesThePrivilegeOnOnlyWhenTheFavouriteRetires) {
  if (!CanFenceAllThreads()) GTEST_SKIP() << "needs membarrier";
  BiasedLock lock;
  lock.AllowBias();
  const auto wins = [&lock](BiasedLock::User user) {
    for (int turn = 0; turn < 10'000; ++turn) const BiasedLock::Guard guard(lock, user);
    const bool privileged = lock.TryLockAsFavourite(user);
    if (privileged) lock.UnlockAsFavourite();
    return privileged;
  };
  const BiasedLock::User first{1};
  const BiasedLock::User second{2};
  EXPECT_FALSE(wins(BiasedLock::User::kVisitor));
  EXPECT_TRUE(wins(first));
  lock.Retire(second);
  EXPECT_FALSE(wins(second));
  EXPECT_TRUE(wins(first));
  lock.Retire(first);
  EXPECT_TRUE(wins(second));
}

TEST(BiasedLock, ShowsThatItIsHeldAndThatAThreadWaits) {
  BiasedLock lock;
  EXPECT_FALSE(lock.is_held());
  lock.lock();
  EXPECT_TRUE(lock.is_held());
  EXPECT_FALSE(lock.has_waiters());
  std::thread waiter([&] {
    lock.lock();
    lock.unlock();
  });
  while (!lock.has_waiters()) std::this_thread::yield();
  lock.unlock();
  waiter.join();
  EXPECT_FALSE(lock.is_held() || lock.has_waiters());
}

}  // namespace
}  // namespace skua::os
