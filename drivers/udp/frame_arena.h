// The sender's buffers, end to end in one block, so that full frames which are written one after
// another form a train as they lie. The lowest free ones are used first, which also keeps them in
// the cache. Pages that are never reached cost no memory.

#ifndef SKUA_UDP_FRAME_ARENA_H_
#define SKUA_UDP_FRAME_ARENA_H_

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "base/poison.h"
#include "link/link.h"

namespace skua::udp {

class FrameArena {
 public:
  static constexpr size_t kBuffers = 1024;

  explicit FrameArena(size_t buffer_bytes)
      : buffer_bytes_(buffer_bytes),
        memory_(std::make_unique_for_overwrite<Line[]>(kBuffers * buffer_bytes / sizeof(Line))) {
    base::Poison(memory_.get(), kBuffers * buffer_bytes_);
  }
  FrameArena(const FrameArena&) = delete;
  FrameArena& operator=(const FrameArena&) = delete;
  ~FrameArena() { base::Unpoison(memory_.get(), kBuffers * buffer_bytes_); }

  // Fills a prefix of `buffers`, with the lowest last, and returns its length.
  size_t Allocate(std::span<link::Buffer> buffers) {
    const size_t count = std::min(buffers.size(), free_);
    free_ -= count;
    size_t word = 0;
    for (size_t left = count; left > 0; --left) {
      while (taken_[word] == UINT64_MAX) ++word;
      const size_t index = word * 64 + std::countr_one(taken_[word]);
      taken_[word] |= taken_[word] + 1;
      std::byte* data = reinterpret_cast<std::byte*>(memory_.get()) + index * buffer_bytes_;
      base::Unpoison(data, buffer_bytes_);
      buffers[left - 1] = {data, reinterpret_cast<void*>(index)};
    }
    return count;
  }

  void Free(const link::Buffer& buffer) {
    const auto index = reinterpret_cast<size_t>(buffer.handle);
    base::Poison(buffer.data, buffer_bytes_);
    taken_[index / 64] &= ~(uint64_t{1} << index % 64);
    ++free_;
  }

 private:
  struct alignas(64) Line {
    std::array<std::byte, 64> bytes;
  };

  const size_t buffer_bytes_;
  const std::unique_ptr<Line[]> memory_;
  size_t free_ = kBuffers;
  std::array<uint64_t, kBuffers / 64> taken_{};
};

}  // namespace skua::udp

#endif  // SKUA_UDP_FRAME_ARENA_H_
