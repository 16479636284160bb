#include "verbs/registrations.h"

#include <utility>

#include "verbs/frame.h"

namespace skua::verbs {
namespace {

bool IsWorthRegistering(base::Bytes memory) {
  return memory.data() != nullptr && memory.size() >= kLargestMtu;
}

}  // namespace

link::BufferPool::Options RegisteredPool(ibv_pd* domain, size_t buffer_bytes, size_t max_buffers,
                                         int access) {
  return {.buffer_bytes = buffer_bytes,
          .max_buffers = max_buffers,
          .slab_buffers = 256,
          .register_slab = [=](base::MutableBytes slab) -> std::optional<void*> {
            ibv_mr* region = ibv_reg_mr(domain, slab.data(), slab.size(), access);
            return region == nullptr ? std::nullopt : std::optional<void*>(region);
          },
          .deregister_slab = [](void* region) { ibv_dereg_mr(static_cast<ibv_mr*>(region)); }};
}

std::shared_ptr<ibv_mr> Registrations::Register(base::Bytes memory) const {
  return Owned<ibv_mr>(
      ibv_reg_mr(domain_, const_cast<std::byte*>(memory.data()), memory.size(), 0));
}

std::shared_ptr<ibv_mr> Registrations::Pin(base::Bytes memory) {
  std::shared_ptr<ibv_mr> region = IsWorthRegistering(memory) ? Register(memory) : nullptr;
  if (region == nullptr) return nullptr;
  const std::lock_guard lock(pinned_mutex_);
  std::erase_if(pinned_, [](const auto& entry) { return entry.second.expired(); });
  pinned_.emplace(std::pair(memory.data(), memory.size()), region);
  return region;
}

std::shared_ptr<ibv_mr> Registrations::TakePinned(base::Bytes memory) {
  const std::lock_guard lock(pinned_mutex_);
  const auto entry = pinned_.extract({memory.data(), memory.size()});
  return entry.empty() ? nullptr : entry.mapped().lock();
}

bool Registrations::Add(base::Bytes memory) {
  if (!IsWorthRegistering(memory)) return true;
  std::shared_ptr<ibv_mr> region = TakePinned(memory);
  if (region == nullptr) region = Register(memory);
  if (region == nullptr) return false;
  regions_.emplace(memory.data(), std::move(region));
  return true;
}

std::shared_ptr<ibv_mr> Registrations::Remove(base::Bytes memory) {
  for (auto [entry, end] = regions_.equal_range(memory.data()); entry != end; ++entry) {
    if (entry->second->length == memory.size()) return std::move(regions_.extract(entry).mapped());
  }
  return nullptr;
}

const ibv_mr* Registrations::Find(base::Bytes memory) const {
  // Ranges may nest, so the nearest is not always the one; a long search would cost more than a
  // copy.
  constexpr int kCandidates = 4;
  auto entry = regions_.upper_bound(memory.data());
  for (int tries = 0; tries < kCandidates && entry != regions_.begin(); ++tries) {
    --entry;
    if (memory.data() - entry->first + memory.size() <= entry->second->length) {
      return entry->second.get();
    }
  }
  return nullptr;
}

}  // namespace skua::verbs
