// The memif wire, and the sharing of a port between links. The contract suite covers the rest.

#include <algorithm>
#include <atomic>
#include <filesystem>
#include <optional>

#include "drivers/dpdk/station.h"

namespace skua::test {
namespace {

using base::Count;

TEST(Memif, BothSidesAreLocalhostWhicheverComesFirst) {
  for (const bool server_first : {true, false}) {
    const std::string wire = FreshWire();
    Station early(wire + (server_first ? ",side=1" : ",side=2"), 7000);
    ASSERT_TRUE(early.status.ok()) << early.status;
    early.Poll();
    Station late(wire + (server_first ? ",side=2" : ",side=1"));
    EXPECT_EQ(early.address, Localhost(7000));
    EXPECT_TRUE(Reaches(late, early));
    EXPECT_TRUE(Reaches(early, late));
    EXPECT_TRUE(FailsWith(late.link->Bind(Localhost(7000)).status(), "the other process"));
    early.link->Unbind(7000);
    EXPECT_TRUE(late.link->Bind(Localhost(7000)).ok());
  }
}

TEST(Memif, SaysWhatIsWrongWithADevice) {
  const std::string wire = FreshWire();
  const Station first(wire + ",side=1");
  const Station second(wire + ",side=2");
  EXPECT_TRUE(FailsWith(Station(wire).status, "only two processes"));
  EXPECT_TRUE(FailsWith(Station("memif:a/b").status, "letters, digits"));
  EXPECT_TRUE(FailsWith(Station("memif:" + std::string(100, 'x')).status, "characters"));
  EXPECT_TRUE(FailsWith(Station(wire + ",side=3").status, "from 1 to 2"));
  EXPECT_TRUE(FailsWith(Station(wire + ",mtu=1500").status, "unknown option"));
  EXPECT_TRUE(FailsWith(Station(wire + ",dir=/no/such").status, "/no/such"));
}

TEST(Memif, LeavesNothingInItsFolder) {
  std::string folder = testing::TempDir() + "skua-memif-XXXXXX";
  ASSERT_NE(mkdtemp(folder.data()), nullptr);
  {
    Station one("memif:wire,side=1,dir=" + std::filesystem::relative(folder).string());
    Station two("memif:wire,side=2,dir=" + folder);
    EXPECT_TRUE(Reaches(one, two));
  }
  EXPECT_TRUE(std::filesystem::is_empty(folder));
  std::filesystem::remove_all(folder);
}

TEST(Memif, CountsWhatItCannotSend) {
  Station alone(FreshWire());
  alone.Send(Address::FromIpv4(0xc0000201, 1), "to another host");
  EXPECT_EQ(alone.count(Count::kDropNoRoute), 1U);
  alone.Send(Localhost(1), "to the absent side");
  ReceiveInto(alone.arrived, *alone.link, RealTime() + std::chrono::seconds(2));
  EXPECT_GE(alone.count(Count::kDropLinkDown), 1U);
  EXPECT_TRUE(Reaches(alone, alone));
}

TEST(Memif, PushesBackAndLosesNothingWhileTheReceiverIsAway) {
  const std::string wire = FreshWire();
  Station sender(wire + ",side=1");
  Station receiver(wire + ",side=2");
  ASSERT_TRUE(Reaches(sender, receiver));
  const base::Time frozen = RealTime();
  size_t sent = 0;
  while (SendText(*sender.link, frozen, sender.address, receiver.address, Pattern(sent, 700))) {
    ASSERT_LT(++sent, 5000U);
  }
  ASSERT_TRUE(Eventually([&] {
    ReceiveInto(sender.arrived, *sender.link, frozen);
    receiver.Poll();
    return receiver.arrived.size() == sent;
  }));
  for (size_t i = 0; i < sent; ++i) ASSERT_EQ(receiver.arrived[i].payload, Pattern(i, 700));
}

TEST(Memif, DeliversWhatWasSentJustBeforeThePeerLeft) {
  constexpr size_t kFrames = 200;
  for (const bool server_leaves : {true, false}) {
    const std::string wire = FreshWire();
    Station receiver(wire + (server_leaves ? ",side=2" : ",side=1"));
    {
      Station sender(wire + (server_leaves ? ",side=1" : ",side=2"));
      ASSERT_TRUE(Reaches(sender, receiver));
      for (size_t i = 0; i < kFrames; ++i) {
        ASSERT_TRUE(sender.Send(receiver.address, Pattern(i, 700)));
      }
    }
    ASSERT_TRUE(Eventually([&] { return !receiver.link->HasCarrier(); }));
    ASSERT_TRUE(Eventually([&] {
      receiver.Poll();
      return receiver.arrived.size() == kFrames;
    }));
    for (size_t i = 0; i < kFrames; ++i) ASSERT_EQ(receiver.arrived[i].payload, Pattern(i, 700));
  }
}

TEST(Memif, SleepsOnItsDescriptorAloneAcrossARestartOfThePeer) {
  for (const bool server_sleeps : {true, false}) {
    const std::string wire = FreshWire();
    Station sleeper(wire + (server_sleeps ? ",side=1" : ",side=2"));
    for (int life = 0; life < 2; ++life) {
      Station waker(wire + (server_sleeps ? ",side=2" : ",side=1"));
      ASSERT_TRUE(Reaches(waker, sleeper));
      link::Sleep sleep;
      ASSERT_TRUE(Eventually([&] {
        waker.Poll();
        sleeper.Poll();
        sleep = sleeper.link->PrepareSleep(RealTime());
        return sleep.at_most == base::Duration::max() && !BecomesReadable(sleep.descriptor, 0);
      }));
      waker.Send(sleeper.address, "wake up");
      EXPECT_TRUE(BecomesReadable(sleep.descriptor, 20'000));
      EXPECT_EQ(sleeper.Poll(), 1U);
    }
  }
}

TEST(SharedPort, AWorkerThatIsNotPolledHoldsUpNoOther) {
  const std::string wire = FreshWire();
  Station far(wire + ",side=1");
  Station busy(wire + ",side=2");
  Station absent(wire + ",side=2");
  ASSERT_TRUE(Reaches(far, busy));
  for (int i = 0; i < 400; ++i) {
    ASSERT_TRUE(far.Send(absent.address, Pattern(i, 8000)));
    ASSERT_TRUE(Reaches(far, busy));
  }
  const uint64_t kept = busy.count(Count::kLinkHandedOver);
  EXPECT_GT(kept, 200U);
  EXPECT_EQ(kept + busy.count(Count::kDropLinkOverrun), 400U);
  while (absent.Poll() > 0) {
  }
  ASSERT_EQ(absent.arrived.size(), kept);
  for (size_t i = 0; i < kept; ++i) ASSERT_EQ(absent.arrived[i].payload, Pattern(i, 8000));
}

TEST(SharedPort, AHandOverWakesTheSleeper) {
  const std::string wire = FreshWire();
  Station sender(wire);
  Station sleeper(wire);
  sleeper.Poll();
  const int descriptor = sleeper.link->PrepareSleep(RealTime()).descriptor;
  EXPECT_FALSE(BecomesReadable(descriptor, 0));
  sender.Send(sleeper.address, "wake up");
  EXPECT_TRUE(BecomesReadable(descriptor, 0));
  EXPECT_EQ(sleeper.Poll(), 1U);
  EXPECT_FALSE(BecomesReadable(descriptor, 0));
}

// Sends numbered datagrams to a reflector, and expects exactly those back, in order.
bool EchoesInOrder(Station& station, Address reflector, int rounds) {
  for (int round = 0; round < rounds; ++round) {
    const auto text = [&](size_t i) { return Pattern(station.address.key() + round + i, 300); };
    station.arrived.clear();
    for (size_t i = 0; i < 16; ++i) station.Send(reflector, text(i));
    if (!Eventually([&] { return station.Poll() > 0 && station.arrived.size() >= 16; }))
      return false;
    for (size_t i = 0; i < station.arrived.size(); ++i) {
      if (station.arrived[i].payload != text(i)) return false;
    }
  }
  return true;
}

TEST(SharedPort, WorkersComeAndGoWhileAnotherPolls) {
  const std::string wire = FreshWire();
  Station far(wire + ",side=1");
  Station steady(wire + ",side=2");
  ASSERT_TRUE(Reaches(steady, far));
  Reflector reflector(std::move(far.link));
  ASSERT_TRUE(reflector.Bind().ok());
  std::atomic<bool> visiting = true;
  const std::jthread reflecting([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      if (!reflector.Poll(RealTime())) std::this_thread::yield();
    }
  });
  const std::jthread visitors([&] {
    for (int i = 0; i < 30; ++i) {
      Station visitor(wire + ",side=2");
      EXPECT_TRUE(EchoesInOrder(visitor, reflector.addresses()[0], 3));
    }
    visiting = false;
  });
  while (visiting) ASSERT_TRUE(EchoesInOrder(steady, reflector.addresses()[0], 1));
}

}  // namespace
}  // namespace skua::test
