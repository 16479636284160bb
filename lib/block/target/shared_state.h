// What the shards of one target have in common. Any of their threads may use it.

#ifndef SKUA_BLOCK_TARGET_SHARED_STATE_H_
#define SKUA_BLOCK_TARGET_SHARED_STATE_H_

#include <skua/blk.h>

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "block/target/block_lock.h"
#include "block/target/fence.h"

namespace skua::block {

// The same in every version, since initiators hold ids across a target's upgrade.
uint64_t IdOf(std::string_view identity);

struct SharedVolume {
  SharedVolume(const skua_blk_export_options& options, size_t shards);

  const skua_blk_export_options first_options;  // Only its numbers are of use.
  const uint64_t id;
  const uint64_t epoch;
  BlockLock lock;
  std::atomic<bool> is_withdrawn = false;  // From one shard at least.
};

class SharedState {
 public:
  SharedState(Address address, size_t shards) : address_(address), shards_(shards) {}

  Address address() const { return address_; }
  size_t shards() const { return shards_; }
  Fence& fence() { return fence_; }

  // The volume that the other shards have under this name, or a new one if they have none.
  absl::StatusOr<std::shared_ptr<SharedVolume>> Share(const std::string& name,
                                                      const skua_blk_export_options& options);

 private:
  const Address address_;  // That the shards listen on.
  const size_t shards_;
  Fence fence_;
  std::mutex mutex_;
  std::map<std::string, std::weak_ptr<SharedVolume>> volumes_;
};

}  // namespace skua::block

#endif  // SKUA_BLOCK_TARGET_SHARED_STATE_H_
