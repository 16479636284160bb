// What link/link.h promises, on any driver. See rig.h for how to choose one.

#include "drivers/contract.h"

#include <sys/mman.h>

#include <algorithm>
#include <future>
#include <thread>

#include "emulator.h"

namespace skua::test {
namespace {

using namespace std::chrono_literals;

TEST_P(Contract, StatesSaneProperties) {
  const link::Properties& properties = link_->properties();
  EXPECT_NE(properties.address.ipv4(), 0U);
  EXPECT_EQ(properties.address.port(), 0);
  EXPECT_GE(properties.max_datagram_bytes, link::kMinDatagramBytes);
  EXPECT_GE(properties.burst, 1U);
  EXPECT_LE(properties.burst, link::kMaxBurst);
  EXPECT_GE(properties.receive_capacity_bytes, properties.max_datagram_bytes);
  EXPECT_GT(properties.delay_allowance, 0ns);
}

TEST_P(Contract, BindsEachPortOnceAndOnlyOnItsOwnHost) {
  EXPECT_EQ(home_.ipv4(), link_->properties().address.ipv4());
  EXPECT_NE(home_.port(), 0);
  EXPECT_FALSE(link_->Bind(home_).ok());
  EXPECT_FALSE(link_->Bind(Address::FromIpv4(0, home_.port())).ok());
  EXPECT_TRUE(FailsWith(link_->Bind(Address::FromIpv4(0xcb007163, 0)).status(), "203.0.113.99"));
  const Address second = MustBind(*link_, link_->properties().address);
  EXPECT_NE(second, home_);
  link_->Unbind(second.port());
  EXPECT_EQ(MustBind(*link_, Address::FromIpv4(0, second.port())), second);
  Greet(*link_, second);
}

TEST_P(Contract, CarriesEverySizeHoweverItIsSplit) {
  for (const size_t size :
       std::array<size_t, 12>{0, 1, 2, 17, 18, 19, 64, 255, 257, 1200, largest() - 1, largest()}) {
    for (const size_t tail_bytes : {size_t{0}, size / 2, size}) {
      ASSERT_NO_FATAL_FAILURE(Exchange({NewProbe(size, tail_bytes)}));
    }
  }
}

TEST_P(Contract, KeepsTheFramesOfAMixedBurstApart) {
  const std::array<Address, 2> homes = {home_, MustBind(*link_)};
  Probe to_second = NewProbe(8);
  to_second.to = far(1);
  Exchange({to_second});
  base::Random random(1);
  for (int round = 0; round < 20; ++round) {
    std::vector<Probe> probes;
    while (probes.size() < 24) {
      const size_t size = 8 + random.Below(1100);
      const Address from = homes.at(random.Below(2));
      const Address to = far(random.Below(2));
      for (uint64_t run = 1 + random.Below(5); run > 0; --run) {
        probes.push_back(
            {NewProbe(size).payload, from, to, random.Below(size), random.Chance(0.9)});
      }
    }
    ASSERT_NO_FATAL_FAILURE(Exchange(probes));
  }
}

TEST_P(Contract, LosesNothingWithinItsCapacity) {
  const size_t capacity = std::min<size_t>(link_->properties().receive_capacity_bytes, 1U << 20U);
  for (int round = 0; round < 8; ++round) {
    std::vector<Probe> probes(capacity / link_->properties().max_datagram_bytes);
    std::ranges::generate(probes, [&] { return NewProbe(largest(), largest() - 32); });
    ASSERT_NO_FATAL_FAILURE(Exchange(probes));
  }
}

TEST_P(Contract, OutlastsItsRingsAndPools) {
  for (int round = 0; round < 160; ++round) {
    std::vector<Probe> probes(32);
    std::ranges::generate(probes, [&] { return NewProbe(64); });
    ASSERT_NO_FATAL_FAILURE(Exchange(probes));
  }
}

TEST_P(Contract, KeepsWhatDoesNotFitAShortReceive) {
  for (const size_t limit : {1, 5}) {
    receive_limit_ = limit;
    std::vector<Probe> probes(32);
    std::ranges::generate(probes, [&] { return NewProbe(500); });
    Exchange(probes);
  }
}

TEST_P(Contract, KeepsPayloadsValidUntilTheNextReceive) {
  const Probe probe = NewProbe(1000);
  Send({probe});
  link::Incoming frame{};
  for (const base::Time deadline = rig().Now() + 20s;
       link_->Receive(rig().Now(), {&frame, 1}) == 0 || frame.payload.size() != 1000;
       rig().Wait(-1, 50us)) {
    ASSERT_LT(rig().Now(), deadline);
  }
  for (int i = 0; i < 32; ++i) {
    SendText(*link_, rig().Now(), home_, far(), NewProbe(1000).payload);
    rig().Wait(-1, 50us);
  }
  link_->PrepareSleep(rig().Now());
  link_->Unbind(home_.port());
  EXPECT_EQ(AsText(frame.payload), probe.payload);
}

TEST_P(Contract, DeliversToItsOwnPorts) {
  const Address second = MustBind(*link_);
  const std::string whole = Pattern(1, link_->properties().max_datagram_bytes);
  Send({{whole, home_, second, 100}, {"to itself", home_, home_}});
  ExpectEchoes({{whole, second, home_}, {"to itself", home_, home_}});
}

TEST_P(Contract, SharesAPortWithAFurtherLink) {
  if (IsEmulated()) GTEST_SKIP() << kEmulatorCannotSteer;
  auto opened = rig().OpenNearEnd(sibling_owner_.environment());
  ASSERT_TRUE(opened.ok()) << opened.status();
  sibling_ = *std::move(opened);
  std::shared_ptr<void> common;
  const absl::StatusOr<Address> shared = sibling_->BindShard({}, {{1, 2}, common});
  if (absl::IsUnimplemented(shared.status())) GTEST_SKIP() << shared.status();
  ASSERT_TRUE(shared.ok()) << shared.status();
  const Address wanted = Address().WithPort(shared->port());
  EXPECT_FALSE(link_->Bind(wanted).ok());
  EXPECT_FALSE(sibling_->BindShard(wanted, {{0, 2}, common}).ok());
  ASSERT_EQ(link_->BindShard(wanted, {{0, 2}, common}), shared);
  Greet(*sibling_, *shared);
  Greet(*link_, *shared);
  const auto exchange_some = [&] {
    std::vector<Probe> probes;
    while (probes.size() < 16) probes.emplace_back(NewProbe(100)).from = *shared;
    Exchange(probes);
  };
  exchange_some();

  // The port outlives the link that bound it first. A peer may need a moment to follow.
  sibling_.reset();
  Greet(*link_, *shared);
  exchange_some();
  link_->Unbind(shared->port());
  common.reset();
  EXPECT_TRUE(link_->Bind(wanted).ok());
}

TEST_P(Contract, SharesTheDeviceWithAFurtherLink) {
  auto opened = rig().OpenNearEnd(sibling_owner_.environment());
  ASSERT_TRUE(opened.ok()) << opened.status();
  sibling_ = *std::move(opened);
  EXPECT_FALSE(sibling_->Bind(home_).ok());
  const Address other = MustBind(*sibling_);
  Greet(*sibling_, other);

  Send({{"across", home_, other}});
  ExpectEchoes({{"across", other, home_}});

  std::vector<Datagram> mine;
  std::vector<Datagram> theirs;
  Send({{"mine", home_, far()}});
  ASSERT_TRUE(SendText(*sibling_, rig().Now(), other, far(), "theirs"));
  const auto has = [](const std::vector<Datagram>& all, std::string_view text) {
    return std::ranges::count(all, text, &Datagram::payload) != 0;
  };
  for (const base::Time deadline = rig().Now() + 20s; !has(mine, "mine") || !has(theirs, "theirs");
       rig().Wait(-1, 50us)) {
    ASSERT_LT(rig().Now(), deadline);
    ReceiveInto(mine, *link_, rig().Now());
    ReceiveInto(theirs, *sibling_, rig().Now());
  }
  for (const Datagram& datagram : mine) EXPECT_EQ(datagram.port, home_.port());
  for (const Datagram& datagram : theirs) EXPECT_EQ(datagram.port, other.port());

  sibling_.reset();
  Greet(*link_, home_);
}

TEST_P(Contract, DeliversNothingToAnUnboundPort) {
  const Address gone = MustBind(*link_);
  Greet(*link_, gone);
  Send({{"too late", gone, far()}});
  link_->Unbind(gone.port());
  Send({{"to nobody", home_, gone}});
  for (int i = 0; i < 3; ++i) Exchange({NewProbe(64)});
}

TEST_P(Contract, RunsOutOfBuffersAndRecovers) {
  std::vector<link::Buffer> held;
  std::array<link::Buffer, 32> buffers;
  while (const size_t count = link_->Allocate(buffers)) {
    held.insert(held.end(), buffers.begin(), buffers.begin() + count);
    ASSERT_LT(held.size(), 1U << 18U) << "the pool has no limit";
  }
  ASSERT_GE(held.size(), link_->properties().burst);
  std::ranges::sort(held, {}, &link::Buffer::data);
  const size_t capacity = link_->properties().max_datagram_bytes;
  for (size_t i = 0; i < held.size(); ++i) {
    held[i].data[0] = held[i].data[capacity - 1] = std::byte{1};
    EXPECT_TRUE(i == 0 || held[i - 1].data + capacity <= held[i].data) << "buffers overlap";
  }
  for (const link::Buffer& buffer : held) link_->Free({&buffer, 1});
  Exchange({NewProbe(64)});
}

TEST_P(Contract, LetsGoOfHeldTails) {
  constexpr size_t kBytes = size_t{2} << 20U;
  void* mapped = mmap(nullptr, kBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  const base::MutableBytes memory(static_cast<std::byte*>(mapped), kBytes);
  const base::Bytes part = memory.subspan(100, 50000);
  for (const base::Bytes range : {base::Bytes(memory), part, part}) {
    ASSERT_TRUE(link_->RegisterMemory(range).ok());
  }
  link_->DeregisterMemory(part);
  link_->DeregisterMemory(part);

  uint32_t holds = 0;
  const auto send_held = [&](const Probe& probe) {
    const base::MutableBytes tail = memory.subspan(4000, probe.payload.size() - 20);
    link::Outgoing frame{{}, probe.to, 20, home_.port(), true, false, tail, &holds};
    ASSERT_TRUE(PollUntil([&] { return link_->Allocate({&frame.buffer, 1}) == 1; }));
    base::Copy(frame.buffer.data, AsBytes(probe.payload).data(), 20);
    base::Copy(tail.data(), AsBytes(probe.payload).data() + 20, tail.size());
    link_->Send(rig().Now(), {&frame, 1});
  };
  for (int round = 0; round < 10; ++round) {
    const Probe probe = NewProbe(largest());
    send_held(probe);
    ASSERT_TRUE(PollUntil([&] { return holds == 0; })) << "an idle link still holds a tail";
    std::ranges::fill(memory.first(16384), std::byte{0});
    ExpectEchoes({probe});
  }
  link_->DeregisterMemory(memory);

  ASSERT_TRUE(link_->RegisterMemory(memory).ok());
  send_held(NewProbe(largest()));
  link_.reset();
  EXPECT_EQ(holds, 0U);
  munmap(mapped, kBytes);
}

TEST_P(Contract, SendsFromMemoryThatAnotherThreadPinnedMeanwhile) {
  constexpr size_t kBytes = size_t{2} << 20U;
  void* mapped = mmap(nullptr, kBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  const base::MutableBytes memory(static_cast<std::byte*>(mapped), kBytes);
  auto pinning = std::async(std::launch::async, [&] { return link_->PinMemory(memory); });
  Exchange({NewProbe(64)});
  std::shared_ptr<void> pin = pinning.get();
  ASSERT_TRUE(link_->RegisterMemory(memory).ok());

  uint32_t holds = 0;
  for (int round = 0; round < 2; ++round) {
    const Probe probe = NewProbe(largest());
    const base::MutableBytes tail = memory.first(probe.payload.size() - 20);
    link::Outgoing frame{{}, probe.to, 20, home_.port(), true, false, tail, &holds};
    ASSERT_TRUE(PollUntil([&] { return link_->Allocate({&frame.buffer, 1}) == 1; }));
    base::Copy(frame.buffer.data, AsBytes(probe.payload).data(), 20);
    base::Copy(tail.data(), AsBytes(probe.payload).data() + 20, tail.size());
    link_->Send(rig().Now(), {&frame, 1});
    ASSERT_TRUE(PollUntil([&] { return holds == 0; }));
    ExpectEchoes({probe});
    pin.reset();  // The registration alone must keep the memory usable.
  }
  link_->DeregisterMemory(memory);
  munmap(mapped, kBytes);
}

TEST_P(Contract, NeverSleepsThroughAnArrival) {
  const int descriptor = link_->PrepareSleep(rig().Now()).descriptor;
  for (int round = 0; round < 12; ++round) {
    // Some arrive before the link is armed and some after, some from afar and some from itself.
    Probe probe = NewProbe(64);
    if (round % 3 == 2) probe.to = home_;
    Send({probe});
    for (int i = 0; i < round % 2 * 10; ++i) rig().Wait(-1, 200us);
    const base::Time deadline = rig().Now() + 20s;
    do {
      const link::Sleep sleep = link_->PrepareSleep(rig().Now());
      ASSERT_EQ(sleep.descriptor, descriptor);
      const base::Time until = rig().Now() + std::min<base::Duration>(sleep.at_most, 20s);
      while (!rig().Wait(descriptor, std::max(until - rig().Now(), 0ns)) && rig().Now() < until) {
      }
      ASSERT_LT(rig().Now(), deadline) << "round " << round;
      ReceiveInto(arrived_, *link_, rig().Now());
    } while (std::ranges::count(arrived_, probe.payload, &Datagram::payload) == 0);
    ExpectEchoes({probe});
  }
}

TEST_P(Contract, LetsItsOwnerSleepWhenIdle) {
  EXPECT_TRUE(PollUntil([&] {
    const link::Sleep sleep = link_->PrepareSleep(rig().Now());
    return sleep.at_most > 0ns && !rig().Wait(sleep.descriptor, 0ns);
  }));
}

TEST_P(Contract, MovesBetweenThreads) {
  for (int i = 0; i < 3; ++i) std::thread([&] { Exchange({NewProbe(64)}); }).join();
  Exchange({NewProbe(64)});
}

TEST_P(Contract, IsReachedAgainAfterReopeningOnTheSamePort) {
  link_.reset();
  auto opened = rig().OpenNearEnd(owner_.environment());
  ASSERT_TRUE(opened.ok()) << opened.status();
  link_ = *std::move(opened);
  ASSERT_EQ(MustBind(*link_, home_), home_);
  Greet(*link_, home_);
  Exchange({NewProbe(largest())});
}

}  // namespace
}  // namespace skua::test
