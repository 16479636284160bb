// libfabric's auth_key: 32 bytes that are the key itself.
//
// An AuthKey holds only what is derived from those bytes, and the last copy of it wipes that.

#ifndef SKUA_FABRIC_INFO_AUTH_KEY_H_
#define SKUA_FABRIC_INFO_AUTH_KEY_H_

#include <rdma/fabric.h>

#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "crypto/keyring.h"

namespace skua::fabric {

// The two fields of one attribute structure. It borrows the bytes.
struct AuthKeyFields {
  static AuthKeyFields Of(const fi_domain_attr* attributes);
  static AuthKeyFields Of(const fi_ep_attr* attributes);

  bool empty() const { return bytes == nullptr && size == 0; }

  // Hints may give the size alone, and leave the key for later.
  absl::Status CheckAsHint() const;
  absl::Status Check() const;

  // Into the empty fields of an fi_info.
  void CopyTo(uint8_t*& to_bytes, size_t& to_size) const;

  const char* owner = "";
  const uint8_t* bytes = nullptr;
  size_t size = 0;
};

// Those of its domain and of its endpoint.
absl::Status CheckAuthKeys(const fi_info& info);
absl::Status CheckHintedAuthKeys(const fi_info& hints, size_t keys_per_endpoint);
void WipeAuthKeys(fi_info& info);

// An empty one leaves the choice to the device, which has a key file or sends clear text.
class AuthKey {
 public:
  static absl::StatusOr<AuthKey> Read(const AuthKeyFields& fields);

  // The first that there is of the endpoint's, the description's default and the open domain's.
  static absl::StatusOr<AuthKey> OfEndpoint(const fi_info& info, const AuthKey& of_domain = {});

  AuthKey() = default;

  bool empty() const { return keys_ == nullptr; }
  KeyId id() const { return empty() ? 0 : keys_->first().id; }
  bool operator==(const AuthKey& other) const { return id() == other.id(); }

  // For Core::OpenEndpoint.
  const crypto::SharedKeyring& keys() const { return keys_; }

 private:
  explicit AuthKey(crypto::SharedKeyring keys) : keys_(std::move(keys)) {}

  crypto::SharedKeyring keys_;
};

// "no auth_key", or "the auth_key with the id ...".
std::string DescribeAuthKey(KeyId id);

}  // namespace skua::fabric

#endif  // SKUA_FABRIC_INFO_AUTH_KEY_H_
