// Equal-sized packet buffers for drivers that have no pool of their own.
//
// The pool grows a slab at a time up to its limit, and calls its hooks so that a driver can
// register each slab with a device. Buffers are reused most recent first, to stay in the cache.
// Not thread-safe.

#ifndef SKUA_LINK_BUFFER_POOL_H_
#define SKUA_LINK_BUFFER_POOL_H_

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "base/bytes.h"
#include "link/link.h"

namespace skua::link {

class BufferPool {
 public:
  struct Options {
    size_t buffer_bytes = 0;
    size_t max_buffers = 0;
    size_t slab_buffers = 64;

    // Returns the handle for the slab's buffers, or nothing if the slab cannot be used.
    std::function<std::optional<void*>(base::MutableBytes slab)> register_slab;
    std::function<void(void* handle)> deregister_slab;
  };

  explicit BufferPool(Options options);
  BufferPool(const BufferPool&) = delete;
  BufferPool& operator=(const BufferPool&) = delete;
  ~BufferPool();

  // Fills a prefix of `buffers` and returns its length.
  size_t Allocate(std::span<Buffer> buffers);
  void Free(const Buffer& buffer);

  size_t in_use() const { return created_ - free_.size(); }

 private:
  struct Slab {
    std::vector<std::byte> memory;
    void* handle = nullptr;
  };

  bool Grow();

  Options options_;
  size_t created_ = 0;
  std::vector<Buffer> free_;
  std::vector<Slab> slabs_;
};

}  // namespace skua::link

#endif  // SKUA_LINK_BUFFER_POOL_H_
