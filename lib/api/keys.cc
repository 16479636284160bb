#include <skua/keys.h>
#include <skua/worker.h>

#include <algorithm>
#include <utility>

#include "api/state.h"
#include "crypto/keyring.h"
#include "worker/key_file.h"

namespace skua {

absl::StatusOr<crypto::SharedKeyring> KeyringOf(std::span<const SecretKey> keys) {
  if (std::ranges::none_of(keys, crypto::IsBlank)) return crypto::Keyring::Make(keys);
  return absl::InvalidArgumentError("a key is all zeros; it must be 32 random bytes");
}

KeyId IdOf(const SecretKey& key) {
  crypto::Hash hash;
  return crypto::Key::From(key, hash).id;
}

absl::StatusOr<std::vector<SecretKey>> ReadKeyFile(const std::string& path, const LogHook& log) {
  return worker::ReadKeys(path, log);
}

absl::Status Endpoint::SetKeys(std::span<const SecretKey> keys) {
  absl::StatusOr<crypto::SharedKeyring> ring = KeyringOf(keys);
  if (!ring.ok()) return ring.status();
  absl::Status status = state_->endpoint->SetKeys(*std::move(ring));
  state_->core.engine().RunAsPoll(state_->core.Now(), [] {});
  return status;
}

KeyId Endpoint::KeyOf(Address peer) const { return state_->endpoint->KeyOf(peer); }

KeyId Worker::KeyOf(const Completion& completion) const {
  return state_->core->engine().KeyOf(completion.key_number);
}

}  // namespace skua
