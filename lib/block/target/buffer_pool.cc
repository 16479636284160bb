#include "block/target/buffer_pool.h"

#include <sys/mman.h>

namespace skua::block {
namespace {

constexpr size_t kMostSpareSlabs = 16;

void* MapSlab(void* /*user*/) {
  void* slab = mmap(nullptr, SKUA_BLK_SLAB_BYTES, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return slab == MAP_FAILED ? nullptr : slab;
}

void UnmapSlab(void* /*user*/, void* slab) { munmap(slab, SKUA_BLK_SLAB_BYTES); }

}  // namespace

BufferPool::BufferPool(SlabSource source)
    : source_(source.allocate != nullptr ? source : SlabSource{MapSlab, UnmapSlab}) {}

BufferPool::~BufferPool() {
  for (const Slab& slab : slabs_) source_.free(source_.user, slab.memory);
}

BufferPool::Buffer BufferPool::Take(size_t bytes) {
  bytes = RoundUp(bytes);
  base::List<Slab>& open = OpenSlabs(bytes);
  Slab* slab = open.front();
  if (slab == nullptr) {
    slab = TakeSlab();
    if (slab == nullptr) return {};
    slab->buffer_bytes = bytes;
    open.PushFront(*slab);
  }
  std::byte* data = slab->memory + slab->cut_bytes;
  if (slab->returned.empty()) {
    slab->cut_bytes += bytes;
  } else {
    data = slab->returned.back();
    slab->returned.pop_back();
  }
  if (++slab->in_use * bytes == SKUA_BLK_SLAB_BYTES) base::List<Slab>::Remove(*slab);
  return {data, slab};
}

BufferPool::Slab* BufferPool::TakeSlab() {
  if (spare_.empty()) {
    void* memory = source_.allocate(source_.user);
    if (memory == nullptr) return nullptr;
    slabs_.emplace_back().memory = static_cast<std::byte*>(memory);
    return &slabs_.back();
  }
  Slab* slab = spare_.back();
  spare_.pop_back();
  return slab;
}

void BufferPool::Return(Buffer buffer) {
  Slab& slab = *buffer.slab;
  base::List<Slab>::Remove(slab);
  if (--slab.in_use != 0) {
    slab.returned.push_back(buffer.data);
    return OpenSlabs(slab.buffer_bytes).PushFront(slab);
  }
  slab.returned.clear();
  slab.cut_bytes = 0;
  if (spare_.size() < kMostSpareSlabs) return spare_.push_back(&slab);
  source_.free(source_.user, slab.memory);
  slabs_.remove_if([&](const Slab& each) { return &each == &slab; });
}

}  // namespace skua::block
