// Shards on xdp. The test is the wire between two TAPs that xdp_shards_test.sh makes, and the RSS
// of the server's.

#include <fcntl.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <array>
#include <cstdint>
#include <string_view>
#include <tuple>

#include "drivers/parties.h"

namespace skua::test {
namespace {

// A further queue of the TAP, or -1.
int OpenQueue(std::string_view tap) {
  ifreq request{};
  tap.copy(request.ifr_name, IFNAMSIZ - 1);
  request.ifr_flags = IFF_TAP | IFF_NO_PI | IFF_MULTI_QUEUE;
  const int queue = open("/dev/net/tun", O_RDWR | O_NONBLOCK | O_CLOEXEC);
  return ioctl(queue, TUNSETIFF, &request) == 0 ? queue : -1;
}

class ShardsOnXdp : public Parties {
 protected:
  void SetUp() override {
    if (if_nametoindex("server") == 0 || if_nametoindex("client") == 0) {
      GTEST_SKIP() << "needs xdp_shards_test.sh, in a network namespace";
    }
    client_queue_ = OpenQueue("client");
    ASSERT_GE(client_queue_, 0);
    for (int& queue : server_queues_) ASSERT_GE(queue = OpenQueue("server"), 0);
  }

  void Carry() override {
    constexpr size_t kLowByteOfSourcePortAt = 35;
    std::array<uint8_t, 2048> frame{};
    for (ssize_t bytes = 0; (bytes = read(client_queue_, frame.data(), frame.size())) > 0;) {
      const int queue = server_queues_[frame[kLowByteOfSourcePortAt] % server_queues_.size()];
      std::ignore = write(queue, frame.data(), bytes);
    }
    for (const int queue : server_queues_) {
      for (ssize_t bytes = 0; (bytes = read(queue, frame.data(), frame.size())) > 0;) {
        std::ignore = write(client_queue_, frame.data(), bytes);
      }
    }
  }

 private:
  int client_queue_ = -1;
  std::array<int, kCount + 1> server_queues_{};
};

TEST_F(ShardsOnXdp, DivideTheQueuesAndCoverForOneThatStallsOrCloses) {
  device_ = "xdp:server,ip=10.5.0.1/24,local=0";
  if (const absl::Status trial = Worker::Open({.device = device_}).status(); !trial.ok()) {
    GTEST_SKIP() << trial;
  }
  const Address server = AddServer();
  device_ = "udp:client,local=0";
  Party& client = AddClient();
  ExpectSpreadWithNoHandOver(client, server);
  ExpectEveryShardAtOnce(AddClient(), server);

  stalled_ = &parties_.front();
  for (int round = 0; round < 12; ++round) {
    ASSERT_EQ(client.Open({}), absl::OkStatus());
    EXPECT_EQ(WhoIs(client, Of(server, 1)), 1U);
  }
  stalled_ = nullptr;
  parties_.front().endpoint.reset();
  ExpectSpreadWithNoHandOver(client, server, kCount - 1);
}

}  // namespace
}  // namespace skua::test
