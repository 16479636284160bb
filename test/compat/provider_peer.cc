#include "compat/provider_peer.h"

#include <cstdlib>
#include <cstring>
#include <utility>

#include "base/counters.h"

namespace skua::test {
namespace {

// UINT64_MAX if that version has no such counter.
uint64_t Total(Version version, const char* name) {
  return reinterpret_cast<uint64_t (*)(const char*)>(
      ProviderFunction(version, "skua_fabric_counter"))(name);
}

}  // namespace

ssize_t Retry(const std::function<ssize_t()>& call) {
  ssize_t result = 0;
  return Eventually([&] { return (result = call()) != -FI_EAGAIN; }) ? result : -FI_ETIMEDOUT;
}

std::unique_ptr<Node> OpenNode(Version version, const std::string& device, Recipe recipe) {
  recipe.adjust = [version, adjust = recipe.adjust](fi_info& hints) {
    if (version == Version::kRelease) {
      free(std::exchange(hints.fabric_attr->prov_name, strdup("release")));
    }
    // A test waits on one node, so the other must answer promptly by itself.
    hints.domain_attr->data_progress = FI_PROGRESS_AUTO;
    if (adjust) adjust(hints);
  };
  return std::make_unique<Node>(device, recipe);
}

void Join(Node& client, Node& server) {
  client.endpoint = client.StartEndpoint();
  if (client.info->ep_attr->type == FI_EP_MSG) {
    server.endpoint = Connect(client, client.endpoint, server, Listen(server));
    return;
  }
  server.endpoint = server.StartEndpoint();
  client.peer = client.Insert(server.endpoint);
  server.peer = server.Insert(client.endpoint);
}

void ProviderTest::SetUp() {
  for (const Version version : {Version::kRelease, Version::kToday}) {
    for (const base::CountInfo& info : base::CountTable()) {
      const std::string name(info.name);
      earlier_[{version, name}] = Total(version, name.c_str());
    }
  }
}

void ProviderTest::TearDown() {
  client_.reset();
  server_.reset();
  ExpectSoundTraffic(GetParam(), std::bind_front(&ProviderTest::ClientCount, this),
                     std::bind_front(&ProviderTest::ServerCount, this));
  // Each version has done its part, which shows that libfabric did not give us one of them twice.
  EXPECT_GT(ClientCount("link_frames_sent"), 0U);
  EXPECT_GT(ServerCount("link_frames_received"), 0U);
}

void ProviderTest::Open(const Recipe& recipe, size_t stored) {
  client_ = OpenNode(GetParam().client, GetParam().Device(), recipe);
  const Setting limit("FI_SKUA_UNEXPECTED_MESSAGES", std::to_string(stored));
  server_ = OpenNode(GetParam().server, GetParam().Device(), recipe);
}

uint64_t ProviderTest::Count(Version version, const char* name) const {
  return Total(version, name) - earlier_.at({version, name});
}

INSTANTIATE_TEST_SUITE_P(Compat, ProviderTest, testing::ValuesIn(Pairings()),
                         testing::PrintToStringParamName());

}  // namespace skua::test
