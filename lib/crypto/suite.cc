#include "crypto/suite.h"

#include <openssl/err.h>

#include <array>
#include <cstdint>
#include <cstring>
#include <new>

#include "absl/cleanup/cleanup.h"
#include "crypto/x25519.h"

namespace skua::crypto {

absl::Status CheckSupport() {
#if defined(__x86_64__)
  if (!IpsecGcm::Library::CanRun()) {
    return absl::FailedPreconditionError(
        "keys need AES-NI, which this processor lacks; give a guest the host's processor model");
  }
#endif
  ERR_set_mark();
  const absl::Cleanup tidy = [] { ERR_pop_to_mark(); };
  try {
    const Hash hash;
    const OpensslGcm::Library gcm;
    const X25519 agreement{SecretKey()};
  } catch (const std::bad_alloc&) {
    return absl::FailedPreconditionError(
        "OpenSSL gives no X25519, AES-256-GCM or HMAC-SHA256; enable its default provider");
  }
  return absl::OkStatus();
}

SecretKey Suite::NextKey(const SecretKey& key) const {
  std::array<std::byte, kKeyBytes + kTagBytes> sealed{};
  PacketGcm(packet_gcm, key).Seal(UINT64_MAX, {}, {{sealed.data(), kKeyBytes}}, sealed.data());
  SecretKey next;
  std::memcpy(next.bytes.data(), sealed.data(), kKeyBytes);
  explicit_bzero(sealed.data(), sealed.size());
  return next;
}

}  // namespace skua::crypto
