// Views of raw bytes, and unaligned little-endian access to them.

#ifndef SKUA_BASE_BYTES_H_
#define SKUA_BASE_BYTES_H_

#include <bit>
#include <cstddef>
#include <cstring>
#include <span>

#include "base/likely.h"

namespace skua::base {

static_assert(std::endian::native == std::endian::little, "Skua needs a little-endian host");

using Bytes = std::span<const std::byte>;
using MutableBytes = std::span<std::byte>;

template <typename T>
T Load(const std::byte* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <typename T>
void Store(std::byte* to, const T& value) {
  std::memcpy(to, &value, sizeof value);
}

template <typename T>
Bytes BytesOf(const T& object) {
  return std::as_bytes(std::span(&object, 1));
}

// memcpy that allows null pointers with a size of zero, and makes no call for 32 to 96 bytes.
inline void Copy(std::byte* to, const std::byte* from, size_t size) {
  if (SKUA_LIKELY(size >= 32 && size <= 96)) {
    std::memcpy(to, from, 32);
    if (size > 64) std::memcpy(to + 32, from + 32, 32);
    std::memcpy(to + size - 32, from + size - 32, 32);
  } else if (size != 0) {
    std::memcpy(to, from, size);
  }
}

// Asks for all of an object's cache lines at once, instead of missing them one after another.
template <typename T>
void Prefetch(const T& object) {
  constexpr size_t kLineBytes = 64;
  for (size_t offset = 0; offset < sizeof(T) + kLineBytes; offset += kLineBytes) {
    __builtin_prefetch(reinterpret_cast<const std::byte*>(&object) + offset);
  }
}

}  // namespace skua::base

#endif  // SKUA_BASE_BYTES_H_
