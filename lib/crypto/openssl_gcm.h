// OpenSSL's cipher; see gcm.h.

#ifndef SKUA_CRYPTO_OPENSSL_GCM_H_
#define SKUA_CRYPTO_OPENSSL_GCM_H_

#include <openssl/types.h>
#include <skua/keys.h>

#include <cstddef>
#include <cstdint>

#include "crypto/gcm.h"
#include "crypto/openssl.h"

namespace skua::crypto {

class OpensslGcm {
 public:
  class Library {
   public:
    Library();

   private:
    friend class OpensslGcm;

    Owned<EVP_CIPHER> cipher_;
  };

  OpensslGcm(const Library& library, const SecretKey& key);

  // Writes the cipher text, and the tag behind it. Each byte of the clear text is read once.
  void Seal(uint64_t count, base::Bytes associated, ClearText clear, std::byte* to);

  // `sealed` ends with its tag. If this fails, what it has written is not to be used.
  [[nodiscard]] bool Open(uint64_t count, base::Bytes associated, base::Bytes sealed,
                          std::byte* to);

 private:
  void Begin(uint64_t count, base::Bytes associated, bool seals);
  void Add(base::Bytes from, std::byte* to);

  Owned<EVP_CIPHER_CTX> context_;
};

}  // namespace skua::crypto

#endif  // SKUA_CRYPTO_OPENSSL_GCM_H_
