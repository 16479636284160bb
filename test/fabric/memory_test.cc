#include <rdma/fi_atomic.h>

#include <array>

#include "fabric/rig.h"

namespace skua::test {
namespace {

TEST(RemoteMemory, IsWrittenAndReadWithVectorsInBothModesOnBothTypes) {
  for (const fi_ep_type type : {FI_EP_RDM, FI_EP_MSG}) {
    for (const int mode : {kMrScalable, kMrBasic}) {
      Pair pair({.type = type,
                 .adjust = [mode](fi_info& hints) { hints.domain_attr->mr_mode = mode; },
                 .options = ",loss=2%"});
      auto& [link, a, b] = pair;
      for (const size_t size : {10, 20'000, 300'000}) {
        std::string target(size + 2, '.');
        std::string sent = Payload(size);
        std::string fetched(size, '?');
        const uint64_t key = fi_mr_key(b.Register(target.data(), target.size()));
        EXPECT_EQ(key > 0xffff, mode == kMrBasic) << "whose key is " << key;
        const uint64_t at = mode == kMrBasic ? reinterpret_cast<uintptr_t>(&target[1]) : 1;
        std::array<iovec, 2> pieces = {{{sent.data(), 3}, {&sent[3], size - 3}}};
        MUST(fi_writev(a.endpoint, pieces.data(), nullptr, 2, a.peer, at, key, nullptr));
        EXPECT_EQ(Next(a.sends).flags, FI_RMA | FI_WRITE);
        EXPECT_TRUE(target == "." + sent + ".");
        pieces = {{{fetched.data(), 7}, {&fetched[7], size - 7}}};
        MUST(fi_readv(a.endpoint, pieces.data(), nullptr, 2, a.peer, at, key, nullptr));
        EXPECT_EQ(Next(a.sends).flags, FI_RMA | FI_READ);
        EXPECT_TRUE(fetched == sent);
      }
    }
  }
}

TEST(RemoteMemory, TellsItsOwnerByDataAndCounters) {
  fid_cntr* writes = nullptr;
  fid_cntr* reads = nullptr;
  Pair pair({.caps = FI_RMA | FI_MSG | FI_RMA_EVENT}, [&](Node& node, fid_ep* endpoint) {
    MUST(fi_ep_bind(endpoint, &(writes = node.OpenCounter())->fid, FI_REMOTE_WRITE));
    MUST(fi_ep_bind(endpoint, &(reads = node.OpenCounter())->fid, FI_REMOTE_READ));
  });
  auto& [link, a, b] = pair;
  const std::string sent = Payload(300'000);
  std::string target(sent.size(), '.');
  fid_mr* const region = b.Register(target.data(), target.size());
  fid_cntr* const own = b.OpenCounter();
  MUST(fi_mr_bind(region, &own->fid, FI_REMOTE_WRITE));
  MUST(fi_writedata(a.endpoint, sent.data(), sent.size(), nullptr, 99, a.peer, 0, region->key,
                    nullptr));
  const Entry entry = Next(b.receives);
  EXPECT_TRUE(target == sent);
  EXPECT_EQ(entry.flags, FI_RMA | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA);
  EXPECT_EQ(entry.data, 99U);
  char byte = 0;
  MUST(fi_inject_write(a.endpoint, "!", 1, a.peer, 0, region->key));
  MUST(fi_read(a.endpoint, &byte, 1, nullptr, a.peer, 0, region->key, nullptr));
  for (int i = 0; i < 2; ++i) Next(a.sends);
  EXPECT_EQ(byte, '!');
  EXPECT_EQ(fi_cntr_read(writes), 2U);
  EXPECT_EQ(fi_cntr_read(own), 2U);
  EXPECT_EQ(fi_cntr_wait(reads, 1, kPatienceMs), 0);
}

TEST(RemoteMemory, AWrongKeyRangeOrRightFailsAtTheInitiatorAndTouchesNothing) {
  Pair pair;
  auto& [link, a, b] = pair;
  std::string target(100, '.');
  const uint64_t open = fi_mr_key(b.Register(target.data(), target.size()));
  const uint64_t read_only = fi_mr_key(b.Register(target.data(), target.size(), FI_REMOTE_READ));
  fid_mr* twin = nullptr;
  EXPECT_EQ(fi_mr_reg(b.domain, target.data(), 1, FI_REMOTE_READ, 0, open, 0, &twin, nullptr),
            -FI_ENOKEY);
  const auto write = [&](uint64_t at, uint64_t key) {
    MUST(fi_write(pair.a.endpoint, "xy", 2, nullptr, pair.a.peer, at, key, nullptr));
    return NextOrError(pair.a.sends).err;
  };
  EXPECT_EQ(write(0, 12345), FI_EKEYREJECTED);
  EXPECT_EQ(write(99, open), FI_EACCES);
  EXPECT_EQ(write(UINT64_MAX, open), FI_EACCES);
  EXPECT_EQ(write(0, read_only), FI_EACCES);
  EXPECT_EQ(target, std::string(100, '.'));
  EXPECT_EQ(write(98, open), 0);
}

TEST(RemoteMemory, IsNotTouchedAfterItsRegionCloses) {
  Pair pair({.options = ",delay=1ms"});
  auto& [link, a, b] = pair;
  const std::string sent(size_t{32} << 20U, 'x');
  std::string target(sent.size(), '.');
  fid_mr* const region = b.Register(target.data(), target.size());
  MUST(fi_write(a.endpoint, sent.data(), sent.size(), nullptr, a.peer, 0, region->key, nullptr));
  const uint64_t before = Counted("link_bytes_received");
  ASSERT_TRUE(Eventually([&] { return Counted("link_bytes_received") > before + 100'000; }));
  MUST(b.Close(&region->fid));
  const std::string at_close = target;
  EXPECT_EQ(NextOrError(a.sends).err, at_close == sent ? 0 : FI_EKEYREJECTED);
  ExpectDelivery(a, b);
  EXPECT_TRUE(target == at_close);
}

TEST(RemoteMemory, AFenceOrAnOrderingBitHoldsASendBehindALongWrite) {
  for (const bool fence : {true, false}) {
    const uint64_t order = fence ? 0 : FI_ORDER_SAW;
    Pair pair({.adjust = [order](fi_info& hints) { hints.tx_attr->msg_order = order; },
               .options = ",loss=5%"});
    auto& [link, a, b] = pair;
    const std::string sent = Payload(1'000'000);
    std::string target(sent.size(), '.');
    std::string room;
    const uint64_t key = fi_mr_key(b.Register(target.data(), target.size()));
    Post(b, room);
    MUST(fi_write(a.endpoint, sent.data(), sent.size(), nullptr, a.peer, 0, key, nullptr));
    const fi_msg message{.addr = a.peer};
    MUST(fi_sendmsg(a.endpoint, &message, fence ? FI_FENCE : 0));
    Next(b.receives);
    EXPECT_TRUE(target == sent);
    for (int i = 0; i < 2; ++i) Next(a.sends);
  }
}

TEST(Atomics, RunExactlyOnceUnderLossAndDuplication) {
  for (const fi_ep_type type : {FI_EP_RDM, FI_EP_MSG}) {
    Pair pair({.type = type, .options = ",loss=10%,duplicate=20%"});
    auto& [link, a, b] = pair;
    uint64_t target = 0;
    const uint64_t one = 1;
    const uint64_t key = fi_mr_key(b.Register(&target, sizeof target));
    uint64_t old = 0;
    for (uint64_t i = 0; i < 30; ++i) {
      MUST(fi_inject_atomic(a.endpoint, &one, 1, a.peer, 0, key, FI_UINT64, FI_SUM));
      MUST(fi_fetch_atomic(a.endpoint, &one, 1, nullptr, &old, nullptr, a.peer, 0, key, FI_UINT64,
                           FI_SUM, nullptr));
      EXPECT_EQ(Next(a.sends).flags, FI_ATOMIC | FI_READ);
      ASSERT_EQ(old, 2 * i + 1);
    }
    for (const uint64_t guess : {59, 60}) {
      MUST(fi_compare_atomic(a.endpoint, &one, 1, nullptr, &guess, nullptr, &old, nullptr, a.peer,
                             0, key, FI_UINT64, FI_CSWAP, nullptr));
      Next(a.sends);
      EXPECT_EQ(old, 60U);
    }
    EXPECT_EQ(target, 1U);
  }
}

TEST(Atomics, SayWhichOperationsExistAndHowLong) {
  Pair pair;
  Node& a = pair.a;
  size_t count = 0;
  EXPECT_EQ(fi_atomicvalid(a.endpoint, FI_DOUBLE, FI_BOR, &count), -FI_EOPNOTSUPP);
  EXPECT_EQ(fi_atomicvalid(a.endpoint, FI_INT32, FI_CSWAP, &count), -FI_EOPNOTSUPP);
  MUST(fi_atomicvalid(a.endpoint, FI_DOUBLE, FI_SUM, &count));
  const std::vector<double> operands(count + 1, 0.5);
  std::vector<double> target(count + 1, 1.0);
  const uint64_t key = fi_mr_key(pair.b.Register(target.data(), target.size() * sizeof(double)));
  const auto add = [&](size_t elements) {
    return fi_atomic(a.endpoint, operands.data(), elements, nullptr, a.peer, 0, key, FI_DOUBLE,
                     FI_SUM, nullptr);
  };
  EXPECT_EQ(add(count + 1), -FI_EMSGSIZE);
  MUST(add(count));
  EXPECT_EQ(Next(a.sends).flags, FI_ATOMIC | FI_WRITE);
  EXPECT_EQ(target[count - 1], 1.5);
  EXPECT_EQ(target[count], 1.0);
}

}  // namespace
}  // namespace skua::test
