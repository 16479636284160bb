#include "crypto/keyring.h"

#include <algorithm>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "crypto/suite.h"

namespace skua::crypto {

Key Key::From(const SecretKey& given, Hash& hash) {
  const auto derive = [&](std::string_view label) {
    return hash.Mac(given, {std::as_bytes(std::span(label))});
  };
  return {.id = std::max<KeyId>(base::Load<KeyId>(derive("skua 1 key id").bytes.data()), 1),
          .shared = derive("skua 1 noise"),
          .signing = derive("skua 1 signing")};
}

std::string FormatKeyId(KeyId id) { return absl::StrCat(absl::Hex(id, absl::kZeroPad16)); }

absl::StatusOr<SharedKeyring> Keyring::Make(std::span<const SecretKey> keys) {
  if (keys.empty() || keys.size() > kMaxKeys) {
    return absl::InvalidArgumentError(
        absl::StrCat("there are ", keys.size(), " keys; give from 1 to ", kMaxKeys));
  }
  if (absl::Status status = CheckSupport(); !status.ok()) return status;
  Hash hash;
  auto ring = std::make_shared<Keyring>();
  ring->keys_.reserve(keys.size());
  for (const SecretKey& given : keys) {
    const Key key = Key::From(given, hash);
    if (ring->places_.try_emplace(key.id, ring->keys_.size()).second) ring->keys_.push_back(key);
  }
  return ring;
}

}  // namespace skua::crypto
