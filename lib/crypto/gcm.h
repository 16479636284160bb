// AES-256-GCM as Noise uses it: the nonce is four zeros and a big-endian count.
//
// Two libraries give the same bytes behind the same calls. OpenSSL serves the handshake. Packets
// take Intel's IPsec library where there is one, since it seals a small one five times as fast.
//
// A Library is found once, and outlives its ciphers. A cipher holds an expanded key, and wipes it.

#ifndef SKUA_CRYPTO_GCM_H_
#define SKUA_CRYPTO_GCM_H_

#include <cstddef>
#include <cstdint>

#include "base/bytes.h"

namespace skua::crypto {

inline constexpr size_t kTagBytes = 16;

// What a cipher loads at once had better be stored at once, or the processor stalls.
using Block [[gnu::vector_size(16)]] = uint64_t;

// In its first 12 bytes.
inline Block NonceOf(uint64_t count) {
  const uint64_t big_endian = __builtin_bswap64(count);
  return Block{big_endian << 32U, big_endian >> 32U};
}

// The two parts of a clear text, which are sealed into one place. The first may lie there already.
struct ClearText {
  size_t size() const { return head.size() + tail.size(); }

  base::Bytes head;
  base::Bytes tail;
};

}  // namespace skua::crypto

#endif  // SKUA_CRYPTO_GCM_H_
