#include "spdk/bdev/loss_watch.h"

#include <algorithm>

namespace skua::spdk {

void LossWatch::Note(uint64_t epoch) {
  const std::lock_guard lock(mutex_);
  const auto writes = std::find_if(unflushed_.begin(), unflushed_.end(),
                                   [&](const Writes& known) { return known.epoch == epoch; });
  if (writes == unflushed_.end()) {
    unflushed_.push_back({epoch, next_flush_, next_flush_});
  } else {
    writes->newest_flush = next_flush_;
  }
  noted_epoch_.store(epoch, std::memory_order_release);
}

uint64_t LossWatch::BeginFlush() {
  const std::lock_guard lock(mutex_);
  noted_epoch_.store(kNoEpoch);
  return next_flush_++;
}

bool LossWatch::EndFlush(uint64_t number, std::optional<uint64_t> epoch) {
  const std::lock_guard lock(mutex_);
  for (Writes& writes : unflushed_) {
    if (writes.oldest_flush > number) continue;
    if (writes.epoch != epoch) first_sound_flush_ = next_flush_;
    writes.oldest_flush = number + 1;
  }
  std::erase_if(unflushed_, [&](const Writes& writes) { return writes.newest_flush <= number; });
  return epoch && number >= first_sound_flush_;
}

}  // namespace skua::spdk
