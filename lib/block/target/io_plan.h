// Turns one request into I/O of whole blocks, one after the other.
//
// A block that the request covers in part is an edge. A write reads its edges, and fills its own
// buffer out from them. A discard reads them, clears its part, and writes them back.

#ifndef SKUA_BLOCK_TARGET_IO_PLAN_H_
#define SKUA_BLOCK_TARGET_IO_PLAN_H_

#include <skua/blk.h>

#include <cstddef>
#include <cstdint>
#include <span>

#include "block/protocol.h"

namespace skua::block {

class IoPlan {
 public:
  IoPlan() = default;

  // `memory` is the volume's contents, or null.
  IoPlan(const Request& request, uint64_t block_bytes, std::byte* memory);

  // The blocks that it touches.
  uint64_t begin() const { return begin_; }
  uint64_t end() const { return end_; }
  bool has_edges() const { return begin_ != offset_ || end_ != limit_; }

  size_t buffer_bytes() const { return buffer_bytes_; }
  void SetBuffer(std::byte* buffer) { buffer_ = buffer; }

  // Where the data of a read or a write is.
  std::byte* payload() const { return buffer_ + (offset_ - begin_); }

  // Sets out the next I/O, once the last has succeeded. False if there is none.
  bool Next(skua_blk_io& io);
  bool is_done() const { return stages_ == 0; }

  // Returns whether more are wanted.
  bool AddExtent(uint64_t length, uint32_t flags);
  std::span<skua_blk_extent> extents() const {
    return {reinterpret_cast<skua_blk_extent*>(buffer_), extent_count_};
  }

 private:
  // In the order in which they run.
  enum Stage : uint8_t {
    kDiscardMiddle = 1,
    kReadFirst = 2,
    kWriteFirst = 4,
    kReadLast = 8,
    kWriteLast = 16,
    kWhole = 32,
    kFlush = 64,
  };

  uint64_t EdgeOf(uint8_t stage) const {
    return stage <= kWriteFirst ? begin_ : end_ - block_bytes_;
  }
  std::byte* edge_buffer() const { return buffer_ + buffer_bytes_ - block_bytes_; }
  uint64_t middle_begin() const { return begin_ == offset_ ? begin_ : begin_ + block_bytes_; }
  uint64_t middle_end() const { return end_ == limit_ ? end_ : end_ - block_bytes_; }
  void MergeEdge(uint64_t edge);

  uint64_t offset_ = 0;
  uint64_t limit_ = 0;
  uint64_t begin_ = 0;
  uint64_t end_ = 0;
  uint64_t mapped_ = 0;  // How far the extents reach.
  std::byte* buffer_ = nullptr;
  uint32_t block_bytes_ = 1;
  uint32_t buffer_bytes_ = 0;
  uint16_t extent_count_ = 0;
  uint16_t flags_ = 0;
  Command command_ = Command::kDescribe;
  uint8_t stages_ = 0;
  uint8_t running_ = 0;
};

}  // namespace skua::block

#endif  // SKUA_BLOCK_TARGET_IO_PLAN_H_
