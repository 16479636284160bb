#include "crypto/ipsec_gcm.h"

namespace skua::crypto {

bool IpsecGcm::Library::CanRun() {
  return __builtin_cpu_supports("aes") && __builtin_cpu_supports("pclmul");
}

IpsecGcm::Library::Library() {
  // These functions need no manager, and only a manager tells which they are.
  const auto manager = Own(alloc_mb_mgr(0), free_mb_mgr);
  init_mb_mgr_auto(manager.get(), nullptr);
  expand_ = manager->gcm256_pre;
  seal_ = manager->gcm256_enc;
  open_ = manager->gcm256_dec;
  begin_ = manager->gcm256_init;
  add_ = manager->gcm256_enc_update;
  finish_ = manager->gcm256_enc_finalize;
}

void IpsecGcm::SealInTwo(uint64_t count, base::Bytes associated, ClearText clear, std::byte* to) {
  const Block nonce = NonceOf(count);
  gcm_context_data context;
  library_.begin_(&key_, &context, reinterpret_cast<const uint8_t*>(&nonce), Raw(associated.data()),
                  associated.size());
  for (const base::Bytes part : {clear.head, clear.tail}) {
    library_.add_(&key_, &context, Raw(to), Raw(part.data()), part.size());
    to += part.size();
  }
  library_.finish_(&key_, &context, Raw(to), kTagBytes);
}

}  // namespace skua::crypto
