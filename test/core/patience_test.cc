// Telling a late answer from a lost one. Time is virtual, so the figures are the same everywhere.

#include "core/lab.h"
#include "wire/packet.h"

namespace skua::test {
namespace {

constexpr size_t kCrowd = 1000;

std::vector<Node*> AddPeersOf(Lab& lab, Node& hub, size_t count) {
  std::vector<Node*> peers;
  while (peers.size() < count) {
    peers.push_back(&lab.Add());
    EXPECT_TRUE(lab.Exchange(hub, *peers.back()));
  }
  return peers;
}

// Calls `send` 40,000 times a second, on a host that stops for up to 4 ms about a tenth of the
// time. Returns the share of packets that were resent.
double ResentOnABusyHost(Lab& lab, size_t messages, const std::function<void(size_t)>& send) {
  const uint64_t sent = lab.Total(Count::kPacketsSent);
  const uint64_t resent = lab.Total(Count::kPacketsResent);
  base::Time stalled_until;
  lab.network().SetFilter([&](const sim::Frame&) {
    return sim::Verdict{.delay = std::max(stalled_until, lab.now()) - lab.now()};
  });
  for (size_t i = 0; i < messages; ++i) {
    if (lab.now() > stalled_until && lab.random().Below(800) == 0) {
      stalled_until = lab.now() + lab.random().Below(4000) * 1us;
    }
    send(i);
    lab.RunFor(25us);
  }
  EXPECT_TRUE(lab.AwaitAll());
  lab.network().SetFilter(nullptr);
  return static_cast<double>(lab.Total(Count::kPacketsResent) - resent) /
         static_cast<double>(lab.Total(Count::kPacketsSent) - sent);
}

// How long a message takes whose first `losses` transmissions are dropped.
base::Duration TimeToRepair(Lab& lab, Node& from, Node& to, int losses = 1) {
  lab.network().SetFilter([&](const sim::Frame& frame) {
    const bool is_ours =
        frame.source == from.address() && frame.destination == to.address() &&
        base::Load<wire::Header>(frame.payload.data()).type() == wire::PacketType::kData;
    return sim::Verdict{.copies = is_ours && losses-- > 0 ? 0U : 1U};
  });
  const base::Time start = lab.now();
  EXPECT_TRUE(lab.Exchange(from, to));
  lab.network().SetFilter(nullptr);
  return lab.now() - start;
}

void SendDuringStall(Lab& lab, Node& from, Node& to, base::Duration stall) {
  Transfer& received = lab.Receive(to, 64);
  to.Freeze(true);
  Transfer& sent = lab.Send(from, to, 64);
  lab.RunFor(stall);
  to.Freeze(false);
  EXPECT_EQ(lab.Await(sent), Error::kNone);
  EXPECT_EQ(lab.Await(received), Error::kNone);
}

// The round trip is 15 µs with the ack's hold, and a probe follows after about two.
constexpr base::Duration kPromptRepair = 80us;

TEST(Patience, OneWorkerWithAThousandPeersResendsLittleFromTheStart) {
  Lab lab;
  lab.set_checks_invariants(false);
  Node& hub = lab.Add();
  const std::vector<Node*> peers = AddPeersOf(lab, hub, kCrowd);
  const auto send = [&](size_t i) {
    lab.Receive(*peers[i % kCrowd], 64);
    lab.Send(hub, *peers[i % kCrowd], 64);
  };
  EXPECT_LT(ResentOnABusyHost(lab, 20'000, send), 0.005);
}

// These cannot learn from each other, so each pays for its first stall.
TEST(Patience, AThousandWorkersResendLittleOnceEachHasSeenAStall) {
  Lab lab;
  lab.set_checks_invariants(false);
  Node& hub = lab.Add();
  const std::vector<Node*> peers = AddPeersOf(lab, hub, kCrowd);
  const auto send = [&](size_t) {
    lab.Receive(hub, 64);
    lab.Send(*peers[lab.random().Below(kCrowd)], hub, 64);
  };
  ResentOnABusyHost(lab, 60'000, send);
  EXPECT_LT(ResentOnABusyHost(lab, 20'000, send), 0.01);
}

TEST(Patience, ANewPeersLossesAreRepairedAtOnce) {
  Lab lab;
  Node& sender = lab.Add();
  const std::vector<Node*> peers = AddPeersOf(lab, sender, 2);
  EXPECT_LT(TimeToRepair(lab, sender, *peers[0]), kPromptRepair);
  EXPECT_LT(TimeToRepair(lab, sender, *peers[1], 3), 3 * kPromptRepair);
}

TEST(Patience, AStallDoesNotSlowTheRepairsOfAPairThatLosesPackets) {
  Lab lab;
  Node& sender = lab.Add();
  Node& receiver = *AddPeersOf(lab, sender, 1)[0];
  TimeToRepair(lab, sender, receiver);
  TimeToRepair(lab, sender, receiver);
  SendDuringStall(lab, sender, receiver, 2ms);
  for (int i = 0; i < 100; ++i) ASSERT_TRUE(lab.Exchange(sender, receiver));
  EXPECT_LT(TimeToRepair(lab, sender, receiver), kPromptRepair);
}

TEST(Patience, AStallIsForgottenByAPairThatSendsMuch) {
  Lab lab;
  Node& sender = lab.Add();
  Node& receiver = *AddPeersOf(lab, sender, 1)[0];
  SendDuringStall(lab, sender, receiver, 2ms);
  for (int i = 0; i < 5000; ++i) ASSERT_TRUE(lab.Exchange(sender, receiver));
  EXPECT_LT(TimeToRepair(lab, sender, receiver), kPromptRepair);
}

TEST(Patience, SlowAndDeadPeersDoNotSlowTheRepairsOfOthers) {
  Lab lab;
  Node& hub = lab.Add();
  const std::vector<Node*> peers = AddPeersOf(lab, hub, 5);
  peers[0]->Kill();
  Transfer& doomed = lab.Send(hub, *peers[0], 64);
  for (int i = 0; i < 30; ++i) SendDuringStall(lab, hub, *peers[1 + i % 3], i * 5ms);
  EXPECT_LT(TimeToRepair(lab, hub, *peers[4]), kPromptRepair);
  EXPECT_EQ(lab.Await(doomed), Error::kPeerTimeout);
}

}  // namespace
}  // namespace skua::test
