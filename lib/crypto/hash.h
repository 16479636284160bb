// SHA-256 and its HMAC, from OpenSSL. An object keeps the look-up of its algorithm, which is slow,
// and belongs to one thread at a time.

#ifndef SKUA_CRYPTO_HASH_H_
#define SKUA_CRYPTO_HASH_H_

#include <openssl/types.h>
#include <skua/keys.h>

#include <array>
#include <cstddef>
#include <initializer_list>
#include <optional>

#include "base/bytes.h"
#include "crypto/openssl.h"

namespace skua::crypto {

using Digest = std::array<std::byte, 32>;

// Read as one string.
using Parts = std::initializer_list<base::Bytes>;

class Hash {
 public:
  Hash();

  Digest Of(Parts parts);

  // Twice as fast with the same key as last time.
  SecretKey Mac(const SecretKey& key, Parts parts);

  // Overwrites what the last Mac has left of its key.
  void Forget() { Mac(SecretKey(), {}); }

 private:
  Owned<EVP_MD> sha256_;
  Owned<EVP_MD_CTX> digest_;
  Owned<EVP_MAC_CTX> mac_;
  std::optional<SecretKey> mac_key_;
};

// In a time that does not depend on the bytes.
bool AreEqual(base::Bytes a, base::Bytes b);

}  // namespace skua::crypto

#endif  // SKUA_CRYPTO_HASH_H_
