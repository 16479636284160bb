// Ports that are ours alone. The suites named Nic* need the guest, and pci_test.sh runs them there.

#include <netinet/in.h>
#include <sys/socket.h>

#include <cstdlib>
#include <fstream>
#include <list>

#include "dpdk/kinds.h"
#include "dpdk/nic/nic_device.h"
#include "drivers/dpdk/station.h"
#include "os/address.h"
#include "os/descriptor.h"

namespace skua::test {
namespace {

TEST(Pci, SaysWhatIsWrongWithADevice) {
  EXPECT_TRUE(FailsWith(Station("pci:eth0,ip=10.0.0.1/24").status, "looks like"));
  EXPECT_TRUE(FailsWith(Station("pci:ffff:ff:1f.7,ip=10.0.0.1/24").status, "no PCI device"));
  EXPECT_TRUE(FailsWith(Station("pci:ffff:ff:1f.7,ip=10.0.0.1/24,queues=0").status, "queues="));
}

class Nic : public testing::Test {
 protected:
  void SetUp() override {
    if (secure_getenv("GUEST_PCI0") == nullptr) GTEST_SKIP() << "needs run-in-guest --pci";
  }

  static std::string Device(int index, const std::string& options = "") {
    return std::string("pci:") + secure_getenv(index == 0 ? "GUEST_PCI0" : "GUEST_PCI1") +
           ",ip=10.0.0." + std::to_string(index + 1) + "/24" + options;
  }

  // The first frames may be lost while the NICs find their carrier.
  static void AwaitWire(Station& from, Station& to) {
    ASSERT_TRUE(from.status.ok() && to.status.ok()) << from.status << to.status;
    // Until the newest greeting has arrived, so that none is left on the way.
    int serial = 0;
    ASSERT_TRUE(Eventually([&] {
      const std::string greeting = std::to_string(++serial);
      from.Send(to.address, greeting);
      for (int pause = 0; pause < 100; ++pause) {
        from.Poll();
        if (to.Poll() > 0 && to.arrived.back().payload == greeting) return true;
        std::this_thread::sleep_for(std::chrono::milliseconds(2));
      }
      return false;
    }));
    to.arrived.clear();
  }
};

TEST_F(Nic, TwoWorkersOnOnePortEachGetExactlyTheirOwn) {
  const char* options = secure_getenv("SKUA_TEST_NIC_OPTIONS");
  const std::string shared = Device(0, options == nullptr ? "" : options);
  std::array<Station, 2> workers = {Station(shared), Station(shared)};
  Station far(Device(1, options == nullptr ? "" : options));
  for (Station& worker : workers) ASSERT_NO_FATAL_FAILURE(AwaitWire(worker, far));

  const size_t bytes = far.link->properties().max_datagram_bytes;
  for (size_t round = 1; round <= 20; ++round) {
    for (Station& worker : workers)
      far.Send(worker.address, Pattern(worker.address.key() + round, bytes));
    // In turn, each finds the other's frames first.
    for (const size_t index : {round % 2, 1 - round % 2}) {
      Station& worker = workers.at(index);
      ASSERT_TRUE(
          Eventually([&] { return far.Poll(), worker.Poll(), worker.arrived.size() >= round; }));
      ASSERT_EQ(worker.arrived.size(), round);
      ASSERT_EQ(worker.arrived.back().payload, Pattern(worker.address.key() + round, bytes));
    }
  }
  const bool steered = workers[0].owner.logged.find("steered") != std::string::npos;
  EXPECT_TRUE(steered || workers[0].count(base::Count::kLinkHandedOver) > 0);
  EXPECT_TRUE(FailsWith(Station(Device(0, ",dscp=1")).status, "already uses the NIC"));
}

TEST_F(Nic, FindsAnIpv6NeighbourAndCarriesItsLargestDatagram) {
  Station near(Device(0, "|fd00::1/64"));
  Station far(Device(1, "|fd00::2/64"));
  near.address = Named("fd00::1", near.address.port());
  far.address = Named("fd00::2", far.address.port());
  ASSERT_NO_FATAL_FAILURE(AwaitWire(near, far));
  const std::string largest = Pattern(1, far.link->properties().MaxDatagramBytes(near.address));
  far.Send(near.address, largest);
  ASSERT_TRUE(Eventually([&] { return far.Poll(), near.Poll() == 1; }));
  EXPECT_EQ(near.arrived.back().payload, largest);
}

TEST_F(Nic, CarriesOnAfterAbandoningItsTransmits) {
  absl::StatusOr<std::unique_ptr<dpdk::Device>> opened =
      dpdk::OpenNamedNic(*link::DeviceSpec::Parse(Device(0)));
  ASSERT_TRUE(opened.ok()) << opened.status();
  const std::shared_ptr<dpdk::Device> device = *std::move(opened);
  Station near(device);
  Station far(Device(1));
  ASSERT_NO_FATAL_FAILURE(AwaitWire(near, far));
  near.Send(far.address, "may be lost");
  device->AbandonTransmits();
  ASSERT_NO_FATAL_FAILURE(AwaitWire(near, far));
  ASSERT_NO_FATAL_FAILURE(AwaitWire(far, near));
}

TEST_F(Nic, FollowsItsCarrierDownAndUp) {
  Station near(Device(0));
  Station far(Device(1));
  ASSERT_NO_FATAL_FAILURE(AwaitWire(near, far));
  const auto logs_after = [&](const char* carrier, std::string_view words) {
    near.owner.logged.clear();
    std::ofstream(secure_getenv("GUEST_CARRIER"), std::ios::app) << carrier << '\n';
    return Eventually(
        [&] { return near.Poll(), near.owner.logged.find(words) != std::string::npos; });
  };

  ASSERT_TRUE(logs_after("off", "the link is down"));
  near.Send(far.address, "into the void");
  EXPECT_TRUE(Eventually([&] { return near.Poll(), near.count(base::Count::kDropLinkDown) > 0; }));
  ASSERT_TRUE(logs_after("on", "the link is up"));
  ASSERT_NO_FATAL_FAILURE(AwaitWire(near, far));
  ASSERT_NO_FATAL_FAILURE(AwaitWire(far, near));
}

// For igb.
using NicRss = Nic;

TEST_F(NicRss, EachOfFourWorkersGetsItsFramesOnItsOwnQueue) {
  std::list<Station> workers;
  while (workers.size() < 4) workers.emplace_back(Device(0, ",queues=4"));
  Station far(Device(1));
  EXPECT_NE(workers.front().owner.logged.find("steered by RSS"), std::string::npos)
      << workers.front().owner.logged;
  ASSERT_NO_FATAL_FAILURE(AwaitWire(workers.front(), far));
  // More than a lap of the sender's ring.
  for (int round = 0; round < 300; ++round) {
    for (Station& worker : workers) ASSERT_TRUE(ReachesOwnQueue(far, worker));
  }
}

// No emulated NIC has rte_flow. DPDK's TAP driver does, by way of the kernel's traffic control.
using NicSteering = Nic;

TEST_F(NicSteering, WorkersNeedNoHandOver) {
  ASSERT_TRUE(Station(Device(0)).status.ok()) << "which starts the EAL";
  absl::StatusOr<std::unique_ptr<dpdk::Device>> opened =
      dpdk::OpenNic(*link::DeviceSpec::Parse("pci:tap,ip=10.0.1.1/24"),
                    [] { return dpdk::Port::CreateVirtual("net_tap", "iface=steered"); });
  ASSERT_TRUE(opened.ok()) << opened.status();
  ASSERT_EQ(std::system("ip address add 10.0.1.2/24 dev steered && ip link set steered up"), 0);
  const std::shared_ptr<dpdk::Device> device = *std::move(opened);
  std::array<Station, 2> workers = {Station(device), Station(device)};

  // The clock stands still, so that neither takes the other for away.
  const base::Time now = RealTime();
  const auto poll = [now](Station& worker) { ReceiveInto(worker.arrived, *worker.link, now, 32); };
  for (Station& worker : workers) poll(worker);
  const os::Descriptor kernel(socket(AF_INET, SOCK_DGRAM, 0));
  for (size_t round = 1; round <= 10; ++round) {
    for (const Station& worker : workers) {
      const sockaddr_in to = os::ToSocketAddress(worker.address);
      sendto(kernel.get(), "x", 1, 0, reinterpret_cast<const sockaddr*>(&to), sizeof to);
    }
    for (Station& worker : workers) {
      ASSERT_TRUE(Eventually([&] { return poll(worker), worker.arrived.size() == round; }));
      EXPECT_EQ(worker.arrived.back().port, worker.address.port());
    }
  }
  for (const Station& worker : workers) {
    EXPECT_EQ(worker.count(base::Count::kLinkHandedOver), 0U) << workers[0].owner.logged;
  }

  // Nor does one's traffic keep the other awake.
  const sockaddr_in to = os::ToSocketAddress(workers[0].address);
  const auto rests = [](Station& worker) {
    return Eventually([&] {
      worker.Poll();
      return !BecomesReadable(worker.link->PrepareSleep(RealTime()).descriptor, 0);
    });
  };
  ASSERT_TRUE(rests(workers[0]));
  const int descriptor = workers[0].link->PrepareSleep(RealTime()).descriptor;
  sendto(kernel.get(), "x", 1, 0, reinterpret_cast<const sockaddr*>(&to), sizeof to);
  EXPECT_TRUE(BecomesReadable(descriptor, 20'000));
  EXPECT_TRUE(rests(workers[1]));
  EXPECT_TRUE(Eventually([&] { return workers[0].Poll() == 1; }));
}

}  // namespace
}  // namespace skua::test
