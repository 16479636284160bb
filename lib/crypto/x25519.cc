#include "crypto/x25519.h"

#include <openssl/err.h>
#include <openssl/evp.h>

#include "absl/cleanup/cleanup.h"

namespace skua::crypto {

X25519::X25519(const SecretKey& random)
    : key_(Own(EVP_PKEY_new_raw_private_key(EVP_PKEY_X25519, nullptr, Raw(random.bytes.data()),
                                            random.bytes.size()),
               EVP_PKEY_free)) {}

PublicKey X25519::public_key() const {
  PublicKey key;
  size_t size = key.size();
  Require(EVP_PKEY_get_raw_public_key(key_.get(), Raw(key.data()), &size) == 1);
  return key;
}

std::optional<SecretKey> X25519::Agree(const PublicKey& theirs) const {
  const auto peer =
      Own(EVP_PKEY_new_raw_public_key(EVP_PKEY_X25519, nullptr, Raw(theirs.data()), theirs.size()),
          EVP_PKEY_free);
  const auto agreement = Own(EVP_PKEY_CTX_new(key_.get(), nullptr), EVP_PKEY_CTX_free);
  Require(EVP_PKEY_derive_init(agreement.get()) == 1);
  // The thread's queue of errors is also that of the program's own use of OpenSSL.
  ERR_set_mark();
  const absl::Cleanup tidy = [] { ERR_pop_to_mark(); };
  SecretKey shared;
  size_t size = shared.bytes.size();
  if (EVP_PKEY_derive_set_peer(agreement.get(), peer.get()) != 1 ||
      EVP_PKEY_derive(agreement.get(), Raw(shared.bytes.data()), &size) != 1) {
    return std::nullopt;
  }
  return shared;
}

}  // namespace skua::crypto
