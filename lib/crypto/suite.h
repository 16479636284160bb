// The algorithms of Noise_NNpsk0_25519_AESGCM_SHA256, looked up once for a worker.

#ifndef SKUA_CRYPTO_SUITE_H_
#define SKUA_CRYPTO_SUITE_H_

#include <skua/keys.h>

#include "absl/status/status.h"
#include "crypto/hash.h"
#include "crypto/openssl_gcm.h"

#if defined(__x86_64__)
#include "crypto/ipsec_gcm.h"
#endif

namespace skua::crypto {

#if defined(__x86_64__)
using PacketGcm = IpsecGcm;
#else
using PacketGcm = OpensslGcm;
#endif

// Comes before any other use of this folder, whose calls then fail only by throwing bad_alloc.
absl::Status CheckSupport();

struct Suite {
  // Noise's REKEY: the old key cannot be had from the new.
  SecretKey NextKey(const SecretKey& key) const;

  Hash hash;
  OpensslGcm::Library handshake_gcm;
  PacketGcm::Library packet_gcm;
};

}  // namespace skua::crypto

#endif  // SKUA_CRYPTO_SUITE_H_
