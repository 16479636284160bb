// SipHash-2-4 over whole 64-bit words, for values that a stranger must not predict: cookies,
// connection ids and region keys.

#ifndef SKUA_BASE_KEYED_HASH_H_
#define SKUA_BASE_KEYED_HASH_H_

#include <array>
#include <bit>
#include <cstdint>
#include <initializer_list>

namespace skua::base {

using Secret = std::array<uint64_t, 2>;

inline uint64_t KeyedHash(const Secret& secret, std::initializer_list<uint64_t> words) {
  uint64_t a = secret[0] ^ 0x736f6d6570736575U;
  uint64_t b = secret[1] ^ 0x646f72616e646f6dU;
  uint64_t c = secret[0] ^ 0x6c7967656e657261U;
  uint64_t d = secret[1] ^ 0x7465646279746573U;
  const auto mix = [&](int rounds) {
    for (; rounds > 0; --rounds) {
      a += b;
      c += d;
      b = std::rotl(b, 13) ^ a;
      d = std::rotl(d, 16) ^ c;
      a = std::rotl(a, 32) + d;
      c += b;
      b = std::rotl(b, 17) ^ c;
      d = std::rotl(d, 21) ^ a;
      c = std::rotl(c, 32);
    }
  };
  const auto absorb = [&](uint64_t word) {
    d ^= word;
    mix(2);
    a ^= word;
  };
  for (const uint64_t word : words) absorb(word);
  absorb(uint64_t{words.size() * 8} << 56U);
  c ^= 0xffU;
  mix(4);
  return a ^ b ^ c ^ d;
}

// An unpredictable stream of numbers that still replays from its secret.
class SecretStream {
 public:
  explicit SecretStream(const Secret& secret) : secret_(secret) {}

  uint64_t Next() { return KeyedHash(secret_, {drawn_++}); }

 private:
  Secret secret_;
  uint64_t drawn_ = 0;
};

}  // namespace skua::base

#endif  // SKUA_BASE_KEYED_HASH_H_
