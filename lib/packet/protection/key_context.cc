#include "packet/protection/key_context.h"

#include <algorithm>
#include <cstring>

namespace skua::packet {

KeyContext::KeyContext(const KeyOptions& options, base::Counters& counters)
    : options_(options),
      counters_(counters),
      clear_packet_(std::make_unique_for_overwrite<std::byte[]>(UINT16_MAX)) {}

SecretKey KeyContext::DrawSecret() const {
  SecretKey secret;
  options_.draw_random(secret.bytes);
  return secret;
}

absl::Status KeyContext::Enrol(const crypto::Keyring& keys) {
  const auto is_new = [this](const crypto::Key& key) { return !numbers_.contains(key.id); };
  if (numbers_.size() + std::ranges::count_if(keys.keys(), is_new) > UINT16_MAX) {
    return absl::ResourceExhaustedError(
        "a worker takes 65,535 different keys in its life; open a new one");
  }
  for (const crypto::Key& key : keys.keys()) {
    if (!is_new(key)) continue;
    ids_.push_back(key.id);
    numbers_.try_emplace(key.id, static_cast<KeyNumber>(ids_.size() - 1));
  }
  return absl::OkStatus();
}

wire::Signature KeyContext::Sign(const crypto::Key& key, const wire::Header& header,
                                 base::Bytes body) {
  const SecretKey mac =
      suite_.hash.Mac(key.signing, {base::BytesOf(header).subspan(sizeof header.checksum), body});
  wire::Signature signature = {.key = key.id};
  std::memcpy(signature.mac.data(), mac.bytes.data(), signature.mac.size());
  return signature;
}

bool KeyContext::Verify(const crypto::Key& key, const wire::Header& header, base::Bytes body,
                        const wire::Signature& signature) {
  const wire::Signature right = Sign(key, header, body);
  if (crypto::AreEqual(base::BytesOf(right), base::BytesOf(signature))) return true;
  counters_.Add(base::Count::kDropAuthentication);
  return false;
}

}  // namespace skua::packet
