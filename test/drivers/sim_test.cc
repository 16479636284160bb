// The simulator, and the fault driver on top of it.

#include <gtest/gtest.h>

#include <algorithm>
#include <set>

#include "drivers/links.h"
#include "fault/fault_link.h"
#include "sim/network.h"

namespace skua::test {
namespace {

using namespace std::chrono_literals;
using base::Count;

struct SimHost {
  explicit SimHost(sim::Network& network, const sim::LinkOptions& options = {})
      : link(network.OpenLink(owner.environment(), options)), address(MustBind(*link)) {}

  Owner owner;
  std::unique_ptr<sim::SimLink> link;
  Address address;
};

// Runs the network until nothing is under way, and returns what reached `to`.
std::vector<Datagram> Settle(sim::Network& network, SimHost& to) {
  while (network.next_event() != base::kNever) network.AdvanceTo(network.next_event());
  std::vector<Datagram> arrived;
  while (ReceiveInto(arrived, *to.link, network.now()) != 0) {
  }
  return arrived;
}

std::string Joined(const std::vector<Datagram>& datagrams) {
  std::string text;
  for (const Datagram& datagram : datagrams) text += datagram.payload;
  return text;
}

// What became of numbered frames, judged only by what arrived.
struct Damage {
  static constexpr int kFrames = 10000;

  static std::string Frame(int number) {
    const std::string half = std::to_string(100000 + number);
    return half + half;
  }

  explicit Damage(const std::vector<Datagram>& arrived) {
    std::set<std::string> seen;
    for (const Datagram& datagram : arrived) {
      if (datagram.payload.substr(0, 6) != datagram.payload.substr(6)) {
        ++corrupted;
      } else if (const auto [at, fresh] = seen.insert(datagram.payload); !fresh) {
        ++duplicated;
      } else if (std::next(at) != seen.end()) {
        ++overtaken;
      }
    }
  }

  uint64_t corrupted = 0;
  uint64_t duplicated = 0;
  uint64_t overtaken = 0;
};

class Sim : public testing::Test {
 protected:
  void Say(std::string_view text) {
    ASSERT_TRUE(SendText(*a_.link, network_.now(), a_.address, b_.address, text));
  }
  std::string Heard() { return Joined(Settle(network_, b_)); }

  sim::Network network_{1};
  SimHost a_{network_};
  SimHost b_{network_};
};

TEST_F(Sim, AFrameTakesTheDelayAndMakesItsLinkReady) {
  Say("x");
  EXPECT_EQ(network_.next_event(), base::Time(5us));
  network_.AdvanceTo(base::Time(4999ns));
  EXPECT_EQ(network_.PopReady(), nullptr);
  network_.AdvanceTo(base::Time(5us));
  EXPECT_EQ(network_.PopReady(), b_.link.get());
  EXPECT_EQ(network_.PopReady(), nullptr);
  EXPECT_EQ(Heard(), "x");
}

TEST_F(Sim, FaultsStrikeAsOftenAsAsked) {
  network_.conditions() = {.loss = 0.2, .duplication = 0.1, .reordering = 0.1, .corruption = 0.05};
  for (int i = 0; i < Damage::kFrames; ++i) Say(Damage::Frame(i));
  const std::vector<Datagram> arrived = Settle(network_, b_);
  const Damage damage(arrived);
  const sim::Statistics& statistics = network_.statistics();
  EXPECT_EQ(arrived.size(), Damage::kFrames - statistics.lost + statistics.duplicated);
  EXPECT_EQ(damage.corrupted, statistics.corrupted);
  EXPECT_NEAR(statistics.lost, 2000, 150);
  EXPECT_NEAR(damage.duplicated, 760, 100);
  EXPECT_NEAR(damage.corrupted, 400, 80);
  EXPECT_NEAR(damage.overtaken, 800, 120);
}

TEST(SimSeed, ReplaysIdentically) {
  const auto run = [](uint64_t seed) {
    sim::Network network(seed, {.loss = 0.1, .duplication = 0.1, .corruption = 0.1, .jitter = 9us});
    SimHost a(network);
    SimHost b(network);
    for (int i = 0; i < 500; ++i) SendText(*a.link, {}, a.address, b.address, Damage::Frame(i));
    const std::string heard = Joined(Settle(network, b));
    return std::pair(heard, network.statistics().fingerprint);
  };
  EXPECT_EQ(run(7), run(7));
  EXPECT_NE(run(7).first, run(8).first);
  EXPECT_NE(run(7).second, run(8).second);
}

TEST_F(Sim, TheFilterDropsDoublesDelaysAndInjects) {
  network_.SetFilter([&](const sim::Frame& frame) -> sim::Verdict {
    const std::string text = AsText(frame.payload);
    if (text == "d") network_.Inject(frame.source, frame.destination, AsBytes("!"), 1s);
    return {.copies = text == "a" ? 0U : (text == "c" ? 2U : 1U), .delay = text == "b" ? 1ms : 0ms};
  });
  for (const char* text : {"a", "b", "c", "d"}) Say(text);
  EXPECT_EQ(Heard(), "ccdb!");
}

TEST_F(Sim, PartitionsAndSmallHopsSwallowFrames) {
  network_.Block(b_.address, a_.address);
  Say("a");
  network_.Partition(b_.address, a_.address);
  Say("b");
  network_.Heal();
  network_.conditions().hop_datagram_bytes = 2;
  Say("cc");
  Say("ddd");
  EXPECT_EQ(Heard(), "acc");
}

TEST_F(Sim, AReopenedLinkGetsWhatWasStillUnderWay) {
  Say("old");
  b_.link.reset();
  b_.link = network_.OpenLink(b_.owner.environment(), {.host = b_.address.ipv4()});
  MustBind(*b_.link, b_.address);
  EXPECT_EQ(Heard(), "old");
  b_.link->Unbind(b_.address.port());
  Say("lost");
  EXPECT_EQ(Heard(), "");
  EXPECT_EQ(b_.owner.counters[Count::kDropNoPort], 1U);
}

TEST_F(Sim, TheNthAllocationFailsAndTheLinkIsWoken) {
  a_.link->FailAllocations(2);
  std::array<link::Buffer, 3> buffers{};
  EXPECT_EQ(a_.link->Allocate(std::span(buffers).first(1)), 1U);
  EXPECT_EQ(a_.link->Allocate(std::span(buffers).last(2)), 0U);
  EXPECT_EQ(a_.link->Allocate(std::span(buffers).last(2)), 2U);
  EXPECT_EQ(network_.buffers_in_use(), 3U);
  a_.link->Free(buffers);
  EXPECT_EQ(network_.buffers_in_use(), 0U);
  network_.AdvanceTo(network_.next_event());
  EXPECT_EQ(network_.PopReady(), a_.link.get());
}

TEST_F(Sim, ATailChangedWhileHeldIsNoticed) {
  SimHost nic(network_, {.hold_time = 20us});
  std::string memory = "payload";
  ASSERT_TRUE(nic.link->RegisterMemory(AsBytes(memory)).ok());
  uint32_t holds = 0;
  link::Outgoing frame{{}, b_.address, 0, nic.address.port(), true, false, AsBytes(memory), &holds};
  ASSERT_EQ(nic.link->Allocate({&frame.buffer, 1}), 1U);
  nic.link->Send({}, {&frame, 1});
  nic.link->Receive(base::Time(19us), {});
  EXPECT_EQ(holds, 1U);
  memory[0] = '!';
  nic.link->Receive(base::Time(20us), {});
  EXPECT_EQ(holds, 0U);
  EXPECT_EQ(network_.statistics().held_tails_changed, 1U);
}

// Each sender sends whenever it is ready and has a buffer, for a millisecond.
std::vector<Datagram> Flood(sim::Network& network, size_t senders) {
  constexpr sim::LinkOptions kFast{.bits_per_second = 100'000'000'000};
  const std::string payload(1250 - sim::Network::kOverheadBytes, 'x');  // 100 ns on the wire.
  SimHost sink(network, kFast);
  std::vector<std::unique_ptr<SimHost>> hosts;
  while (hosts.size() < senders) hosts.push_back(std::make_unique<SimHost>(network, kFast));
  const auto fill = [&](const sim::SimLink* ready) {
    for (const auto& host : hosts) {
      while ((ready == nullptr || ready == host->link.get()) &&
             SendText(*host->link, network.now(), host->address, sink.address, payload)) {
      }
    }
  };
  for (fill(nullptr); network.next_event() <= base::Time(1ms);) {
    network.AdvanceTo(network.next_event());
    while (const sim::SimLink* ready = network.PopReady()) fill(ready);
  }
  std::vector<Datagram> arrived;
  while (ReceiveInto(arrived, *sink.link, network.now()) != 0) {
  }
  return arrived;
}

TEST(SimRate, OneSenderFillsItsCableAndLosesNothing) {
  sim::Network network(1, {.ecn_threshold_bytes = 10000});
  EXPECT_NEAR(Flood(network, 1).size(), 9950, 2);
  EXPECT_EQ(network.statistics().switch_drops + network.statistics().ecn_marks, 0U);
}

TEST(SimRate, TwoSendersOverflowThePortAndAreMarked) {
  sim::Network network(1, {.ecn_threshold_bytes = 125000});
  const std::vector<Datagram> arrived = Flood(network, 2);
  EXPECT_NEAR(arrived.size(), 9950, 2);
  EXPECT_NEAR(network.statistics().switch_drops, 9975 - 210, 10);
  EXPECT_NEAR(std::ranges::count(arrived, false, &Datagram::congestion_mark), 200, 5);
}

TEST_F(Sim, HoldsAHundredThousandHosts) {
  std::vector<std::unique_ptr<sim::SimLink>> links(100000);
  for (auto& link : links) {
    link = network_.OpenLink(a_.owner.environment());
    SendText(*link, {}, MustBind(*link), b_.address, "x");
  }
  std::set<uint32_t> sources;
  for (const Datagram& datagram : Settle(network_, b_)) sources.insert(datagram.source.ipv4());
  EXPECT_EQ(sources.size(), links.size());
}

class Fault : public Sim {
 protected:
  void Open(std::string_view options) {
    auto spec = link::DeviceSpec::Parse("udp," + std::string(options));
    const auto faults = fault::Faults::Extract(*spec);
    ASSERT_TRUE(faults.ok()) << faults.status();
    EXPECT_EQ(spec->ToString(), "udp");
    link_ = fault::Wrap(network_.OpenLink(owner_.environment()), *faults, owner_.counters);
    from_ = MustBind(*link_);
  }

  // Sends, and then sleeps as the link asks until it holds nothing.
  std::vector<Datagram> Pass(int frames) {
    for (int i = 0; i < frames; ++i) {
      EXPECT_TRUE(SendText(*link_, network_.now(), from_, b_.address, Damage::Frame(i)));
    }
    for (link::Sleep sleep;
         (sleep = link_->PrepareSleep(network_.now())).at_most != base::Duration::max();) {
      link_->Receive(network_.now() + sleep.at_most, {});
    }
    EXPECT_EQ(network_.buffers_in_use(), 0U);
    return Settle(network_, b_);
  }

  Owner owner_;
  std::unique_ptr<link::Link> link_;
  Address from_;
};

TEST_F(Fault, CountersAgreeWithWhatArrives) {
  Open("loss=2%,duplicate=0.03,corrupt=1%,seed=7");
  const std::vector<Datagram> arrived = Pass(Damage::kFrames);
  const base::Counters& counters = owner_.counters;
  EXPECT_EQ(arrived.size(),
            Damage::kFrames - counters[Count::kFaultDropped] + counters[Count::kFaultDuplicated]);
  EXPECT_EQ(Damage(arrived).corrupted, counters[Count::kFaultCorrupted]);
  EXPECT_NEAR(counters[Count::kFaultDropped], 200, 50);
  EXPECT_NEAR(counters[Count::kFaultDuplicated], 294, 60);
  EXPECT_NEAR(counters[Count::kFaultCorrupted], 98, 40);
}

TEST_F(Fault, AReorderedFrameIsOvertakenAndNeverLost) {
  Open("reorder=5%");
  const std::vector<Datagram> arrived = Pass(Damage::kFrames);
  EXPECT_EQ(arrived.size(), Damage::kFrames);
  EXPECT_NEAR(Damage(arrived).overtaken, owner_.counters[Count::kFaultReordered], 2);
  EXPECT_NEAR(owner_.counters[Count::kFaultReordered], 500, 80);
  Open("reorder=100%");
  EXPECT_EQ(Pass(3).size(), 3U);
}

TEST_F(Fault, DelayKeepsOrderAndOutlastsTheInnerPool) {
  Open("delay=1.5ms");
  const std::vector<Datagram> arrived = Pass(5000);
  EXPECT_EQ(network_.now(), base::Time(1505us));
  EXPECT_EQ(arrived.size(), 5000U);
  EXPECT_EQ(Damage(arrived).overtaken, 0U);
  EXPECT_EQ(owner_.counters[Count::kFaultDelayed], 5000U);
}

TEST_F(Fault, TheSeedDecides) {
  const auto run = [&](const char* options) {
    Open(options);
    return Joined(Pass(300));
  };
  EXPECT_EQ(run("loss=9%,corrupt=9%,seed=1"), run("loss=9%,corrupt=9%,seed=1"));
  EXPECT_NE(run("loss=9%,corrupt=9%,seed=1"), run("loss=9%,corrupt=9%,seed=2"));
}

TEST_F(Fault, IsNotInThePathWhenOff) {
  Open("loss=0%,delay=0,seed=3");
  EXPECT_NE(dynamic_cast<sim::SimLink*>(link_.get()), nullptr);
}

}  // namespace
}  // namespace skua::test
