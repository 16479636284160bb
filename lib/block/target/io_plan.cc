#include "block/target/io_plan.h"

#include <algorithm>
#include <cstring>

#include "block/target/buffer_pool.h"

namespace skua::block {
namespace {

uint64_t AlignUp(uint64_t value, uint64_t unit) { return (value + unit - 1) & ~(unit - 1); }

}  // namespace

IoPlan::IoPlan(const Request& request, uint64_t block_bytes, std::byte* memory)
    : offset_(request.offset),
      limit_(request.offset + request.length),
      begin_(offset_),
      end_(limit_),
      block_bytes_(block_bytes),
      flags_(request.flags),
      command_(request.command) {
  if (command_ == Command::kFlush) stages_ = kFlush;
  if (request.length == 0) return;
  if (memory != nullptr && request.transfers()) {
    buffer_ = memory + offset_;
    stages_ = (flags_ & kDurable) != 0 ? kFlush : 0;
    return;
  }
  mapped_ = begin_ = offset_ & ~(block_bytes - 1);
  end_ = AlignUp(limit_, block_bytes);
  stages_ = kWhole;
  if (request.transfers()) buffer_bytes_ = end_ - begin_;
  if (command_ == Command::kExtents) buffer_bytes_ = kMaxExtents * sizeof(skua_blk_extent);
  if (!request.changes_volume() || !has_edges()) return;

  buffer_bytes_ = AlignUp(buffer_bytes_, BufferPool::kPageBytes) + block_bytes;
  const bool has_first = begin_ != offset_;
  const bool has_last = end_ != limit_ && !(has_first && end_ - begin_ == block_bytes);
  const bool discards = command_ == Command::kDiscard;
  if (discards) stages_ = middle_begin() < middle_end() ? kDiscardMiddle : 0;
  if (has_first) stages_ |= discards ? kReadFirst | kWriteFirst : kReadFirst;
  if (has_last) stages_ |= discards ? kReadLast | kWriteLast : kReadLast;
}

bool IoPlan::Next(skua_blk_io& io) {
  if (running_ == kReadFirst || running_ == kReadLast) MergeEdge(EdgeOf(running_));
  running_ = stages_ & -stages_;
  stages_ ^= running_;
  io = {.size = sizeof io};
  const auto set = [&](uint64_t operation, uint64_t begin, uint64_t end, std::byte* data) {
    io.operation = operation;
    io.flags = operation == SKUA_BLK_READ ? 0 : flags_;
    io.offset = begin;
    io.length = end - begin;
    io.data = data;
  };
  switch (running_) {
    case 0:
      return false;
    case kWhole:
      set(static_cast<uint64_t>(command_), begin_, end_, buffer_);
      break;
    case kFlush:
      io.operation = SKUA_BLK_FLUSH;
      break;
    case kDiscardMiddle:
      set(SKUA_BLK_DISCARD, middle_begin(), middle_end(), nullptr);
      break;
    default:
      set((running_ & (kReadFirst | kReadLast)) != 0 ? SKUA_BLK_READ : SKUA_BLK_WRITE,
          EdgeOf(running_), EdgeOf(running_) + block_bytes_, edge_buffer());
  }
  return true;
}

void IoPlan::MergeEdge(uint64_t edge) {
  const size_t from = std::max(edge, offset_) - edge;
  const size_t to = std::min(edge + block_bytes_, limit_) - edge;
  if (command_ == Command::kDiscard) {
    std::memset(edge_buffer() + from, 0, to - from);
    return;
  }
  std::byte* const block = buffer_ + (edge - begin_);
  std::memcpy(block, edge_buffer(), from);
  std::memcpy(block + to, edge_buffer() + to, block_bytes_ - to);
}

bool IoPlan::AddExtent(uint64_t length, uint32_t flags) {
  if (command_ != Command::kExtents || mapped_ >= limit_) return false;
  flags &= SKUA_BLK_EXTENT_HOLE | SKUA_BLK_EXTENT_ZERO;
  const uint64_t from = std::max(mapped_, offset_);
  mapped_ += std::min(length, limit_ - mapped_);
  if (mapped_ <= from) return true;
  const auto added = static_cast<uint32_t>(mapped_ - from);
  if (extent_count_ != 0 && extents().back().flags == flags) {
    extents().back().length += added;
  } else if (extent_count_ < kMaxExtents) {
    ++extent_count_;
    extents().back() = {added, flags};
  } else {
    mapped_ = limit_;
  }
  return mapped_ < limit_;
}

}  // namespace skua::block
