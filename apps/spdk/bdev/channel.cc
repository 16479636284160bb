#include "spdk/bdev/channel.h"

#include <spdk/env.h>
#include <spdk/nvme_spec.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <optional>
#include <span>
#include <utility>

namespace skua::spdk {
namespace {

constexpr uint64_t kSeekBytes = 1 << 30;

Channel::Io& StateOf(spdk_bdev_io* io) { return *reinterpret_cast<Channel::Io*>(io->driver_ctx); }

// Takes the next extents of a seek. Returns the block that was sought, or UINT64_MAX if there is
// none, or nothing if more extents are needed. A block is a hole only if all of it is zeros.
std::optional<uint64_t> FindBlock(spdk_bdev_io* io, std::span<const skua_blk_extent> extents) {
  Channel::Io& state = StateOf(io);
  const uint64_t block_bytes = io->bdev->blocklen;
  for (const skua_blk_extent& extent : extents) {
    const uint64_t start = std::exchange(state.seek_at, state.seek_at + extent.length);
    if ((extent.flags & SKUA_BLK_EXTENT_ZERO) == 0) {
      if (io->type == SPDK_BDEV_IO_TYPE_SEEK_DATA) return start / block_bytes;
      state.zeros_from = state.seek_at;
    } else if (io->type == SPDK_BDEV_IO_TYPE_SEEK_HOLE) {
      const uint64_t block = (state.zeros_from + block_bytes - 1) / block_bytes;
      if ((block + 1) * block_bytes <= state.seek_at) return block;
    }
  }
  if (state.seek_at >= io->bdev->blockcnt * block_bytes) return UINT64_MAX;
  return std::nullopt;
}

}  // namespace

Channel::Channel(RemoteVolume& shared, Initiator initiator, skua_blk_volume* volume)
    : shared_(shared),
      initiator_(std::move(initiator)),
      volume_(volume),
      rest_ticks_(spdk_get_ticks_hz() / 1000),
      poller_(this, "skua_bdev") {}

bool Channel::Poll() {
  if (initiator_ == nullptr) return false;
  // A poll can be a system call, and a reactor can have many idle bdevs. So a channel that has had
  // nothing to do for a millisecond is polled once in each.
  if (open_.empty()) {
    const uint64_t now = spdk_get_ticks();
    if (worked_at_ == 0) worked_at_ = now;
    if (now - worked_at_ > rest_ticks_ && now - polled_at_ < rest_ticks_) return false;
    polled_at_ = now;
  }
  const int work = skua_blk_initiator_poll(initiator_.get());
  if (work != 0) worked_at_ = 0;
  if (work < 0) {
    initiator_.reset();  // It runs no more callbacks.
    for (spdk_bdev_io* io : std::exchange(open_, {}))
      Fail(io, EIO, skua_describe(SKUA_ERROR_FATAL));
    shared_.lost();
  }
  if (draining_ != nullptr && open_.empty()) {
    spdk_for_each_channel_continue(std::exchange(draining_, nullptr), 0);
  }
  return work != 0;
}

void Channel::ContinueWhenDrained(spdk_io_channel_iter* iteration) {
  if (open_.empty()) return spdk_for_each_channel_continue(iteration, 0);
  draining_ = iteration;
}

void Channel::Submit(spdk_bdev_io* io) {
  Io& state = StateOf(io);
  state.channel = this;
  state.zeroed_bytes = 0;
  switch (io->type) {
    case SPDK_BDEV_IO_TYPE_READ:
      // The caller may have left it to the bdev to find a buffer.
      return spdk_bdev_io_get_buf(
          io,
          [](spdk_io_channel* channel, spdk_bdev_io* read, bool found) {
            if (!found) return spdk_bdev_io_complete(read, SPDK_BDEV_IO_STATUS_FAILED);
            Of(channel).Transfer(read, SKUA_BLK_READ);
          },
          io->u.bdev.num_blocks * io->bdev->blocklen);
    case SPDK_BDEV_IO_TYPE_WRITE:
      return Transfer(io, SKUA_BLK_WRITE);
    case SPDK_BDEV_IO_TYPE_UNMAP:
    case SPDK_BDEV_IO_TYPE_WRITE_ZEROES:
      return Transfer(io, SKUA_BLK_DISCARD);
    case SPDK_BDEV_IO_TYPE_FLUSH:
      state.flush_number = shared_.losses.BeginFlush();
      return Send(io, {.operation = SKUA_BLK_FLUSH});
    case SPDK_BDEV_IO_TYPE_SEEK_DATA:
    case SPDK_BDEV_IO_TYPE_SEEK_HOLE:
      state.seek_at = state.zeros_from = io->u.bdev.offset_blocks * io->bdev->blocklen;
      return Seek(io);
    default:
      return spdk_bdev_io_complete_aio_status(io, -EOPNOTSUPP);
  }
}

void Channel::Transfer(spdk_bdev_io* io, uint64_t operation) {
  const spdk_bdev_io_block_params& blocks = io->u.bdev;
  if (blocks.num_blocks == 0) return spdk_bdev_io_complete(io, SPDK_BDEV_IO_STATUS_SUCCESS);
  skua_blk_request request = {.operation = operation,
                              .offset = blocks.offset_blocks * io->bdev->blocklen,
                              .length = blocks.num_blocks * io->bdev->blocklen};
  if (operation != SKUA_BLK_DISCARD) {
    request.buffers = blocks.iovs;
    request.buffer_count = blocks.iovcnt;
  }
  // The bdev layer has no flag for it, but passes on this word of an NVMe command.
  if (operation == SKUA_BLK_WRITE &&
      (blocks.nvme_cdw12.raw & SPDK_NVME_IO_FLAGS_FORCE_UNIT_ACCESS) != 0) {
    request.flags = SKUA_BLK_FUA;
  }
  Send(io, request);
}

void Channel::WriteZeros(spdk_bdev_io* io) {
  static constinit std::array<std::byte, size_t{1} << 20U> zeros{};
  std::array<iovec, 8> buffers;
  buffers.fill({zeros.data(), zeros.size()});
  uint64_t& done = StateOf(io).zeroed_bytes;
  const uint64_t length =
      std::min(io->u.bdev.num_blocks * io->bdev->blocklen - done, buffers.size() * zeros.size());
  Send(io, {.operation = SKUA_BLK_WRITE,
            .offset =
                io->u.bdev.offset_blocks * io->bdev->blocklen + std::exchange(done, done + length),
            .length = length,
            .buffers = buffers.data(),
            .buffer_count = buffers.size()});
}

void Channel::Seek(spdk_bdev_io* io) {
  const uint64_t offset = StateOf(io).seek_at;
  const uint64_t left = io->bdev->blockcnt * io->bdev->blocklen - offset;
  Send(io, {.operation = SKUA_BLK_EXTENTS, .offset = offset, .length = std::min(left, kSeekBytes)});
}

void Channel::Send(spdk_bdev_io* io, skua_blk_request request) {
  request.size = sizeof request;
  request.user = io;
  request.done = [](void* user, const skua_blk_result* result) {
    auto* ended = static_cast<spdk_bdev_io*>(user);
    StateOf(ended).channel->Ended(ended, *result);
  };
  const skua_error error = initiator_ ? skua_blk_submit(volume_, &request) : SKUA_ERROR_FATAL;
  if (error != SKUA_OK) return Fail(io, EIO, skua_describe(error));
  StateOf(io).place = open_.size();
  open_.push_back(io);
}

void Channel::Ended(spdk_bdev_io* io, const skua_blk_result& result) {
  StateOf(open_.back()).place = StateOf(io).place;
  open_[StateOf(io).place] = open_.back();
  open_.pop_back();
  if (result.error == EOPNOTSUPP && io->type == SPDK_BDEV_IO_TYPE_UNMAP) {
    return spdk_bdev_io_complete(io, SPDK_BDEV_IO_STATUS_SUCCESS);  // It is only advice.
  }
  if (io->type == SPDK_BDEV_IO_TYPE_WRITE_ZEROES) {
    const uint64_t zeroed = StateOf(io).zeroed_bytes;
    if (result.error == EOPNOTSUPP && zeroed == 0) return WriteZeros(io);
    if (result.error == 0 && zeroed != 0 && zeroed < io->u.bdev.num_blocks * io->bdev->blocklen) {
      shared_.losses.Wrote(result.epoch);
      return WriteZeros(io);
    }
  }
  if (result.error != 0) {
    if (io->type == SPDK_BDEV_IO_TYPE_FLUSH && result.error == EIO) {
      (void)shared_.losses.EndFlush(StateOf(io).flush_number, std::nullopt);
    }
    return Fail(io, static_cast<int>(result.error), result.text);
  }
  switch (io->type) {
    case SPDK_BDEV_IO_TYPE_WRITE:
      if ((io->u.bdev.nvme_cdw12.raw & SPDK_NVME_IO_FLAGS_FORCE_UNIT_ACCESS) != 0) break;
      [[fallthrough]];
    case SPDK_BDEV_IO_TYPE_UNMAP:
    case SPDK_BDEV_IO_TYPE_WRITE_ZEROES:
      shared_.losses.Wrote(result.epoch);
      break;
    case SPDK_BDEV_IO_TYPE_FLUSH:
      if (shared_.losses.EndFlush(StateOf(io).flush_number, result.epoch)) break;
      return Fail(io, EIO, "a flush fails, since the target may have lost writes before it");
    case SPDK_BDEV_IO_TYPE_SEEK_DATA:
    case SPDK_BDEV_IO_TYPE_SEEK_HOLE: {
      const std::optional<uint64_t> block = FindBlock(io, {result.extents, result.extent_count});
      if (!block) return Seek(io);
      io->u.bdev.seek.offset = *block;
      break;
    }
    default:
      break;
  }
  logged_error_ = 0;
  spdk_bdev_io_complete(io, SPDK_BDEV_IO_STATUS_SUCCESS);
}

void Channel::Fail(spdk_bdev_io* io, int error, const char* why) {
  // A run of the same error is one event.
  if (std::exchange(logged_error_, error) != error) {
    Log(SKUA_LOG_ERROR, shared_.remote.name, why);
    if (error == ESTALE) shared_.lost();
  }
  spdk_bdev_io_complete_aio_status(io, -error);
}

}  // namespace skua::spdk
