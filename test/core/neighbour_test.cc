// Peers on one host: who gets rings, what they carry, and neighbours that die, stop or scribble.

#include <algorithm>
#include <array>
#include <atomic>
#include <vector>

#include "absl/strings/match.h"
#include "core/lab.h"
#include "wire/ring.h"

namespace skua::test {
namespace {

NodeOptions OnHost(uint64_t machine = 1) { return {.machine = machine}; }

bool AllLocal(const Node& node) {
  return !node.peers().empty() && std::ranges::all_of(node.peers(), &message::PeerStatus::local);
}

bool Logged(const Node& node, const char* text) {
  return std::ranges::any_of(
      node.log(), [&](const std::string& line) { return absl::StrContains(line, text); });
}

bool HasUsedWideArea(base::Bytes memory) {
  const auto is_used = [&](size_t side) {
    return base::Load<uint64_t>(&memory[wire::kWideArea.Start(side)]) != 0;
  };
  return is_used(0) || is_used(1);
}

class LocalPeers : public testing::Test {
 protected:
  base::MutableBytes memory() { return lab_.machine(1).Memories().front(); }

  Lab lab_;
  Node& a_ = lab_.Add(OnHost());
  Node& b_ = lab_.Add(OnHost());
};

TEST_F(LocalPeers, NeedTheNetworkOnlyToMeet) {
  lab_.Connect(a_, b_);
  EXPECT_TRUE(AllLocal(a_) && AllLocal(b_));
  lab_.network().Block(a_.address(), b_.address());
  const uint64_t frames = lab_.Total(Count::kLinkFramesSent);
  for (size_t size = 0; size < 8 * kMiB; size = 2 * size + 1) {
    EXPECT_TRUE(lab_.Exchange(a_, b_, size)) << size;
    EXPECT_TRUE(lab_.Exchange(b_, a_, size)) << size;
  }
  EXPECT_EQ(lab_.Total(Count::kLinkFramesSent), frames);
}

TEST_F(LocalPeers, CarryEverySizeRoundEveryCornerOfTheRing) {
  for (size_t size = 0; size < 20'000; size += size < 2600 ? 1 : 61) {
    ASSERT_TRUE(lab_.Exchange(a_, b_, size)) << size;
  }
}

// Some of these bodies end a byte or two into a stamp of an earlier lap.
TEST(Ring, ShowsNoFrameBeforeItIsWritten) {
  struct alignas(wire::kRingLineBytes) Memory {
    std::array<std::byte, wire::kNarrowArea.Start(1)> bytes{};
  };
  const auto memory = std::make_unique<Memory>();
  base::Random random(1);
  const uint64_t first_stamp = random.Below(UINT64_MAX);
  packet::RingWriter writer(memory->bytes.data(), 0, first_stamp);
  packet::RingReader reader(memory->bytes.data(), 0, first_stamp);
  std::array<std::byte, 200> body{};
  for (int i = 0; i < 100'000; ++i) {
    const size_t bytes = 1 + random.Below(body.size());
    body[bytes - 1] = static_cast<std::byte>(random.Below(256));
    ASSERT_FALSE(reader.HasFrame()) << i;
    writer.Write({.body = {body.data(), bytes}}, {});
    ASSERT_TRUE(reader.HasFrame());
    reader.Pass(bytes, 0);
  }
}

TEST_F(LocalPeers, MeetOnceWhenBothCall) {
  const Transfer& at_a = lab_.Receive(a_, 8);
  const Transfer& at_b = lab_.Receive(b_, 8);
  const Transfer& from_a = lab_.Send(a_, b_, 8);
  const Transfer& from_b = lab_.Send(b_, a_, 8);
  ASSERT_TRUE(lab_.AwaitAll());
  EXPECT_TRUE(Delivered(from_a, at_b));
  EXPECT_TRUE(Delivered(from_b, at_a));
  EXPECT_TRUE(AllLocal(a_) && AllLocal(b_));
  EXPECT_EQ(lab_.machine(1).Memories().size(), 1U);
}

TEST_F(LocalPeers, IncludeTheEndpointItself) {
  EXPECT_TRUE(lab_.Exchange(a_, a_, 100));
  EXPECT_TRUE(lab_.Exchange(a_, a_, kMiB));
  EXPECT_EQ(a_.count(Count::kLinkFramesSent), 0U);
}

TEST_F(LocalPeers, ShareOneMatchingOrderWithRemotePeers) {
  Node& far = lab_.Add(OnHost(2));
  std::vector<const Transfer*> sends;
  for (Node* from : {&a_, &far, &a_, &far}) {
    sends.push_back(&lab_.Send(*from, b_, 100, {.tag = 1}));
    ASSERT_EQ(lab_.Await(*sends.back()), Error::kNone);
  }
  for (const Transfer* sent : sends) {
    const Transfer& received = lab_.Receive(b_, 100, {.tag = 1});
    ASSERT_EQ(lab_.Await(received), Error::kNone);
    EXPECT_TRUE(Delivered(*sent, received));
  }
  EXPECT_EQ(far.count(Count::kLocalPeersUp), 0U);
}

TEST_F(LocalPeers, LeaveOthersToTheNetwork) {
  NodeOptions old = OnHost();
  old.features = 0;
  for (const NodeOptions& options : {OnHost(2), NodeOptions(), old}) {
    lab_.Connect(a_, lab_.Add(options));
    lab_.Connect(lab_.Add(options), b_);
  }
  EXPECT_EQ(lab_.Total(Count::kLocalPeersUp), 0U);
  EXPECT_TRUE(lab_.machine(1).Memories().empty());
}

TEST_F(LocalPeers, UseTheNetworkIfEitherCannotHaveALine) {
  for (const link::Attempt attempt : {link::Attempt::kRefused, link::Attempt::kLater}) {
    Node& short_of_lines = lab_.Add(OnHost());
    short_of_lines.local_rules().lines = attempt;
    lab_.Connect(a_, short_of_lines);
    lab_.Connect(short_of_lines, b_);
  }
  EXPECT_EQ(lab_.Total(Count::kLocalPeersUp), 0U);
  EXPECT_EQ(lab_.Total(Count::kPeersFailed), 0U);
}

TEST_F(LocalPeers, WaitOutAShortageOfLines) {
  a_.local_rules().lines = b_.local_rules().lines = link::Attempt::kLater;
  const Transfer& sent = lab_.Send(a_, b_, 8);
  for (Node* node : {&a_, &b_}) {
    lab_.RunFor(100ms);
    node->local_rules().lines = link::Attempt::kDone;
  }
  const Transfer& received = lab_.Receive(b_, 8);
  ASSERT_TRUE(lab_.AwaitAll());
  EXPECT_TRUE(Delivered(sent, received));
  EXPECT_TRUE(AllLocal(a_));
}

TEST(KeyedLocalPeers, GetRingsOnlyWithTheSameKey) {
  Lab lab;
  lab.UseKeys({TestKey(1)});
  lab.UseMachine(1);
  Node& a = lab.Add();
  Node& b = lab.Add();
  Node& stranger = lab.Add({.keys = {TestKey(2)}});
  EXPECT_EQ(lab.Await(lab.Send(stranger, a, 8)), Error::kUnauthenticated);
  EXPECT_TRUE(lab.machine(1).Memories().empty());

  lab.Connect(a, b);
  EXPECT_TRUE(AllLocal(a) && AllLocal(b));
  const Transfer& waiting = lab.Send(a, b, kMiB);
  lab.RunFor(1ms);
  lab.network().Block(a.address(), b.address());
  b.SetKeys({TestKey(3)});
  EXPECT_EQ(lab.Await(waiting), Error::kUnauthenticated);
  EXPECT_TRUE(Logged(a, "the peer has removed the key"));
}

TEST_F(LocalPeers, ReadLongPayloadsFromWhereTheyLie) {
  EXPECT_TRUE(lab_.Exchange(a_, b_, 3 * kMiB));
  EXPECT_EQ(b_.count(Count::kLocalBytesRead), 3 * kMiB);

  Window& window = lab_.Register(b_, kMiB);
  const Transfer& write = lab_.Write(a_, b_, window.at(0), kMiB, {.segments = 3});
  ASSERT_EQ(lab_.Await(write), Error::kNone);
  EXPECT_EQ(window.memory, write.content);
  const Transfer& read = lab_.Read(a_, b_, window.at(0), kMiB, {.segments = 5});
  ASSERT_EQ(lab_.Await(read), Error::kNone);
  EXPECT_EQ(read.content, write.content);
  EXPECT_EQ(a_.count(Count::kLocalBytesRead), kMiB);
}

TEST_F(LocalPeers, LendEagerMessagesWhichStillNeedNoReceive) {
  constexpr size_t kBytes = 30'000;
  lab_.Connect(a_, b_);
  size_t reads = 0;
  b_.local_rules().before_read = [&] {
    b_.local_rules().reads = ++reads == 3 ? link::Attempt::kLater : link::Attempt::kDone;
  };
  std::vector<const Transfer*> sends;
  for (size_t i = 0; i < 10; ++i) sends.push_back(&lab_.Send(a_, b_, i % 2 == 0 ? kBytes : 8));
  ASSERT_TRUE(lab_.AwaitAll());
  EXPECT_EQ(b_.count(Count::kLocalBytesRead), 4 * kBytes);

  // One that its sender gives up is delivered all the same, from a copy.
  message::CompletionTarget target = {.queue = &a_.completions()};
  b_.Freeze(true);
  const Transfer& given_up = lab_.Send(a_, b_, kBytes, {.target = &target});
  a_.engine().Release(target);
  EXPECT_EQ(lab_.Await(given_up), Error::kCanceled);
  b_.Freeze(false);
  sends.push_back(&given_up);
  for (const Transfer* sent : sends) {
    const Transfer& received = lab_.Receive(b_, kBytes);
    ASSERT_EQ(lab_.Await(received), Error::kNone);
    EXPECT_EQ(received.content, sent->content);
  }
  b_.local_rules() = {};
}

TEST_F(LocalPeers, LendTheSegmentThatHasThePayload) {
  lab_.Connect(a_, b_);
  Content decoy(20'000);
  Content payload = MakeContent(20'000, 7);
  const std::array<iovec, 2> segments = {{{decoy.data(), 0}, {payload.data(), payload.size()}}};
  message::CompletionTarget unheard;
  ASSERT_EQ(a_.Submit(a_.endpoint().Send(
                {.peer = b_.address(), .buffers = segments, .target = &unheard})),
            Error::kNone);
  const Transfer& received = lab_.Receive(b_, payload.size());
  ASSERT_EQ(lab_.Await(received), Error::kNone);
  EXPECT_EQ(received.content, payload);
  EXPECT_TRUE(lab_.RunUntil([&] { return unheard.open == 0; }));
}

TEST_F(LocalPeers, ForgetALoanWhoseMessageOutlivesTheConnection) {
  NodeOptions small = OnHost();
  small.settings.unexpected_messages = 1;
  small.settings.peer_timeout = 100ms;
  Node& full = lab_.Add(small);
  lab_.Connect(a_, full);
  // These stay queued at the sender, from the one that is refused on.
  for (int i = 0; i < 200; ++i) lab_.Send(a_, full, 20'000);
  lab_.RunFor(1ms);
  a_.Freeze(true);
  EXPECT_EQ(lab_.Await(lab_.Send(full, a_, 8)), Error::kPeerTimeout);
  full.Kill();
  a_.Freeze(false);
  lab_.Receive(a_, 8);
  ASSERT_TRUE(lab_.AwaitAll());
  EXPECT_EQ(a_.count(Count::kPeersFailed), 2U);
}

TEST_F(LocalPeers, DeliverAllThatALastRunHadSentBeforeTheNextConnects) {
  EXPECT_TRUE(lab_.Exchange(a_, b_, 10'000));
  lab_.RunFor(1ms);
  b_.Freeze(true);
  constexpr size_t kMessages = 250;
  for (size_t i = 0; i < kMessages; ++i) {
    lab_.Send(a_, b_, 8);
    lab_.RunFor(30us);
  }
  a_.Kill();
  a_.Start();
  lab_.Send(a_, b_, 8);
  b_.PollEvery(50us);
  b_.Freeze(false);
  for (size_t i = 0; i <= kMessages; ++i)
    ASSERT_EQ(lab_.Await(lab_.Receive(b_, 8)), Error::kNone) << i;
}

TEST_F(LocalPeers, HearOfACloseThatRanOutOfTimeAsOfAnyOther) {
  lab_.Connect(a_, b_);
  b_.Freeze(true);
  lab_.Send(a_, b_, 8);
  a_.Close();
  ASSERT_TRUE(lab_.RunUntil([&] { return !a_.alive(); }));
  b_.Freeze(false);
  EXPECT_EQ(lab_.Await(lab_.Receive(b_, 8)), Error::kNone);
  lab_.RunFor(1ms);
  EXPECT_EQ(b_.peer_events().back().cause, Error::kPeerClosed);
}

TEST_F(LocalPeers, CopyWhatTheyMayNotRead) {
  size_t reads = 0;
  b_.local_rules() = {.reads = link::Attempt::kRefused, .before_read = [&] { ++reads; }};
  for (int i = 0; i < 3; ++i) EXPECT_TRUE(lab_.Exchange(a_, b_, 5 * kMiB));
  EXPECT_EQ(reads, 1U);
  EXPECT_EQ(b_.count(Count::kLocalBytesRead), 0U);
}

TEST_F(LocalPeers, CopyTheRestOfAPayloadThatIsUnreadableInPart) {
  size_t reads = 0;
  b_.local_rules().before_read = [&] {
    b_.local_rules().reads = ++reads == 2 ? link::Attempt::kLater : link::Attempt::kDone;
  };
  EXPECT_TRUE(lab_.Exchange(a_, b_, 6 * kMiB));
  const uint64_t read = b_.count(Count::kLocalBytesRead);
  EXPECT_TRUE(read > 0 && read < 6 * kMiB) << read;
  EXPECT_TRUE(lab_.Exchange(a_, b_, kMiB));
  EXPECT_EQ(b_.count(Count::kLocalBytesRead), read + kMiB);
}

TEST_F(LocalPeers, NeverReadABufferThatHasBeenTakenBack) {
  lab_.Connect(a_, b_);
  Window& window = lab_.Register(b_, kMiB);
  const Content before = window.memory;
  message::CompletionTarget target = {.queue = &a_.completions()};
  const Transfer& write = lab_.Write(a_, b_, window.at(0), kMiB, {.target = &target});
  const Transfer& other = lab_.Send(a_, b_, kMiB);
  const Transfer& received = lab_.Receive(b_, kMiB);
  // The grants have left, and the loans wait in the ring.
  ASSERT_TRUE(lab_.RunUntil([&] { return b_.usage().inbound == 2; }));
  b_.Freeze(true);
  lab_.RunFor(1ms);
  a_.engine().Release(target);
  EXPECT_EQ(lab_.Await(write), Error::kCanceled);

  b_.Freeze(false);
  ASSERT_TRUE(lab_.AwaitAll());
  EXPECT_EQ(window.memory, before);
  EXPECT_TRUE(Delivered(other, received));
}

TEST_F(LocalPeers, DoNotDeliverWhatWasTakenBackWhileItWasRead) {
  lab_.Connect(a_, b_);
  message::CompletionTarget target = {.queue = &a_.completions()};
  b_.local_rules().before_read = [&] { a_.engine().Release(target); };
  const Transfer& sent = lab_.Send(a_, b_, kMiB, {.target = &target});
  EXPECT_EQ(lab_.Await(lab_.Receive(b_, kMiB)), Error::kAborted);
  EXPECT_EQ(lab_.Await(sent), Error::kCanceled);
  b_.local_rules() = {};
}

TEST_F(LocalPeers, HearOfADeathAtOnce) {
  lab_.Connect(a_, b_);
  b_.Freeze(true);
  std::vector<const Transfer*> sends(500);
  for (const Transfer*& sent : sends) sent = &lab_.Send(a_, b_, 4000);
  lab_.RunFor(1ms);
  b_.Kill();
  lab_.RunFor(1ms);
  for (const Transfer* sent : sends) ASSERT_TRUE(sent->ended && sent->error() == Error::kPeerReset);
  EXPECT_EQ(a_.peer_events().back().cause, Error::kPeerReset);
  EXPECT_TRUE(Logged(a_, "has gone without closing"));
  EXPECT_TRUE(lab_.machine(1).Memories().empty());

  b_.Start();
  b_.Freeze(false);
  EXPECT_TRUE(lab_.Exchange(a_, b_));
  EXPECT_TRUE(AllLocal(a_));
}

TEST_F(LocalPeers, DeliverWhatADeadOneHadSent) {
  lab_.Connect(a_, b_);
  b_.Freeze(true);
  const Transfer& sent = lab_.Send(a_, b_, 100);
  a_.Kill();
  b_.Freeze(false);
  const Transfer& received = lab_.Receive(b_, 100);
  ASSERT_EQ(lab_.Await(received), Error::kNone);
  EXPECT_EQ(received.content, sent.content);
}

TEST_F(LocalPeers, CloseWithoutWaitingForAStoppedOne) {
  lab_.Connect(a_, b_);
  b_.Freeze(true);
  a_.Close();
  EXPECT_TRUE(lab_.RunUntil([&] { return !a_.alive(); }, 10us));
  b_.Freeze(false);
  lab_.RunFor(1ms);
  EXPECT_EQ(b_.peer_events().back().cause, Error::kPeerClosed);
}

TEST_F(LocalPeers, AreNotHeldUpByStoppedOnes) {
  lab_.Connect(a_, b_);
  std::vector<const Transfer*> stuck;
  for (int i = 0; i < 60; ++i) {
    Node& stopped = lab_.Add(OnHost());
    lab_.Connect(a_, stopped);
    // It has a grant that it never uses, and a full ring that it never reads.
    lab_.Send(stopped, a_, kMiB, {.tag = 5});
    stopped.Freeze(true);
    stuck.push_back(&lab_.Receive(a_, kMiB, {.tag = 5}));
    for (int j = 0; j < 12; ++j) stuck.push_back(&lab_.Send(a_, stopped, 10'000));
  }
  const base::Time start = lab_.now();
  EXPECT_TRUE(lab_.Exchange(b_, a_, 4 * kMiB));
  EXPECT_TRUE(lab_.Exchange(a_, b_, 10'000));
  EXPECT_LT(lab_.now() - start, 100ms);
  for (const Transfer* transfer : stuck) EXPECT_EQ(lab_.Await(*transfer), Error::kPeerTimeout);
  for (Node& node : lab_.nodes()) node.Kill();
}

TEST_F(LocalPeers, AreHeardWhenTheirBellHasBeenMuffled) {
  lab_.Connect(a_, b_);
  for (wire::RingControl& control : *reinterpret_cast<wire::RingControls*>(memory().data())) {
    control.bell = 0;
  }
  const Transfer& sent = lab_.Send(a_, b_, 8);
  EXPECT_EQ(lab_.Await(sent), Error::kNone);
  EXPECT_EQ(lab_.Await(lab_.Receive(b_, 8)), Error::kNone);
}

TEST_F(LocalPeers, GiveWideAreasBackAndPartWhenIdle) {
  EXPECT_TRUE(lab_.Exchange(a_, b_, 64));
  EXPECT_FALSE(HasUsedWideArea(memory()));
  for (int round = 0; round < 2; ++round) {
    EXPECT_TRUE(lab_.Exchange(a_, b_, 10'000));
    EXPECT_TRUE(HasUsedWideArea(memory()));
    lab_.RunFor(5s);
    EXPECT_FALSE(HasUsedWideArea(memory()));
  }
  lab_.RunFor(2 * Settings().idle_timeout);
  EXPECT_TRUE(lab_.machine(1).Memories().empty());
  EXPECT_EQ(lab_.Total(Count::kPeersFailed), 0U);
  EXPECT_TRUE(lab_.Exchange(b_, a_));
}

TEST_F(LocalPeers, StayWhenAMessageCrossesARequestToPart) {
  NodeOptions hasty = OnHost();
  hasty.settings.idle_timeout = 2s;
  Node& c = lab_.Add(hasty);
  lab_.Connect(c, b_);
  b_.Freeze(true);
  lab_.RunFor(2500ms);
  const Transfer& queued = lab_.Send(c, b_, 8);
  const Transfer& crossing = lab_.Send(b_, c, 8);
  lab_.RunFor(10us);
  b_.Freeze(false);
  const Transfer& at_b = lab_.Receive(b_, 8);
  const Transfer& at_c = lab_.Receive(c, 8);
  ASSERT_TRUE(lab_.AwaitAll());
  EXPECT_TRUE(Delivered(queued, at_b));
  EXPECT_TRUE(Delivered(crossing, at_c));
  EXPECT_EQ(c.count(Count::kPeersUp), 1U);
}

TEST_F(LocalPeers, ByTheThousandShareAFewWideAreas) {
  lab_.set_checks_invariants(false);
  std::vector<std::pair<const Transfer*, const Transfer*>> pairs;
  for (int i = 0; i < 1000; ++i) lab_.Send(a_, lab_.Add(OnHost()), 0);
  ASSERT_TRUE(lab_.AwaitAll());
  for (size_t i = 2; i < lab_.nodes().size(); ++i) {
    Node& node = lab_.nodes()[i];
    lab_.Receive(node, 0);
    pairs.emplace_back(&lab_.Send(a_, node, 9000), &lab_.Receive(node, 9000));
  }
  ASSERT_TRUE(lab_.AwaitAll());
  for (const auto& [sent, received] : pairs) ASSERT_TRUE(Delivered(*sent, *received));
  EXPECT_EQ(a_.count(Count::kLocalPeersUp), 1000U);
  EXPECT_LE(std::ranges::count_if(lab_.machine(1).Memories(), HasUsedWideArea), 6);
}

// No byte of the shared memory is trusted. Each run spoils a few while the rings are in use.
TEST(JunkInARing, IsNeverDeliveredAndEndsOnlyItsConnection) {
  uint64_t drops = 0;
  for (uint64_t seed = 1; seed <= 300 && !testing::Test::HasFailure(); ++seed) {
    Lab lab(seed);
    lab.UseMachine(1);
    Node& victim = lab.Add();
    Node& scribbler = lab.Add();
    Node& bystander = lab.Add();
    lab.Connect(scribbler, victim);
    lab.Connect(bystander, victim);
    const base::MutableBytes memory = lab.machine(1).Memories().front();
    victim.Freeze(true);
    std::vector<const Transfer*> sends;
    for (uint64_t tag = 0; tag < 6; ++tag) {
      const size_t size = lab.random().Next() % (seed % 2 == 0 ? 300 : 3000);
      sends.push_back(&lab.Send(scribbler, victim, size, {.tag = tag}));
    }
    const size_t start = seed % 4 == 1 ? wire::kWideArea.offset : 0;
    for (uint64_t i = 0; i <= seed % 3; ++i) {
      memory[start + lab.random().Next() % 2000] ^= std::byte(1 + lab.random().Next() % 255);
    }
    victim.Freeze(false);
    EXPECT_TRUE(lab.Exchange(bystander, victim));
    ASSERT_TRUE(lab.AwaitAll());

    for (uint64_t tag = 0; tag < sends.size(); ++tag) {
      Transfer* stored = lab.Claim(victim, {.tag = tag});
      EXPECT_TRUE(stored != nullptr || !sends[tag]->ok());
      if (stored == nullptr) continue;
      lab.TakeClaimed(victim, *stored, 3000);
      ASSERT_EQ(lab.Await(*stored), Error::kNone);
      EXPECT_EQ(stored->content, sends[tag]->content);
    }
    EXPECT_EQ(bystander.count(Count::kPeersFailed), 0U);
    drops += lab.Total(Count::kDropBadRing);
  }
  EXPECT_GT(drops, 100U);
}

}  // namespace
}  // namespace skua::test
