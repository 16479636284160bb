// What the provider's tests of keys share. A key is named by a letter.

#ifndef SKUA_TEST_FABRIC_KEY_RIG_H_
#define SKUA_TEST_FABRIC_KEY_RIG_H_

#include <gmock/gmock.h>

#include <algorithm>
#include <cstdlib>
#include <functional>
#include <mutex>
#include <string>
#include <string_view>
#include <thread>

#include "fabric/rig.h"

namespace skua::test {

std::string KeyBytes(char letter);
std::string KeyDigits(char letter);

// Into an fi_domain_attr or an fi_ep_attr. No bytes is no key.
template <typename Attributes>
void SetAuthKey(Attributes* attributes, const std::string& bytes) {
  free(attributes->auth_key);
  attributes->auth_key = bytes.empty() ? nullptr : static_cast<uint8_t*>(malloc(bytes.size()));
  attributes->auth_key_size = bytes.size();
  std::ranges::copy(bytes, attributes->auth_key);
}

// A copy, with the key in its ep_attr.
Info WithKey(const Info& info, char letter);

// For a node whose hints have the key in their domain_attr.
Recipe Keyed(char letter, fi_ep_type type = FI_EP_RDM);

class KeyFile {
 public:
  explicit KeyFile(std::string_view letters);
  KeyFile(const KeyFile&) = delete;
  ~KeyFile();

  void Write(std::string_view letters) const;
  const std::string& path() const { return path_; }
  std::string device() const { return "udp:lo,key_file=" + path_; }

 private:
  std::string path_;
};

// What the process writes to standard error meanwhile.
std::string Said(const std::function<void()>& action);

// The call must return the negative of `error`, and say these words.
void ExpectRefusal(int error, const std::string& words, const std::function<int()>& call);

// A NAT on loopback in front of a server, which keeps all that passes it.
class Tap {
 public:
  explicit Tap(const sockaddr_in& server);
  Tap(const Tap&) = delete;
  ~Tap();

  const sockaddr_in& name() const { return name_; }
  bool HasSeen(std::string_view bytes);

 private:
  void Run(const std::stop_token& stop);

  const sockaddr_in server_;
  sockaddr_in name_{};
  int front_;
  std::mutex mutex_;
  std::string seen_;
  std::jthread thread_;
};

}  // namespace skua::test

#endif  // SKUA_TEST_FABRIC_KEY_RIG_H_
