// A libfabric domain on each version's provider.

#ifndef SKUA_TEST_COMPAT_PROVIDER_PEER_H_
#define SKUA_TEST_COMPAT_PROVIDER_PEER_H_

#include <map>
#include <memory>
#include <string>

#include "compat/pairing.h"
#include "fabric/rig.h"

// Repeats the call while it says to try again. The progress threads make room meanwhile.
#define MUST_START(call) MUST(::skua::test::Retry([&] { return (call); }))

namespace skua::test {

ssize_t Retry(const std::function<ssize_t()>& call);

std::unique_ptr<Node> OpenNode(Version version, const std::string& device, Recipe recipe);

// Gives each node an endpoint of its type that reaches the other's.
void Join(Node& client, Node& server);

class ProviderTest : public testing::TestWithParam<Pairing> {
 protected:
  void SetUp() override;
  void TearDown() override;

  // Only the server is subject to FI_SKUA_UNEXPECTED_MESSAGES=`stored`.
  void Open(const Recipe& recipe = {}, size_t stored = 65'536);
  Node& client() { return *client_; }
  Node& server() { return *server_; }

  // Since the test began.
  uint64_t ClientCount(const char* name) const { return Count(GetParam().client, name); }
  uint64_t ServerCount(const char* name) const { return Count(GetParam().server, name); }

 private:
  uint64_t Count(Version version, const char* name) const;

  const Setting eager_{"FI_SKUA_EAGER_BYTES", std::to_string(kEagerBytes)};
  std::map<std::pair<Version, std::string>, uint64_t> earlier_;
  std::unique_ptr<Node> client_;
  std::unique_ptr<Node> server_;
};

}  // namespace skua::test

#endif  // SKUA_TEST_COMPAT_PROVIDER_PEER_H_
