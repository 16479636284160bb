// The handshake Noise_NNpsk0_25519_AESGCM_SHA256, of revision 34 of the Noise specification:
//
//   -> psk, e
//   <- e, ee
//
// Each message has a payload of one word. The caller gives the randomness.

#ifndef SKUA_CRYPTO_NOISE_H_
#define SKUA_CRYPTO_NOISE_H_

#include <skua/keys.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "base/bytes.h"
#include "crypto/suite.h"
#include "crypto/x25519.h"

namespace skua::crypto {

using NoiseMessage = std::array<std::byte, sizeof(PublicKey) + sizeof(uint64_t) + kTagBytes>;

// What one side has at the end.
struct Agreement {
  SecretKey send;
  SecretKey receive;
  Digest binding{};  // The handshake's hash: no secret, and the same at both ends.
  uint64_t peers_payload = 0;
};

// Noise's SymmetricState.
class Transcript {
 public:
  Transcript(Suite& suite, const SecretKey& key, base::Bytes prologue);

  // The tokens "e" and "ee".
  void MixEphemeral(const PublicKey& key);
  void MixKey(base::Bytes material);

  NoiseMessage Seal(const PublicKey& ephemeral, uint64_t payload);
  std::optional<uint64_t> Open(const NoiseMessage& message);
  Agreement Split(bool is_initiator, uint64_t peers_payload);

 private:
  void MixHash(base::Bytes data);
  std::array<SecretKey, 3> Derive(base::Bytes material) const;

  Suite& suite_;
  SecretKey chain_;
  SecretKey key_;  // Each seals one payload, so the count is always zero.
  Digest hash_{};
};

class NoiseInitiator {
 public:
  NoiseInitiator(Transcript transcript, const SecretKey& random, uint64_t payload);

  const NoiseMessage& message() const { return message_; }

  // A wrong answer changes nothing.
  std::optional<Agreement> Finish(const NoiseMessage& answer) const;

 private:
  Transcript transcript_;
  X25519 ephemeral_;
  NoiseMessage message_;
};

struct NoiseResponse {
  Agreement agreement;
  NoiseMessage answer;
};

// Nothing for a wrong message. One that was made with another key costs no X25519.
std::optional<NoiseResponse> Respond(Transcript transcript, const NoiseMessage& message,
                                     const SecretKey& random, uint64_t payload);

}  // namespace skua::crypto

#endif  // SKUA_CRYPTO_NOISE_H_
