// Datagrams that no sound peer sends: each is dropped and counted, and costs the node little.

#include "cluster/puppet.h"
#include "core/lab.h"

namespace skua::test {
namespace {

using wire::Lane;
using wire::PacketType;
using wire::RecordKind;

class Junk : public testing::Test {
 protected:
  // Whatever happened, an honest peer is still served.
  void TearDown() override { EXPECT_TRUE(lab.Exchange(honest, node, 100 * kKiB)); }

  uint64_t Drops() const {
    uint64_t drops = 0;
    for (const base::CountInfo& info : base::CountTable()) {
      if (info.name.starts_with("drop_")) drops += node.count(info.count);
    }
    return drops;
  }

  static constexpr Settings kCaps = {.unexpected_bytes = 256 * kKiB, .unexpected_messages = 100};

  Lab lab;
  Node& node = lab.Add({.settings = kCaps});
  Node& honest = lab.Add();
  Puppet puppet{lab, node};
};

TEST_F(Junk, RandomBytesAreCountedAndGetNoAnswer) {
  for (size_t size = 0; size <= 1472; ++size) puppet.SendRaw(MakeContent(size, size));
  EXPECT_EQ(node.count(Count::kDropMalformed) + node.count(Count::kDropChecksum), 1473U);
  EXPECT_EQ(puppet.bytes_heard(), 0U);
  EXPECT_EQ(node.usage(), message::Usage());
}

TEST_F(Junk, AStrangerGetsNoMoreBytesThanItSentAndHoldsNoState) {
  for (unsigned first = 0x10; first <= 0x20; ++first) {
    for (const size_t size : {0, 4, 8, 63, 64, 1000}) {
      for (uint8_t flags = 0; flags < 8; ++flags) {
        const size_t sent = puppet.bytes_sent();
        const size_t heard = puppet.bytes_heard();
        const uint64_t drops = Drops();
        auto header = base::Load<wire::Header>(MakeContent(wire::kHeaderBytes, sent).data());
        header.version_and_type = static_cast<uint8_t>(first);
        header.flags = flags;
        puppet.Send(header, MakeContent(size, sent));
        lab.RunFor(20s);
        ASSERT_LE(puppet.bytes_heard() - heard, puppet.bytes_sent() - sent) << first;
        ASSERT_TRUE(Drops() == drops + 1 || header.type() == PacketType::kHello) << first;
        ASSERT_EQ(node.usage(), message::Usage());
      }
    }
  }
  EXPECT_GT(puppet.bytes_heard(), 0U);
}

TEST_F(Junk, ACookieWorksOnlyUnchangedFromItsOwnAddressWhileFresh) {
  ASSERT_TRUE(puppet.Greet());
  const wire::Handshake terms = puppet.terms();
  for (std::byte& byte : std::as_writable_bytes(std::span(&puppet.terms(), 1))) {
    byte ^= std::byte{0x40};
    EXPECT_FALSE(puppet.Confirm());
    puppet.terms() = terms;
  }
  {
    Puppet elsewhere(lab, node, Address::FromIpv4(Puppet::kAddress.ipv4(), 10));
    elsewhere.terms() = terms;
    EXPECT_FALSE(elsewhere.Confirm());
  }
  lab.RunFor(31s);
  puppet.Confirm();
  EXPECT_EQ(node.count(Count::kDropBadCookie), sizeof terms + 2);
  EXPECT_EQ(node.usage().peers, 0U);
}

TEST_F(Junk, AnAckForSomethingNeverSentCompletesNothing) {
  ASSERT_TRUE(puppet.Connect());
  const Transfer& send = lab.Send(node, Puppet::kAddress, 64);
  wire::Header header = puppet.HeaderFor(PacketType::kAck);
  const wire::PacketNumber sent = header.ack;
  for (const uint32_t ahead : {2U, 1000U, 1U << 30U, 1U << 31U}) {
    header.ack = sent + ahead;
    puppet.Send(header, Content(sizeof(wire::AckTotals)));
  }
  header.ack = sent;
  const std::array<wire::AckRange, 2> totals_and_range = {{{}, {.offset = 1, .length = 1}}};
  puppet.Send(header, std::as_bytes(std::span(totals_and_range)));
  EXPECT_EQ(node.count(Count::kDropBadAck), 5U);
  EXPECT_FALSE(send.ended);
  puppet.AcknowledgeAll();
  EXPECT_TRUE(send.ok());
}

TEST_F(Junk, APacketBeyondTheWindowOrAResetForAnotherConnectionChangesNothing) {
  ASSERT_TRUE(puppet.Connect());
  puppet.Send(puppet.HeaderFor(PacketType::kReset));
  puppet.SkipPackets(wire::kWindowPackets);
  puppet.SendRecord(Lane::kRequests, {});
  EXPECT_EQ(node.count(Count::kDropUnknownConnection), 1U);
  EXPECT_EQ(node.count(Count::kDropBeyondWindow), 1U);
  EXPECT_EQ(node.usage(), message::Usage{.peers = 1});
}

TEST_F(Junk, FramesBehindAGapThatNeverClosesStayUnderTheCapAndGoWithThePeer) {
  ASSERT_TRUE(puppet.Connect());
  puppet.SkipRecords(Lane::kRequests, 1);
  for (size_t i = 0; i < 2000; ++i) {
    puppet.SendRecord(Lane::kRequests, {}, Content(1000));
    ASSERT_LE(node.usage().unexpected_bytes, kCaps.unexpected_bytes);
  }
  EXPECT_GT(node.count(Count::kDropReorderFull), 0U);
  EXPECT_TRUE(lab.Exchange(honest, node));
}

TEST_F(Junk, AFurtherStreamNeedsTheFeatureAndCannotEndInTheMiddleOfAMessage) {
  const wire::StreamId stream(1, Priority::kHigh, /*replies=*/false);
  ASSERT_TRUE(puppet.Connect());
  puppet.SendRecord(stream, {});
  EXPECT_EQ(node.usage(), message::Usage());

  Puppet newer(lab, node);
  newer.terms().initiator.features = wire::kStreams;
  ASSERT_TRUE(newer.Connect());
  newer.SendRecord(stream, {.fields = wire::kHasLength, .length = 100}, Content(50));
  EXPECT_EQ(node.usage().streams, 1U);
  newer.SendNotice({.kind = wire::NoticeKind::kStreamEnd, .stream = stream});
  EXPECT_EQ(node.usage(), message::Usage());
  EXPECT_EQ(node.count(Count::kDropBadRecord), 2U);
}

TEST_F(Junk, APeerThatAsksAndNeverAcknowledgesHoldsBoundedState) {
  const Window& window = lab.Register(node, 100 * kKiB);
  node.endpoint().SetHandler(1, [](const ActiveMessage&) {});
  constexpr uint8_t kAsks = wire::kHasLength | wire::kHasHandle;
  constexpr uint8_t kRemote = kAsks | wire::kHasRemote;
  for (const wire::Record& record :
       {wire::Record{.kind = RecordKind::kRead, .fields = kRemote, .length = 1000},
        {.kind = RecordKind::kRead, .fields = kRemote, .length = 100 * kKiB},
        {.kind = RecordKind::kWrite, .fields = kRemote, .length = 100 * kKiB},
        {.kind = RecordKind::kActive,
        .fields = kAsks | wire::kHasSelector,
        .selector = 1,
        .length = kMiB},
        {.kind = RecordKind::kMessage, .fields = kAsks, .length = kMiB}}) {
    Puppet greedy(lab, node);
    ASSERT_TRUE(greedy.Connect());
    wire::Record request = record;
    request.remote = window.at(0);
    for (request.handle = 1; request.handle <= 20'000; ++request.handle) {
      greedy.SendRecord(Lane::kRequests, request);
    }
    const message::Usage usage = node.usage();
    EXPECT_LT(usage.outbound + usage.inbound + usage.notices + usage.unexpected_messages, 10'000U)
        << "kind " << int(record.kind);
    greedy.Send(greedy.HeaderFor(PacketType::kClose));
    EXPECT_EQ(node.usage(), message::Usage());
  }
}

TEST_F(Junk, APeerThatDrawsAnswersWithMessagesAndAcknowledgesNoneIsDropped) {
  std::array<char, 8> never_full{};
  const iovec buffer = {never_full.data(), never_full.size()};
  ASSERT_EQ(node.queue().Post({.buffers = {&buffer, 1}, .quiet = true, .multi_min_bytes = 1}),
            Error::kNone);
  Puppet greedy(lab, node);
  ASSERT_TRUE(greedy.Connect());
  lab.network().SetFilter([](const sim::Frame&) { return sim::Verdict{.copies = 0}; });

  // Each is an empty message, announced, which is answered at once.
  constexpr uint32_t kRecords = 120;
  Content body(wire::kLaneHeaderBytes + kRecords * wire::kRecordHeaderBytes[wire::kHasHandle]);
  for (std::byte* at = &body[wire::kLaneHeaderBytes]; at != body.data() + body.size();) {
    at = wire::EncodeRecord(at, {.handle = 1}, RecordKind::kMessage, wire::kHasHandle, 0);
  }
  for (uint32_t sent = 0; sent < 1'100'000; sent += kRecords) {
    base::Store(&body[1], greedy.terms().initiator.first_number + sent);
    greedy.SendData(body);
  }
  EXPECT_EQ(node.count(Count::kDropBadRecord), 1U);
  EXPECT_EQ(node.usage().notices, 0U);
  node.queue().CancelAll({});
}

TEST_F(Junk, AChunkOutsideItsTransferWritesNothing) {
  constexpr size_t kSize = 1000;
  for (const uint64_t offset : {uint64_t{1}, uint64_t{kSize}, uint64_t{kMaxMessageBytes}}) {
    Puppet liar(lab, node);
    ASSERT_TRUE(liar.Connect());
    const Transfer& received = lab.Receive(node, kSize);
    liar.SendRecord(Lane::kRequests,
                    {.fields = wire::kHasLength | wire::kHasHandle, .length = kSize, .handle = 1});
    ASSERT_FALSE(liar.notices().empty());
    const uint64_t drops = Drops();
    liar.SendChunk(
        {.sink = liar.notices().back().sink, .offset = offset, .payload = Content(kSize)});
    EXPECT_GT(Drops(), drops);
    EXPECT_TRUE(received.buffer.IsBlank());
    EXPECT_NE(lab.Await(received), Error::kNone);
  }
}

TEST_F(Junk, OnePeerCannotTouchTheTransferOfAnother) {
  ASSERT_TRUE(puppet.Connect());
  const Transfer& received = lab.Receive(node, 1000);
  const Transfer& sent = lab.Send(node, Puppet::kAddress, kMiB);
  puppet.SendRecord(Lane::kRequests,
                    {.fields = wire::kHasLength | wire::kHasHandle, .length = 1000, .handle = 1});
  ASSERT_FALSE(puppet.notices().empty() || puppet.records().empty());
  const uint64_t sink = puppet.notices().back().sink;
  const uint64_t source = puppet.records().back().handle;
  {
    Puppet other(lab, node, Address::FromIpv4(Puppet::kAddress.ipv4(), 10));
    ASSERT_TRUE(other.Connect());
    other.SendNotice({.kind = wire::NoticeKind::kGrant, .source = source, .offset = kMiB});
    other.SendNotice({.kind = wire::NoticeKind::kDone, .source = source});
    other.SendNotice({.kind = wire::NoticeKind::kAbort, .error = Error::kAborted, .sink = sink});
    other.SendChunk({.sink = sink, .payload = Content(1000)});
    EXPECT_LT(other.bytes_heard(), 1000U);
  }
  EXPECT_FALSE(sent.ended || received.ended);
  EXPECT_TRUE(received.buffer.IsBlank());
}

TEST_F(Junk, AMalformedBodyEndsItsConnectionAndNoOther) {
  lab.Connect(honest, node);
  ASSERT_TRUE(puppet.Connect());
  const Transfer& send = lab.Send(node, Puppet::kAddress, 64);
  puppet.SendRecord(Lane::kRequests, {.kind = RecordKind{77}});
  EXPECT_EQ(lab.Await(send), Error::kProtocol);
  EXPECT_EQ(node.count(Count::kDropBadRecord), 1U);
  EXPECT_EQ(node.usage().peers, 1U);
}

}  // namespace
}  // namespace skua::test
