#include "block/target/shared_state.h"

#include <random>

namespace skua::block {
namespace {

uint64_t OrRandom(uint64_t value) {
  if (value != 0) return value;
  std::random_device random;
  return std::uniform_int_distribution<uint64_t>(1)(random);
}

}  // namespace

// 64-bit FNV-1a.
uint64_t IdOf(std::string_view identity) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const char each : identity) hash = (hash ^ static_cast<uint8_t>(each)) * 0x100000001b3;
  return hash != 0 ? hash : 1;
}

SharedVolume::SharedVolume(const skua_blk_export_options& options, size_t shards)
    : first_options(options),
      id(OrRandom(options.id)),
      epoch(OrRandom(options.epoch)),
      lock(shards) {}

absl::StatusOr<std::shared_ptr<SharedVolume>> SharedState::Share(
    const std::string& name, const skua_blk_export_options& options) {
  const std::lock_guard lock(mutex_);
  std::erase_if(volumes_, [](const auto& each) { return each.second.expired(); });
  std::shared_ptr<SharedVolume> volume = volumes_[name].lock();
  if (volume == nullptr) volumes_[name] = volume = std::make_shared<SharedVolume>(options, shards_);
  if (volume->is_withdrawn) {
    return absl::InvalidArgumentError(
        "the volume '" + name + "' must be removed from every shard before it is added again");
  }
  const skua_blk_export_options& first = volume->first_options;
  if (first.id != options.id || first.epoch != options.epoch || first.flags != options.flags ||
      first.size_bytes != options.size_bytes || first.block_bytes != options.block_bytes) {
    return absl::InvalidArgumentError("another shard has the volume '" + name +
                                      "' with another id, epoch, size, block size or flags");
  }
  return volume;
}

}  // namespace skua::block
