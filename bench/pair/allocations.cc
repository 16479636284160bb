#include "bench/pair/allocations.h"

#include <atomic>
#include <cerrno>
#include <cstddef>

namespace skua::bench {
namespace {

std::atomic<uint64_t> allocations = 0;

void* Counted(void* memory) {
  allocations.fetch_add(1, std::memory_order_relaxed);
  return memory;
}

}  // namespace

uint64_t CountAllocations() { return allocations.load(std::memory_order_relaxed); }

// NOLINTBEGIN: the names are glibc's.
#pragma GCC visibility push(default)
extern "C" {

void* __libc_malloc(size_t bytes);
void* __libc_calloc(size_t count, size_t bytes);
void* __libc_realloc(void* memory, size_t bytes);
void* __libc_memalign(size_t alignment, size_t bytes);

void* malloc(size_t bytes) noexcept { return Counted(__libc_malloc(bytes)); }
void* calloc(size_t count, size_t bytes) noexcept { return Counted(__libc_calloc(count, bytes)); }
void* realloc(void* memory, size_t bytes) noexcept {
  return Counted(__libc_realloc(memory, bytes));
}
void* memalign(size_t alignment, size_t bytes) noexcept {
  return Counted(__libc_memalign(alignment, bytes));
}
void* aligned_alloc(size_t alignment, size_t bytes) noexcept { return memalign(alignment, bytes); }
int posix_memalign(void** memory, size_t alignment, size_t bytes) noexcept {
  *memory = memalign(alignment, bytes);
  return *memory != nullptr ? 0 : ENOMEM;
}

}  // extern "C"
#pragma GCC visibility pop
// NOLINTEND

}  // namespace skua::bench
