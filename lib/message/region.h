// Memory that peers may read and write by key. Engine::OpenRegion makes one.

#ifndef SKUA_MESSAGE_REGION_H_
#define SKUA_MESSAGE_REGION_H_

#include <skua/types.h>

#include <cstddef>
#include <cstdint>
#include <optional>

#include "message/completion/counter.h"

namespace skua::message {

struct RegionOptions {
  void* memory = nullptr;  // Null with a size of SIZE_MAX is the whole address space.
  size_t size = 0;
  Access access;
  uint64_t base = 0;            // The remote address of the first byte.
  std::optional<uint64_t> key;  // An unguessable one is drawn if none is given.
};

struct Region {
  uint64_t key = 0;
  uintptr_t memory = 0;
  size_t size = 0;
  uint64_t base = 0;
  Access access;              // The owner may change this, and the counter.
  Counter* writes = nullptr;  // Counts remote writes and atomics that changed the region.
  size_t transfers = 0;       // Those under way. Kept by the engine.
};

}  // namespace skua::message

#endif  // SKUA_MESSAGE_REGION_H_
