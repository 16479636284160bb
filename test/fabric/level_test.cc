// Completion levels: each that is accepted is met.

#include <rdma/fi_atomic.h>

#include <algorithm>

#include "fabric/rig.h"

namespace skua::test {
namespace {

ssize_t SendAtLevel(Node& node, const std::string& bytes, uint64_t tag, uint64_t flags) {
  const iovec buffer{const_cast<char*>(bytes.data()), bytes.size()};
  const fi_msg_tagged message{
      .msg_iov = &buffer, .iov_count = 1, .addr = node.peer, .tag = tag, .context = Context(tag)};
  return fi_tsendmsg(node.endpoint, &message, flags);
}

// A later message has come and been acknowledged, so an eager one would have completed.
void ExpectStillOpen(Node& from, Node& to) {
  std::string room(1, '.');
  Post(to, room);
  const iovec buffer{room.data(), 0};
  const fi_msg later{.msg_iov = &buffer, .iov_count = 1, .addr = from.peer, .context = &room};
  MUST(fi_sendmsg(from.endpoint, &later, 0));
  Next(to.receives);
  EXPECT_EQ(Next(from.sends).op_context, &room);
  EXPECT_TRUE(IsEmpty(from.sends));
}

void ExpectMatchComplete(Node& a, Node& b, size_t size, uint64_t flags) {
  std::string sent = Payload(size);
  MUST(SendAtLevel(a, sent, 7, FI_MATCH_COMPLETE | flags));
  if ((flags & FI_INJECT) != 0) std::ranges::fill(sent, '!');
  ExpectStillOpen(a, b);
  std::string room(size, '.');
  MUST(fi_trecv(b.endpoint, room.data(), size, nullptr, FI_ADDR_UNSPEC, 7, 0, nullptr));
  EXPECT_EQ(Next(b.receives).len, size);
  const Entry done = Next(a.sends);
  EXPECT_EQ(done.op_context, Context(7));
  EXPECT_EQ(done.flags, FI_TAGGED | FI_SEND);
  EXPECT_TRUE(room == Payload(size));
}

TEST(Levels, AMatchCompleteSendOfAnyLengthWaitsForItsReceive) {
  for (const fi_ep_type type : {FI_EP_RDM, FI_EP_MSG}) {
    for (const char* const options : {"", ",loss=10%"}) {
      Pair pair({.type = type, .options = options});
      for (const size_t size : {0, 8, 4096}) {
        ExpectMatchComplete(pair.a, pair.b, size, FI_INJECT_COMPLETE);
        ExpectMatchComplete(pair.a, pair.b, size, FI_INJECT);
      }
      ExpectMatchComplete(pair.a, pair.b, 200'000, FI_DELIVERY_COMPLETE);
    }
  }
}

TEST(Levels, AMatchCompleteSendWaitsOnTheDefaultDeviceToo) {
  Node a("udp");
  Node b("udp");
  a.endpoint = a.StartEndpoint();
  a.peer = a.Insert(b.endpoint = b.StartEndpoint());
  for (const size_t size : {0, 8, 4096, 200'000}) ExpectMatchComplete(a, b, size, 0);
}

TEST(Levels, MatchCompleteAsADefaultEndsWithADiscardAndNotWithAClaim) {
  Pair pair({.adjust = [](fi_info& hints) { hints.tx_attr->op_flags = FI_MATCH_COMPLETE; }});
  auto& [link, a, b] = pair;
  MUST(fi_tsend(a.endpoint, "x", 1, nullptr, a.peer, 7, Context(7)));
  ExpectStillOpen(a, b);
  fi_context claim{};
  const fi_msg_tagged probe{.addr = FI_ADDR_UNSPEC, .tag = 7, .context = &claim};
  MUST(fi_trecvmsg(b.endpoint, &probe, FI_PEEK | FI_CLAIM));
  EXPECT_EQ(Next(b.receives).len, 1U);
  ExpectStillOpen(a, b);
  MUST(fi_trecvmsg(b.endpoint, &probe, FI_CLAIM | FI_DISCARD));
  EXPECT_EQ(Next(a.sends).op_context, Context(7));

  uint64_t word = 0;
  const uint64_t one = 1;
  const uint64_t key = fi_mr_key(b.Register(&word, sizeof word));
  MUST(fi_write(a.endpoint, &one, sizeof one, nullptr, a.peer, 0, key, nullptr));
  EXPECT_EQ(Next(a.sends).flags, FI_RMA | FI_WRITE);
}

TEST(Levels, AFencedSendDoesNotEndBeforeAnEarlierOneLetsGoOfItsBuffer) {
  Pair pair;
  auto& [link, a, b] = pair;
  const std::string large = Payload(200'000);
  const std::string small = "x";
  MUST(SendAtLevel(a, large, 1, 0));
  MUST(SendAtLevel(a, small, 2, FI_FENCE | FI_INJECT_COMPLETE));
  EXPECT_TRUE(IsEmpty(a.sends));
  std::string room(large.size(), '.');
  MUST(fi_trecv(b.endpoint, room.data(), room.size(), nullptr, FI_ADDR_UNSPEC, 1, 0, nullptr));
  EXPECT_EQ(Next(a.sends).op_context, Context(1));
  EXPECT_EQ(Next(a.sends).op_context, Context(2));
  Next(b.receives);
  EXPECT_EQ(SendAtLevel(a, small, 3, FI_FENCE | FI_MATCH_COMPLETE), -FI_EBADFLAGS);
}

TEST(Levels, AWriteWithDataLeavesItsEntryThoughTheTargetIsNotYetEnabled) {
  const Link link;
  Node a(link.one);
  Node b(link.other);
  a.endpoint = a.StartEndpoint();
  fid_ep* scalable = nullptr;
  MUST(fi_scalable_ep(b.domain, b.info.get(), &scalable, nullptr));
  MUST(fi_scalable_ep_bind(b.Keep(scalable), &b.vector->fid, 0));
  fid_ep* const plain = b.OpenEndpoint();
  uint64_t word = 0;
  const uint64_t key = fi_mr_key(b.Register(&word, sizeof word));
  for (fid_ep* const target : {scalable, plain}) {
    const fi_addr_t peer = a.Insert(target);
    for (uint64_t data = 0; data < 5; ++data) {
      MUST(fi_writedata(a.endpoint, &key, sizeof key, nullptr, data, peer, 0, key, nullptr));
      Next(a.sends);
    }
  }
  fid_cntr* const writes = b.OpenCounter();
  MUST(fi_ep_bind(plain, &writes->fid, FI_REMOTE_WRITE));
  MUST(fi_enable(plain));
  b.StartContext(scalable, 0, FI_RECV, b.receives);
  for (uint64_t count = 0; count < 10; ++count) {
    const Entry entry = Next(b.receives);
    EXPECT_EQ(entry.flags, FI_RMA | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA);
    EXPECT_EQ(entry.data, count % 5);
  }
  EXPECT_EQ(fi_cntr_read(writes), 5U);
}

TEST(Levels, AnAtomicWithDataIsReportedAsAnAtomicAtBothEnds) {
  Pair pair;
  auto& [link, a, b] = pair;
  uint64_t word = 0;
  uint64_t one = 1;
  fi_ioc operand{&one, 1};
  const fi_rma_ioc target{0, 1, fi_mr_key(b.Register(&word, sizeof word))};
  const fi_msg_atomic message{&operand, nullptr, 1, a.peer, &target, 1, FI_UINT64, FI_SUM, {}, 42};
  MUST(fi_atomicmsg(a.endpoint, &message, FI_REMOTE_CQ_DATA));
  EXPECT_EQ(Next(a.sends).flags, FI_ATOMIC | FI_WRITE);
  const Entry entry = Next(b.receives);
  EXPECT_EQ(entry.flags, FI_ATOMIC | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA);
  EXPECT_EQ(entry.data, 42U);
  EXPECT_EQ(entry.source, b.peer);
  EXPECT_EQ(fi_atomicmsg(a.endpoint, &message, FI_TAGGED), -FI_EBADFLAGS);
  operand.count = 2;  // More than the target's count.
  EXPECT_EQ(fi_atomicmsg(a.endpoint, &message, 0), -FI_EINVAL);
}

}  // namespace
}  // namespace skua::test
