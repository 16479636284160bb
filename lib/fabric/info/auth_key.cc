#include "fabric/info/auth_key.h"

#include <cstdlib>
#include <cstring>
#include <new>

#include "absl/strings/str_cat.h"

namespace skua::fabric {
namespace {

constexpr size_t kKeysInAddressVector = SIZE_MAX;  // FI_AV_AUTH_KEY, from 1.20.

absl::Status RefuseSeveralKeys(const char* what) {
  return absl::InvalidArgumentError(absl::StrCat(
      what, " is not offered: give one auth_key of ", kKeyBytes,
      " bytes, or list several keys in the file that the device option key_file= names"));
}

#ifdef FI_AV_AUTH_KEY
static_assert(kKeysInAddressVector == FI_AV_AUTH_KEY);
#endif

template <typename Attributes>
void WipeAuthKey(Attributes* attributes) {
  if (attributes == nullptr || attributes->auth_key == nullptr) return;
  explicit_bzero(attributes->auth_key, attributes->auth_key_size);
}

}  // namespace

AuthKeyFields AuthKeyFields::Of(const fi_domain_attr* attributes) {
  if (attributes == nullptr) return {};
  return {"domain_attr", attributes->auth_key, attributes->auth_key_size};
}

AuthKeyFields AuthKeyFields::Of(const fi_ep_attr* attributes) {
  if (attributes == nullptr) return {};
  return {"ep_attr", attributes->auth_key, attributes->auth_key_size};
}

absl::Status AuthKeyFields::CheckAsHint() const {
  if (empty() || size == kKeyBytes) return absl::OkStatus();
  if (size == kKeysInAddressVector) return RefuseSeveralKeys("FI_AV_AUTH_KEY");
  return absl::InvalidArgumentError(absl::StrCat("the auth_key_size of ", owner, " is ", size,
                                                 "; an auth_key must be ", kKeyBytes,
                                                 " random bytes"));
}

absl::Status AuthKeyFields::Check() const {
  if (bytes != nullptr || size != kKeyBytes) return CheckAsHint();
  return absl::InvalidArgumentError(absl::StrCat("the auth_key of ", owner, " is null; give ",
                                                 kKeyBytes, " random bytes, or a size of 0"));
}

void AuthKeyFields::CopyTo(uint8_t*& to_bytes, size_t& to_size) const {
  to_size = size;
  if (bytes == nullptr) return;
  to_bytes = static_cast<uint8_t*>(std::malloc(size));
  if (to_bytes == nullptr) throw std::bad_alloc();
  std::memcpy(to_bytes, bytes, size);
}

absl::Status CheckAuthKeys(const fi_info& info) {
  absl::Status status = AuthKeyFields::Of(info.domain_attr).Check();
  status.Update(AuthKeyFields::Of(info.ep_attr).Check());
  return status;
}

absl::Status CheckHintedAuthKeys(const fi_info& hints, size_t keys_per_endpoint) {
  absl::Status status = AuthKeyFields::Of(hints.domain_attr).CheckAsHint();
  status.Update(AuthKeyFields::Of(hints.ep_attr).CheckAsHint());
  if (keys_per_endpoint > 1) {
    status.Update(RefuseSeveralKeys("max_ep_auth_key"));
  }
  return status;
}

void WipeAuthKeys(fi_info& info) {
  WipeAuthKey(info.domain_attr);
  WipeAuthKey(info.ep_attr);
}

absl::StatusOr<AuthKey> AuthKey::Read(const AuthKeyFields& fields) {
  if (absl::Status status = fields.Check(); !status.ok()) return status;
  if (fields.bytes == nullptr) return AuthKey();
  SecretKey secret;
  std::memcpy(secret.bytes.data(), fields.bytes, secret.bytes.size());
  absl::StatusOr<crypto::SharedKeyring> keys = crypto::Keyring::Make({&secret, 1});
  if (!keys.ok()) return keys.status();
  return AuthKey(*std::move(keys));
}

absl::StatusOr<AuthKey> AuthKey::OfEndpoint(const fi_info& info, const AuthKey& of_domain) {
  if (absl::Status status = CheckAuthKeys(info); !status.ok()) return status;
  if (const auto own = AuthKeyFields::Of(info.ep_attr); !own.empty()) return Read(own);
  absl::StatusOr<AuthKey> described = Read(AuthKeyFields::Of(info.domain_attr));
  if (!described.ok() || of_domain.empty()) return described;
  if (described->empty() || *described == of_domain) return of_domain;
  return absl::UnauthenticatedError(absl::StrCat(
      "the endpoint's domain_attr has ", DescribeAuthKey(described->id()), ", and its domain has ",
      DescribeAuthKey(of_domain.id()), ": put the one that is meant in ep_attr"));
}

std::string DescribeAuthKey(KeyId id) {
  return id == 0 ? "no auth_key" : "the auth_key with the id " + crypto::FormatKeyId(id);
}

}  // namespace skua::fabric
