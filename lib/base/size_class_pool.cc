#include "base/size_class_pool.h"

#include <cassert>
#include <memory>

#include "base/best_effort.h"
#include "base/poison.h"

namespace skua::base {

SizeClassPool::~SizeClassPool() {
  assert(in_use_ == 0);
  Trim();
}

SizeClassPool::Block SizeClassPool::Allocate(size_t size) {
  if (size == 0) return {};
  const size_t cost = Cost(size);
  std::byte* memory = nullptr;
  if (cost > kLargestClass) {
    memory = new std::byte[cost];
  } else {
    std::vector<std::byte*>& list = FreeList(cost);
    if (list.empty()) Refill(cost);
    memory = list.back();
    list.pop_back();
    cached_ -= cost;
    Unpoison(memory, size);
  }
  in_use_ += cost;
  return {this, {memory, size}};
}

void SizeClassPool::Refill(size_t cost) {
  constexpr size_t kBatchBytes = 2 * kLargestClass;
  for (size_t taken = 0; taken < kBatchBytes; taken += cost) {
    auto memory = std::make_unique_for_overwrite<std::byte[]>(cost);  // NOLINT(*-c-arrays)
    FreeList(cost).push_back(memory.get());
    Poison(memory.release(), cost);
    cached_ += cost;
  }
}

void SizeClassPool::Release(MutableBytes bytes) {
  const size_t cost = Cost(bytes.size());
  if (cost > kLargestClass || !BestEffort([&] { FreeList(cost).push_back(bytes.data()); })) {
    Free(bytes);
    return;
  }
  Poison(bytes.data(), cost);
  in_use_ -= cost;
  cached_ += cost;
}

void SizeClassPool::Free(MutableBytes bytes) {
  in_use_ -= Cost(bytes.size());
  delete[] bytes.data();
}

void SizeClassPool::Trim() {
  for (size_t cost = kSmallestClass; cost <= kLargestClass; cost *= 2) {
    for (std::byte* memory : std::exchange(FreeList(cost), {})) {
      Unpoison(memory, cost);
      delete[] memory;
    }
  }
  cached_ = 0;
}

}  // namespace skua::base
