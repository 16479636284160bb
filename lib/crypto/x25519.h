// One side of an X25519 key agreement, from OpenSSL, which wipes the private key with it.

#ifndef SKUA_CRYPTO_X25519_H_
#define SKUA_CRYPTO_X25519_H_

#include <openssl/types.h>
#include <skua/keys.h>

#include <array>
#include <cstddef>
#include <optional>

#include "crypto/openssl.h"

namespace skua::crypto {

using PublicKey = std::array<std::byte, 32>;

class X25519 {
 public:
  explicit X25519(const SecretKey& random);

  PublicKey public_key() const;

  // Nothing for a point of small order, which would make the result known to anyone.
  std::optional<SecretKey> Agree(const PublicKey& theirs) const;

 private:
  Owned<EVP_PKEY> key_;
};

}  // namespace skua::crypto

#endif  // SKUA_CRYPTO_X25519_H_
