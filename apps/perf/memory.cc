#include "perf/memory.h"

#include <sys/mman.h>

#include <mutex>
#include <random>

#include "common/units.h"

namespace skua::perf {

absl::StatusOr<Mapping> Mapping::Make(size_t bytes) {
  bytes = std::max<size_t>(bytes, 1);
  void* start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (start == MAP_FAILED) {
    return absl::ResourceExhaustedError("cannot map " + apps::FormatSize(bytes) + " for buffers");
  }
  Mapping mapping;
  mapping.start_ = {static_cast<std::byte*>(start), Unmap{bytes}};
  return mapping;
}

void Mapping::Unmap::operator()(std::byte* start) const { munmap(start, size); }

Bytes Pattern::Prepare(size_t largest_bytes) {
  alignas(kStartStep) static uint64_t words[(kStarts * kStartStep + kLargestBytes) / 8];
  static size_t filled = 0;
  static std::mt19937_64 random;
  static std::mutex mutex;

  const std::lock_guard lock(mutex);
  while (filled * 8 < Extent(largest_bytes)) words[filled++] = random();
  return std::as_bytes(std::span(words)).first(Extent(largest_bytes));
}

}  // namespace skua::perf
