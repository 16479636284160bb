// The file that the device option key_file= names: one key a line, as 64 hex digits.
//
// No message quotes a line of it, and what has been read is wiped.

#ifndef SKUA_WORKER_KEY_FILE_H_
#define SKUA_WORKER_KEY_FILE_H_

#include <skua/keys.h>
#include <skua/log.h>

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "crypto/keyring.h"

namespace skua::worker {

// `log` hears if others can read or change it.
absl::StatusOr<std::vector<SecretKey>> ReadKeys(const std::string& path, const LogHook& log);

// The keys of a file that may be rewritten while they are in use.
class KeyFile {
 public:
  // That of a device string. Null if it names none.
  static absl::StatusOr<std::shared_ptr<KeyFile>> Of(std::string_view device, const LogHook& log);

  const crypto::SharedKeyring& keys() const { return keys_; }
  void set_keys(crypto::SharedKeyring keys) { keys_ = std::move(keys); }

  // "2 keys from PATH; the first has the id ..."
  std::string Describe() const;

  // Call at intervals. It reads the file again once that has changed and then stayed the same for
  // one interval, so never in the middle of a write. Null if it has not. An error comes once.
  absl::StatusOr<crypto::SharedKeyring> Review(const LogHook& log);

 private:
  // All zero for a file that is missing, or is a pipe.
  using Version = std::tuple<uint64_t, uint64_t, int64_t, int64_t, int64_t>;

  explicit KeyFile(std::string path);

  Version Look() const;
  absl::StatusOr<crypto::SharedKeyring> Read(const LogHook& log) const;

  std::string path_;
  Version read_;
  Version tried_;
  Version seen_;
  crypto::SharedKeyring keys_;
};

}  // namespace skua::worker

#endif  // SKUA_WORKER_KEY_FILE_H_
