#include <array>
#include <cstring>

#include "fabric/rig.h"

namespace skua::test {
namespace {

// One size for each way that a message travels: in one frame, in several, and by rendezvous.
constexpr std::array<size_t, 3> kMessageSizes = {100, 20'000, 300'000};

void PostTagged(Node& node, std::string& room, uint64_t tag, void* context = nullptr) {
  MUST(fi_trecv(node.endpoint, room.data(), room.size(), nullptr, FI_ADDR_UNSPEC, tag, 0, context));
}

void SendTagged(Node& node, const std::string& bytes, uint64_t tag, void* context = nullptr) {
  MUST(fi_tsend(node.endpoint, bytes.data(), bytes.size(), nullptr, node.peer, tag, context));
}

Entry ProbeFor(Node& node, uint64_t tag, uint64_t flags, void* context = nullptr, iovec room = {}) {
  const fi_msg_tagged message{
      .msg_iov = &room, .iov_count = 1, .addr = FI_ADDR_UNSPEC, .tag = tag, .context = context};
  MUST(fi_trecvmsg(node.endpoint, &message, flags));
  return NextOrError(node.receives);
}

void AwaitUnexpected(Node& node, uint64_t tag) {
  ASSERT_TRUE(Eventually([&] { return ProbeFor(node, tag, FI_PEEK).err == 0; }));
}

TEST(Messages, ArriveWholeOnBothReliableTypesUnderLoss) {
  for (const fi_ep_type type : {FI_EP_RDM, FI_EP_MSG}) {
    Pair pair({.type = type, .options = ",loss=5%,reorder=5%,duplicate=5%,corrupt=2%"});
    for (const size_t size : {0, 1, 1200, 9000, 32'768, 32'769, 65'536, 65'537, 1'000'000}) {
      ExpectDelivery(pair.a, pair.b, size);
      ExpectDelivery(pair.b, pair.a, size);
    }
  }
}

TEST(Messages, GoAtOnceUpToALimitThatDependsOnTheLinkUnlessItIsSet) {
  const auto expect_limit = [](size_t limit) {
    Pair pair;
    const uint64_t before = Counted("rendezvous_sent");
    ExpectDelivery(pair.a, pair.b, limit);
    EXPECT_EQ(Counted("rendezvous_sent"), before);
    ExpectDelivery(pair.a, pair.b, limit + 1);
    EXPECT_EQ(Counted("rendezvous_sent"), before + 1);
  };
  expect_limit(Link::IsMemif() ? 32'768 : 65'536);
  const Setting eager("FI_SKUA_EAGER_BYTES", "32KiB");
  expect_limit(32'768);
}

TEST(Messages, MatchByTagMaskAndSource) {
  Pair pair({.caps = FI_TAGGED | FI_DIRECTED_RECV | FI_SOURCE});
  auto& [link, a, b] = pair;
  fid_ep* const second = a.StartEndpoint();
  const fi_addr_t from_second = b.Insert(second);
  MUST(fi_trecv(b.endpoint, nullptr, 0, nullptr, from_second, 0, UINT64_MAX, Context(1)));
  MUST(fi_trecv(b.endpoint, nullptr, 0, nullptr, FI_ADDR_UNSPEC, 0xaa00, 0xff, Context(2)));
  MUST(fi_trecv(b.endpoint, nullptr, 0, nullptr, b.peer, UINT64_MAX, 0, Context(3)));
  const auto expect = [&](fid_ep* from, uint64_t tag, uintptr_t context, fi_addr_t source) {
    MUST(fi_tinject(from, nullptr, 0, pair.a.peer, tag));
    const Entry entry = Next(pair.b.receives);
    EXPECT_EQ(entry.op_context, Context(context));
    EXPECT_EQ(entry.tag, tag);
    EXPECT_EQ(entry.source, source);
  };
  expect(a.endpoint, UINT64_MAX, 3, b.peer);
  expect(a.endpoint, 0xaa17, 2, b.peer);
  expect(second, 5, 1, from_second);
  EXPECT_EQ(fi_trecv(b.endpoint, nullptr, 0, nullptr, 99, 0, 0, nullptr), -FI_EINVAL);
  EXPECT_EQ(fi_tinject(a.endpoint, nullptr, 0, 99, 0), -FI_EINVAL);
}

TEST(Messages, ReachTheirOwnEndpoint) {
  Pair pair;
  pair.a.peer = pair.a.Insert(pair.a.endpoint);
  for (const size_t size : kMessageSizes) ExpectDelivery(pair.a, pair.a, size);
}

TEST(Messages, EmptyOnesAndEmptySegmentsKeepTagAndData) {
  Pair pair;
  auto& [link, a, b] = pair;
  std::string text = "abcdef";
  const std::array<iovec, 3> pieces = {{{text.data(), 2}, {nullptr, 0}, {&text[2], 4}}};
  for (const size_t count : {0, 3}) {
    std::string room(6, '.');
    const std::array<iovec, 3> rooms = {{{room.data(), 5}, {nullptr, 0}, {&room[5], 1}}};
    MUST(fi_trecvv(b.endpoint, rooms.data(), nullptr, count, FI_ADDR_UNSPEC, 7, 0, nullptr));
    const fi_msg_tagged message{pieces.data(), nullptr, count, a.peer, 7, 0, nullptr, UINT64_MAX};
    MUST(fi_tsendmsg(a.endpoint, &message, FI_REMOTE_CQ_DATA));
    const Entry entry = Next(b.receives);
    EXPECT_EQ(entry.flags, FI_TAGGED | FI_RECV | FI_REMOTE_CQ_DATA);
    EXPECT_EQ(entry.len, 2 * count);
    EXPECT_EQ(entry.tag, 7U);
    EXPECT_EQ(entry.data, UINT64_MAX);
    EXPECT_EQ(room, count == 0 ? "......" : text);
    EXPECT_EQ(Next(a.sends).flags, FI_TAGGED | FI_SEND);
  }
  EXPECT_TRUE(IsEmpty(b.receives));
}

TEST(Messages, BeyondTheStatedLimitsAreRefused) {
  Pair pair;
  Node& a = pair.a;
  const std::string bytes = Payload(a.info->tx_attr->inject_size + 1);
  EXPECT_EQ(fi_inject(a.endpoint, bytes.data(), bytes.size(), a.peer), -FI_EMSGSIZE);
  EXPECT_EQ(fi_send(a.endpoint, bytes.data(), a.info->ep_attr->max_msg_size + 1, nullptr, a.peer,
                    nullptr),
            -FI_EMSGSIZE);
  const std::vector<iovec> many(a.info->tx_attr->iov_limit + 1);
  EXPECT_EQ(fi_sendv(a.endpoint, many.data(), nullptr, many.size(), a.peer, nullptr), -FI_EINVAL);
  EXPECT_EQ(fi_recvv(a.endpoint, many.data(), nullptr, many.size(), a.peer, nullptr), -FI_EINVAL);
  const fi_msg message{.addr = a.peer};
  EXPECT_EQ(fi_sendmsg(a.endpoint, &message, FI_COMMIT_COMPLETE), -FI_EBADFLAGS);
  EXPECT_TRUE(IsEmpty(a.sends));
}

TEST(Messages, AreTruncatedByASmallReceivePostedBeforeOrAfter) {
  Pair pair;
  auto& [link, a, b] = pair;
  for (const size_t size : kMessageSizes) {
    for (const bool late : {false, true}) {
      const std::string sent = Payload(size);
      std::string room(size, '.');
      if (late) SendTagged(a, sent, 1);
      if (late) AwaitUnexpected(b, 1);
      MUST(fi_trecv(b.endpoint, room.data(), size - 30, nullptr, FI_ADDR_UNSPEC, 1, 0, Context(9)));
      if (!late) SendTagged(a, sent, 1);
      const Entry entry = NextOrError(b.receives);
      EXPECT_EQ(entry.err, FI_ETRUNC);
      EXPECT_EQ(entry.op_context, Context(9));
      EXPECT_EQ(entry.len, size - 30);
      EXPECT_EQ(entry.olen, 30U);
      EXPECT_TRUE(room == sent.substr(0, size - 30) + std::string(30, '.'));
      Next(a.sends);
    }
  }
  ExpectDelivery(a, b);
}

TEST(Messages, CanBePeekedClaimedAndDiscarded) {
  Pair pair;
  auto& [link, a, b] = pair;
  for (const size_t size : kMessageSizes) {
    const std::string sent = Payload(size);
    std::string room(size, '.');
    for (const uint64_t tag : {1, 2, 3}) SendTagged(a, sent, tag);
    AwaitUnexpected(b, 3);
    EXPECT_EQ(ProbeFor(b, 1, FI_PEEK | FI_CLAIM, Context(1)).len, size);
    EXPECT_EQ(ProbeFor(b, 2, FI_PEEK | FI_CLAIM, Context(2)).len, size);
    EXPECT_EQ(ProbeFor(b, 3, FI_PEEK | FI_DISCARD).len, size);
    for (const uint64_t tag : {1, 2, 3}) EXPECT_EQ(ProbeFor(b, tag, FI_PEEK).err, FI_ENOMSG);
    EXPECT_EQ(ProbeFor(b, 2, FI_CLAIM | FI_DISCARD, Context(2)).err, 0);
    EXPECT_EQ(ProbeFor(b, 1, FI_CLAIM, Context(1), {room.data(), size}).len, size);
    EXPECT_TRUE(room == sent);
    for (int i = 0; i < 3; ++i) Next(a.sends);
  }
}

TEST(Messages, CancelEndsAReceiveOnceAndLosesNoMessage) {
  Pair pair;
  auto& [link, a, b] = pair;
  const std::string sent = Payload(300'000);
  for (int polls = -1; polls < 12; ++polls) {
    std::string room(sent.size(), '.');
    std::string spare = room;
    PostTagged(b, room, 1, Context(1));
    if (polls < 0) MUST(fi_cancel(&b.endpoint->fid, Context(1)));
    SendTagged(a, sent, 1);
    for (int i = 0; i < polls; ++i) IsEmpty(i % 2 == 0 ? b.sends : a.receives);
    MUST(fi_cancel(&b.endpoint->fid, Context(1)));
    const int error = NextOrError(b.receives).err;
    if (error != 0 || polls < 0) {
      EXPECT_EQ(error, FI_ECANCELED);
      PostTagged(b, spare, 1);
      Next(b.receives);
      EXPECT_EQ(room.find_first_not_of('.'), std::string::npos);
    }
    EXPECT_TRUE((error == 0 ? room : spare) == sent);
    Next(a.sends);
    EXPECT_TRUE(IsEmpty(b.receives));
  }
}

TEST(Messages, AnInjectedBufferIsFreeAtOnceEvenIfTheFirstCopyIsLost) {
  Pair pair({.options = ",loss=20%"});
  auto& [link, a, b] = pair;
  std::string buffer;
  for (unsigned i = 0; i < 40; ++i) {
    buffer = Payload(4096, i);
    MUST(fi_tinject(a.endpoint, buffer.data(), buffer.size(), a.peer, 1));
    buffer.assign(buffer.size(), '!');
  }
  for (unsigned i = 0; i < 40; ++i) {
    PostTagged(b, buffer, 1);
    Next(b.receives);
    ASSERT_TRUE(buffer == Payload(4096, i));
  }
  EXPECT_TRUE(IsEmpty(a.sends));
}

TEST(Messages, ToAPeerThatPostsNothingMeetBackPressureAndArriveLaterInOrder) {
  const Setting bytes("FI_SKUA_UNEXPECTED_BYTES", "64KiB");
  const Setting headers("FI_SKUA_UNEXPECTED_MESSAGES", "100");
  Pair pair;
  auto& [link, a, b] = pair;
  const uint64_t refusals = Counted("not_ready_received");
  uint64_t sent = 0;
  ASSERT_TRUE(Eventually([&] {
    while (fi_inject(pair.a.endpoint, &sent, sizeof sent, pair.a.peer) == 0) ++sent;
    return Counted("not_ready_received") != refusals;
  }));
  EXPECT_LE(sent, 100 + a.info->tx_attr->size);
  for (uint64_t i = 0, number = 0; i < sent; ++i) {
    MUST(fi_recv(b.endpoint, &number, sizeof number, nullptr, FI_ADDR_UNSPEC, nullptr));
    Next(b.receives);
    ASSERT_EQ(number, i);
  }
}

TEST(Messages, TheWantedOneIsFoundBehindMoreBytesThanAreStored) {
  const Setting bytes("FI_SKUA_UNEXPECTED_BYTES", "64KiB");
  Pair pair;
  const std::string sent = Payload(10'000);
  std::string room(sent.size(), '.');
  for (uint64_t tag = 0; tag <= 50; ++tag) SendTagged(pair.a, sent, tag);
  PostTagged(pair.b, room, 50);
  EXPECT_EQ(Next(pair.b.receives).tag, 50U);
  EXPECT_TRUE(room == sent);
}

TEST(Messages, ToADeadPeerFailOnceEachAndOtherPeersCarryOn) {
  const Setting timeout("FI_SKUA_PEER_TIMEOUT_MS", "1500");
  Pair pair;
  auto& [link, a, b] = pair;
  fid_ep* const gone = b.StartEndpoint();
  const fi_addr_t nobody = a.Insert(gone);
  MUST(b.Close(&gone->fid));
  const std::string sent = Payload(kMessageSizes.back());
  for (const size_t size : kMessageSizes) {
    MUST(fi_send(a.endpoint, sent.data(), size, nullptr, nobody, Context(size)));
  }
  for (const size_t size : kMessageSizes) {
    const Entry entry = NextOrError(a.sends);
    EXPECT_EQ(entry.op_context, Context(size));
    EXPECT_EQ(entry.err, FI_ETIMEDOUT);
    EXPECT_NE(std::strstr(fi_cq_strerror(a.sends, entry.prov_errno, nullptr, nullptr, 0), "peer"),
              nullptr);
  }
  ExpectDelivery(a, b);
}

TEST(Messages, ReachAPeerThatReopensItsAddress) {
  Pair pair;
  auto& [link, a, b] = pair;
  ExpectDelivery(a, b);
  sockaddr_in name = NameOf(&b.endpoint->fid);
  MUST(b.Close(&b.endpoint->fid));
  b.endpoint = b.OpenEndpoint();
  MUST(fi_setname(&b.endpoint->fid, &name, sizeof name));
  MUST(fi_enable(b.endpoint));
  ExpectDelivery(b, a);
  ExpectDelivery(a, b);
}

TEST(Messages, ThatWereInjectedAreDeliveredByAClose) {
  const Setting linger("FI_SKUA_LINGER_MS", std::to_string(kPatienceMs));
  Pair pair({.options = ",loss=10%"});
  for (uint64_t i = 0; i < 100; ++i) MUST(fi_inject(pair.a.endpoint, &i, sizeof i, pair.a.peer));
  MUST(pair.a.Close(&pair.a.endpoint->fid));
  for (uint64_t i = 0, number = 0; i < 100; ++i) {
    MUST(fi_recv(pair.b.endpoint, &number, sizeof number, nullptr, FI_ADDR_UNSPEC, nullptr));
    Next(pair.b.receives);
    ASSERT_EQ(number, i);
  }
}

}  // namespace
}  // namespace skua::test
