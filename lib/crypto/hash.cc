#include "crypto/hash.h"

#include <openssl/core_names.h>
#include <openssl/crypto.h>
#include <openssl/evp.h>

#include <string>

namespace skua::crypto {

Hash::Hash()
    : sha256_(Own(EVP_MD_fetch(nullptr, "SHA256", nullptr), EVP_MD_free)),
      digest_(Own(EVP_MD_CTX_new(), EVP_MD_CTX_free)),
      mac_(Own(EVP_MAC_CTX_new(Own(EVP_MAC_fetch(nullptr, "HMAC", nullptr), EVP_MAC_free).get()),
               EVP_MAC_CTX_free)) {
  std::string name = "SHA256";
  const std::array parameters = {
      OSSL_PARAM_construct_utf8_string(OSSL_MAC_PARAM_DIGEST, name.data(), 0),
      OSSL_PARAM_construct_end()};
  Require(EVP_MAC_CTX_set_params(mac_.get(), parameters.data()) == 1);
}

Digest Hash::Of(Parts parts) {
  Require(EVP_DigestInit_ex(digest_.get(), sha256_.get(), nullptr) == 1);
  for (const base::Bytes part : parts) {
    Require(EVP_DigestUpdate(digest_.get(), part.data(), part.size()) == 1);
  }
  Digest digest;
  Require(EVP_DigestFinal_ex(digest_.get(), Raw(digest.data()), nullptr) == 1);
  return digest;
}

SecretKey Hash::Mac(const SecretKey& key, Parts parts) {
  if (mac_key_ && AreEqual(mac_key_->bytes, key.bytes)) {
    Require(EVP_MAC_init(mac_.get(), nullptr, 0, nullptr) == 1);
  } else {
    mac_key_.reset();
    Require(EVP_MAC_init(mac_.get(), Raw(key.bytes.data()), key.bytes.size(), nullptr) == 1);
    mac_key_ = key;
  }
  for (const base::Bytes part : parts) {
    Require(EVP_MAC_update(mac_.get(), Raw(part.data()), part.size()) == 1);
  }
  SecretKey mac;
  size_t size = 0;
  Require(EVP_MAC_final(mac_.get(), Raw(mac.bytes.data()), &size, mac.bytes.size()) == 1);
  return mac;
}

bool AreEqual(base::Bytes a, base::Bytes b) {
  return a.size() == b.size() && CRYPTO_memcmp(a.data(), b.data(), a.size()) == 0;
}

}  // namespace skua::crypto
