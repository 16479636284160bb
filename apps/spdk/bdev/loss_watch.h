// Decides whether a flush may succeed, when the writes before it went through other initiators.
//
// A target's epoch changes when it may have lost unflushed writes. So a flush has made a write
// durable only if both were answered in the same epoch. Any thread may call any method.

#ifndef SKUA_APPS_SPDK_BDEV_LOSS_WATCH_H_
#define SKUA_APPS_SPDK_BDEV_LOSS_WATCH_H_

#include <atomic>
#include <cstdint>
#include <mutex>
#include <optional>
#include <vector>

namespace skua::spdk {

class LossWatch {
 public:
  // Call it before the write is reported as done. Between flushes, only the first takes the lock.
  void Wrote(uint64_t epoch) {
    if (noted_epoch_.load(std::memory_order_acquire) != epoch) Note(epoch);
  }

  // Returns the flush's number. One that never reaches the target needs no EndFlush.
  uint64_t BeginFlush();

  // `epoch` is that of the answer, or nothing if the target failed the flush. Returns whether it
  // succeeds. A loss fails every flush that has begun by the time that it is found.
  [[nodiscard]] bool EndFlush(uint64_t number, std::optional<uint64_t> epoch);

 private:
  // An epoch has 56 bits.
  static constexpr uint64_t kNoEpoch = UINT64_MAX;

  // The unflushed writes of one epoch, and the first flushes that cover the oldest and the newest.
  struct Writes {
    uint64_t epoch;
    uint64_t oldest_flush;
    uint64_t newest_flush;
  };

  void Note(uint64_t epoch);

  std::atomic<uint64_t> noted_epoch_ = kNoEpoch;
  std::mutex mutex_;
  std::vector<Writes> unflushed_;
  uint64_t next_flush_ = 0;
  uint64_t first_sound_flush_ = 0;
};

}  // namespace skua::spdk

#endif  // SKUA_APPS_SPDK_BDEV_LOSS_WATCH_H_
