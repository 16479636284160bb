// A bdev that a target exports: its options, its claim, and what its volume is known by. It is made
// and destroyed on the application thread, and shards only read it in between.

#ifndef SKUA_APPS_SPDK_TARGET_EXPORT_H_
#define SKUA_APPS_SPDK_TARGET_EXPORT_H_

#include <skua/blk.h>
#include <spdk/bdev_module.h>

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "common/loss_record.h"
#include "spdk/json_rpc.h"

namespace skua::spdk {

// The parameters of skua_target_add_volume.
struct VolumeOptions {
  using Keys = std::optional<std::vector<uint64_t>>;

  static VolumeOptions Read(Parameters& parameters);
  void Write(spdk_json_write_ctx* json) const;

  bool names_keys() const { return read_keys || write_keys; }
  unsigned AccessOf(uint64_t key_id) const;

  std::string name;
  std::string bdev;
  std::string identity;
  bool is_default = false;
  bool read_only = false;
  bool holes_are_zeros = false;
  Keys read_keys;
  Keys write_keys;
};

class Export {
 public:
  // `removed` runs when the bdev is being removed, which waits for this object to be destroyed.
  static absl::StatusOr<std::unique_ptr<Export>> Open(const VolumeOptions& options,
                                                      spdk_bdev_module* claimant,
                                                      std::function<void()> removed);
  Export(const Export&) = delete;
  Export& operator=(const Export&) = delete;
  ~Export();

  const VolumeOptions& options() const { return options_; }
  spdk_bdev_desc* descriptor() const { return descriptor_; }

  // All but the callbacks.
  const skua_blk_export_options& description() const { return description_; }

  bool flushes() const { return flushes_; }
  bool unmaps_to_zeros() const { return unmaps_to_zeros_; }
  uint32_t hole_flags() const { return hole_flags_; }

  // A failed flush may have dropped any initiator's writes, so none succeeds after it. Any thread
  // may call these.
  void NoteFailedFlush();
  bool has_failed_flush() const { return has_failed_flush_; }

  // The kernel tells only one of two flushes of a loss, so those of a file take turns.
  bool TryBeginFlush() { return !flushes_in_turn_ || !is_flushing_.exchange(true); }
  void EndFlush() { is_flushing_ = false; }

 private:
  Export(VolumeOptions options, std::function<void()> removed);

  absl::Status Describe(spdk_bdev* bdev, bool writable);

  const VolumeOptions options_;
  const std::function<void()> removed_;
  spdk_bdev_desc* descriptor_ = nullptr;
  skua_blk_export_options description_ = {};
  bool flushes_ = false;
  bool unmaps_to_zeros_ = false;
  uint32_t hole_flags_ = 0;
  bool flushes_in_turn_ = false;
  std::optional<apps::LossRecord> losses_;
  std::atomic<bool> is_flushing_ = false;
  std::atomic<bool> has_failed_flush_ = false;
};

}  // namespace skua::spdk

#endif  // SKUA_APPS_SPDK_TARGET_EXPORT_H_
