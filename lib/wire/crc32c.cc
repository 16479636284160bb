#include "wire/crc32c.h"

#include <immintrin.h>
#include <isa-l/crc.h>

#include <array>

namespace skua::wire {
namespace {

constexpr size_t kMostMixedWords = 1200;

// Entry N is x^(64N - 33) modulo the polynomial: the factor that carries a sum past N words.
constexpr std::array<uint32_t, kMostMixedWords> kPastWords = [] {
  std::array<uint32_t, kMostMixedWords> factors{};
  uint32_t power = 1;  // x^31, with its bits reflected.
  for (size_t words = 1; words < factors.size(); ++words) {
    factors[words] = power;
    for (int bit = 0; bit < 64; ++bit) power = power >> 1U ^ (power & 1U) * 0x82f63b78U;
  }
  return factors;
}();

// Carries both halves of `sum` past some words, and adds `next`.
[[gnu::target("avx2,vpclmulqdq")]] __m256i Fold(__m256i sum, size_t words, __m256i next) {
  const __m256i factors =
      _mm256_broadcastsi128_si256(_mm_set_epi64x(kPastWords[words], kPastWords[words + 1]));
  return _mm256_clmulepi64_epi128(sum, factors, 0x00) ^ next ^
         _mm256_clmulepi64_epi128(sum, factors, 0x11);
}

[[gnu::target("pclmul")]] uint64_t Carry(uint64_t state, size_t words) {
  return _mm_cvtsi128_si64(_mm_clmulepi64_si128(_mm_cvtsi64_si128(static_cast<int64_t>(state)),
                                                _mm_set_epi64x(0, kPastWords[words]), 0x00));
}

// The CRC instruction and carry-less multiplication have separate units, and ISA-L keeps only one
// busy. Here each step gives 64 bytes to the multiplier and 24 to each of three runs of the
// instruction. Takes all but the last few bytes off `bytes`.
[[gnu::target("avx2,pclmul,vpclmulqdq")]] uint32_t AddMixed(uint32_t state, base::Bytes& bytes) {
  const size_t steps = (bytes.size() - 64) / (64 + 3 * 24);
  const std::byte* wide = bytes.data();
  const std::byte* at = wide + 64 * (steps + 1);
  const size_t run_words = (bytes.size() - 64 * (steps + 1)) / (3 * sizeof(uint64_t));
  const size_t run_bytes = run_words * sizeof(uint64_t);
  const std::byte* const run_end = at + run_bytes;
  bytes = {at + 3 * run_bytes, bytes.data() + bytes.size()};

  uint64_t first = 0;
  uint64_t second = 0;
  uint64_t third = 0;
  const auto add_words = [&] {
    first = _mm_crc32_u64(first, base::Load<uint64_t>(at));
    second = _mm_crc32_u64(second, base::Load<uint64_t>(at + run_bytes));
    third = _mm_crc32_u64(third, base::Load<uint64_t>(at + 2 * run_bytes));
    at += sizeof(uint64_t);
  };
  const auto* vectors = reinterpret_cast<const __m256i_u*>(wide);
  __m256i low = _mm256_loadu_si256(vectors) ^ _mm256_set_epi64x(0, 0, 0, state);
  __m256i high = _mm256_loadu_si256(vectors + 1);
  for (size_t step = 1; step <= steps; ++step) {
    low = Fold(low, 8, _mm256_loadu_si256(vectors + 2 * step));
    high = Fold(high, 8, _mm256_loadu_si256(vectors + 2 * step + 1));
    add_words();
    add_words();
    add_words();
  }
  while (at != run_end) add_words();

  high = Fold(low, 4, high);
  const __m256i sum = Fold(high, 2, _mm256_permute2x128_si256(high, high, 1));
  const uint64_t folded =
      _mm_crc32_u64(_mm_crc32_u64(0, _mm256_extract_epi64(sum, 0)), _mm256_extract_epi64(sum, 1));
  const uint64_t carried =
      Carry(folded, 3 * run_words) ^ Carry(first, 2 * run_words) ^ Carry(second, run_words);
  return static_cast<uint32_t>(_mm_crc32_u64(0, carried) ^ third);
}

// With AVX-512, ISA-L's multiplier alone is faster.
bool MixingIsFaster() {
  static const bool faster = __builtin_cpu_supports("vpclmulqdq") &&
                             __builtin_cpu_supports("avx2") && !__builtin_cpu_supports("avx512f");
  return faster;
}

}  // namespace

uint32_t Crc32c::AddLong(uint32_t state, base::Bytes bytes) {
  if (MixingIsFaster() && bytes.size() < kMostMixedWords * sizeof(uint64_t)) {
    Crc32c crc(AddMixed(state, bytes));
    crc.AddShort(bytes);
    return static_cast<uint32_t>(crc.state_);
  }
  // ISA-L only reads the buffer, but does not declare it const.
  auto* data = reinterpret_cast<unsigned char*>(const_cast<std::byte*>(bytes.data()));
  return crc32_iscsi(data, static_cast<int>(bytes.size()), state);
}

}  // namespace skua::wire
