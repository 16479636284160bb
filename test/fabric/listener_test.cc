// The ways in which servers put listeners and domains together.

#include <rdma/fi_errno.h>
#include <sys/resource.h>

#include <deque>
#include <thread>

#include "fabric/rig.h"

namespace skua::test {
namespace {

class Listeners : public testing::Test {
 protected:
  // A listener on a fabric that has no domain.
  fid_pep* ListenAlone() {
    if (bare_fabric_ == nullptr) {
      MUST(fi_fabric(server_.info->fabric_attr, &bare_fabric_, nullptr));
      server_.Keep(bare_fabric_);
    }
    fid_pep* listener = nullptr;
    MUST(fi_passive_ep(bare_fabric_, server_.info.get(), &listener, nullptr));
    server_.Keep(listener);
    MUST(fi_pep_bind(listener, &server_.events->fid, 0));
    MUST(fi_listen(listener));
    return listener;
  }

  // Leaves it as the client's endpoint.
  Event Request(fid_pep* listener) {
    const sockaddr_in name = NameOf(&listener->fid);
    client_.endpoint = client_.OpenEndpoint();
    MUST(fi_connect(client_.endpoint, &name, nullptr, 0));
    return NextEvent(server_.events);
  }

  void Accept(const Event& request, Node& acceptor) {
    acceptor.endpoint = acceptor.OpenEndpoint(request.info.get());
    MUST(fi_accept(acceptor.endpoint, "yes", 3));
    EXPECT_EQ(NextEvent(acceptor.events).type, FI_CONNECTED);
    const Event connected = NextEvent(client_.events);
    EXPECT_EQ(connected.type, FI_CONNECTED);
    EXPECT_EQ(connected.data, "yes");
  }

  void Exchange(Node& acceptor, size_t size = 100) {
    ExpectDelivery(client_, acceptor, size);
    ExpectDelivery(acceptor, client_, size);
  }

  uint64_t Relayed() const { return Counted("link_relayed") - relayed_before_; }

  const Recipe connected_{.type = FI_EP_MSG};
  Link link_;
  Node client_{link_.one, connected_};
  Node server_{link_.other, connected_};
  const uint64_t relayed_before_ = Counted("link_relayed");
  fid_fabric* bare_fabric_ = nullptr;
};

TEST_F(Listeners, ArePolledByTheDomainThatCameBefore) {
  const size_t threads = CountOwn("task");
  for (fid_pep* const listener : {Listen(server_), Listen(server_)}) {
    Accept(Request(listener), server_);
    Exchange(server_);
  }
  EXPECT_EQ(Relayed(), 0U);
  EXPECT_LE(CountOwn("task"), threads);
}

TEST_F(Listeners, ArePolledByEachDomainInTurnThatComesAfter) {
  const std::array listeners = {ListenAlone(), ListenAlone()};
  for (const fi_progress progress : {FI_PROGRESS_AUTO, FI_PROGRESS_MANUAL}) {
    const Event request = Request(listeners[0]);
    request.info->domain_attr->data_progress = progress;
    Node late(link_.other, connected_);
    fid_fabric* const fabric = progress == FI_PROGRESS_AUTO ? bare_fabric_ : late.fabric;
    MUST(fi_domain(fabric, request.info.get(), &late.domain, nullptr));
    late.Keep(late.domain);
    late.sends = late.OpenQueue();
    late.receives = late.OpenQueue();
    Accept(request, late);
    Exchange(late);
    MUST(client_.Close(client_.endpoint));
    EXPECT_EQ(NextEvent(late.events).type, FI_SHUTDOWN);
    Accept(Request(listeners[1]), late);
    Exchange(late);
    MUST(client_.Close(client_.endpoint));
  }
  EXPECT_EQ(Relayed(), 0U);
}

TEST_F(Listeners, ServeFurtherDomainsWhoseKeysStayApart) {
  fid_pep* const listener = Listen(server_);
  std::deque<Node> further;
  std::vector<Node*> acceptors = {&server_};
  while (acceptors.size() < 3) acceptors.push_back(&further.emplace_back(link_.other, connected_));
  std::array<uint64_t, 3> words{};
  for (size_t i = 0; i < words.size(); ++i) {
    ASSERT_EQ(fi_mr_key(acceptors[i]->Register(&words[i], sizeof words[i])), 1U);
  }
  uint64_t private_word = 0;
  const uint64_t private_key = fi_mr_key(server_.Register(&private_word, sizeof private_word));

  for (uint64_t i = 0; i < words.size(); ++i) {
    Accept(Request(listener), *acceptors[i]);
    EXPECT_EQ(NameOf(&acceptors[i]->endpoint->fid).sin_port, NameOf(&listener->fid).sin_port);
    Exchange(*acceptors[i], 1 << 20);
    const uint64_t value = 10 + i;
    MUST(fi_write(client_.endpoint, &value, sizeof value, nullptr, 0, 0, 1, nullptr));
    Next(client_.sends);
    fi_cq_read(acceptors[i]->receives, nullptr, 0);  // Its progress thread may have done the write.
  }
  EXPECT_EQ(words, (std::array<uint64_t, 3>{10, 11, 12}));
  MUST(fi_write(client_.endpoint, words.data(), 8, nullptr, 0, 0, private_key, nullptr));
  EXPECT_EQ(NextOrError(client_.sends).err, FI_EKEYREJECTED);
  EXPECT_GT(Relayed(), 0U);
}

TEST_F(Listeners, GiveAClientOnePortForAllItsConnectionsToAFurtherDomain) {
  fid_pep* const listener = Listen(server_);
  Node further(link_.other, connected_);
  Accept(Request(listener), further);
  const uint64_t handshakes = Counted("peers_up");
  const size_t descriptors = CountOwn("fd");
  for (int i = 0; i < 30; ++i) Accept(Request(listener), further);
  Exchange(further);
  EXPECT_EQ(Counted("peers_up"), handshakes);
  EXPECT_LE(CountOwn("fd"), descriptors);
}

// More than the switch keeps routes for before it sweeps them.
TEST_F(Listeners, KeepTheWayToAFurtherDomainWhileOtherClientsComeAndGo) {
  fid_pep* const listener = Listen(server_);
  Node further(link_.other, connected_);
  Node visitor(link_.one, connected_);
  Accept(Request(listener), further);
  const sockaddr_in name = NameOf(&listener->fid);
  for (int i = 0; i < 80; ++i) {
    fid_ep* const near = visitor.OpenEndpoint();
    MUST(fi_connect(near, &name, nullptr, 0));
    fid_ep* const far = further.OpenEndpoint(NextEvent(server_.events).info.get());
    MUST(fi_accept(far, nullptr, 0));
    ASSERT_EQ(NextEvent(further.events).type, FI_CONNECTED);
    ASSERT_EQ(NextEvent(visitor.events).type, FI_CONNECTED);
    MUST(visitor.Close(near));
    ASSERT_EQ(NextEvent(further.events).type, FI_SHUTDOWN);
    MUST(further.Close(far));
  }
  Exchange(further);
}

TEST_F(Listeners, TakeAThousandClientsAtOnce) {
  constexpr uint32_t kClients = 1000;
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = std::max<rlim_t>(files.rlim_cur, 2 * kClients);
  if (Link::IsMemif()) GTEST_SKIP() << "memif has only one host";
  if (setrlimit(RLIMIT_NOFILE, &files) != 0) GTEST_SKIP() << "needs 2,000 descriptors";
  Node clients("udp", connected_);
  Node further(link_.other, connected_);
  const sockaddr_in name = NameOf(&Listen(server_)->fid);
  for (uint32_t i = 0; i < kClients; ++i) {
    sockaddr_in own{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK + i)}};
    fid_ep* const endpoint = clients.OpenEndpoint();
    MUST(fi_setname(&endpoint->fid, &own, sizeof own));
    MUST(fi_connect(endpoint, &name, nullptr, 0));
  }
  std::vector<Event> requests;
  while (requests.size() < kClients) requests.push_back(NextEvent(server_.events));
  for (uint32_t i = 0; i < kClients; ++i) {
    Node& acceptor = i % 2 == 0 ? server_ : further;
    MUST(fi_accept(acceptor.OpenEndpoint(requests[i].info.get()), nullptr, 0));
  }
  for (uint32_t i = 0; i < kClients; ++i) {
    ASSERT_EQ(NextEvent(clients.events).type, FI_CONNECTED);
    ASSERT_EQ(NextEvent((i % 2 == 0 ? server_ : further).events).type, FI_CONNECTED);
  }
}

TEST_F(Listeners, LeaveTheirConnectionsAliveAndCanComeBack) {
  Node further(link_.other, connected_);
  for (Node* const acceptor : {&server_, &further}) {
    fid_pep* listener = Listen(server_);
    sockaddr_in name = NameOf(&listener->fid);
    const auto take_name = [&] {
      MUST(fi_passive_ep(server_.fabric, server_.info.get(), &listener, nullptr));
      return fi_setname(&server_.Keep(listener)->fid, &name, sizeof name);
    };
    Accept(Request(listener), *acceptor);
    fid_pep* const first = listener;
    EXPECT_EQ(take_name(), -FI_EADDRINUSE);
    MUST(server_.Close(&first->fid));
    Exchange(*acceptor);
    MUST(fi_connect(client_.OpenEndpoint(), &name, nullptr, 0));
    EXPECT_EQ(NextEvent(client_.events).error, FI_ECONNREFUSED);

    MUST(take_name());
    MUST(fi_pep_bind(listener, &server_.events->fid, 0));
    MUST(fi_listen(listener));
    Exchange(*acceptor);
    Accept(Request(listener), *acceptor);
    Exchange(*acceptor);
  }
}

TEST_F(Listeners, RelayAfterTheirOwnDomainHasClosedAndFreeTheirPortInTheEnd) {
  Node further(link_.other, connected_);
  sockaddr_in name{};
  {
    Node first(link_.other, connected_);
    fid_pep* const listener = Listen(first);
    name = NameOf(&listener->fid);
    client_.endpoint = client_.OpenEndpoint();
    MUST(fi_connect(client_.endpoint, &name, nullptr, 0));
    Accept(NextEvent(first.events), further);
  }
  Exchange(further, 100'000);
  MUST(further.Close(further.endpoint));
  EXPECT_EQ(NextEvent(client_.events).type, FI_SHUTDOWN);
  EXPECT_EQ(fi_setname(&server_.OpenEndpoint()->fid, &name, sizeof name), 0);
}

TEST_F(Listeners, RefuseForAFurtherDomain) {
  fid_pep* const listener = Listen(server_);
  Node further(link_.other, connected_);
  MUST(further.Close(further.OpenEndpoint(Request(listener).info.get())));
  EXPECT_EQ(NextEvent(client_.events).error, FI_ECONNREFUSED);

  const Event request = Request(listener);
  fid_ep* const endpoint = further.OpenEndpoint(request.info.get());
  MUST(fi_reject(listener, request.info->handle, "no", 2));
  EXPECT_EQ(NextEvent(client_.events).data, "no");
  EXPECT_EQ(fi_accept(endpoint, nullptr, 0), -FI_EINVAL);
}

TEST_F(Listeners, WaitForAnAcceptLongerThanForAPeer) {
  const Setting timeout("FI_SKUA_PEER_TIMEOUT_MS", "1000");
  Node client(link_.one, connected_);
  Node further(link_.other, connected_);
  const sockaddr_in name = NameOf(&Listen(server_)->fid);
  client.endpoint = client.OpenEndpoint();
  MUST(fi_connect(client.endpoint, &name, nullptr, 0));
  further.endpoint = further.OpenEndpoint(NextEvent(server_.events).info.get());
  std::this_thread::sleep_for(std::chrono::milliseconds(1100));
  MUST(fi_accept(further.endpoint, nullptr, 0));

  // A server that does not wait for FI_CONNECTED is told to try again.
  ssize_t result = 0;
  ASSERT_TRUE(
      Eventually([&] { return (result = fi_inject(further.endpoint, "", 0, 0)) != -FI_EAGAIN; }));
  EXPECT_EQ(result, 0);
  EXPECT_EQ(NextEvent(client.events).type, FI_CONNECTED);
}

TEST_F(Listeners, FailAnAcceptWhoseClientHasGone) {
  const Event request = Request(Listen(server_));
  MUST(client_.Close(client_.endpoint));
  const Setting timeout("FI_SKUA_PEER_TIMEOUT_MS", "100");
  Node further(link_.other, connected_);
  further.endpoint = further.OpenEndpoint(request.info.get());
  MUST(fi_accept(further.endpoint, nullptr, 0));
  EXPECT_EQ(NextEvent(further.events).error, FI_ETIMEDOUT);
  EXPECT_EQ(fi_inject(further.endpoint, "", 0, 0), -FI_EOPBADSTATE);
}

// Each thread's domain has a listener, and accepts from the other's.
TEST_F(Listeners, AndDomainsOfTwoThreadsRelayForEachOther) {
  Node other_server(link_.other, connected_);
  Node other_client(link_.one, connected_);
  const auto serve = [](Node& client, Node& home, Node& acceptor) {
    const sockaddr_in name = NameOf(&Listen(home)->fid);
    client.endpoint = client.OpenEndpoint();
    MUST(fi_connect(client.endpoint, &name, nullptr, 0));
    acceptor.endpoint = acceptor.OpenEndpoint(NextEvent(home.events).info.get());
    MUST(fi_accept(acceptor.endpoint, nullptr, 0));
    EXPECT_EQ(NextEvent(acceptor.events).type, FI_CONNECTED);
    EXPECT_EQ(NextEvent(client.events).type, FI_CONNECTED);
    return [&] {
      for (size_t size = 1; size < 300'000; size *= 2) {
        ExpectDelivery(client, acceptor, size);
        ExpectDelivery(acceptor, client, size);
      }
    };
  };
  const auto one = serve(client_, server_, other_server);
  const std::jthread other(serve(other_client, other_server, server_));
  one();
}

}  // namespace
}  // namespace skua::test
