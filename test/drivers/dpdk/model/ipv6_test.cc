// IPv6 and troubles on models of NICs, which check every checksum and filter multicast.

#include <list>

#include "drivers/dpdk/model/nic.h"
#include "drivers/dpdk/station.h"

namespace skua::test {
namespace {

using Kind = link::Trouble::Kind;

constexpr char kBothFamilies[] = "10.5.0.1/24|fd05::1/64";

std::string NearDevice(const std::string& model, const std::string& addresses = kBothFamilies) {
  return "dpdk:" + model + "_1,eal=-m 256,ip=" + addresses;
}

class Ipv6Model : public testing::Test {
 protected:
  Station far_{"dpdk:ice_2,eal=-m 256,ip=fd05::2/64|10.5.0.2/24|fe80::2/64,queues=1"};
};

TEST_F(Ipv6Model, EveryDriverIsFoundByItsNeighbourAndCarriesItsLargestDatagram) {
  int serial = 0x100;
  for (const Habits& habits : kHabits) {
    const std::string host = "fd05::" + std::to_string(++serial);
    Station near(NearDevice(std::string(habits.name), host + "/64"));
    ASSERT_EQ(near.address, Named(host, near.address.port())) << near.status;
    ASSERT_TRUE(Reaches(far_, near)) << habits.name;
    const std::string largest = Pattern(1, near.link->properties().MaxDatagramBytes(far_.address));
    near.Send(far_.address, largest);
    ASSERT_TRUE(Eventually([&] { return near.Poll(), far_.Poll() == 1; })) << habits.name;
    EXPECT_EQ(far_.arrived.back().payload, largest);
  }
}

TEST_F(Ipv6Model, SumsATailThatTheNicReadsInPlaceWithOrWithoutOffload) {
  const std::string memory = Pattern(2, size_t{64} << 10U);
  const std::string_view tail = std::string_view(memory).substr(20'001, 1399);
  for (const char* offload : {"0", "1"}) {
    Station near(NearDevice("ice", "fd05::1/64,zero_copy=1,udp_checksum=") + offload);
    ASSERT_TRUE(Reaches(near, far_));
    ASSERT_TRUE(near.link->RegisterMemory(AsBytes(memory)).ok());
    uint32_t holds = 0;
    link::Outgoing frame{.destination = far_.address,
                         .size = 3,
                         .source_port = near.address.port(),
                         .tail = AsBytes(tail),
                         .holds = &holds};
    ASSERT_EQ(near.link->Allocate({&frame.buffer, 1}), 1U);
    std::memcpy(frame.buffer.data, "odd", 3);
    near.link->Send(RealTime(), {&frame, 1});
    ASSERT_TRUE(Eventually([&] { return near.Poll(), far_.Poll(), holds == 0; }));
    EXPECT_EQ(far_.arrived.back().payload, "odd" + std::string(tail));
    near.link->DeregisterMemory(AsBytes(memory));
  }
}

TEST_F(Ipv6Model, EachWorkerGetsBothFamiliesOnItsOwnQueue) {
  for (const char* model : {"ice", "i40e", "ena"}) {
    std::list<Station> workers;
    while (workers.size() < 4) workers.emplace_back(NearDevice(model) + ",queues=4");
    for (const char* host : {"10.5.0.1", "fd05::1"}) {
      far_.address = Named(host[0] == '1' ? "10.5.0.2" : "fd05::2", far_.address.port());
      for (Station& worker : workers) {
        worker.address = Named(host, worker.address.port());
        ASSERT_TRUE(Reaches(worker, far_) && Reaches(far_, worker)) << model << host;
        EXPECT_TRUE(ReachesOwnQueue(far_, worker)) << model << host;
      }
    }
  }
}

TEST_F(Ipv6Model, WorkersHandOverAStrangersDatagramsAndReachEachOther) {
  Station first(NearDevice("virtio", "fd05::1/64"));
  Station second(NearDevice("virtio", "fd05::1/64"));
  far_.Send(second.address, "by way of the first");
  ASSERT_TRUE(Eventually(
      [&] { return far_.Poll(), first.Poll(), first.count(base::Count::kLinkHandedOver) == 1; }));
  ASSERT_EQ(second.Poll(), 1U);
  EXPECT_EQ(second.arrived.back().source, far_.address);
  EXPECT_TRUE(Reaches(first, second));
}

TEST_F(Ipv6Model, LinkLocalHostsHaveTheScopeOfLoopback) {
  Station near(NearDevice("ice", "fe80::1/64"));
  far_.address = Named("fe80::2%lo", far_.address.port());
  EXPECT_TRUE(Reaches(near, far_) && Reaches(far_, near));
}

TEST_F(Ipv6Model, TheOwnerOfAPortHearsWhyItsDatagramsDoNotArrive) {
  Station other(NearDevice("ice") + ",queues=2");
  Station near(NearDevice("ice") + ",queues=2");
  const auto poll = [&] { far_.Poll(), other.Poll(); };
  for (const char* host : {"10.5.0.2", "fd05::2"}) {
    EXPECT_EQ(near.TroubleOf(Named(host, 9), 100, poll).kind, Kind::kNoListener) << host;
  }
  EXPECT_EQ(near.TroubleOf(Named("fd05::1", 9), 100, poll).kind, Kind::kNoListener);
  EXPECT_EQ(near.TroubleOf(Named("fd06::2", 9), 100, poll).kind, Kind::kNoRoute);
  EXPECT_EQ(near.TroubleOf(far_.address, 1453, poll).max_datagram_bytes, 1452);
  std::array<link::Trouble, 1> troubles;
  EXPECT_EQ(other.link->TakeTroubles(troubles), 0U);

  near.Send(Named("fd05::99", 9), "to nobody");
  ReceiveInto(near.arrived, *near.link, RealTime() + std::chrono::seconds(2));
  ASSERT_EQ(near.link->TakeTroubles(troubles), 1U);
  EXPECT_EQ(troubles[0].kind, Kind::kNoHost);

  ModelNic::Named("ice_1").carrier = false;
  ASSERT_TRUE(Eventually([&] { return !near.link->HasCarrier(); }));
  EXPECT_EQ(near.TroubleOf(far_.address, 100, poll).kind, Kind::kLinkDown);
}

TEST_F(Ipv6Model, ANarrowLinkOpensAndSaysWhatItCannotSend) {
  Station near(NearDevice("ice", "10.5.0.1/24,mtu=576"));
  ASSERT_TRUE(near.status.ok()) << near.status;
  EXPECT_EQ(near.link->properties().max_datagram_bytes, link::kMinDatagramBytes);
  const auto poll = [&] { far_.Poll(); };
  EXPECT_EQ(near.TroubleOf(far_.address, 10, poll).kind, Kind::kNoOwnAddress);
  far_.address = Named("10.5.0.2", far_.address.port());
  EXPECT_TRUE(Reaches(near, far_));
  EXPECT_EQ(near.TroubleOf(far_.address, 1200, poll).max_datagram_bytes, 548);
}

TEST_F(Ipv6Model, AFloodToAClosedPortGetsFewAnswers) {
  Station near(NearDevice("ice", "fd05::1/64"));
  ASSERT_TRUE(Reaches(near, far_));
  // Each to another port, so that the troubles differ, while the far end's clock stands still.
  const base::Time now = RealTime();
  for (uint16_t port = 1; port <= 200; ++port) {
    near.Send(far_.address.WithPort(port), Pattern(1, 100));
    ReceiveInto(far_.arrived, *far_.link, now);
    near.Poll();
  }
  near.Poll();
  std::array<link::Trouble, 200> troubles;
  EXPECT_EQ(near.link->TakeTroubles(troubles), 50U);
  EXPECT_EQ(far_.count(base::Count::kDropNoPort), 200U);
}

}  // namespace
}  // namespace skua::test
