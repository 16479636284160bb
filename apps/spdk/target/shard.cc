#include "spdk/target/shard.h"

#include <spdk/env.h>

#include <utility>

#include "absl/strings/str_cat.h"

namespace skua::spdk {

Shard::~Shard() {
  RunOn(thread_, [] { spdk_thread_exit(spdk_get_thread()); });
}

void Shard::Run(const Step& step, const Done& done) {
  RunOn(thread_, [this, step, done] {
    const std::optional<absl::Status> status = step(*this);
    if (!status) return Run(step, done);
    RunOn(spdk_thread_get_app_thread(), [done, status] { done(*status); });
  });
}

absl::Status Shard::Open(skua_blk_target_options options) {
  options.allocate_slab = [](void* /*user*/) {
    return spdk_malloc(SKUA_BLK_SLAB_BYTES, 4096, nullptr,
                       spdk_env_get_numa_id(spdk_env_get_current_core()), SPDK_MALLOC_DMA);
  };
  options.free_slab = [](void* /*user*/, void* slab) { spdk_free(slab); };
  skua_reason reason;
  if (skua_blk_target_open(&options, &target_, &reason) == SKUA_OK) return absl::OkStatus();
  target_ = nullptr;
  return absl::FailedPreconditionError(reason.text);
}

void Shard::Start() { poller_.emplace(this, "skua_target"); }

bool Shard::Poll() {
  const int work = skua_blk_target_poll(target_);
  if (work < 0 && !std::exchange(has_failed_, true)) {
    Log(SKUA_LOG_ERROR, spdk_thread_get_name(thread_),
        "it has run out of memory, and serves nothing until the process restarts");
  }
  return work > 0;
}

absl::Status Shard::Add(Export& exported) {
  spdk_io_channel* channel = spdk_bdev_get_io_channel(exported.descriptor());
  if (channel == nullptr) {
    return absl::ResourceExhaustedError(absl::StrCat("the bdev '", exported.options().bdev,
                                                     "' gave no I/O channel; SPDK's log says why"));
  }
  const auto volume = volumes_.try_emplace(exported.options().name, exported, channel).first;
  const skua_blk_export_options options = volume->second.options();
  skua_reason reason;
  if (skua_blk_target_add(target_, &options, &reason) == SKUA_OK) return absl::OkStatus();
  volumes_.erase(volume);
  return absl::InvalidArgumentError(reason.text);
}

bool Shard::Remove(const std::string& volume) {
  if (!volumes_.contains(volume)) return true;
  if (skua_blk_target_remove(target_, volume.c_str()) == SKUA_ERROR_BUSY) return false;
  // A target that has failed does not wait for the bdev.
  if (!volumes_.at(volume).is_idle()) return false;
  volumes_.erase(volume);
  return true;
}

bool Shard::Close() {
  if (target_ != nullptr && skua_blk_target_close(target_) == SKUA_ERROR_BUSY) return false;
  target_ = nullptr;
  poller_.reset();
  std::erase_if(volumes_, [](const auto& named) { return named.second.is_idle(); });
  return volumes_.empty();
}

}  // namespace skua::spdk
