#include "wire/crc32c.h"

#include <isa-l/crc.h>
#if defined(__x86_64__)
#include <immintrin.h>
#endif

#include <algorithm>
#include <array>
#include <cstring>

namespace skua::wire {

static uint32_t AddByLibrary(uint32_t state, base::Bytes bytes) {
  // ISA-L only reads the buffer, but does not declare it const.
  auto* data = reinterpret_cast<unsigned char*>(const_cast<std::byte*>(bytes.data()));
  return crc32_iscsi(data, static_cast<int>(bytes.size()), state);
}

#if defined(__x86_64__)

namespace {

constexpr size_t kMostMixedWords = 1200;
constexpr size_t kLineBytes = 64;
constexpr size_t kLeastWideBytes = 4 * kLineBytes;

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

enum class Copying { kNothing, kTheseBytes, kOtherBytes };

constexpr size_t MixedSteps(size_t bytes) { return (bytes - 64) / (64 + 3 * 24); }

// How many other bytes AddMixed copies while it sums these.
constexpr size_t MixedCopyBytes(size_t bytes) { return MixedSteps(bytes) * 2 * kLineBytes; }

// The CRC instruction and carry-less multiplication have separate units, and ISA-L keeps only one
// busy. Here each step gives 64 bytes to the multiplier and 24 to each of three runs of the
// instruction. Takes all but the last few bytes off `bytes`.
template <Copying kCopying>
[[gnu::target("avx2,pclmul,vpclmulqdq")]] uint32_t AddMixed(uint32_t state, base::Bytes& bytes,
                                                            std::byte* to = nullptr,
                                                            const std::byte* from = nullptr) {
  static_assert(kCopying != Copying::kTheseBytes, "stores of single words lose to a plain copy");
  const size_t steps = MixedSteps(bytes.size());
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
    if constexpr (kCopying == Copying::kOtherBytes) {
#pragma GCC unroll 4
      for (size_t i = 0; i < 2 * kLineBytes / sizeof(__m256i); ++i) {
        _mm256_storeu_si256(reinterpret_cast<__m256i_u*>(to),
                            _mm256_loadu_si256(reinterpret_cast<const __m256i_u*>(from)));
        to += sizeof(__m256i);
        from += sizeof(__m256i);
      }
    }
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

[[gnu::target("avx512f,vpclmulqdq")]] __m512i Fold(__m512i sum, __m512i factors, __m512i next) {
  constexpr int kExclusiveOr = 0x96;
  return _mm512_ternarylogic_epi64(_mm512_clmulepi64_epi128(sum, factors, 0x00),
                                   _mm512_clmulepi64_epi128(sum, factors, 0x11), next,
                                   kExclusiveOr);
}

[[gnu::target("avx512f,vpclmulqdq")]] __m512i Fold(__m512i sum, size_t words, __m512i next) {
  const int64_t high = kPastWords[words];
  const int64_t low = kPastWords[words + 1];
  return Fold(sum, _mm512_set4_epi64(high, low, high, low), next);
}

// Sums whole lines, at least four, in four chains of carry-less multiplications. Those leave the
// load and store units idle, so a copy of as many bytes costs next to nothing. ISA-L has no such
// copy, and takes 1.6 times as long over a frame of 1,500 bytes.
template <Copying kCopying>
[[gnu::target("avx512f,vpclmulqdq")]] uint32_t AddWide(uint32_t state, base::Bytes bytes,
                                                       std::byte* to = nullptr,
                                                       const std::byte* from = nullptr) {
  size_t at = 0;
  const auto next = [&]() __attribute__((target("avx512f"))) {
    const __m512i line = _mm512_loadu_si512(&bytes[at]);
    if constexpr (kCopying == Copying::kTheseBytes) _mm512_storeu_si512(to + at, line);
    if constexpr (kCopying == Copying::kOtherBytes) {
      _mm512_storeu_si512(to + at, _mm512_loadu_si512(from + at));
    }
    at += sizeof line;
    return line;
  };
  __m512i first = next() ^ _mm512_set_epi64(0, 0, 0, 0, 0, 0, 0, state);
  __m512i second = next();
  __m512i third = next();
  __m512i fourth = next();
  while (bytes.size() - at >= kLeastWideBytes) {
    first = Fold(first, 32, next());
    second = Fold(second, 32, next());
    third = Fold(third, 32, next());
    fourth = Fold(fourth, 32, next());
  }
  while (at != bytes.size()) {
    const __m512i last = Fold(first, 32, next());
    first = second;
    second = third;
    third = fourth;
    fourth = last;
  }
  const __m512i line = Fold(Fold(first, 8, second), 16, Fold(third, 8, fourth));
  // Carries each of the first three quarters to the last.
  const __m512i quarters = Fold(line,
                                _mm512_set_epi64(0, 0, kPastWords[2], kPastWords[3], kPastWords[4],
                                                 kPastWords[5], kPastWords[6], kPastWords[7]),
                                _mm512_maskz_mov_epi64(0xc0, line));
  const __m256i halves = _mm512_maskz_extracti64x4_epi64(0xf, quarters, 0) ^
                         _mm512_maskz_extracti64x4_epi64(0xf, quarters, 1);
  const __m128i sum = _mm256_castsi256_si128(halves) ^ _mm256_extracti128_si256(halves, 1);
  return static_cast<uint32_t>(_mm_crc32_u64(_mm_crc32_u64(0, sum[0]), sum[1]));
}

bool HasMultiplier() {
  return __builtin_cpu_supports("vpclmulqdq") && __builtin_cpu_supports("avx2");
}

bool HasWideMultiplier() { return HasMultiplier() && __builtin_cpu_supports("avx512f"); }

bool CanMix(base::Bytes bytes) {
  return HasMultiplier() && bytes.size() < kMostMixedWords * sizeof(uint64_t);
}

}  // namespace

uint32_t Crc32c::AddLong(uint32_t state, base::Bytes bytes) {
  if (HasWideMultiplier()) {
    const size_t head = bytes.size() % kLineBytes;
    Crc32c crc(state);
    crc.AddShort(bytes.first(head));
    return AddWide<Copying::kNothing>(crc.state(), bytes.subspan(head));
  }
  if (CanMix(bytes)) {
    Crc32c crc(AddMixed<Copying::kNothing>(state, bytes));
    crc.AddShort(bytes);
    return crc.state();
  }
  return AddByLibrary(state, bytes);
}

Crc32c& Crc32c::AddCopy(std::byte* to, base::Bytes from) {
  if (from.size() < kLeastWideBytes || !HasWideMultiplier()) {
    base::Copy(to, from.data(), from.size());
    return Add({to, from.size()});
  }
  const size_t head = from.size() % kLineBytes;
  std::memcpy(to, from.data(), kLineBytes);
  AddShort({to, head});
  state_ = AddWide<Copying::kTheseBytes>(state(), from.subspan(head), to + head);
  return *this;
}

Crc32c& Crc32c::AddWhileCopying(base::Bytes bytes, std::byte* to, base::Bytes from) {
  // A shared loop takes whole cache lines of `to`.
  const size_t before = -reinterpret_cast<uintptr_t>(to) % kLineBytes;
  const bool is_long = std::min(bytes.size(), from.size()) >= kLeastWideBytes + kLineBytes;
  size_t shared = 0;
  if (is_long && HasWideMultiplier()) {
    shared = std::min(bytes.size(), from.size() - before) / kLineBytes * kLineBytes;
    Add(bytes.first(bytes.size() - shared));
    state_ = AddWide<Copying::kOtherBytes>(state(), bytes.last(shared), to + before, &from[before]);
  } else if (is_long && CanMix(bytes) && MixedCopyBytes(bytes.size()) <= from.size() - before) {
    shared = MixedCopyBytes(bytes.size());
    state_ = AddMixed<Copying::kOtherBytes>(state(), bytes, to + before, &from[before]);
    AddShort(bytes);
  } else {
    base::Copy(to, from.data(), from.size());
    return Add(bytes);
  }
  const base::Bytes after = from.subspan(before + shared);
  std::memcpy(to, from.data(), kLineBytes);
  base::Copy(to + before + shared, after.data(), after.size());
  return *this;
}

#else  // On arm64, ISA-L chooses among the CRC and PMULL instructions.

uint32_t Crc32c::AddLong(uint32_t state, base::Bytes bytes) { return AddByLibrary(state, bytes); }

Crc32c& Crc32c::AddCopy(std::byte* to, base::Bytes from) {
  base::Copy(to, from.data(), from.size());
  return Add({to, from.size()});
}

Crc32c& Crc32c::AddWhileCopying(base::Bytes bytes, std::byte* to, base::Bytes from) {
  base::Copy(to, from.data(), from.size());
  return Add(bytes);
}

#endif

}  // namespace skua::wire
