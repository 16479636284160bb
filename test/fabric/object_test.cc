#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

#include "fabric/rig.h"

namespace skua::test {
namespace {

TEST(Objects, InUseRefuseToClose) {
  fid_cntr* counter = nullptr;
  Pair pair({}, [&](Node& node, fid_ep* endpoint) {
    counter = node.OpenCounter();
    MUST(fi_ep_bind(endpoint, &counter->fid, FI_RECV));
  });
  Node& b = pair.b;
  for (fid* const object : {&b.fabric->fid, &b.domain->fid, &b.vector->fid, &b.sends->fid,
                            &b.receives->fid, &counter->fid}) {
    EXPECT_EQ(b.Close(object), -FI_EBUSY) << object->fclass;
  }
  ExpectDelivery(pair.a, b);
  MUST(b.Close(b.endpoint));
  EXPECT_EQ(b.Close(&counter->fid), 0);
}

TEST(Objects, AnEndpointSaysWhatItLacks) {
  const Link link;
  for (const fi_ep_type type : {FI_EP_RDM, FI_EP_DGRAM}) {
    Node node(link.one, {.type = type});
    Node stranger(link.other, {.type = type});
    fid_ep* const endpoint = node.OpenBareEndpoint();
    EXPECT_EQ(fi_send(endpoint, nullptr, 0, nullptr, 0, nullptr), -FI_EOPBADSTATE);
    EXPECT_EQ(fi_recv(endpoint, nullptr, 0, nullptr, 0, nullptr), -FI_EOPBADSTATE);
    EXPECT_EQ(fi_enable(endpoint), -FI_ENOAV);
    MUST(fi_ep_bind(endpoint, &node.vector->fid, 0));
    EXPECT_EQ(fi_enable(endpoint), -FI_ENOCQ);
    EXPECT_EQ(fi_ep_bind(endpoint, &stranger.sends->fid, FI_TRANSMIT), -FI_EDOMAIN);
    MUST(fi_ep_bind(endpoint, &node.sends->fid, FI_TRANSMIT | FI_RECV));
    MUST(fi_enable(endpoint));
    EXPECT_EQ(fi_ep_bind(endpoint, &node.OpenQueue()->fid, FI_SEND), -FI_EOPBADSTATE);
  }
}

TEST(Objects, OpenedUsedAndClosedFiftyTimesLeaveNothing) {
  const auto cycle = [] {
    Pair pair;
    ExpectDelivery(pair.a, pair.b);
  };
  cycle();  // DPDK starts once, and stays.
  const size_t descriptors = CountOwn("fd");
  const size_t threads = CountOwn("task");
  for (int i = 0; i < 50; ++i) cycle();
  EXPECT_TRUE(Eventually([&] { return CountOwn("fd") <= descriptors; }));
  EXPECT_TRUE(Eventually([&] { return CountOwn("task") <= threads; }));
}

TEST(Objects, LeaveTheCallersAffinityAlone) {
  cpu_set_t before;
  cpu_set_t after;
  ASSERT_EQ(sched_getaffinity(0, sizeof before, &before), 0);
  Pair pair;
  ExpectDelivery(pair.a, pair.b);
  ASSERT_EQ(sched_getaffinity(0, sizeof after, &after), 0);
  EXPECT_TRUE(CPU_EQUAL(&before, &after));
}

TEST(Objects, AreNotTornDownByAForkedChildThatClosesThem) {
  Pair pair;
  auto& [link, a, b] = pair;
  ExpectDelivery(a, b);
  const uint64_t handshakes = Counted("peers_up");
  const std::string sent = Payload(1'000'000);
  std::string room(sent.size(), '.');
  Send(a, sent);
  const pid_t child = fork();
  if (child == 0) {
    alarm(kPatienceMs / 1000);
    for (fid* const object : {&a.endpoint->fid, &a.sends->fid, &a.receives->fid, &a.vector->fid,
                              &a.domain->fid, &b.endpoint->fid}) {
      if (fi_close(object) != 0) _exit(1);
    }
    _exit(0);
  }
  int status = -1;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
  EXPECT_EQ(system("true"), 0);  // NOLINT(cert-env33-c)
  Post(b, room);
  Next(b.receives);
  Next(a.sends);
  EXPECT_TRUE(room == sent);
  ExpectDelivery(b, a);
  EXPECT_EQ(Counted("peers_up"), handshakes);
}

}  // namespace
}  // namespace skua::test
