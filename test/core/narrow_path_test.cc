// Paths whose MTU is small, or shrinks under a transfer.

#include <string>
#include <vector>

#include "cluster/puppet.h"
#include "core/lab.h"
#include "wire/piece.h"

namespace skua::test {
namespace {

NodeOptions Jumbo(uint32_t features = wire::kOfferedFeatures) {
  return {.link = {.max_datagram_bytes = 8972}, .features = features};
}

TEST(NarrowPath, TransfersGoOnThroughEveryShrinkAndFramesGrowBack) {
  for (const bool icmp : {false, true}) {
    for (const double loss : {0.0, 0.03}) {
      SCOPED_TRACE(testing::Message() << "ICMP " << icmp << ", loss " << loss);
      Lab lab(1, {.loss = loss, .icmp = icmp});
      Node& one = lab.Add(Jumbo());
      Node& other = lab.Add(Jumbo());
      for (const size_t hop : {8972, 1472, 1252, 1172, 548}) {
        std::vector<std::pair<const Transfer*, const Transfer*>> pairs;
        for (const size_t size : {2 * kMiB, size_t{1000}, 20 * kKiB, size_t{8}}) {
          pairs.emplace_back(&lab.Send(one, other, size), &lab.Receive(other, size));
          pairs.emplace_back(&lab.Send(other, one, size), &lab.Receive(one, size));
        }
        lab.RunFor(30us);
        lab.network().conditions().hop_datagram_bytes = hop;
        const base::Time start = lab.now();
        ASSERT_TRUE(lab.AwaitAll());
        EXPECT_LT(lab.now() - start, loss == 0 ? 200ms : 2s);
        for (const auto& [sent, received] : pairs) EXPECT_TRUE(Delivered(*sent, *received));
        EXPECT_LE(one.peers().at(0).path_bytes, hop);
        if (loss == 0) {
          EXPECT_EQ(one.peers().at(0).path_bytes, hop);
        }
      }
      lab.network().conditions() = {};
      lab.RunFor(11s);
      EXPECT_TRUE(lab.Exchange(one, other, kMiB));
      EXPECT_EQ(one.peers().at(0).path_bytes, 8972U);
      EXPECT_EQ(lab.Total(Count::kPeersFailed), 0U);
    }
  }
}

TEST(NarrowPath, IsFoundWhileSmallPacketsKeepArriving) {
  Lab lab(1, {.hop_datagram_bytes = 600});
  Node& sender = lab.Add();
  Node& receiver = lab.Add();
  const Transfer& sent = lab.Send(sender, receiver, 1000);
  const Transfer& received = lab.Receive(receiver, 1000);
  const Window& window = lab.Register(receiver, 8);
  for (size_t i = 0; i < 2000 && !sent.ended; ++i) {
    lab.Write(sender, receiver, window.at(0), 8, {.priority = Priority::kHigh});
    lab.RunFor(100us);
  }
  EXPECT_TRUE(Delivered(sent, received));
  EXPECT_TRUE(lab.AwaitAll());
}

TEST(NarrowPath, CarriesLongAcksOfAPeerThatSendsNothingElse) {
  Lab lab(1, {.delay = 1ms});
  Node& sender = lab.Add({.link = {.receive_capacity_bytes = 8 * kMiB}});
  Node& receiver = lab.Add({.link = {.receive_capacity_bytes = 8 * kMiB}});
  ASSERT_TRUE(lab.Exchange(sender, receiver, 16 * kMiB));
  size_t sent = 0;
  lab.network().SetFilter([&](const sim::Frame& frame) -> sim::Verdict {
    if (frame.source == sender.address())
      return {.copies = ++sent < 1000 && sent % 2 == 0 ? 0U : 1U};
    EXPECT_LE(frame.payload.size(), wire::kLeastFrameBytes);
    return {};
  });
  EXPECT_TRUE(lab.Exchange(sender, receiver, 4 * kMiB));
  EXPECT_GT(receiver.count(Count::kPacketsSplit), 0U);
  lab.network().SetFilter(nullptr);
}

TEST(NarrowPath, IsNotSuspectedOfASlowPeerOrALossyPath) {
  Lab lab;
  Node& sender = lab.Add(Jumbo());
  Node& receiver = lab.Add(Jumbo());
  ASSERT_TRUE(lab.Exchange(sender, receiver, kMiB));
  receiver.PollEvery(300ms);
  EXPECT_TRUE(lab.Exchange(sender, receiver, 256 * kKiB));
  receiver.PollEvery({});
  lab.network().conditions().loss = 0.1;
  EXPECT_TRUE(lab.Exchange(sender, receiver, 16 * kMiB));
  EXPECT_EQ(sender.count(Count::kMtuShrinks), 0U);
}

TEST(NarrowPath, AThousandSendersShrinkAtOnce) {
  Lab lab;
  Node& receiver = lab.Add(Jumbo());
  for (size_t i = 0; i < 1000; ++i)
    ASSERT_TRUE(lab.Exchange(lab.Add(Jumbo()), receiver, 20 * kKiB));
  lab.network().conditions() = {.jitter = 20us, .hop_datagram_bytes = 548};
  std::vector<std::pair<const Transfer*, const Transfer*>> pairs;
  for (Node& sender : lab.nodes()) {
    pairs.emplace_back(&lab.Send(sender, receiver, 20 * kKiB),
                       &lab.Receive(receiver, 20 * kKiB, {.source = sender.address()}));
  }
  ASSERT_TRUE(lab.AwaitAll());
  for (const auto& [sent, received] : pairs) EXPECT_TRUE(Delivered(*sent, *received));
}

TEST(NarrowPath, WhatCannotBeCarriedFailsWithItsSize) {
  struct Case {
    uint32_t features;
    size_t hop;
    bool icmp;
    const char* words;
  };
  for (const Case& each : {
           Case{0, 1172, true, "packets over 1172 bytes do not arrive at 10.0.0.2"},
           Case{0, 1172, false, "packets of 1200 bytes do not arrive at 10.0.0.2"},
           Case{wire::kOfferedFeatures, 300, true, "packets over 300 bytes do not arrive"},
           Case{wire::kOfferedFeatures, 300, false, "below the 576 bytes"},
       }) {
    Lab lab(1, {.hop_datagram_bytes = each.hop, .icmp = each.icmp});
    Node& sender = lab.Add();
    Node& receiver = lab.Add({.features = each.features});
    EXPECT_EQ(lab.Await(lab.Send(sender, receiver, 5000)), Error::kPathMtu) << each.words;
    const std::string text = sender.engine().Explain(receiver.address(), Error::kPathMtu);
    EXPECT_NE(text.find(each.words), std::string::npos) << text;
    EXPECT_NE(text.find("MTU"), std::string::npos) << text;
  }
}

TEST(Pieces, ThatNeverMakeAPacketAreBoundedAndForgotten) {
  Lab lab;
  Node& node = lab.Add(Jumbo());
  Puppet puppet(lab, node);
  puppet.terms().initiator.features = wire::kOfferedFeatures;
  ASSERT_TRUE(puppet.Connect());
  const wire::Piece piece = wire::Piece::First(8972, 548);
  wire::Header header = puppet.HeaderFor(wire::PacketType::kPiece);
  header.ack = piece.AsAck();
  for (uint32_t i = 0; i < 4000; ++i) {
    header.number = wire::PacketNumber(i);
    puppet.Send(header, Content(piece.bytes()));
  }
  EXPECT_GT(node.count(Count::kDropPiece), 2000U);
  puppet.Send(header, Content(piece.bytes() + 1));
  header.ack = wire::Piece::First(9000, 548).AsAck();
  puppet.Send(header, Content(wire::Piece::Of(header).bytes()));
  EXPECT_EQ(node.count(Count::kDropMalformed), 2U);
  lab.RunFor(61s);
  EXPECT_EQ(node.count(Count::kDropPiece), 4000U);
}

}  // namespace
}  // namespace skua::test
