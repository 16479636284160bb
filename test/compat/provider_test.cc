// The release's provider against today's: its own data path, and all that travels on channels.

#include <rdma/fi_atomic.h>

#include "compat/provider_peer.h"

namespace skua::test {
namespace {

// Tagged, with the number as tag and as data. Every third message is not injected.
void SendNumbered(Node& node, const std::string& bytes, uint64_t number) {
  if (number % 3 == 0 || bytes.size() > node.info->tx_attr->inject_size) {
    MUST_START(fi_tsenddata(node.endpoint, bytes.data(), bytes.size(), nullptr, ~number, node.peer,
                            number, nullptr));
  } else {
    MUST_START(
        fi_tinjectdata(node.endpoint, bytes.data(), bytes.size(), ~number, node.peer, number));
  }
}

// Takes the oldest message, whatever its tag.
void ExpectNumbered(Node& node, const std::string& bytes, uint64_t number) {
  std::string room(bytes.size(), '.');
  MUST(fi_trecv(node.endpoint, room.data(), room.size(), nullptr, FI_ADDR_UNSPEC, 0, UINT64_MAX,
                nullptr));
  const Entry entry = Next(node.receives);
  MUST(entry.tag == number && entry.data == ~number && room == bytes ? 0 : -FI_EIO);
}

TEST_P(ProviderTest, MessagesOfEverySizeCrossOnBothReliableTypes) {
  for (const fi_ep_type type : {FI_EP_RDM, FI_EP_MSG}) {
    Open({.type = type});
    Join(client(), server());
    for (const size_t size : kSizes) {
      ExpectDelivery(client(), server(), size);
      ExpectDelivery(server(), client(), size);
    }
    for (uint64_t number = 0; const size_t size : kSizes) {
      const std::string bytes = Payload(size);
      SendNumbered(client(), bytes, ++number);
      ExpectNumbered(server(), bytes, number);
    }
  }
  EXPECT_GT(ClientCount("rendezvous_sent"), 0U);
  EXPECT_GT(ServerCount("rendezvous_sent"), 0U);
}

TEST_P(ProviderTest, AStreamOfTaggedMessagesSharesFrames) {
  constexpr uint64_t kMessages = 3000;
  Open();
  Join(client(), server());
  std::vector<std::string> payloads(kMessages);
  for (uint64_t i = 0; i < kMessages; ++i) payloads[i] = Payload(i % 240, i);
  for (uint64_t i = 0; i < kMessages; ++i) SendNumbered(client(), payloads[i], i);
  for (uint64_t i = 0; i < kMessages; ++i) ExpectNumbered(server(), payloads[i], i);
  for (uint64_t i = 0; i < kMessages; i += 3) Next(client().sends);
  EXPECT_LT(ClientCount("packets_sent"), kMessages);
}

TEST_P(ProviderTest, MessagesWritesAndAtomicsRunOnceThroughPauses) {
  constexpr uint64_t kRounds = 300;
  for (const fi_ep_type type : {FI_EP_RDM, FI_EP_MSG}) {
    Open({.type = type}, 32);
    Join(client(), server());
    std::vector<uint64_t> memory(1 + kRounds);
    const uint64_t key = fi_mr_key(server().Register(memory.data(), 8 * memory.size()));
    const uint64_t pauses = ClientCount("not_ready_received");
    std::vector<std::string> payloads(kRounds);
    for (uint64_t i = 0; i < kRounds; ++i) {
      fid_ep* const endpoint = client().endpoint;
      MUST_START(fi_inject_atomic(endpoint, &i, 1, client().peer, 0, key, FI_UINT64, FI_SUM));
      MUST_START(fi_inject_write(endpoint, &i, sizeof i, client().peer, 8 * (1 + i), key));
      SendNumbered(client(), payloads[i] = Payload(i % 70, i), i);
    }
    ASSERT_TRUE(Eventually([&] { return ClientCount("not_ready_received") > pauses; }));
    for (uint64_t i = 0; i < kRounds; ++i) ExpectNumbered(server(), payloads[i], i);
    for (uint64_t i = 0; i < kRounds; i += 3) Next(client().sends);
    EXPECT_EQ(memory[0], kRounds * (kRounds - 1) / 2);
    for (uint64_t i = 0; i < kRounds; ++i) ASSERT_EQ(memory[1 + i], i);
  }
  EXPECT_EQ(ServerCount("remote_atomics"), 2 * kRounds);
  EXPECT_EQ(ServerCount("remote_writes"), 2 * kRounds);
}

TEST_P(ProviderTest, ALongMessageCanBeClaimedOrDiscarded) {
  Open();
  Join(client(), server());
  const std::string bytes = Payload(200'000);
  std::string room(bytes.size(), '.');
  const iovec buffer{room.data(), room.size()};
  const auto probe = [&](uint64_t tag, uint64_t flags) {
    const fi_msg_tagged message{
        .msg_iov = &buffer, .iov_count = 1, .addr = FI_ADDR_UNSPEC, .tag = tag, .context = &room};
    MUST(fi_trecvmsg(server().endpoint, &message, flags));
    return NextOrError(server().receives).err == 0;
  };
  for (const uint64_t tag : {1, 2}) SendNumbered(client(), bytes, tag);
  ASSERT_TRUE(Eventually([&] { return probe(2, FI_PEEK | FI_CLAIM); }));
  EXPECT_TRUE(probe(1, FI_PEEK | FI_DISCARD));
  Next(client().sends);
  EXPECT_TRUE(probe(2, FI_CLAIM));
  Next(client().sends);
  EXPECT_TRUE(room == bytes);
}

TEST_P(ProviderTest, AFurtherDomainAcceptsFromAListener) {
  Open({.type = FI_EP_MSG});
  const auto further = OpenNode(GetParam().server, GetParam().Device(), {.type = FI_EP_MSG});
  const sockaddr_in name = NameOf(&Listen(server())->fid);
  for (Node* const acceptor : {further.get(), &server(), further.get()}) {
    client().endpoint = client().OpenEndpoint();
    MUST(fi_connect(client().endpoint, &name, nullptr, 0));
    acceptor->endpoint = acceptor->OpenEndpoint(NextEvent(server().events).info.get());
    MUST(fi_accept(acceptor->endpoint, nullptr, 0));
    ASSERT_EQ(NextEvent(acceptor->events).type, FI_CONNECTED);
    ASSERT_EQ(NextEvent(client().events).type, FI_CONNECTED);
    ExpectDelivery(client(), *acceptor, 100'000);
    ExpectDelivery(*acceptor, client(), 100'000);
  }
}

TEST_P(ProviderTest, ConnectionsCarryDataStayApartAndShutDown) {
  Open({.type = FI_EP_MSG});
  fid_pep* const listener = Listen(server());
  const sockaddr_in name = NameOf(&listener->fid);
  std::vector<std::pair<fid_ep*, fid_ep*>> ends;
  for (unsigned i = 0; i < 8; ++i) {
    const std::string question = Payload(256 - i, i);
    const std::string answer = Payload(size_t{30} * i, i);
    fid_ep* const near = client().OpenEndpoint();
    MUST(fi_connect(near, &name, question.data(), question.size()));
    const Event request = NextEvent(server().events);
    EXPECT_EQ(request.data, question);
    if (i % 4 == 3) {
      MUST(fi_reject(listener, request.info->handle, answer.data(), answer.size()));
    } else {
      ends.emplace_back(near, server().OpenEndpoint(request.info.get()));
      MUST(fi_accept(ends.back().second, answer.data(), answer.size()));
      EXPECT_EQ(NextEvent(server().events).type, FI_CONNECTED);
    }
    const Event outcome = NextEvent(client().events);
    EXPECT_EQ(outcome.error, i % 4 == 3 ? FI_ECONNREFUSED : 0);
    EXPECT_EQ(outcome.data, answer);
  }

  constexpr uint64_t kMessages = 600;
  for (uint64_t i = 0; i < kMessages; ++i) {
    MUST_START(fi_injectdata(ends[i % ends.size()].first, &i, sizeof i, i, 0));
  }
  for (size_t end = ends.size(); end-- > 0;) {
    const auto [near, far] = ends[end];
    for (uint64_t i = end, room = 0; i < kMessages; i += ends.size()) {
      MUST(fi_recv(far, &room, sizeof room, nullptr, 0, nullptr));
      ASSERT_EQ(Next(server().receives).data, i);
      ASSERT_EQ(room, i);
    }
    const bool by_client = end % 2 == 0;
    MUST(fi_shutdown(by_client ? near : far, 0));
    const Event goodbye = NextEvent((by_client ? server() : client()).events);
    EXPECT_EQ(goodbye.type, FI_SHUTDOWN);
    EXPECT_EQ(goodbye.source, &(by_client ? far : near)->fid);
  }
}

TEST_P(ProviderTest, ReceiveContextsAreReachedByNumberAndAMissingOneRejects) {
  constexpr int kContexts = 3;
  Open({.caps = FI_MSG | FI_NAMED_RX_CTX});
  fid_ep* scalable = nullptr;
  server().info->ep_attr->rx_ctx_cnt = kContexts;
  MUST(fi_scalable_ep(server().domain, server().info.get(), &scalable, nullptr));
  MUST(fi_scalable_ep_bind(server().Keep(scalable), &server().vector->fid, 0));
  MUST(fi_enable(scalable));
  client().endpoint = client().StartEndpoint();
  const fi_addr_t peer = client().Insert(scalable);
  client().peer = fi_rx_addr(peer, kContexts, kContextBits);
  const std::string lost = Payload(100);
  Send(client(), lost);
  EXPECT_EQ(NextOrError(client().sends).err, FI_ECONNREFUSED);
  for (int index = 0; index < kContexts; ++index) {
    server().endpoint = server().StartContext(scalable, index, FI_RECV, server().receives);
    client().peer = fi_rx_addr(peer, index, kContextBits);
    for (const size_t size : {10, 5000, 100'000}) ExpectDelivery(client(), server(), size);
  }
  EXPECT_EQ(ServerCount("requests_rejected"), 1U);
}

TEST_P(ProviderTest, DatagramsCrossWithAndWithoutRemoteData) {
  for (const size_t data_bytes : {0, 8}) {
    Open({.type = FI_EP_DGRAM, .adjust = [data_bytes](fi_info& hints) {
            hints.domain_attr->cq_data_size = data_bytes;
          }});
    Join(client(), server());
    const std::string bytes = Payload(1000);
    std::string room(bytes.size(), '.');
    Post(server(), room);
    ASSERT_TRUE(Eventually([&] {
      fid_ep* const endpoint = client().endpoint;
      MUST(data_bytes == 0 ? fi_inject(endpoint, bytes.data(), bytes.size(), client().peer)
                           : fi_injectdata(endpoint, bytes.data(), bytes.size(), UINT64_MAX - 1,
                                           client().peer));
      return !IsEmpty(server().receives);
    }));
    EXPECT_EQ(Next(server().receives).data, data_bytes == 0 ? 0 : UINT64_MAX - 1);
    EXPECT_TRUE(room == bytes);
  }
}

}  // namespace
}  // namespace skua::test
