#include "crypto/openssl_gcm.h"

#include <openssl/evp.h>

#include <array>

namespace skua::crypto {

OpensslGcm::Library::Library()
    : cipher_(Own(EVP_CIPHER_fetch(nullptr, "AES-256-GCM", nullptr), EVP_CIPHER_free)) {}

OpensslGcm::OpensslGcm(const Library& library, const SecretKey& key)
    : context_(Own(EVP_CIPHER_CTX_new(), EVP_CIPHER_CTX_free)) {
  Require(EVP_CipherInit_ex(context_.get(), library.cipher_.get(), nullptr, Raw(key.bytes.data()),
                            nullptr, 1) == 1);
}

void OpensslGcm::Begin(uint64_t count, base::Bytes associated, bool seals) {
  const Block nonce = NonceOf(count);
  Require(EVP_CipherInit_ex(context_.get(), nullptr, nullptr, nullptr,
                            reinterpret_cast<const unsigned char*>(&nonce), seals ? 1 : 0) == 1);
  Add(associated, nullptr);
}

void OpensslGcm::Add(base::Bytes from, std::byte* to) {
  int written = 0;
  Require(from.empty() || EVP_CipherUpdate(context_.get(), Raw(to), &written, Raw(from.data()),
                                           static_cast<int>(from.size())) == 1);
}

void OpensslGcm::Seal(uint64_t count, base::Bytes associated, ClearText clear, std::byte* to) {
  Begin(count, associated, /*seals=*/true);
  Add(clear.head, to);
  Add(clear.tail, to + clear.head.size());
  int written = 0;
  Require(EVP_CipherFinal_ex(context_.get(), Raw(to + clear.size()), &written) == 1 &&
          EVP_CIPHER_CTX_ctrl(context_.get(), EVP_CTRL_AEAD_GET_TAG, kTagBytes,
                              to + clear.size()) == 1);
}

bool OpensslGcm::Open(uint64_t count, base::Bytes associated, base::Bytes sealed, std::byte* to) {
  const size_t size = sealed.size() - kTagBytes;
  auto tag = base::Load<std::array<std::byte, kTagBytes>>(&sealed[size]);
  Begin(count, associated, /*seals=*/false);
  Add(sealed.first(size), to);
  Require(EVP_CIPHER_CTX_ctrl(context_.get(), EVP_CTRL_AEAD_SET_TAG, kTagBytes, tag.data()) == 1);
  int written = 0;
  return EVP_CipherFinal_ex(context_.get(), Raw(tag.data()), &written) == 1;
}

}  // namespace skua::crypto
