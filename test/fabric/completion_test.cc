#include <rdma/fi_atomic.h>
#include <rdma/fi_trigger.h>

#include <array>
#include <cstring>

#include "fabric/rig.h"

namespace skua::test {
namespace {

void SendWith(Node& node, const std::string& bytes, uint64_t flags, void* context = nullptr) {
  const iovec buffer{const_cast<char*>(bytes.data()), bytes.size()};
  const fi_msg message{.msg_iov = &buffer, .iov_count = 1, .addr = node.peer, .context = context};
  MUST(fi_sendmsg(node.endpoint, &message, flags));
}

fi_triggered_context At(fid_cntr* counter, size_t threshold) {
  return {.event_type = FI_TRIGGER_THRESHOLD, .trigger = {.threshold = {counter, threshold}}};
}

TEST(Completions, FillTheirFormatAndNothingPastIt) {
  Pair pair;
  auto& [link, a, b] = pair;
  using Format = std::pair<fi_cq_format, size_t>;
  for (const auto& [format, size] : {Format{FI_CQ_FORMAT_CONTEXT, sizeof(fi_cq_entry)},
                                     Format{FI_CQ_FORMAT_MSG, sizeof(fi_cq_msg_entry)},
                                     Format{FI_CQ_FORMAT_DATA, sizeof(fi_cq_data_entry)},
                                     Format{FI_CQ_FORMAT_TAGGED, sizeof(fi_cq_tagged_entry)}}) {
    b.receives = b.OpenQueue(format);
    fid_ep* const endpoint = b.StartEndpoint();
    std::string room(9, '.');
    MUST(fi_trecv(endpoint, room.data(), room.size(), nullptr, FI_ADDR_UNSPEC, 5, 0, Context(1)));
    MUST(fi_tinjectdata(a.endpoint, "abc", 3, 77, a.Insert(endpoint), 5));
    const fi_cq_tagged_entry whole{
        Context(1), FI_TAGGED | FI_RECV | FI_REMOTE_CQ_DATA, 3, room.data(), 77, 5};
    std::string expected(sizeof whole + 8, '?');
    std::string entry = expected;
    std::memcpy(expected.data(), &whole, size);
    EXPECT_EQ(fi_cq_sread(b.receives, entry.data(), 1, nullptr, kPatienceMs), 1);
    EXPECT_EQ(entry, expected);
  }
}

TEST(Completions, AreNeitherLostNorRepeatedByAQueueOfEight) {
  Pair pair({.queue_size = 8});
  auto& [link, a, b] = pair;
  const std::string nothing;
  std::string room;
  for (uintptr_t i = 0; i < 500; ++i) {
    Post(b, room, Context(i));
    Send(a, nothing, Context(i));
  }
  for (fid_cq* const queue : {a.sends, b.receives}) {
    for (uintptr_t i = 0; i < 500; ++i) ASSERT_EQ(Next(queue).op_context, Context(i));
    EXPECT_TRUE(IsEmpty(queue));
  }
}

TEST(Completions, AnErrorHasItsSourceOnlyWhereTheEntryHasRoom) {
  Pair pair({.caps = FI_MSG | FI_SOURCE});
  std::string room;
  Post(pair.b, room);
  MUST(fi_inject(pair.a.endpoint, "x", 1, pair.a.peer));
  const Entry entry = NextOrError(pair.b.receives);
  EXPECT_EQ(entry.err, FI_ETRUNC);
  EXPECT_EQ(entry.source, fi_version() >= FI_VERSION(1, 20) ? pair.b.peer : FI_ADDR_NOTAVAIL);
}

TEST(Completions, WhenSelectiveShowOnlyErrorsAndThoseAskedFor) {
  Pair pair({.bind_flags = FI_SELECTIVE_COMPLETION});
  auto& [link, a, b] = pair;
  const std::string sent = "ab";
  std::string room(2, '.');
  std::string small(1, '.');
  Post(b, room, Context(1));
  Post(b, small, Context(2));
  Send(a, sent, Context(1));
  SendWith(a, sent, FI_COMPLETION, Context(2));
  EXPECT_EQ(Next(a.sends).op_context, Context(2));
  EXPECT_EQ(NextOrError(b.receives).op_context, Context(2));
  EXPECT_EQ(room, sent);
  EXPECT_TRUE(IsEmpty(a.sends) && IsEmpty(b.receives));
}

TEST(Completions, OnlyTheInjectLevelSucceedsWithoutThePeer) {
  const Setting timeout("FI_SKUA_PEER_TIMEOUT_MS", "200");
  Pair pair;
  auto& [link, a, b] = pair;
  MUST(b.Close(b.endpoint));
  const std::string sent = Payload(100);
  for (const uint64_t level : {FI_INJECT_COMPLETE, FI_TRANSMIT_COMPLETE, FI_DELIVERY_COMPLETE}) {
    SendWith(a, sent, level);
    EXPECT_EQ(NextOrError(a.sends).err, level == FI_INJECT_COMPLETE ? 0 : FI_ETIMEDOUT);
  }
}

TEST(Completions, AtTheDeliveryLevelFollowTheLastByte) {
  Pair pair({.options = ",loss=5%"});
  for (const size_t size : {100, 20'000, 1'000'000}) {
    const std::string sent = Payload(size);
    std::string room(size, '.');
    Post(pair.b, room);
    SendWith(pair.a, sent, FI_DELIVERY_COMPLETE);
    Next(pair.a.sends);
    EXPECT_TRUE(room == sent);
    Next(pair.b.receives);
  }
}

TEST(Completions, ReleaseAMultiReceiveBufferOnceAfterItsLastMessage) {
  Pair pair({.caps = FI_MSG | FI_MULTI_RECV});
  auto& [link, a, b] = pair;
  const std::array<std::string, 3> sent = {Payload(100'000, 1), Payload(64, 2), Payload(64, 3)};
  std::string room(100'128, '.');
  const iovec buffer{room.data(), room.size()};
  const fi_msg message{.msg_iov = &buffer, .iov_count = 1, .addr = FI_ADDR_UNSPEC};
  MUST(fi_recvmsg(b.endpoint, &message, FI_MULTI_RECV));
  for (const std::string& bytes : sent) Send(a, bytes);
  for (int left = 2; left >= 0; --left) {
    EXPECT_EQ((Next(b.receives).flags & FI_MULTI_RECV) != 0, left == 0);
  }
  EXPECT_TRUE(room == sent[0] + sent[1] + sent[2]);
  EXPECT_TRUE(IsEmpty(b.receives));
  for (int i = 0; i < 3; ++i) Next(a.sends);
}

TEST(Counters, CountSuccessesAndErrorsAndEndAWait) {
  std::vector<fid_cntr*> counters;
  Pair pair({}, [&](Node& node, fid_ep* endpoint) {
    MUST(fi_ep_bind(endpoint, &counters.emplace_back(node.OpenCounter())->fid, FI_SEND | FI_RECV));
  });
  std::string room(1, '.');
  for (const size_t size : {1, 1, 2}) {
    Post(pair.b, room);
    MUST(fi_inject(pair.a.endpoint, "xy", size, pair.a.peer));
  }
  EXPECT_EQ(fi_cntr_wait(counters[0], 3, kPatienceMs), 0);
  EXPECT_EQ(fi_cntr_wait(counters[1], 3, kPatienceMs), -FI_EAVAIL);
  EXPECT_EQ(fi_cntr_read(counters[1]), 2U);
  EXPECT_EQ(fi_cntr_readerr(counters[1]), 1U);
  EXPECT_EQ(fi_cntr_wait(counters[1], 3, 10), -FI_ETIMEDOUT);
  MUST(fi_cntr_set(counters[1], 40));
  MUST(fi_cntr_add(counters[1], 2));
  MUST(fi_cntr_seterr(counters[1], 0));
  EXPECT_EQ(fi_cntr_read(counters[1]), 42U);
  EXPECT_EQ(fi_cntr_readerr(counters[1]), 0U);
}

// A write, an atomic, a read and a send, each set off by the end of the one before.
TEST(Triggers, RunInAChain) {
  std::vector<fid_cntr*> counters;
  Pair pair({}, [&](Node& node, fid_ep* endpoint) {
    counters.push_back(node.OpenCounter());
    MUST(fi_ep_bind(endpoint, &counters.back()->fid, FI_SEND | FI_WRITE | FI_READ));
  });
  auto& [link, a, b] = pair;
  uint64_t target = 0;
  const uint64_t key = fi_mr_key(b.Register(&target, sizeof target));
  fid_ep* later = nullptr;
  MUST(fi_ep_alias(a.endpoint, &later, FI_TRANSMIT | FI_TRIGGER));
  a.Keep(later);
  std::array steps = {At(counters[0], 1), At(counters[0], 2), At(counters[0], 3),
                      At(counters[0], 4)};
  const uint64_t first = 40;
  const uint64_t more = 2;
  uint64_t fetched = 0;
  MUST(fi_send(later, &fetched, 8, nullptr, a.peer, &steps[3]));
  MUST(fi_read(later, &fetched, 8, nullptr, a.peer, 0, key, &steps[2]));
  MUST(fi_atomic(later, &more, 1, nullptr, a.peer, 0, key, FI_UINT64, FI_SUM, &steps[1]));
  MUST(fi_write(later, &first, 8, nullptr, a.peer, 0, key, steps.data()));
  EXPECT_EQ(fi_cntr_wait(counters[0], 1, 20), -FI_ETIMEDOUT);
  MUST(fi_cntr_add(counters[0], 1));
  uint64_t received = 0;
  MUST(fi_recv(b.endpoint, &received, 8, nullptr, FI_ADDR_UNSPEC, nullptr));
  Next(b.receives);
  EXPECT_EQ(received, 42U);
  for (fi_triggered_context& step : steps) EXPECT_EQ(Next(a.sends).op_context, &step);
}

TEST(Triggers, HoldBackAReceiveAndCanBeCanceled) {
  Pair pair;
  auto& [link, a, b] = pair;
  fid_cntr* const counter = b.OpenCounter();
  std::array contexts = {At(counter, 1), At(counter, 1)};
  std::string room(1, '.');
  const iovec buffer{room.data(), 1};
  for (fi_triggered_context& context : contexts) {
    const fi_msg message{&buffer, nullptr, 1, FI_ADDR_UNSPEC, &context};
    MUST(fi_recvmsg(b.endpoint, &message, FI_TRIGGER));
  }
  const std::string sent = "x";
  Send(a, sent);
  Next(a.sends);
  EXPECT_TRUE(IsEmpty(b.receives));
  EXPECT_EQ(b.Close(&counter->fid), -FI_EBUSY);
  MUST(fi_cancel(&b.endpoint->fid, contexts.data()));
  EXPECT_EQ(NextOrError(b.receives).err, FI_ECANCELED);
  MUST(fi_cntr_add(counter, 1));
  EXPECT_EQ(Next(b.receives).op_context, &contexts[1]);
  EXPECT_EQ(room, sent);
  EXPECT_EQ(b.Close(&counter->fid), 0);
}

}  // namespace
}  // namespace skua::test
