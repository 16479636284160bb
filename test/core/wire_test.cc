// The packet formats: what is encoded parses back, the bytes are pinned, and the rest is refused.

#include <gtest/gtest.h>

#include <algorithm>
#include <string>

#include "absl/strings/escaping.h"
#include "core/scattered_buffer.h"
#include "wire/notice.h"
#include "wire/packet.h"
#include "wire/record.h"

namespace skua::wire {
namespace {

using test::Content;
using test::MakeContent;

std::string Hex(base::Bytes bytes) {
  return absl::BytesToHexString({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
}

uint32_t BitwiseCrc32c(base::Bytes bytes) {
  uint32_t state = ~0U;
  for (const std::byte byte : bytes) {
    state ^= static_cast<uint32_t>(byte);
    for (int bit = 0; bit < 8; ++bit) state = (state >> 1U) ^ (state % 2 * 0x82f63b78U);
  }
  return ~state;
}

template <typename... Fields>
Content Sealed(uint8_t version_and_type, const Fields&... fields) {
  Content frame(kHeaderBytes + (sizeof(Fields) + ... + 0));
  [[maybe_unused]] Writer out(frame.data() + kHeaderBytes);
  (out.Put(fields), ...);
  Seal(Header{.version_and_type = version_and_type}, frame);
  return frame;
}

Verdict Judge(const Content& frame) {
  Packet packet;
  return Parse(frame, packet);
}

Content Encoded(const Record& record, size_t body_bytes) {
  Content bytes = MakeContent(kRecordHeaderBytes[record.fields] + body_bytes, 1);
  EXPECT_EQ(EncodeRecord(bytes.data(), record, record.kind, record.fields, body_bytes),
            bytes.data() + bytes.size() - body_bytes);
  return bytes;
}

bool IsRecord(base::Bytes bytes) {
  ParsedRecord record;
  return ParseRecord(bytes, record) && bytes.empty();
}

Content Encoded(const Notice& notice) {
  Content bytes(EncodedBytes(notice));
  EncodeNotice(bytes.data(), notice);
  return bytes;
}

bool IsNotice(base::Bytes bytes) {
  Notice notice;
  return ParseNotice(bytes, notice) && bytes.empty();
}

TEST(Wire, TheChecksumIsCrc32cAtEveryLengthAndSplit) {
  EXPECT_EQ(Crc32c().Add(std::as_bytes(std::span("123456789", 9))).value(), 0xe3069283U);
  const Content content = MakeContent(10'000, 1);
  for (size_t size = 0; size < content.size(); size += size < 1000 ? 1 : 97) {
    const base::Bytes bytes = std::span(content).subspan(1, size);
    ASSERT_EQ(Crc32c().Add(bytes).value(), BitwiseCrc32c(bytes)) << size;
    ASSERT_EQ(Crc32c().Add(bytes.first(size / 3)).Add(bytes.subspan(size / 3)).value(),
              BitwiseCrc32c(bytes));
  }
}

TEST(Wire, TheBytesOfEachFormatArePinned) {
  Content frame(kHeaderBytes);
  Seal(Header{0, VersionAndType(PacketType::kPart), kResent, 0x0102, 3, PacketNumber(4),
              PacketNumber(5)},
       frame);
  EXPECT_EQ(Hex(std::span(frame).subspan(4)), "17020201030000000400000005000000");
  EXPECT_EQ(base::Load<uint32_t>(frame.data()), BitwiseCrc32c(std::span(frame).subspan(4)));

  EXPECT_EQ(Hex(Encoded({.fields = kHasTag | kHasChannel, .channel = 2, .tag = 1}, 0)),
            "00050000010000000000000002000000");
  EXPECT_EQ(Hex(Encoded({.kind = NoticeKind::kDone, .error = Error::kRevoked, .source = 7})),
            "01000f000700000000000000");
  frame.resize(ChunkHeaderBytes(false));
  EncodeChunk(frame.data(), {.sink = 1, .offset = 2});
  EXPECT_EQ(Hex(frame), "030001000000000000000200000000000000");
}

TEST(Wire, ATailIsCoveredByTheChecksum) {
  Content frame = MakeContent(900, 1);
  Seal(Header{.version_and_type = VersionAndType(PacketType::kData)}, std::span(frame).first(50),
       std::span(frame).subspan(50));
  EXPECT_EQ(Judge(frame), Verdict::kValid);
  frame.back() ^= std::byte{1};
  EXPECT_EQ(Judge(frame), Verdict::kBadChecksum);
}

TEST(Wire, APacketNeedsAKnownVersionAndTypeAndAFittingBody) {
  EXPECT_EQ(Judge(Content(kHeaderBytes - 1)), Verdict::kMalformed);
  EXPECT_EQ(Judge(Sealed(0x20)), Verdict::kOtherVersion);
  EXPECT_EQ(Judge(Sealed(0x1f)), Verdict::kMalformed);

  const uint8_t ack = VersionAndType(PacketType::kAck);
  EXPECT_EQ(Judge(Sealed(ack, AckTotals(), AckRange{1, 2}, AckRange{4, 1})), Verdict::kValid);
  for (const Content& frame :
       {Sealed(ack), Sealed(ack, AckTotals(), uint16_t{1}),
        Sealed(ack, AckTotals(), AckRange{0, 1}), Sealed(ack, AckTotals(), AckRange{1, 0}),
        Sealed(ack, AckTotals(), AckRange{4, 1}, AckRange{1, 1}),
        Sealed(ack, AckTotals(), AckRange{1, kWindowPackets})}) {
    EXPECT_EQ(Judge(frame), Verdict::kMalformed) << Hex(frame);
  }

  const Offer offer = {.connection = 1, .max_frame_bytes = kFirstFrameBytes};
  const uint8_t hello = VersionAndType(PacketType::kHello);
  const uint8_t confirm = VersionAndType(PacketType::kConfirm);
  EXPECT_EQ(Judge(Sealed(hello, Handshake{offer})), Verdict::kValid);
  EXPECT_EQ(Judge(Sealed(confirm, Handshake{offer, offer}, uint64_t{0})), Verdict::kValid);
  for (const Content& frame :
       {Sealed(hello, offer), Sealed(confirm, Handshake{offer}),
        Sealed(hello, Handshake{{.max_frame_bytes = kFirstFrameBytes}}),
        Sealed(hello, Handshake{{.connection = 1, .max_frame_bytes = kFirstFrameBytes - 1}})}) {
    EXPECT_EQ(Judge(frame), Verdict::kMalformed) << Hex(frame);
  }
}

TEST(Wire, EveryCombinationOfRecordFieldsParsesBackAndNoPrefixDoes) {
  for (uint8_t fields = 0; fields < 128; ++fields) {
    const Record record = {RecordKind::kMessage, fields, 11, 12, 13, 14, 1500, 16, {17, 18}};
    const size_t body_bytes = record.Has(kHasHandle) ? 0 : 9;
    const Content bytes = Encoded(record, body_bytes);
    base::Bytes rest = bytes;
    ParsedRecord parsed;
    ASSERT_TRUE(ParseRecord(rest, parsed) && rest.empty());
    EXPECT_EQ(Hex(Encoded(parsed, body_bytes)), Hex(bytes));
    EXPECT_EQ(parsed.length, record.Has(kHasLength) ? 1500 : body_bytes);
    EXPECT_TRUE(std::ranges::equal(parsed.payload, std::span(bytes).last(body_bytes)));
    for (size_t size = 0; size < bytes.size(); ++size) {
      ASSERT_FALSE(IsRecord(Content(bytes.begin(), bytes.begin() + static_cast<ptrdiff_t>(size))));
    }
  }
}

TEST(Wire, ARecordWhoseFieldsContradictItsKindIsMalformed) {
  using enum RecordKind;
  const auto active = [](uint32_t arguments) {
    return Record{.kind = kActive, .fields = kHasSelector, .selector = Selector(1, arguments)};
  };
  EXPECT_TRUE(IsRecord(Encoded(active(2), 16)));
  const std::vector<std::pair<Record, size_t>> cases = {
      {{.kind = RecordKind{6}}, 0},
      {{.fields = kHasLength, .length = 3}, 4},
      {{.fields = kHasLength, .length = kMaxMessageBytes + 1}, 0},
      {{.fields = kHasHandle}, 1},
      {{.kind = kWrite}, 1},
      {{.kind = kRead, .fields = kHasRemote}, 0},
      {{.kind = kAtomic}, 8},
      {{.kind = kContinuation, .fields = kHasTag}, 1},
      {active(2), 15},
      {active(kMaxArguments + 1), 100}};
  for (const auto& [record, body_bytes] : cases) {
    EXPECT_FALSE(IsRecord(Encoded(record, body_bytes))) << Hex(Encoded(record, body_bytes));
  }
}

TEST(Wire, EveryNoticeParsesBackAndNoPrefixDoes) {
  const Content payload = MakeContent(5, 1);
  for (const Notice& notice :
       {Notice{
            .kind = NoticeKind::kGrant, .flags = kSinkIsRead, .source = 1, .sink = 2, .offset = 3},
        {.kind = NoticeKind::kDone, .source = 1},
        {.kind = NoticeKind::kAbort, .error = Error::kAborted, .sink = 2},
        {.kind = NoticeKind::kResult, .sink = 2, .payload = payload},
        {.kind = NoticeKind::kFlow, .serial = FlowSerial(4), .position = Position(5)}}) {
    const Content bytes = Encoded(notice);
    base::Bytes rest = bytes;
    Notice parsed;
    ASSERT_TRUE(ParseNotice(rest, parsed) && rest.empty());
    EXPECT_EQ(Hex(Encoded(parsed)), Hex(bytes));
    for (size_t size = 0; size < bytes.size(); ++size) {
      ASSERT_FALSE(IsNotice(Content(bytes.begin(), bytes.begin() + static_cast<ptrdiff_t>(size))));
    }
  }
  EXPECT_FALSE(IsNotice(Encoded({.kind = NoticeKind::kAbort})));
  EXPECT_FALSE(IsNotice(Encoded({.kind = NoticeKind::kDone, .error = Error::kAgain})));
  EXPECT_FALSE(IsNotice(Content(100, std::byte{5})));
}

TEST(Wire, AChunkParsesBackIfItHasAPayload) {
  for (const bool read : {false, true}) {
    Content bytes(ChunkHeaderBytes(read) + 1);
    EncodeChunk(bytes.data(), {.sink_is_read = read, .sink = 1, .source = 2, .offset = 3});
    Chunk chunk;
    ASSERT_TRUE(ParseChunk(bytes, chunk));
    EXPECT_TRUE(chunk.sink_is_read == read && chunk.sink == 1 && chunk.offset == 3);
    EXPECT_EQ(chunk.source, read ? 2U : 0U);
    EXPECT_EQ(chunk.payload.size(), 1U);
    bytes.pop_back();
    EXPECT_FALSE(ParseChunk(bytes, chunk));
  }
}

}  // namespace
}  // namespace skua::wire
