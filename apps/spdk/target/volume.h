// An export on one shard: turns the target's I/O into that of the bdev. It belongs to the shard's
// thread, and must outlive its I/O.

#ifndef SKUA_APPS_SPDK_TARGET_VOLUME_H_
#define SKUA_APPS_SPDK_TARGET_VOLUME_H_

#include <skua/blk.h>
#include <spdk/bdev.h>

#include "spdk/target/export.h"

namespace skua::spdk {

class Volume {
 public:
  // Takes over `channel`, which is this thread's for the export's bdev.
  Volume(Export& exported, spdk_io_channel* channel);
  Volume(const Volume&) = delete;
  Volume& operator=(const Volume&) = delete;
  ~Volume();

  // For skua_blk_target_add.
  skua_blk_export_options options();

  bool is_idle() const { return open_ == 0; }

 private:
  enum class Step { kRead, kWrite, kZero, kFlush, kSeekData, kSeekHole };
  struct State;

  static State& StateOf(skua_blk_io* io);

  void Begin(skua_blk_io* io);
  void End(skua_blk_io* io, int error);
  void Start(skua_blk_io* io, Step step);
  int Submit(skua_blk_io* io);
  void StepEnded(skua_blk_io* io, int error, uint64_t found_block);
  void Found(skua_blk_io* io, uint64_t block);

  Export& export_;
  spdk_io_channel* const channel_;
  uint64_t open_ = 0;
};

}  // namespace skua::spdk

#endif  // SKUA_APPS_SPDK_TARGET_VOLUME_H_
