// NICs that are hard to come by, on models of their drivers. model_test.sh runs this, and the
// contract suite on each model.

#include <net/if.h>
#include <rte_dev.h>
#include <rte_malloc.h>

#include <atomic>
#include <list>

#include "drivers/dpdk/model/nic.h"
#include "drivers/dpdk/station.h"
#include "emulator.h"
#include "net/neighbour_frames.h"

namespace skua::test {
namespace {

auto Locked(const auto& action) {
  const std::lock_guard lock(ModelNic::Mutex());
  return action();
}

std::string Device(const std::string& model, const std::string& options = "") {
  return "dpdk:" + model + "_1,eal=-m 256,ip=10.5.0.1/24" + options;
}

testing::AssertionResult HasSaid(const Station& station, std::string_view words) {
  if (station.owner.logged.find(words) != std::string::npos) return testing::AssertionSuccess();
  return testing::AssertionFailure() << words << " is not in: " << station.owner.logged;
}

bool Says(Station& station, std::string_view words) {
  return Eventually([&] { return station.Poll(), bool{HasSaid(station, words)}; });
}

class Model : public testing::Test {
 protected:
  void SetUp() override { ASSERT_TRUE(far_.status.ok()) << far_.status; }

  // Each worker gets its frames on its own queue.
  void ExpectSteered(std::list<Station>& workers) {
    ASSERT_TRUE(Reaches(workers.front(), far_));
    for (Station& worker : workers) {
      EXPECT_TRUE(Reaches(far_, worker));
      EXPECT_TRUE(Reaches(worker, far_));
      EXPECT_TRUE(ReachesOwnQueue(far_, worker));
    }
  }

  static std::list<Station> Workers(const std::string& model, size_t count) {
    std::list<Station> workers;
    while (workers.size() < count) workers.emplace_back(Device(model, ",queues=4"));
    return workers;
  }

  Station far_{"dpdk:ice_2,eal=-m 256,ip=10.5.0.2/24,mtu=9000,queues=1"};
};

TEST_F(Model, EveryDriverCarriesALoneFrameOfItsLargestSizeByDefault) {
  for (const Habits& habits : kHabits) {
    Station near(Device(std::string(habits.name)));
    ASSERT_TRUE(Reaches(near, far_)) << habits.name;
    const std::string largest = Pattern(1, near.link->properties().max_datagram_bytes);
    far_.Send(near.address, largest);
    ASSERT_TRUE(Eventually([&] { return far_.Poll(), near.Poll() == 1; })) << habits.name;
    EXPECT_EQ(near.arrived.back().payload, largest);
    EXPECT_TRUE(HasSaid(near, habits.driver));
  }
}

TEST_F(Model, AsksForNothingThatStopsVectorTransmitUnlessTold) {
  for (const char* model : {"ice", "iavf", "i40e", "ixgbe", "bnxt"}) {
    const Station near(Device(model, ",udp_checksum=0"));
    const ModelNic& nic = ModelNic::Named(model + std::string("_1"));
    EXPECT_EQ(nic.conf.txmode.offloads, RTE_ETH_TX_OFFLOAD_MBUF_FAST_FREE) << model;
    EXPECT_EQ(nic.report_every, 0) << model;
  }
  EXPECT_TRUE(HasSaid(Station(Device("ice", ",zero_copy=1")), ", zero copy"));
  EXPECT_TRUE(HasSaid(Station(Device("iavf", ",zero_copy=1")), "large sends are copied"));
}

TEST_F(Model, ALinkThatIsOutOfBuffersLeavesAHarmfulCleanupAlone) {
  Station near(Device("igb"));
  std::vector<link::Buffer> buffers(4096);
  buffers.resize(near.link->Allocate(buffers));
  EXPECT_LT(buffers.size(), 4096U);
  near.link->Free(buffers);
  EXPECT_TRUE(Reaches(near, far_));
}

TEST_F(Model, TheMtuReachesTheDeviceOrItsLossIsExplained) {
  {
    const Station near(Device("ena", ",mtu=9000,queues=1"));
    EXPECT_EQ(ModelNic::Named("ena_1").mtu, 9000);
  }
  const Station near(Device("netvsc", ",mtu=9000,queues=1"));
  EXPECT_EQ(near.link->properties().max_datagram_bytes, 1472U);
  EXPECT_TRUE(HasSaid(near, "the MTU is 1500, not 9000"));
}

TEST_F(Model, ADriversErrorOfRangeIsNotBlamedOnTheMtu) {
  const std::string error = ",arg.errno=" + std::to_string(EOVERFLOW);
  EXPECT_TRUE(FailsWith(Station(Device("ice", ",arg.starts=0" + error)).status, "cannot start"));
  const Station near(Device("ice", ",mtu=9000,arg.starts=1" + error));
  ASSERT_TRUE(near.status.ok()) << near.status;
  EXPECT_EQ(near.link->properties().max_datagram_bytes, 8972U);
}

TEST_F(Model, RefusesWithTheCause) {
  EXPECT_TRUE(FailsWith(Station(Device("gve", ",arg.dqo=1")).status, "DPDK 23.07"));
  EXPECT_TRUE(FailsWith(Station(Device("gve", ",mtu=1500")).status, "up to mtu=1460"));
  EXPECT_TRUE(FailsWith(Station(Device("ice", ",arg.nonsense=1")).status, "arguments"));
  EXPECT_TRUE(FailsWith(Station(Device("ice", ",arg.=1")).status, "unknown option"));
  EXPECT_TRUE(FailsWith(Station(Device("nothing")).status, "probe nothing_1"));
  EXPECT_TRUE(FailsWith(Station("dpdk:ice_1").status, "ip="));
  EXPECT_TRUE(FailsWith(Station("dpdk:ice_1,eal=-m 1").status, "first device"));
  EXPECT_TRUE(FailsWith(Station("dpdk:ice_2,ip=10.5.0.9/24").status, "already uses"));
}

TEST_F(Model, SaysOnceWhyThereAreFewerQueues) {
  if (std::thread::hardware_concurrency() < 2) GTEST_SKIP() << "needs two CPUs";
  for (const auto& [device, cause] : {std::pair(Device("ice", ",arg.starts=1"), "cannot start"),
                                      {Device("ena", ",arg.fixed_key=1"), "nor an RSS key"},
                                      {Device("gve"), "nor an RSS key"}}) {
    Station first(device);
    Station second(device);
    EXPECT_TRUE(HasSaid(first, "it has 1 of"));
    EXPECT_TRUE(HasSaid(first, cause));
    EXPECT_FALSE(HasSaid(second, "it has 1 of"));
    EXPECT_TRUE(HasSaid(second, "workers share"));
    EXPECT_FALSE(HasSaid(Station(device), "workers share"));
    EXPECT_TRUE(Reaches(far_, second));
  }
  EXPECT_TRUE(HasSaid(Station(Device("ice", ",arg.starts=1")), ", receive interrupts"));
}

TEST_F(Model, TakesFewerQueuesWhenMemoryIsShort) {
  if (std::thread::hardware_concurrency() < 2) GTEST_SKIP() << "needs two CPUs";
  // Each queue takes 16 MiB. Leave room for one.
  std::vector<std::unique_ptr<void, decltype(&rte_free)>> hoard;
  while (void* block = rte_malloc(nullptr, size_t{4} << 20U, 0))
    hoard.emplace_back(block, rte_free);
  for (int freed = 0; freed < 5; ++freed) hoard.pop_back();
  const Station near(Device("ice", ",mtu=9000"));
  EXPECT_TRUE(HasSaid(near, "add hugepages")) << near.status;
}

TEST_F(Model, WorkersGetAQueuePairEachByRulesOrByRss) {
  for (const auto& [model, how] : {std::pair("ice", "by flow rules"),
                                   {"bnxt", "by flow rules"},
                                   {"i40e", "by RSS"},
                                   {"ena", "by RSS"},
                                   {"gve24", "by RSS"},
                                   {"netvsc", "by RSS"}}) {
    std::list<Station> workers = Workers(model, 4);
    EXPECT_TRUE(HasSaid(workers.front(), how));
    ExpectSteered(workers);
    for (const Station& worker : workers) EXPECT_FALSE(HasSaid(worker, "detour")) << model;
  }
}

TEST_F(Model, BusyWorkersNeverTouchEachOthersQueues) {
  std::list<Station> workers = Workers("ena", 4);
  ExpectSteered(workers);
  ModelNic& nic = ModelNic::Named("ena_1");
  base::Time now = RealTime() + std::chrono::seconds(1);
  const auto poll_all = [&] {
    now += std::chrono::milliseconds(1);
    for (Station& worker : workers) {
      std::thread([&] { ReceiveInto(worker.arrived, *worker.link, now, 32); }).join();
    }
  };
  poll_all();
  // One of them now polls on this thread, and so leaves its mark wherever it goes.
  for (auto& queue : nic.queues) queue.pollers.clear();
  for (int round = 0; round < 20; ++round) {
    poll_all();
    ReceiveInto(workers.back().arrived, *workers.back().link, now += std::chrono::milliseconds(1),
                32);
  }
  for (size_t index = 0; index < 4; ++index) {
    EXPECT_EQ(nic.queues[index].pollers.contains(std::this_thread::get_id()), index == 3) << index;
  }
}

TEST_F(Model, APortThatCannotBeSteeredIsServedWhileTheOtherWorkersAreAway) {
  const Station first(Device("ena", ",queues=4"), 7001);
  const Station second(Device("ena", ",queues=4"), 7000);
  Station third(Device("ena", ",queues=4"), 7000 + 128);
  EXPECT_TRUE(Reaches(far_, third));
  EXPECT_TRUE(HasSaid(third, "detour"));
}

TEST_F(Model, SaysWhatASharedPortCosts) {
  for (const auto& [model, words] :
       {std::pair("bnxt", "one shard receives for all"), {"ena", "other ports take a detour"}}) {
    Station near(Device(model, ",queues=4"));
    std::shared_ptr<void> common;
    ASSERT_TRUE(near.link->BindShard({}, {{0, 2}, common}).ok());
    EXPECT_TRUE(Says(near, words)) << model;
  }
}

TEST_F(Model, ComesBackFromAResetWithItsSteering) {
  for (const std::string model : {"iavf", "i40e", "netvsc"}) {
    std::list<Station> workers = Workers(model, 2);
    ExpectSteered(workers);
    ModelNic& nic = ModelNic::Named(model + "_1");
    nic.failing_resets = 1;
    nic.broken = true;
    nic.Raise(RTE_ETH_EVENT_INTR_RESET);
    workers.emplace_back(Device(model, ",queues=4"));
    std::string logged;
    EXPECT_TRUE(Eventually([&] {
      for (Station& worker : workers)
        worker.Poll(), logged += std::exchange(worker.owner.logged, "");
      return logged.find("runs again") != std::string::npos;
    }));
    EXPECT_EQ(logged.find("keeps trying") != std::string::npos, nic.habits->has_reset);
    ExpectSteered(workers);
  }
}

TEST_F(Model, ResetsAgainIfAskedWhileItRestarts) {
  Station near(Device("iavf", ",queues=1"));
  ModelNic& nic = ModelNic::Named("iavf_1");
  nic.breaks_at_start = true;
  nic.broken = true;
  nic.Raise(RTE_ETH_EVENT_INTR_RESET);
  ASSERT_TRUE(Says(near, "runs again"));
  ASSERT_EQ(nic.resets, 2);
  EXPECT_TRUE(Reaches(near, far_));
}

TEST_F(Model, RunsTheWatchdogThatFindsAFailedDevice) {
  Station near(Device("ena", ",mtu=9000,queues=1"));
  ModelNic& nic = ModelNic::Named("ena_1");
  nic.broken = true;
  ASSERT_TRUE(Says(near, "runs again"));
  EXPECT_EQ(nic.resets, 1);
  EXPECT_EQ(nic.mtu, 9000);
  EXPECT_TRUE(Reaches(near, far_));
}

TEST_F(Model, PausesUnderLoadWhileTheDriverRecoversOnItsOwnThread) {
  std::list<Station> workers = Workers("bnxt", 2);
  ExpectSteered(workers);
  Station& near = workers.back();
  ModelNic& nic = ModelNic::Named("bnxt_1");
  const auto free_buffers = [&] { return rte_mempool_avail_count(nic.queues[1].pool); };
  std::atomic<bool> done = false;
  std::thread driver([&] {
    for (int round = 0; round < 20; ++round) {
      nic.Raise(RTE_ETH_EVENT_ERR_RECOVERING);
      const unsigned before = free_buffers();
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
      EXPECT_EQ(free_buffers(), before) << "the pool is the driver's for now";
      Locked([&] { nic.Stop(), nic.rules.clear(), nic.Start(); });
      nic.Raise(RTE_ETH_EVENT_RECOVERY_SUCCESS);
      EXPECT_TRUE(Eventually([&] { return Locked([&] { return nic.rules.size(); }) == 1; }));
      std::this_thread::sleep_for(std::chrono::milliseconds(2));
    }
    done = true;
  });
  while (!done) {
    near.Send(far_.address, "there");
    far_.Send(near.address, "back");
    near.link->PrepareSleep(RealTime());
    near.Poll();
    far_.Poll();
  }
  driver.join();
  far_.arrived.clear();
  EXPECT_TRUE(
      Eventually([&] { return near.Send(far_.address, "last"), near.Poll(), far_.Poll() > 0; }));
  EXPECT_TRUE(Eventually([&] { return near.Poll() + far_.Poll() == 0; }));
  EXPECT_TRUE(Reaches(far_, near));
}

TEST_F(Model, GivesBackLentMemoryWhenTheNicStallsOrIsRemoved) {
  const std::vector<std::byte> region(1U << 16U);
  for (const bool removed : {false, true}) {
    Station near(Device("ena", ",queues=1"));
    ModelNic& nic = ModelNic::Named("ena_1");
    ASSERT_TRUE(Reaches(near, far_));
    ASSERT_TRUE(near.link->RegisterMemory(region).ok());
    nic.stalled = true;
    uint32_t holds = 0;
    const std::byte* page = &region[8192] - reinterpret_cast<uintptr_t>(region.data()) % 4096;
    link::Outgoing frame{{},    far_.address, 0,     near.address.port(), true,
                         false, {page, 1200}, &holds};
    ASSERT_EQ(near.link->Allocate({&frame.buffer, 1}), 1U);
    near.link->Send(RealTime(), {&frame, 1});
    ASSERT_EQ(holds, 1U);
    if (removed) nic.Raise(RTE_ETH_EVENT_INTR_RMV);
    near.link->DeregisterMemory(region);
    EXPECT_EQ(holds, 0U);
    EXPECT_TRUE(Says(near, removed ? "was removed" : "runs again"));
    far_.Poll();
    if (!removed) {
      EXPECT_TRUE(Reaches(near, far_));
      continue;
    }
    // A sender that got no buffer would wait, where one whose frames are lost gives up.
    for (int frame_count = 0; frame_count < 2000; ++frame_count) {
      ASSERT_TRUE(near.Send(far_.address, "to nowhere"));
    }
    EXPECT_EQ(near.count(base::Count::kDropLinkDown), 2000U);
  }
}

TEST_F(Model, HearsThatTheKernelWantsItsDeviceBack) {
  Station near(Device("iavf"));
  { const Station closed("dpdk:ena_3,eal=-m 256,ip=10.5.0.3/24,queues=1"); }
  rte_dev_event_callback_process("ena_3", RTE_DEV_EVENT_REMOVE);
  ASSERT_TRUE(Reaches(near, far_));
  rte_dev_event_callback_process("iavf_1", RTE_DEV_EVENT_REMOVE);
  EXPECT_TRUE(Says(near, "was removed"));
  far_.Poll();
  EXPECT_FALSE(HasSaid(far_, "was removed"));
}

TEST_F(Model, NamesItsFirmwareAndSpeedAndALackOfInterrupts) {
  Station near(Device("ice", ",arg.uio=1"));
  EXPECT_TRUE(HasSaid(near, "firmware 1.2.3"));
  EXPECT_TRUE(HasSaid(near, "wakes by a timer"));
  EXPECT_TRUE(Says(near, "runs at 25000 Mbit/s"));
  EXPECT_FALSE(HasSaid(far_, "wakes by a timer"));
}

TEST_F(Model, FollowsTheCarrierAndCountsOverrunsOffThePollingThread) {
  Station near(Device("iavf"));
  ASSERT_TRUE(Reaches(near, far_));
  ModelNic& nic = ModelNic::Named("iavf_1");
  nic.missed = 7;
  nic.carrier = false;
  ASSERT_TRUE(Says(near, "the link is down"));
  const int descriptor = near.link->PrepareSleep(RealTime()).descriptor;
  nic.carrier = true;
  EXPECT_TRUE(BecomesReadable(descriptor, 20'000));
  ASSERT_TRUE(Says(near, "the link is up"));
  EXPECT_TRUE(Reaches(near, far_));
  EXPECT_TRUE(
      Eventually([&] { return near.Poll(), near.count(base::Count::kDropLinkOverrun) == 7; }));
}

TEST_F(Model, TheOverrunsAreUpToDateOnceAPortIsClosed) {
  Station near(Device("iavf"));
  ASSERT_TRUE(Reaches(near, far_));
  ModelNic::Named("iavf_1").missed = 7;
  // A reading that is newer than this may be used again.
  std::this_thread::sleep_for(std::chrono::milliseconds(10));
  near.link->Unbind(near.address.port());
  EXPECT_EQ(near.count(base::Count::kDropLinkOverrun), 7U);
}

TEST_F(Model, ReachesAGatewayOutsideItsSubnet) {
  Station near("dpdk:gve_1,ip=10.5.0.1/32,gateway=10.5.0.2");
  EXPECT_TRUE(Reaches(near, far_));
  EXPECT_TRUE(Reaches(far_, near));
}

// model_test.sh makes the interfaces, each with an MTU of 4000.
class SharedModel : public Model {
 protected:
  void SetUp() override {
    if (if_nametoindex("used") == 0) GTEST_SKIP() << "needs model_test.sh, in a network namespace";
  }
};

TEST_F(SharedModel, LeavesTheKernelItsTrafficAndItsMtu) {
  if (IsEmulated()) GTEST_SKIP() << "qemu-user does not pass on a look-up of a neighbour";
  Station near("dpdk:mlx5_1,arg.interface=used,mtu=1500");
  ASSERT_TRUE(near.status.ok()) << near.status;
  ModelNic& nic = ModelNic::Named("mlx5_1");
  EXPECT_EQ(near.address.ipv4(), 0x0a050001U);
  EXPECT_EQ(nic.mtu, 4000);

  // The kernel would answer the far end's ARP.
  ModelNic::Frame request(net::kMostNeighbourFrameBytes);
  net::WriteNeighbourRequest(request.data(), {.mac = nic.mac}, HostOf("10.5.0.1"),
                             HostOf("10.5.0.2"));
  Locked([&] { nic.Send(request); });
  EXPECT_TRUE(Reaches(near, far_));
  EXPECT_TRUE(Reaches(far_, near));
  const uint64_t before = nic.left_to_kernel;
  far_.Send(Address::FromIpv4(near.address.ipv4(), 53), "for the kernel");
  EXPECT_EQ(nic.left_to_kernel, before + 1);
}

TEST_F(SharedModel, TakesAllOfANicOnlyIfTheKernelHasNoUseForIt) {
  const std::string own = "dpdk:mlx5_1,ip=10.5.0.7/24,arg.interface=";
  EXPECT_TRUE(FailsWith(Station(own + "used").status, "ip address add 10.5.0.7/24 dev used"));
  EXPECT_TRUE(FailsWith(Station(own + "lower").status, "serves upper"));
  Station near(own + "spare");
  EXPECT_TRUE(HasSaid(near, "takes all frames of spare"));
  EXPECT_EQ(ModelNic::Named("mlx5_1").mtu, 4000);
  EXPECT_TRUE(Reaches(far_, near));
}

}  // namespace
}  // namespace skua::test
