#include "crypto/noise.h"

#include <cstring>
#include <span>
#include <string_view>
#include <utility>

namespace skua::crypto {
namespace {

constexpr std::string_view kProtocolName = "Noise_NNpsk0_25519_AESGCM_SHA256";
static_assert(kProtocolName.size() == sizeof(Digest), "so the name is the first hash as it is");

PublicKey EphemeralOf(const NoiseMessage& message) { return base::Load<PublicKey>(message.data()); }

base::Bytes SealedPayloadOf(const NoiseMessage& message) {
  return std::span(message).subspan(sizeof(PublicKey));
}

}  // namespace

Transcript::Transcript(Suite& suite, const SecretKey& key, base::Bytes prologue) : suite_(suite) {
  std::memcpy(hash_.data(), kProtocolName.data(), hash_.size());
  chain_.bytes = hash_;
  MixHash(prologue);
  const std::array<SecretKey, 3> derived = Derive(key.bytes);
  chain_ = derived[0];
  MixHash(derived[1].bytes);
  key_ = derived[2];
}

void Transcript::MixHash(base::Bytes data) { hash_ = suite_.hash.Of({hash_, data}); }

// Noise's HKDF.
std::array<SecretKey, 3> Transcript::Derive(base::Bytes material) const {
  Hash& hash = suite_.hash;
  const SecretKey extracted = hash.Mac(chain_, {material});
  std::array<SecretKey, 3> derived;
  base::Bytes before;
  for (size_t i = 0; i < derived.size(); ++i) {
    derived[i] = hash.Mac(extracted, {before, std::array{static_cast<std::byte>(i + 1)}});
    before = derived[i].bytes;
  }
  hash.Forget();
  return derived;
}

void Transcript::MixKey(base::Bytes material) {
  const std::array<SecretKey, 3> derived = Derive(material);
  chain_ = derived[0];
  key_ = derived[1];
}

void Transcript::MixEphemeral(const PublicKey& key) {
  MixHash(key);
  MixKey(key);
}

NoiseMessage Transcript::Seal(const PublicKey& ephemeral, uint64_t payload) {
  NoiseMessage message;
  base::Store(message.data(), ephemeral);
  OpensslGcm(suite_.handshake_gcm, key_)
      .Seal(0, hash_, {base::BytesOf(payload)}, &message[sizeof ephemeral]);
  MixHash(SealedPayloadOf(message));
  return message;
}

std::optional<uint64_t> Transcript::Open(const NoiseMessage& message) {
  std::array<std::byte, sizeof(uint64_t)> payload;
  if (!OpensslGcm(suite_.handshake_gcm, key_)
           .Open(0, hash_, SealedPayloadOf(message), payload.data())) {
    return std::nullopt;
  }
  MixHash(SealedPayloadOf(message));
  return base::Load<uint64_t>(payload.data());
}

Agreement Transcript::Split(bool is_initiator, uint64_t peers_payload) {
  const std::array<SecretKey, 3> derived = Derive({});
  return {derived[is_initiator ? 0 : 1], derived[is_initiator ? 1 : 0], hash_, peers_payload};
}

NoiseInitiator::NoiseInitiator(Transcript transcript, const SecretKey& random, uint64_t payload)
    : transcript_(std::move(transcript)), ephemeral_(random) {
  transcript_.MixEphemeral(ephemeral_.public_key());
  message_ = transcript_.Seal(ephemeral_.public_key(), payload);
}

std::optional<Agreement> NoiseInitiator::Finish(const NoiseMessage& answer) const {
  const std::optional<SecretKey> shared = ephemeral_.Agree(EphemeralOf(answer));
  if (!shared) return std::nullopt;
  Transcript transcript = transcript_;
  transcript.MixEphemeral(EphemeralOf(answer));
  transcript.MixKey(shared->bytes);
  const std::optional<uint64_t> payload = transcript.Open(answer);
  if (!payload) return std::nullopt;
  return transcript.Split(/*is_initiator=*/true, *payload);
}

std::optional<NoiseResponse> Respond(Transcript transcript, const NoiseMessage& message,
                                     const SecretKey& random, uint64_t payload) {
  transcript.MixEphemeral(EphemeralOf(message));
  const std::optional<uint64_t> peers_payload = transcript.Open(message);
  if (!peers_payload) return std::nullopt;
  const X25519 ephemeral(random);
  const std::optional<SecretKey> shared = ephemeral.Agree(EphemeralOf(message));
  if (!shared) return std::nullopt;
  transcript.MixEphemeral(ephemeral.public_key());
  transcript.MixKey(shared->bytes);
  const NoiseMessage answer = transcript.Seal(ephemeral.public_key(), payload);
  return NoiseResponse{transcript.Split(/*is_initiator=*/false, *peers_payload), answer};
}

}  // namespace skua::crypto
