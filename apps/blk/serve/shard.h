// One core's part of the target: the library's shard, joined to the volumes. It belongs to the
// thread that opened it.

#ifndef SKUA_APPS_BLK_SERVE_SHARD_H_
#define SKUA_APPS_BLK_SERVE_SHARD_H_

#include <skua/blk.h>

#include <chrono>
#include <deque>
#include <memory>
#include <optional>
#include <span>

#include "absl/status/statusor.h"
#include "blk/serve/access.h"
#include "blk/serve/file_queue.h"
#include "blk/serve/volume.h"

namespace skua::blk::serve {

struct ShardOptions {
  skua_blk_target_options target = {.size = sizeof target};
  std::span<const Volume> volumes;
  const AccessFile* access = nullptr;  // With none, every initiator has every right.
  std::chrono::nanoseconds spin{0};
  bool use_io_uring = true;
};

class Shard {
 public:
  static absl::StatusOr<std::unique_ptr<Shard>> Open(const ShardOptions& options);
  ~Shard();

  const skua_blk_target* target() const { return target_; }

  // Serves until Stop, and then until all that runs is answered, however long that takes. After a
  // failure the disks may still have its buffers, so it must not be destroyed.
  absl::Status Run();

  // From any thread.
  void Stop();

 private:
  // What the library's callbacks get.
  struct Export {
    Export(Shard& owner, size_t place, Ram* memory) : shard(owner), index(place), ram(memory) {}

    Shard& shard;
    size_t index;
    Ram* ram;
    std::optional<FileQueue> queue;
  };

  explicit Shard(const ShardOptions& options);

  void OpenRing(const ShardOptions& options);
  absl::Status OpenTarget(const ShardOptions& options);
  absl::Status Add(const Volume& volume, bool is_alone);
  void Sleep();

  const std::chrono::nanoseconds spin_;
  std::optional<AccessFile::View> access_;
  Inbox inbox_;
  std::unique_ptr<Ring> ring_;
  std::deque<Export> exports_;
  skua_blk_target* target_ = nullptr;
  bool is_stopping_ = false;
};

}  // namespace skua::blk::serve

#endif  // SKUA_APPS_BLK_SERVE_SHARD_H_
