// Ports that the host lends. The wire is a ring port, on which each queue receives what it sent.

#include <poll.h>
#include <rte_dev.h>
#include <rte_ethdev.h>
#include <rte_malloc.h>
#include <skua/dpdk.h>

#include <cerrno>

#include "dpdk/eal.h"
#include "drivers/dpdk/station.h"

namespace skua::test {
namespace {

class HostPort : public testing::Test {
 protected:
  static constexpr char kNear[] = "ethdev:near,ip=10.0.0.1/24";
  static constexpr char kFar[] = "ethdev:far,ip=10.0.0.2/24";

  void SetUp() override {
    ASSERT_TRUE(dpdk::EnsureEal().ok());
    ASSERT_EQ(rte_eal_hotplug_add("vdev", "net_ring0", ""), 0);
    ASSERT_EQ(rte_eth_dev_get_port_by_name("net_ring0", &id_), 0);
    pool_ = rte_pktmbuf_pool_create("host", 2047, 0, 0, RTE_MBUF_DEFAULT_BUF_SIZE, SOCKET_ID_ANY);
    const rte_eth_conf conf{};
    ASSERT_EQ(rte_eth_dev_configure(id_, 2, 2, &conf), 0);
    for (const uint16_t queue : {0, 1}) {
      ASSERT_EQ(rte_eth_rx_queue_setup(id_, queue, 1024, 0, nullptr, pool_), 0);
      ASSERT_EQ(rte_eth_tx_queue_setup(id_, queue, 1024, 0, nullptr), 0);
    }
    ASSERT_EQ(rte_eth_dev_start(id_), 0);
    const skua_dpdk_port_options far = Options("far", 1, 0);
    ASSERT_EQ(skua_dpdk_add_port(&far, &far_), 0);
  }

  void TearDown() override {
    EXPECT_EQ(skua_dpdk_remove_port(near_), 0);
    EXPECT_EQ(skua_dpdk_remove_port(far_), 0);
    for (const uint16_t queue : {0, 1}) {
      for (rte_mbuf* left = nullptr; rte_eth_rx_burst(id_, queue, &left, 1) == 1;) {
        rte_pktmbuf_free(left);
      }
    }
    EXPECT_EQ(rte_mempool_in_use_count(pool_), 0U);
    rte_eth_dev_stop(id_);
    rte_eal_hotplug_remove("vdev", "net_ring0");
    rte_mempool_free(pool_);
  }

  skua_dpdk_port_options Options(const char* name, uint16_t queue, uint16_t flags) const {
    return {sizeof(skua_dpdk_port_options), name, pool_, id_, queue, uint16_t(1 - queue), flags};
  }

  void LendNear(uint16_t flags) {
    const skua_dpdk_port_options near = Options("near", 0, flags);
    ASSERT_EQ(skua_dpdk_add_port(&near, &near_), 0);
  }

  // Does the host's part at the near end, and returns the frames that it got back.
  std::vector<std::string> FeedNear() const {
    std::array<rte_mbuf*, 32> packets{};
    const uint16_t count = rte_eth_rx_burst(id_, 0, packets.data(), packets.size());
    std::vector<std::string> foreign;
    for (rte_mbuf* packet :
         std::span(packets).first(skua_dpdk_feed(near_, packets.data(), count))) {
      foreign.emplace_back(rte_pktmbuf_mtod(packet, char*), packet->pkt_len);
      rte_pktmbuf_free(packet);
    }
    return foreign;
  }

  void PutOnWireToNear(std::string_view frame) const {
    rte_mbuf* packet = rte_pktmbuf_alloc(pool_);
    frame.copy(rte_pktmbuf_append(packet, frame.size()), frame.size());
    ASSERT_EQ(rte_eth_tx_burst(id_, 0, &packet, 1), 1);
  }

  uint16_t id_ = 0;
  rte_mempool* pool_ = nullptr;
  skua_dpdk_port* near_ = nullptr;
  skua_dpdk_port* far_ = nullptr;
};

TEST_F(HostPort, IsPolledOnTheQueuesThatItWasGiven) {
  LendNear(0);
  Station near(kNear);
  Station far(kFar);
  EXPECT_TRUE(Reaches(near, far));
  EXPECT_TRUE(Reaches(far, near));
  EXPECT_EQ(skua_dpdk_remove_port(near_), -EBUSY);

  PutOnWireToNear("short");
  PutOnWireToNear(std::string(60, 'x'));
  near.Poll();
  EXPECT_EQ(near.count(base::Count::kDropBadFrame), 1U);
  EXPECT_EQ(near.count(base::Count::kDropForeignFrame), 1U);
}

TEST_F(HostPort, EachFrameCarriesItsMarkUnderASoundChecksum) {
  LendNear(0);
  Station near(std::string(kNear) + ",dscp=26,dscp_urgent=46");
  Station far(kFar);
  ASSERT_TRUE(Reaches(near, far));
  const link::Mark urgent = near.link->properties().marks[3];
  const auto note = [](uint16_t, uint16_t, rte_mbuf** frames, uint16_t count, uint16_t,
                       void* seen) {
    for (const rte_mbuf* frame : std::span(frames, count)) {
      static_cast<std::vector<int>*>(seen)->push_back(
          *rte_pktmbuf_mtod_offset(frame, uint8_t*, 15));
    }
    return count;
  };
  std::vector<int> classes;
  const rte_eth_rxtx_callback* tap = rte_eth_add_rx_callback(id_, 1, note, &classes);
  for (const char* tail : {"", "tail"}) {
    for (const link::Mark mark : {urgent, link::Mark(), link::Mark(0)}) {
      ASSERT_TRUE(SendText(*near.link, RealTime(), near.address, far.address, tail, mark));
    }
  }
  EXPECT_TRUE(Eventually([&] { return far.Poll(), far.arrived.size() == 6; }));
  EXPECT_EQ(classes, (std::vector{46 * 4 + 2, 26 * 4 + 2, 2, 46 * 4 + 2, 26 * 4 + 2, 2}));
  rte_eth_remove_rx_callback(id_, 1, tap);
  rte_free(const_cast<rte_eth_rxtx_callback*>(tap));
}

TEST_F(HostPort, IsAlwaysAskedForAMultipleOfEightAsVectorDriversNeed) {
  LendNear(0);
  Station near(kNear);
  Station far(kFar);
  ASSERT_TRUE(Reaches(far, near));
  const auto check = [](uint16_t, uint16_t, rte_mbuf**, uint16_t got, uint16_t asked, void*) {
    EXPECT_EQ(asked % 8, 0);
    return got;
  };
  const rte_eth_rxtx_callback* checker = rte_eth_add_rx_callback(id_, 0, check, nullptr);
  for (int i = 0; i < 60; ++i) far.Send(near.address, std::to_string(i));
  for (const size_t limit : {1, 3, 8, 13, 32}) {
    EXPECT_EQ(ReceiveInto(near.arrived, *near.link, RealTime(), limit), limit);
  }
  for (size_t i = 0; i < near.arrived.size(); ++i) {
    EXPECT_EQ(near.arrived[i].payload, std::to_string(i));
  }
  EXPECT_EQ(near.link->PrepareSleep(RealTime()).at_most, base::Duration::zero());
  rte_eth_remove_rx_callback(id_, 0, checker);
  rte_free(const_cast<rte_eth_rxtx_callback*>(checker));
}

TEST_F(HostPort, FeedingTakesOursGivesBackTheRestAndWakesTheSleeper) {
  LendNear(SKUA_DPDK_FED);
  const std::vector<std::string> own = {std::string(60, 'a'), "short", std::string(1500, 'b')};
  PutOnWireToNear(own[0]);
  EXPECT_EQ(FeedNear().size(), 1U) << "with no worker open";

  Station near(kNear);
  Station far(kFar);
  far.Send(near.address, "first");
  ASSERT_TRUE(Eventually([&] { return FeedNear(), far.Poll(), near.Poll() == 1; }));

  const link::Sleep sleep = near.link->PrepareSleep(RealTime());
  EXPECT_EQ(sleep.at_most, base::Duration::max());
  for (const std::string& frame : own) {
    PutOnWireToNear(frame);
    far.Send(near.address, "between");
  }
  EXPECT_EQ(FeedNear(), own);
  pollfd watched{sleep.descriptor, POLLIN};
  EXPECT_EQ(poll(&watched, 1, 0), 1);
  EXPECT_EQ(near.Poll(), 3U);

  far.Send(near.address, "fed and never polled");
  FeedNear();
}

TEST_F(HostPort, OnASharedAddressTheHostKeepsArpAndItsOwnUdpPorts) {
  LendNear(SKUA_DPDK_FED | SKUA_DPDK_SHARED_ADDRESS);
  Station near(kNear);
  Station far(kFar);
  near.Send(far.address, "learnt from the reply that the host also got");
  size_t arp_for_host = 0;
  ASSERT_TRUE(
      Eventually([&] { return arp_for_host += FeedNear().size(), near.Poll(), far.Poll() == 1; }));
  EXPECT_GE(arp_for_host, 1U);
  FeedNear();

  far.Send(Address::FromIpv4(near.address.ipv4(), 53), "for the host");
  far.Send(near.address, "for Skua");
  const std::vector<std::string> foreign = FeedNear();
  ASSERT_EQ(foreign.size(), 1U);
  EXPECT_TRUE(foreign[0].ends_with("for the host"));
  EXPECT_EQ(near.Poll(), 1U);
}

TEST_F(HostPort, OnASharedIpv6AddressBothHearNeighboursAndErrors) {
  LendNear(SKUA_DPDK_FED | SKUA_DPDK_SHARED_ADDRESS);
  Station near("ethdev:near,ip=fd00::1/64");
  Station far("ethdev:far,ip=fd00::2/64");
  size_t for_host = 0;
  const auto poll = [&] { for_host += FeedNear().size(), far.Poll(); };
  near.Send(far.address, "after the advertisement");
  ASSERT_TRUE(Eventually([&] { return near.Poll(), poll(), !far.arrived.empty(); }));
  far.Send(near.address, "for Skua");
  EXPECT_TRUE(Eventually([&] { return poll(), near.Poll() == 1; }));

  for_host = 0;
  EXPECT_EQ(near.TroubleOf(far.address.WithPort(9), 100, poll).kind,
            link::Trouble::Kind::kNoListener);
  EXPECT_GE(for_host, 1U);
}

TEST_F(HostPort, RecoversWhenTheHostsPoolRunsDryAtAnyPoint) {
  LendNear(0);
  for (unsigned spare = 0; spare < 6; ++spare) {
    Station near(kNear);
    Station far(kFar);
    std::vector<rte_mbuf*> hoard(rte_mempool_avail_count(pool_) - spare);
    ASSERT_EQ(rte_pktmbuf_alloc_bulk(pool_, hoard.data(), hoard.size()), 0);
    const bool accepted = near.Send(far.address, "in hard times");
    EXPECT_EQ(accepted, spare > 0);
    near.Poll();
    far.Poll();
    rte_pktmbuf_free_bulk(hoard.data(), hoard.size());
    EXPECT_TRUE(Eventually(
        [&] { return near.Poll(), far.Poll(), far.arrived.size() == (accepted ? 1 : 0); }));
    EXPECT_TRUE(Reaches(near, far));
    while (near.Poll() + far.Poll() > 0) {
    }
  }
}

TEST_F(HostPort, RefusesWhatCannotWork) {
  skua_dpdk_port* port = nullptr;
  skua_dpdk_port_options options = Options("far", 0, 0);
  EXPECT_EQ(skua_dpdk_add_port(&options, &port), -EEXIST);
  for (const uint16_t flags : {0x100U, SKUA_DPDK_SHARED_ADDRESS}) {
    options = Options("near", 0, flags);
    EXPECT_EQ(skua_dpdk_add_port(&options, &port), -EINVAL);
  }
  options = Options("near", 0, 0);
  options.size = 8;
  EXPECT_EQ(skua_dpdk_add_port(&options, &port), -EINVAL);
  struct {
    skua_dpdk_port_options known;
    uint64_t later;
  } grown = {Options("near", 2, 0), 1};
  grown.known.size = sizeof grown;
  EXPECT_EQ(skua_dpdk_add_port(&grown.known, &port), -EINVAL);
  grown.later = 0;
  EXPECT_EQ(skua_dpdk_add_port(&grown.known, &near_), 0);

  EXPECT_TRUE(FailsWith(Station(kNear).status, "only 2 receive"));
  EXPECT_TRUE(FailsWith(Station("ethdev:unknown").status, "skua_dpdk_add_port"));
  EXPECT_TRUE(FailsWith(Station("ethdev:far").status, "ip="));
  EXPECT_TRUE(FailsWith(Station(std::string(kFar) + ",mtu=9000").status, "data room"));
  const Station far(kFar);
  EXPECT_TRUE(FailsWith(Station("ethdev:far,ip=10.0.0.3/24").status, "same device string"));
}

}  // namespace
}  // namespace skua::test
