// A close that lingers, and the domain's other threads.

#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <future>

#include "fabric/rig.h"

namespace skua::test {
namespace {

using namespace std::chrono_literals;

fid_ep* StartAt(Node& node, sockaddr_in name) {
  fid_ep* const endpoint = node.OpenEndpoint();
  MUST(fi_setname(&endpoint->fid, &name, sizeof name));
  MUST(fi_enable(endpoint));
  return endpoint;
}

// An address of the node's where nobody listens.
sockaddr_in Vacancy(Node& node) {
  fid_ep* const endpoint = node.OpenEndpoint();
  const sockaddr_in name = NameOf(&endpoint->fid);
  MUST(node.Close(endpoint));
  return name;
}

fi_addr_t Insert(Node& node, const sockaddr_in& name) {
  fi_addr_t number = FI_ADDR_NOTAVAIL;
  MUST(fi_av_insert(node.vector, &name, 1, &number, 0, nullptr));
  return number;
}

class Closing : public testing::Test {
 protected:
  // Closes it on another thread. The close must still be waiting after many messages have gone.
  static std::future<int> CloseBesideTraffic(Pair& pair, fid_ep* object) {
    pair.a.Forget(&object->fid);
    auto closed = std::async(std::launch::async, [object] { return fi_close(&object->fid); });
    for (int round = 0; round < 50; ++round) {
      ExpectDelivery(pair.a, pair.b);
      ExpectDelivery(pair.b, pair.a);
      MUST(pair.a.Close(&pair.a.Register(&round, sizeof round)->fid));
      MUST(closed.wait_for(1ms) == std::future_status::timeout ? 0 : -FI_ETIMEDOUT);
    }
    return closed;
  }

  static void ExpectLastWords(Node& node, const sockaddr_in& name) {
    std::string room(4, '.');
    MUST(fi_recv(StartAt(node, name), room.data(), room.size(), nullptr, FI_ADDR_UNSPEC, nullptr));
    Next(node.receives);
    EXPECT_EQ(room, "last");
  }

  const Setting linger_{"FI_SKUA_LINGER_MS", "20000"};
  const Setting timeout_{"FI_SKUA_PEER_TIMEOUT_MS", "20000"};
};

TEST_F(Closing, AnEndpointLingersWhileOtherThreadsWork) {
  Pair pair;
  const sockaddr_in late = Vacancy(pair.b);
  fid_ep* const endpoint = pair.a.StartEndpoint();
  MUST(fi_inject(endpoint, "last", 4, Insert(pair.a, late)));
  std::future<int> closed = CloseBesideTraffic(pair, endpoint);
  ExpectLastWords(pair.b, late);
  EXPECT_EQ(closed.get(), 0);
}

TEST_F(Closing, AScalableEndpointLingersWhileOtherThreadsWork) {
  Pair pair;
  const sockaddr_in late = Vacancy(pair.b);
  fid_ep* scalable = nullptr;
  MUST(fi_scalable_ep(pair.a.domain, pair.a.info.get(), &scalable, nullptr));
  MUST(fi_scalable_ep_bind(pair.a.Keep(scalable), &pair.a.vector->fid, 0));
  fid_ep* const transmit = pair.a.StartContext(scalable, 0, FI_TRANSMIT, pair.a.sends);
  MUST(fi_inject(transmit, "last", 4, Insert(pair.a, late)));
  MUST(pair.a.Close(transmit));
  std::future<int> closed = CloseBesideTraffic(pair, scalable);
  ExpectLastWords(pair.b, late);
  EXPECT_EQ(closed.get(), 0);
}

// Its peer answers only after a delay, so the port lingers for at least that long.
TEST_F(Closing, AConnectionsPortLingersWhileOtherThreadsWorkAndThenServesTheNext) {
  if (Link::IsMemif()) GTEST_SKIP() << "needs a third node";
  Pair pair({.type = FI_EP_MSG});
  Node slow("udp:lo,delay=700ms", {.type = FI_EP_MSG});
  Node scout("udp:lo");
  sockaddr_in name = Vacancy(scout);
  fid_ep* const endpoint = StartAt(pair.a, name);
  Connect(pair.a, endpoint, slow, Listen(slow));
  std::future<int> closed = CloseBesideTraffic(pair, endpoint);
  EXPECT_EQ(NameOf(&StartAt(pair.a, name)->fid).sin_port, name.sin_port);
  EXPECT_EQ(closed.get(), 0);
}

TEST_F(Closing, EveryOneOfManyPeersHasItsTurn) {
  constexpr int kPeers = 600;
  Pair pair;
  fid_ep* const endpoint = pair.a.StartEndpoint();
  std::vector<fid_ep*> peers;
  for (int i = 0; i < kPeers; ++i) {
    peers.push_back(pair.b.StartEndpoint());
    MUST(fi_inject(endpoint, "", 0, pair.a.Insert(peers.back())));
  }
  MUST(pair.a.Close(endpoint));
  for (fid_ep* const peer : peers) {
    MUST(fi_recv(peer, nullptr, 0, nullptr, FI_ADDR_UNSPEC, nullptr));
    Next(pair.b.receives);
  }
}

TEST_F(Closing, AnIdleEndpointDoesNotWaitOutItsLingerForAPeerThatDied) {
  if (Link::IsMemif()) GTEST_SKIP() << "needs a child with a link of its own";
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
  GTEST_SKIP() << "a sanitizer's own locks do not survive a fork among threads";
#endif
  const Setting linger("FI_SKUA_LINGER_MS", "4000");
  Node node("udp:lo");
  node.endpoint = node.StartEndpoint();
  const sockaddr_in name = NameOf(&node.endpoint->fid);
  const pid_t child = fork();
  if (child == 0) {
    Node doomed("udp:lo");
    MUST(fi_send(doomed.StartEndpoint(), "", 0, nullptr, Insert(doomed, name), nullptr));
    Next(doomed.sends);
    _exit(0);
  }
  int status = -1;
  waitpid(child, &status, 0);
  ASSERT_EQ(status, 0);
  const auto start = std::chrono::steady_clock::now();
  MUST(node.Close(node.endpoint));
  EXPECT_LT(std::chrono::steady_clock::now() - start, 4s);
}

}  // namespace
}  // namespace skua::test
