// The cipher of Intel's IPsec library, for x86-64; see gcm.h. Its calls are those of OpensslGcm.

#ifndef SKUA_CRYPTO_IPSEC_GCM_H_
#define SKUA_CRYPTO_IPSEC_GCM_H_

#include <intel-ipsec-mb.h>
#include <skua/keys.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "base/likely.h"
#include "crypto/gcm.h"
#include "crypto/openssl.h"

namespace skua::crypto {

class IpsecGcm {
 public:
  // The functions that suit this processor.
  class Library {
   public:
    Library();

    // The processor needs AES-NI.
    static bool CanRun();

   private:
    friend class IpsecGcm;

    aes_gcm_pre_t expand_;
    aes_gcm_enc_dec_t seal_;
    aes_gcm_enc_dec_t open_;
    aes_gcm_init_t begin_;
    aes_gcm_enc_dec_update_t add_;
    aes_gcm_enc_dec_finalize_t finish_;
  };

  IpsecGcm(const Library& library, const SecretKey& key) : library_(library) {
    library.expand_(key.bytes.data(), &key_);
  }
  IpsecGcm(const IpsecGcm&) = delete;
  IpsecGcm& operator=(const IpsecGcm&) = delete;
  ~IpsecGcm() { explicit_bzero(&key_, sizeof key_); }

  void Seal(uint64_t count, base::Bytes associated, ClearText clear, std::byte* to) {
    if (SKUA_UNLIKELY(!clear.tail.empty())) return SealInTwo(count, associated, clear, to);
    const Block nonce = NonceOf(count);
    gcm_context_data context;
    library_.seal_(&key_, &context, Raw(to), Raw(clear.head.data()), clear.head.size(),
                   reinterpret_cast<const uint8_t*>(&nonce), Raw(associated.data()),
                   associated.size(), Raw(to + clear.head.size()), kTagBytes);
  }

  [[nodiscard]] bool Open(uint64_t count, base::Bytes associated, base::Bytes sealed,
                          std::byte* to) {
    const size_t size = sealed.size() - kTagBytes;
    const Block nonce = NonceOf(count);
    gcm_context_data context;
    std::array<uint64_t, 2> tag;
    library_.open_(&key_, &context, Raw(to), Raw(sealed.data()), size,
                   reinterpret_cast<const uint8_t*>(&nonce), Raw(associated.data()),
                   associated.size(), reinterpret_cast<uint8_t*>(tag.data()), kTagBytes);
    // One branch for both halves, so that its time does not tell how much was right.
    uint64_t difference = (tag[0] ^ base::Load<uint64_t>(&sealed[size])) |
                          (tag[1] ^ base::Load<uint64_t>(&sealed[size + 8]));
    asm("" : "+r"(difference));
    return difference == 0;
  }

 private:
  void SealInTwo(uint64_t count, base::Bytes associated, ClearText clear, std::byte* to);

  // The library's header aligns this only if LINUX is defined, and its code counts on it.
  alignas(64) gcm_key_data key_;
  const Library& library_;
};

}  // namespace skua::crypto

#endif  // SKUA_CRYPTO_IPSEC_GCM_H_
