// Someone with no key, who sees every packet and can send any, from any address.

#include <deque>
#include <numeric>

#include "cluster/puppet.h"
#include "core/lab.h"

namespace skua::test {
namespace {

using wire::PacketType;

struct Captured {
  wire::Header header() const { return base::Load<wire::Header>(bytes.data()); }

  Address source;
  Address destination;
  Content bytes;
};

// Anyone can make a checksum.
Captured Repaired(Captured datagram) {
  if (datagram.bytes.size() >= wire::kHeaderBytes &&
      !wire::IsSealed(wire::HeaderView(datagram.bytes.data()))) {
    wire::Seal(datagram.header(), datagram.bytes);
  }
  return datagram;
}

Captured Forged(const wire::Header& header, Address source, Address destination,
                base::Bytes body = {}) {
  Content bytes(wire::kHeaderBytes);
  bytes.insert(bytes.end(), body.begin(), body.end());
  wire::Seal(header, bytes);
  return {source, destination, bytes};
}

constexpr Address kOutside = Address::FromIpv4(0x0b000001, 9);

class Stranger : public testing::Test {
 protected:
  Stranger() {
    lab_.network().SetFilter([this](const sim::Frame& frame) {
      if (!is_forging_) {
        held_.push_back(
            {frame.source, frame.destination, {frame.payload.begin(), frame.payload.end()}});
      }
      return sim::Verdict{.copies = holds_ ? 0U : 1U};
    });
  }

  Node& Add() { return lab_.Add({.keys = {TestKey(1), TestKey(2)}}); }
  Address Inside(Address address) const {
    return address == kOutside ? client_.address() : address;
  }
  Node& At(Address address) {
    return *std::ranges::find(lab_.nodes(), Inside(address), &Node::address);
  }

  void Inject(const Captured& datagram) {
    lab_.network().Inject(datagram.source, Inside(datagram.destination), datagram.bytes);
  }

  static uint64_t Drops(const Node& node) {
    return std::accumulate(base::CountTable().begin(), base::CountTable().end(), uint64_t{0},
                           [&](uint64_t sum, const base::CountInfo& info) {
                             return sum +
                                    (info.name.starts_with("drop_") ? node.count(info.count) : 0);
                           });
  }

  static auto StateOf(Node& node) {
    std::vector<uint64_t> state = {node.peer_events().size(), node.completions().size()};
    for (const Count count : {Count::kPacketsReceived, Count::kKeyAgreements, Count::kKeyChanges,
                              Count::kPathChallenges, Count::kAcksSent}) {
      state.push_back(node.count(count));
    }
    for (const message::PeerStatus& peer : node.peers()) {
      state.insert(state.end(), {peer.remote.key(), peer.in_flight_bytes, peer.frame_bytes,
                                 static_cast<uint64_t>(peer.connected)});
    }
    return std::pair(state, node.usage());
  }

  // No time passes, so that nothing else can happen. Answers go nowhere.
  testing::AssertionResult IsDropped(const Captured& datagram, bool counted = true) {
    Node& node = At(datagram.destination);
    if (!node.alive()) return testing::AssertionSuccess();
    node.engine().Poll(lab_.now());
    const auto state = StateOf(node);
    const uint64_t drops = Drops(node);
    is_forging_ = true;
    Inject(datagram);
    lab_.network().AdvanceTo(lab_.now());
    node.engine().Poll(lab_.now());
    is_forging_ = false;
    if (StateOf(node) != state) return testing::AssertionFailure() << "it had an effect";
    if (counted && Drops(node) != drops + 1)
      return testing::AssertionFailure() << "not counted once";
    return testing::AssertionSuccess();
  }

  void TryEveryForgeryOf(const Captured& real) {
    const bool is_sealed = wire::IsSealed(wire::HeaderView(real.bytes.data()));
    for (size_t bit = is_sealed ? 0 : 32; bit < 8 * real.bytes.size(); ++bit) {
      Captured forged = real;
      forged.bytes[bit / 8] ^= std::byte{1} << bit % 8;
      ASSERT_TRUE(IsDropped(Repaired(forged))) << "bit " << bit;
    }
    for (size_t size = 1; size < real.bytes.size() + 20; ++size) {
      Captured forged = real;
      forged.bytes.resize(size);
      ASSERT_TRUE(size == real.bytes.size() || IsDropped(Repaired(forged))) << "size " << size;
    }
    ASSERT_TRUE(IsDropped({real.destination, real.source, real.bytes})) << "reflected";
    for (const Captured& other : delivered_) {
      if (other.header().connection == real.header().connection) continue;
      Captured forged = {other.source, other.destination, real.bytes};
      base::Store(&forged.bytes[offsetof(wire::Header, connection)], other.header().connection);
      ASSERT_TRUE(IsDropped(Repaired(forged))) << "moved to another connection";
      forged = real;
      forged.bytes.resize(wire::kHeaderBytes);
      forged.bytes.insert(forged.bytes.end(), other.bytes.begin() + wire::kHeaderBytes,
                          other.bytes.end());
      ASSERT_TRUE(forged.bytes == real.bytes || IsDropped(Repaired(forged))) << "another's body";
    }
  }

  // Each packet is forged in every way before it arrives, and replayed afterwards.
  void RunUnderForgery() {
    holds_ = true;
    for (lab_.RunFor(10us); !held_.empty() && !HasFatalFailure(); lab_.RunFor(10us)) {
      Captured real = held_.front();
      if (has_moved_ && real.source == client_.address()) real.source = kOutside;
      held_.pop_front();
      const PacketType type = real.header().type();
      SCOPED_TRACE(static_cast<int>(type));
      // A hint can be forged, and only draws an inquiry.
      const bool is_hint = type == PacketType::kReset && !real.header().Has(wire::kSigned);
      if (!is_hint && types_[static_cast<size_t>(type)]++ < 3) TryEveryForgeryOf(real);
      Inject(real);
      lab_.RunFor(1us);
      // A hello is answered as often as it comes, and nothing is kept.
      ASSERT_TRUE(IsDropped(real, /*counted=*/type != PacketType::kHello)) << "replayed";
      delivered_.push_back(real);
    }
  }

  Captured Last(PacketType type, const Node& from) const {
    return *std::find_if(held_.rbegin(), held_.rend(), [&](const Captured& each) {
      return each.header().type() == type && each.source == from.address();
    });
  }

  Lab lab_;
  Node& server_ = Add();
  Node& client_ = Add();
  std::deque<Captured> held_;
  std::vector<Captured> delivered_;
  std::array<size_t, 16> types_{};
  bool holds_ = false;
  bool has_moved_ = false;  // The client's packets come from kOutside.
  bool is_forging_ = false;
};

TEST_F(Stranger, EveryForgeryOfEveryPacketIsACountedDropWithNoEffect) {
  Node& other = Add();
  lab_.network().conditions() = {.hop_datagram_bytes = wire::kLeastFrameBytes, .icmp = true};
  ASSERT_TRUE(lab_.Exchange(other, server_, 1000));
  lab_.RunFor(10ms);
  delivered_.assign(held_.begin(), held_.begin() + 8);
  held_.clear();

  const Transfer& received = lab_.Receive(server_, 100);
  const Transfer& sent = lab_.Send(client_, server_, 100);
  ASSERT_NO_FATAL_FAILURE(RunUnderForgery());
  EXPECT_TRUE(Delivered(sent, received));

  client_.SetKeys({TestKey(2), TestKey(1)});
  ASSERT_NO_FATAL_FAILURE(RunUnderForgery());
  EXPECT_EQ(server_.endpoint().KeyOf(client_.address()), IdOfTestKey(2));

  const Transfer& put_together = lab_.Receive(server_, 600);
  const Transfer& split = lab_.Send(other, server_, 600);
  ASSERT_NO_FATAL_FAILURE(RunUnderForgery());
  EXPECT_TRUE(Delivered(split, put_together));

  Node& full = lab_.Add({.settings = {.idle_timeout = 1ms, .max_peers = 1}, .keys = {TestKey(1)}});
  lab_.Write(other, full, {}, 1);
  ASSERT_NO_FATAL_FAILURE(RunUnderForgery());
  const Transfer& refused = lab_.Send(server_, full, 8);
  ASSERT_NO_FATAL_FAILURE(RunUnderForgery());
  EXPECT_EQ(refused.error(), Error::kTooManyPeers);
  ASSERT_TRUE(lab_.RunUntil([&] { return !held_.empty(); }));
  ASSERT_NO_FATAL_FAILURE(RunUnderForgery());
  EXPECT_EQ(full.count(Count::kPeersParted), 1U);

  has_moved_ = true;
  client_.engine().RunAsPoll(lab_.now(),
                             [&] { client_.endpoint().Ping(server_.address(), lab_.now()); });
  lab_.Write(client_, server_, {}, 1);
  ASSERT_NO_FATAL_FAILURE(RunUnderForgery());
  EXPECT_EQ(server_.count(Count::kMigrations), 1U);

  other.Close();
  ASSERT_NO_FATAL_FAILURE(RunUnderForgery());
  EXPECT_EQ(server_.peer_events().back().cause, Error::kPeerClosed);

  server_.Kill();
  server_.Start();
  const Transfer& too_late = lab_.Send(client_, server_, 8);
  ASSERT_NO_FATAL_FAILURE(RunUnderForgery());
  EXPECT_EQ(too_late.error(), Error::kPeerReset);
  for (const Captured& old : delivered_) EXPECT_TRUE(IsDropped(old, /*counted=*/false));

  for (size_t type = 0; type < types_.size(); ++type) EXPECT_NE(types_[type], 0U) << type;
}

TEST_F(Stranger, PacketsWithOnlyAChecksumDoNothing) {
  lab_.Connect(client_, server_);
  holds_ = true;
  wire::Header header = Last(PacketType::kData, client_).header();
  ++header.number;
  for (uint8_t type = 0; type < 16; ++type) {
    header.version_and_type = wire::VersionAndType(static_cast<PacketType>(type));
    for (const size_t size : {0, 4, 64, 200}) {
      EXPECT_TRUE(IsDropped(Forged(header, client_.address(), server_.address(), Content(size))));
    }
  }
}

TEST_F(Stranger, CannotEndAConnectionEvenWithHelpFromAnotherPortThatHasTheKey) {
  Node& other = Add();
  lab_.Connect(client_, server_);
  server_.Freeze(true);
  const Transfer& sent = lab_.Send(client_, server_, 8);
  for (size_t round = 0; round < 20; ++round) {
    lab_.RunFor(100ms);
    Inject(Forged({.version_and_type = wire::VersionAndType(PacketType::kReset),
                   .connection = Last(PacketType::kData, client_).header().connection},
                  server_.address(), client_.address()));
    lab_.RunFor(10us);
    Captured inquiry = held_.back();
    ASSERT_TRUE(inquiry.header().Has(wire::kSigned));
    inquiry.destination = other.address();
    Inject(inquiry);
  }
  server_.Freeze(false);
  const Transfer& received = lab_.Receive(server_, 8);
  ASSERT_TRUE(lab_.AwaitAll());
  EXPECT_TRUE(Delivered(sent, received));
  EXPECT_EQ(lab_.Total(Count::kResetsSent), 0U);
}

TEST_F(Stranger, CannotEndAConnectionByPassingOnAnothersHandshakeFromItsAddress) {
  Node& other = Add();
  lab_.Connect(client_, server_);
  lab_.network().SetFilter([&](const sim::Frame& frame) {
    if (frame.destination == client_.address()) {
      lab_.network().Inject(frame.source, other.address(), frame.payload);
    }
    return sim::Verdict{.source = frame.source == other.address() ? client_.address() : Address()};
  });
  const Transfer& passed_on = lab_.Send(other, server_, 8);
  ASSERT_TRUE(lab_.RunUntil([&] { return passed_on.ended; }, 75s));
  EXPECT_EQ(passed_on.error(), Error::kPeerTimeout);
  EXPECT_TRUE(lab_.Exchange(client_, server_));
  EXPECT_EQ(server_.peer_events().size(), 1U);
}

TEST_F(Stranger, ARefusalThatIsQuickerThanThePeerStopsNothing) {
  lab_.network().conditions().delay = 50ms;
  lab_.network().SetFilter([this](const sim::Frame& frame) {
    const PacketType type = base::Load<wire::Header>(frame.payload.data()).type();
    if (type != PacketType::kHello && type != PacketType::kConfirm) return sim::Verdict();
    const auto offer = base::Load<wire::Offer>(&frame.payload[wire::kHeaderBytes]);
    for (uint32_t why = 0; why < 10; ++why) {
      Inject(Forged(wire::RefusalOf(offer, static_cast<wire::Refusal>(why)), frame.destination,
                    frame.source, base::BytesOf(offer)));
    }
    return sim::Verdict();
  });
  EXPECT_TRUE(lab_.Exchange(client_, server_));
  lab_.RunFor(1s);
  EXPECT_TRUE(lab_.Exchange(client_, server_));
  EXPECT_EQ(lab_.Total(Count::kPeersFailed), 0U);
}

TEST_F(Stranger, AMirrorIsNoPeer) {
  lab_.network().SetFilter([](const sim::Frame& frame) {
    return sim::Verdict{.source = frame.destination, .destination = frame.source};
  });
  EXPECT_EQ(lab_.Await(lab_.Send(client_, server_, 8)), Error::kPeerTimeout);
  EXPECT_EQ(client_.count(Count::kPeersUp), 0U);
}

TEST_F(Stranger, ACopyFromAnotherAddressMovesNoConnection) {
  lab_.Connect(client_, server_);
  lab_.network().SetFilter([&](const sim::Frame& frame) {
    if (frame.source == client_.address()) {
      lab_.network().Inject(kOutside, frame.destination, frame.payload);
    }
    return sim::Verdict();
  });
  EXPECT_TRUE(lab_.Exchange(client_, server_, 100 * kKiB));
  EXPECT_NE(server_.count(Count::kPathChallenges), 0U);
  EXPECT_EQ(server_.count(Count::kMigrations), 0U);
}

TEST_F(Stranger, AFloodOfHellosGetsFewAnswersFewLinesInTheLogAndNoState) {
  lab_.Connect(client_, server_);
  const Captured hello = Last(PacketType::kHello, client_);
  Captured wrong_key = hello;
  wrong_key.bytes[wrong_key.bytes.size() - sizeof(wire::Signature)] ^= std::byte{1};
  wrong_key = Repaired(wrong_key);
  is_forging_ = true;
  const uint64_t frames = server_.count(Count::kLinkFramesSent);
  const uint64_t bytes = server_.count(Count::kLinkBytesSent);
  for (uint32_t i = 0; i < 40'000; ++i) {
    const Captured& copy = i % 2 == 0 ? hello : wrong_key;
    lab_.network().Inject(Address::FromIpv4(0x0b000000 + i, 9), server_.address(), copy.bytes);
    if (i % 10 == 0) lab_.RunFor(1us);
  }
  const uint64_t answers = server_.count(Count::kLinkFramesSent) - frames;
  EXPECT_LE(answers, 2 * (4096U + 200));
  EXPECT_LE(server_.count(Count::kLinkBytesSent) - bytes, answers * hello.bytes.size());
  EXPECT_EQ(server_.log().size(), 8U);
  EXPECT_EQ(server_.usage().peers, 1U);
  EXPECT_EQ(server_.count(Count::kKeyAgreements), 1U);
  EXPECT_TRUE(lab_.Exchange(client_, server_));
}

}  // namespace
}  // namespace skua::test
