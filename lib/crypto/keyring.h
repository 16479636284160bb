// A list of keys, of which the first is used to connect. It never changes once it is made, so
// endpoints and threads can share one.

#ifndef SKUA_CRYPTO_KEYRING_H_
#define SKUA_CRYPTO_KEYRING_H_

#include <skua/keys.h>
#include <skua/types.h>

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/hash_table.h"
#include "crypto/hash.h"

namespace skua::crypto {

// A key that the user gave is never used as it is, but for the three things that are made from it.
struct Key {
  static Key From(const SecretKey& given, Hash& hash);

  KeyId id = 0;
  SecretKey shared;   // Noise's pre-shared key.
  SecretKey signing;  // For packets that no connection can seal.
};

// All zeros, as one is that nothing has filled in.
inline bool IsBlank(const SecretKey& key) { return AreEqual(key.bytes, SecretKey().bytes); }

// 16 hex digits.
std::string FormatKeyId(KeyId id);

class Keyring {
 public:
  // A key that is repeated counts once.
  static absl::StatusOr<std::shared_ptr<const Keyring>> Make(std::span<const SecretKey> keys);

  std::span<const Key> keys() const { return keys_; }
  const Key& first() const { return keys_.front(); }

  const Key* Find(KeyId id) const {
    const auto found = places_.find(id);
    return found != places_.end() ? &keys_[found->second] : nullptr;
  }

 private:
  std::vector<Key> keys_;
  base::HashMap<KeyId, size_t> places_;
};

using SharedKeyring = std::shared_ptr<const Keyring>;

}  // namespace skua::crypto

#endif  // SKUA_CRYPTO_KEYRING_H_
