// Keys for tests, and a file to keep them in.

#ifndef SKUA_TEST_API_KEY_FIXTURE_H_
#define SKUA_TEST_API_KEY_FIXTURE_H_

#include <gtest/gtest.h>
#include <skua/keys.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <string>

#include "absl/strings/escaping.h"

namespace skua::test {

inline SecretKey KeyNumbered(size_t number) {
  SecretKey key;
  for (size_t i = 0; i < kKeyBytes; ++i)
    key.bytes[i] = static_cast<std::byte>(0xa0 + number + 7 * i);
  return key;
}

inline std::string HexOf(const SecretKey& key) {
  return absl::BytesToHexString({reinterpret_cast<const char*>(key.bytes.data()), kKeyBytes});
}

// Readable by its owner alone.
class ScratchKeyFile {
 public:
  explicit ScratchKeyFile(const std::string& text = "") {
    close(mkstemp(path_.data()));
    Write(text);
  }
  ScratchKeyFile(const ScratchKeyFile&) = delete;
  ScratchKeyFile& operator=(const ScratchKeyFile&) = delete;
  ~ScratchKeyFile() { std::remove(path_.c_str()); }

  const std::string& path() const { return path_; }
  std::string device() const { return "udp:lo,key_file=" + path_; }
  void Write(const std::string& text) const { std::ofstream(path_, std::ios::binary) << text; }

 private:
  std::string path_ = testing::TempDir() + "skua-key.XXXXXX";
};

}  // namespace skua::test

#endif  // SKUA_TEST_API_KEY_FIXTURE_H_
