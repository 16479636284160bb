// The keys by which peers know each other. doc/security.md says what they protect.

#ifndef SKUA_KEYS_H_
#define SKUA_KEYS_H_

#include <skua/log.h>
#include <skua/types.h>

#include <array>
#include <cstddef>
#include <cstring>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace skua {

inline constexpr size_t kKeyBytes = 32;
inline constexpr size_t kMaxKeys = 4096;  // In one list.

// Random bytes, never a password. It wipes itself, and so does every copy that Skua takes.
struct SecretKey {
  ~SecretKey() { explicit_bzero(bytes.data(), bytes.size()); }

  std::array<std::byte, kKeyBytes> bytes{};
};

[[gnu::visibility("default")]] KeyId IdOf(const SecretKey& key);

// Reads a file as the device option key_file= does. `log` hears if others can read it.
[[gnu::visibility("default")]] absl::StatusOr<std::vector<SecretKey>> ReadKeyFile(
    const std::string& path, const LogHook& log = {});

}  // namespace skua

#endif  // SKUA_KEYS_H_
