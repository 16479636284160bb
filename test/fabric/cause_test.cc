// What the provider says when something fails.

#include <arpa/inet.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <array>
#include <cstring>

#include "fabric/rig.h"

namespace skua::test {
namespace {

// The name of an endpoint that has closed.
sockaddr_in Vacated(Node& node) {
  fid_ep* const endpoint = node.StartEndpoint();
  const sockaddr_in name = NameOf(&endpoint->fid);
  MUST(node.Close(endpoint));
  return name;
}

void ExpectNothingListens(const std::string& cause, const sockaddr_in& name) {
  EXPECT_NE(cause.find("nothing listens"), std::string::npos) << cause;
  EXPECT_NE(cause.find(std::to_string(ntohs(name.sin_port))), std::string::npos) << cause;
}

TEST(Causes, OfAFailedSendAreToldWhateverRoomTheReaderGives) {
  const Setting timeout("FI_SKUA_PEER_TIMEOUT_MS", "200");
  Node node("udp:lo");
  node.endpoint = node.StartEndpoint();
  const sockaddr_in nobody = Vacated(node);
  MUST(fi_av_insert(node.vector, &nobody, 1, &node.peer, 0, nullptr));
  const std::array<size_t, 4> sizes = {256, 8, 1, 0};
  for (size_t i = 0; i < sizes.size(); ++i) MUST(fi_inject(node.endpoint, "", 0, node.peer));
  for (const size_t size : sizes) {
    Entry entry{};
    ASSERT_EQ(fi_cq_sread(node.sends, &entry, 1, nullptr, kPatienceMs), -FI_EAVAIL);
    std::string room(300, '.');
    entry.err_data = room.data();
    entry.err_data_size = size;
    MUST(fi_cq_readerr(node.sends, &entry, 0));
    EXPECT_EQ(entry.err, FI_ETIMEDOUT);
    EXPECT_EQ(room[size], '.');
    std::array<char, 512> text{};
    fi_cq_strerror(node.sends, entry.prov_errno, entry.err_data, text.data(), text.size());
    ExpectNothingListens(text.data(), nobody);
    EXPECT_STREQ(fi_cq_strerror(node.sends, entry.prov_errno, nullptr, nullptr, 0), text.data());
    EXPECT_EQ(std::strlen(fi_cq_strerror(node.sends, entry.prov_errno, nullptr, text.data(), 5)),
              4U);
  }
}

TEST(Causes, OfAFailedConnectionAreTold) {
  const Setting timeout("FI_SKUA_PEER_TIMEOUT_MS", "200");
  Node other("udp:lo");
  Node node("udp:lo", {.type = FI_EP_MSG});
  node.endpoint = node.StartEndpoint();
  const sockaddr_in nobody = Vacated(other);
  MUST(fi_connect(node.endpoint, &nobody, nullptr, 0));
  fi_eq_err_entry entry{};
  ASSERT_TRUE(Eventually([&] { return fi_eq_readerr(node.events, &entry, 0) > 0; }));
  EXPECT_EQ(entry.err, FI_ETIMEDOUT);
  for (const void* data : {entry.err_data, static_cast<void*>(nullptr)}) {
    ExpectNothingListens(fi_eq_strerror(node.events, entry.prov_errno, data, nullptr, 0), nobody);
  }
}

// While it lives, the process can open this many more descriptors.
class SpareDescriptors {
 public:
  explicit SpareDescriptors(size_t count) {
    getrlimit(RLIMIT_NOFILE, &before_);
    const rlimit tight = {CountOwn("fd") + 64, before_.rlim_max};
    setrlimit(RLIMIT_NOFILE, &tight);
    for (int taken = 0; (taken = open("/dev/null", O_RDONLY)) >= 0;) taken_.push_back(taken);
    for (; count != 0; --count, taken_.pop_back()) close(taken_.back());
  }
  SpareDescriptors(const SpareDescriptors&) = delete;
  ~SpareDescriptors() {
    for (const int taken : taken_) close(taken);
    setrlimit(RLIMIT_NOFILE, &before_);
  }

 private:
  rlimit before_{};
  std::vector<int> taken_;
};

TEST(Causes, ALackOfDescriptorsIsCalledThatAtEveryStepOfAnOpen) {
  const Node loads_the_provider("udp:lo");
  bool opened = false;
  for (size_t spare = 0; !opened; ++spare) {
    ASSERT_LT(spare, 32U);
    std::string failure;
    testing::internal::CaptureStderr();
    try {
      const SpareDescriptors limit(spare);
      Node node("udp:lo");
      node.StartEndpoint();
      opened = true;
    } catch (const std::runtime_error& error) {
      failure = error.what();
    }
    const std::string said = testing::internal::GetCapturedStderr();
    if (opened) break;
    EXPECT_NE(failure.find(fi_strerror(FI_EMFILE)), std::string::npos) << failure;
    EXPECT_NE(said.find("Too many open files"), std::string::npos) << said;
  }
}

}  // namespace
}  // namespace skua::test
