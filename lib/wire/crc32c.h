// CRC32C (Castagnoli), inline for small packets and with vector instructions for large ones.

#ifndef SKUA_WIRE_CRC32C_H_
#define SKUA_WIRE_CRC32C_H_

#include <nmmintrin.h>

#include <cstdint>

#include "base/bytes.h"

namespace skua::wire {

class Crc32c {
 public:
  Crc32c& Add(base::Bytes bytes) {
    // The set-up of the faster ways costs more than the instruction takes for this much.
    constexpr size_t kInlineBytes = 288;
    if (bytes.size() > kInlineBytes) {
      base::Bytes rest = bytes;  // A copy, so that `bytes` can stay in registers.
      state_ = AddMost(state_, rest);
      bytes = rest;
    }
    const std::byte* at = bytes.data();
    uint64_t wide = state_;
    for (size_t blocks = bytes.size() / 32; blocks != 0; --blocks) {
      for (int i = 0; i < 4; ++i, at += 8) wide = _mm_crc32_u64(wide, base::Load<uint64_t>(at));
    }
    for (size_t words = bytes.size() % 32 / 8; words != 0; --words, at += 8) {
      wide = _mm_crc32_u64(wide, base::Load<uint64_t>(at));
    }
    state_ = static_cast<uint32_t>(wide);
    if ((bytes.size() & 4U) != 0) {
      state_ = _mm_crc32_u32(state_, base::Load<uint32_t>(at));
      at += 4;
    }
    for (size_t rest = bytes.size() % 4; rest != 0; --rest, ++at) {
      state_ = _mm_crc32_u8(state_, static_cast<uint8_t>(*at));
    }
    return *this;
  }

  Crc32c& Add(uint64_t word) {
    state_ = static_cast<uint32_t>(_mm_crc32_u64(state_, word));
    return *this;
  }

  uint32_t value() const { return ~state_; }

 private:
  // Leaves a few bytes in `bytes`, or none.
  static uint32_t AddMost(uint32_t state, base::Bytes& bytes);

  uint32_t state_ = ~uint32_t{0};
};

}  // namespace skua::wire

#endif  // SKUA_WIRE_CRC32C_H_
