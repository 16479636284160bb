#include "spdk/target/volume.h"

#include <spdk/thread.h>

#include <algorithm>
#include <cerrno>
#include <new>

#include "spdk/reactor.h"

namespace skua::spdk {

// It lives in the I/O's scratch space.
struct Volume::State {
  Volume* volume;
  Step step;
  uint64_t seek_at;  // Extents have been reported up to this byte.
  spdk_bdev_io_wait_entry waiting;
};

Volume::State& Volume::StateOf(skua_blk_io* io) {
  static_assert(sizeof(State) <= sizeof io->scratch);
  return *std::launder(reinterpret_cast<State*>(io->scratch));
}

Volume::Volume(Export& exported, spdk_io_channel* channel) : export_(exported), channel_(channel) {}

Volume::~Volume() { spdk_put_io_channel(channel_); }

skua_blk_export_options Volume::options() {
  skua_blk_export_options options = export_.description();
  options.user = this;
  options.submit = [](void* self, skua_blk_io* io) { static_cast<Volume*>(self)->Begin(io); };
  if (export_.options().names_keys()) {
    options.access = [](void* self, uint64_t key_id) {
      return static_cast<Volume*>(self)->export_.options().AccessOf(key_id);
    };
  }
  return options;
}

void Volume::Begin(skua_blk_io* io) {
  ++open_;
  new (io->scratch) State{.volume = this, .seek_at = io->offset};
  switch (io->operation) {
    case SKUA_BLK_READ:
      return Start(io, Step::kRead);
    case SKUA_BLK_WRITE:
      return Start(io, Step::kWrite);
    case SKUA_BLK_DISCARD:
      return Start(io, Step::kZero);
    case SKUA_BLK_FLUSH:
      return Start(io, Step::kFlush);
    case SKUA_BLK_EXTENTS:
      return Start(io, Step::kSeekData);
    default:
      return End(io, EOPNOTSUPP);
  }
}

void Volume::End(skua_blk_io* io, int error) {
  --open_;
  skua_blk_io_complete(io, error);
}

void Volume::Start(skua_blk_io* io, Step step) {
  if (step == Step::kFlush && !export_.flushes()) return End(io, 0);
  if (step == Step::kFlush && !export_.TryBeginFlush()) {
    return RunOn(spdk_get_thread(), [this, io] { Start(io, Step::kFlush); });
  }
  State& state = StateOf(io);
  state.step = step;
  int error = Submit(io);
  if (error != 0 && step == Step::kFlush) export_.EndFlush();
  if (error == -ENOMEM) {
    state.waiting = {.bdev = spdk_bdev_desc_get_bdev(export_.descriptor()),
                     .cb_fn =
                         [](void* waiter) {
                           auto* again = static_cast<skua_blk_io*>(waiter);
                           StateOf(again).volume->Start(again, StateOf(again).step);
                         },
                     .cb_arg = io};
    error = spdk_bdev_queue_io_wait(state.waiting.bdev, channel_, &state.waiting);
  }
  if (error != 0) End(io, -error);
}

int Volume::Submit(skua_blk_io* io) {
  const auto done = [](spdk_bdev_io* theirs, bool succeeded, void* user) {
    auto* ours = static_cast<skua_blk_io*>(user);
    int result = 0;
    if (!succeeded) spdk_bdev_io_get_aio_status(theirs, &result);
    const uint64_t found_block =
        ours->operation == SKUA_BLK_EXTENTS ? spdk_bdev_io_get_seek_offset(theirs) : 0;
    spdk_bdev_free_io(theirs);
    StateOf(ours).volume->StepEnded(ours, succeeded ? 0 : result < 0 ? -result : EIO, found_block);
  };
  spdk_bdev_desc* bdev = export_.descriptor();
  const skua_blk_export_options& volume = export_.description();
  const State& state = StateOf(io);
  switch (state.step) {
    case Step::kRead:
      return spdk_bdev_read(bdev, channel_, io->data, io->offset, io->length, done, io);
    case Step::kWrite:
      return spdk_bdev_write(bdev, channel_, io->data, io->offset, io->length, done, io);
    case Step::kZero:
      return (export_.unmaps_to_zeros() ? spdk_bdev_unmap : spdk_bdev_write_zeroes)(
          bdev, channel_, io->offset, io->length, done, io);
    case Step::kFlush:
      return spdk_bdev_flush(bdev, channel_, 0, volume.size_bytes, done, io);
    case Step::kSeekData:
      return spdk_bdev_seek_data(bdev, channel_, state.seek_at / volume.block_bytes, done, io);
    case Step::kSeekHole:
      return spdk_bdev_seek_hole(bdev, channel_, state.seek_at / volume.block_bytes, done, io);
  }
  return -EOPNOTSUPP;
}

void Volume::StepEnded(skua_blk_io* io, int error, uint64_t found_block) {
  if (StateOf(io).step == Step::kFlush) {
    if (error != 0) export_.NoteFailedFlush();
    export_.EndFlush();
    return End(io, export_.has_failed_flush() ? EIO : 0);
  }
  if (error != 0) return End(io, error);
  if (io->operation == SKUA_BLK_EXTENTS) return Found(io, found_block);
  // The bdev layer has no FUA.
  if ((io->flags & SKUA_BLK_FUA) != 0) return Start(io, Step::kFlush);
  End(io, 0);
}

// A seek for data has passed over a hole, and a seek for a hole over data.
void Volume::Found(skua_blk_io* io, uint64_t block) {
  State& state = StateOf(io);
  const uint64_t block_bytes = export_.description().block_bytes;
  const uint64_t end = io->offset + io->length;
  const bool was_hole = state.step == Step::kSeekData;
  uint64_t reached = std::min(block, end / block_bytes) * block_bytes;
  // Data that has vanished between two seeks counts as a block, so that every pair advances.
  reached = std::max(reached, state.seek_at + (was_hole ? 0 : block_bytes));
  const bool wants_more =
      reached == state.seek_at ||
      skua_blk_io_add_extent(io, reached - state.seek_at, was_hole ? export_.hole_flags() : 0) != 0;
  state.seek_at = reached;
  if (!wants_more || reached == end) return End(io, 0);
  Start(io, was_hole ? Step::kSeekHole : Step::kSeekData);
}

}  // namespace skua::spdk
