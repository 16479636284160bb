#include "link/buffer_pool.h"

#include <algorithm>
#include <cstdint>
#include <utility>

#include "base/poison.h"

namespace skua::link {

BufferPool::BufferPool(Options options) : options_(std::move(options)) {}

BufferPool::~BufferPool() {
  for (Slab& slab : slabs_) {
    base::Unpoison(slab.memory.data(), slab.memory.size());
    if (options_.deregister_slab) options_.deregister_slab(slab.handle);
  }
}

size_t BufferPool::Allocate(std::span<Buffer> buffers) {
  size_t count = 0;
  for (; count < buffers.size() && (!free_.empty() || Grow()); ++count) {
    buffers[count] = free_.back();
    free_.pop_back();
    base::Unpoison(buffers[count].data, options_.buffer_bytes);
  }
  return count;
}

void BufferPool::Free(const Buffer& buffer) {
  base::Poison(buffer.data, options_.buffer_bytes);
  free_.push_back(buffer);
}

bool BufferPool::Grow() {
  constexpr size_t kCacheLine = 64;
  const size_t count = std::min(options_.slab_buffers, options_.max_buffers - created_);
  if (count == 0) return false;
  // An odd number of cache lines, so that the buffers' headers spread over the cache's sets.
  const size_t stride = (((options_.buffer_bytes + kCacheLine - 1) / kCacheLine) | 1U) * kCacheLine;
  Slab slab{.memory = std::vector<std::byte>(count * stride + kCacheLine)};
  if (options_.register_slab) {
    const std::optional<void*> handle = options_.register_slab(slab.memory);
    if (!handle) return false;
    slab.handle = *handle;
  }
  std::byte* first =
      slab.memory.data() + -reinterpret_cast<uintptr_t>(slab.memory.data()) % kCacheLine;
  base::Poison(slab.memory.data(), slab.memory.size());
  created_ += count;
  free_.reserve(created_);
  for (size_t i = count; i-- > 0;) free_.push_back({first + i * stride, slab.handle});
  slabs_.push_back(std::move(slab));
  return true;
}

}  // namespace skua::link
