// A lock that costs one atomic exchange when it is free, and nothing more to release.
//
// Nobody is ever woken, so a waiter spins, then yields, then naps.

#ifndef SKUA_RUNTIME_SPIN_LOCK_H_
#define SKUA_RUNTIME_SPIN_LOCK_H_

#include <atomic>
#include <chrono>
#include <thread>

namespace skua::runtime {

class SpinLock {
 public:
  bool try_lock() { return !held_.exchange(true, std::memory_order_acquire); }

  void lock() {
    if (!try_lock()) [[unlikely]] {
      Contend();
    }
  }

  void unlock() { held_.store(false, std::memory_order_release); }

 private:
  [[gnu::noinline]] void Contend() {
    constexpr unsigned kSpins = 200;
    constexpr unsigned kYields = 50;
    for (unsigned tries = 0; held_.load(std::memory_order_relaxed) || !try_lock(); ++tries) {
      if (tries < kSpins) {
        __builtin_ia32_pause();
      } else if (tries < kSpins + kYields) {
        std::this_thread::yield();
      } else {
        std::this_thread::sleep_for(std::chrono::microseconds(50));
        tries = 0;
      }
    }
  }

  std::atomic<bool> held_ = false;
};

}  // namespace skua::runtime

#endif  // SKUA_RUNTIME_SPIN_LOCK_H_
