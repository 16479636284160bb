#include "fabric/heap.h"

#include <cstddef>
#include <cstdlib>
#include <new>

namespace skua::test {
namespace {

thread_local uint64_t allocations = 0;
thread_local uint64_t doomed_allocation = 0;

void* Allocate(size_t size) {
  void* const memory = ++allocations == doomed_allocation ? nullptr : malloc(size);
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}

}  // namespace

uint64_t Allocations() { return allocations; }

bool FailAllocation(uint64_t nth, const std::function<void()>& call) {
  const uint64_t doomed = doomed_allocation = allocations + nth;
  call();
  doomed_allocation = 0;
  return allocations >= doomed;
}

}  // namespace skua::test

// The sanitizers have each form of their own, so none can be left to fall back on another.
#pragma GCC visibility push(default)
void* operator new(size_t size) { return skua::test::Allocate(size); }
void* operator new[](size_t size) { return operator new(size); }
void* operator new(size_t size, const std::nothrow_t& /*tag*/) noexcept { return malloc(size); }
void* operator new[](size_t size, const std::nothrow_t& /*tag*/) noexcept { return malloc(size); }
void operator delete(void* memory) noexcept { free(memory); }
void operator delete[](void* memory) noexcept { free(memory); }
void operator delete(void* memory, size_t /*size*/) noexcept { free(memory); }
void operator delete[](void* memory, size_t /*size*/) noexcept { free(memory); }
#pragma GCC visibility pop
