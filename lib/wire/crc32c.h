// CRC32C (Castagnoli), inline for small packets and with vector instructions for large ones.

#ifndef SKUA_WIRE_CRC32C_H_
#define SKUA_WIRE_CRC32C_H_

#include <cstddef>
#include <cstdint>

#include "base/bytes.h"
#include "base/likely.h"
#include "wire/crc32c_step.h"

namespace skua::wire {

class Crc32c {
 public:
  // The set-up of the faster ways costs more than the instruction takes for this much.
  static constexpr size_t kInlineBytes = 295;

  Crc32c() = default;

  Crc32c& Add(base::Bytes bytes) {
    if (SKUA_UNLIKELY(bytes.size() > kInlineBytes)) {
      state_ = AddLong(state(), bytes);
    } else {
      AddShort(bytes);
    }
    return *this;
  }

  Crc32c& Add(uint64_t word) {
    state_ = Crc32cStep(state_, word);
    return *this;
  }

  // Copies `from`, and adds the bytes as they were copied, even if another thread changes `from`.
  // With AVX-512 that takes about as long as the copy alone.
  Crc32c& AddCopy(std::byte* to, base::Bytes from);

  // Adds `bytes`, and copies `from`, in one loop where there is VPCLMULQDQ. So a receiver can check
  // one packet while it places the one before, which it has checked. `to` overlaps neither.
  Crc32c& AddWhileCopying(base::Bytes bytes, std::byte* to, base::Bytes from);

  uint32_t value() const { return ~state(); }

 private:
  explicit Crc32c(uint32_t state) : state_(state) {}

  uint32_t state() const { return static_cast<uint32_t>(state_); }

  static uint32_t AddLong(uint32_t state, base::Bytes bytes);

  // One jump into a straight run of instructions, one for each word. A loop takes half as many
  // again.
  [[gnu::always_inline]] void AddShort(base::Bytes bytes) {
    const std::byte* at = bytes.data() + (bytes.size() & ~size_t{7});
    asm("" : "+r"(state_));  // Or GCC gives each case its own copy of a known state, and a jump.
    // clang-format off
#define SKUA_WORD(n) case n: Add(base::Load<uint64_t>(at - ptrdiff_t{8} * (n))); [[fallthrough]];
#define SKUA_WORDS(n) SKUA_WORD(n) SKUA_WORD((n) - 1) SKUA_WORD((n) - 2) SKUA_WORD((n) - 3)
    switch (bytes.size() / 8) {
      SKUA_WORDS(36) SKUA_WORDS(32) SKUA_WORDS(28) SKUA_WORDS(24) SKUA_WORDS(20)
      SKUA_WORDS(16) SKUA_WORDS(12) SKUA_WORDS(8) SKUA_WORDS(4)
      case 0: break;
      default: __builtin_unreachable();
    }
#undef SKUA_WORDS
#undef SKUA_WORD
    // clang-format on
    static_assert(kInlineBytes / 8 == 36);
    uint32_t sum = state();
    if ((bytes.size() & 6U) != 0) {
      if ((bytes.size() & 4U) != 0) {
        sum = Crc32cStep(sum, base::Load<uint32_t>(at));
        at += 4;
      }
      if ((bytes.size() & 2U) != 0) {
        sum = Crc32cStep(sum, base::Load<uint16_t>(at));
        at += 2;
      }
    }
    if ((bytes.size() & 1U) != 0) sum = Crc32cStep(sum, static_cast<uint8_t>(*at));
    state_ = sum;
  }

  uint64_t state_ = ~uint32_t{0};  // As wide as the instruction has it. The upper half is zero.
};

}  // namespace skua::wire

#endif  // SKUA_WIRE_CRC32C_H_
