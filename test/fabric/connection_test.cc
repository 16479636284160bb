#include "fabric/rig.h"

namespace skua::test {
namespace {

class Connections : public testing::Test {
 protected:
  fid_ep* Dial(const std::string& data = "") {
    fid_ep* const endpoint = client_.OpenEndpoint();
    MUST(fi_connect(endpoint, &name_, data.data(), data.size()));
    return endpoint;
  }

  Link link_;
  Node client_{link_.one, {.type = FI_EP_MSG}};
  Node server_{link_.other, {.type = FI_EP_MSG}};
  fid_pep* listener_ = Listen(server_);
  const sockaddr_in name_ = NameOf(&listener_->fid);
};

TEST_F(Connections, CarryDataBothWaysAndKnowTheirPeers) {
  size_t most = 0;
  size_t size = sizeof most;
  MUST(fi_getopt(&listener_->fid, FI_OPT_ENDPOINT, FI_OPT_CM_DATA_SIZE, &most, &size));
  EXPECT_THROW(Dial(Payload(most + 1)), std::runtime_error);
  client_.endpoint = Dial(Payload(most));
  EXPECT_EQ(fi_inject(client_.endpoint, "", 0, 0), -FI_EOPBADSTATE);
  const Event request = NextEvent(server_.events);
  EXPECT_EQ(request.source, &listener_->fid);
  EXPECT_EQ(request.data, Payload(most));
  server_.endpoint = server_.OpenEndpoint(request.info.get());
  MUST(fi_accept(server_.endpoint, "yes", 3));
  EXPECT_EQ(NextEvent(server_.events).source, &server_.endpoint->fid);
  const Event connected = NextEvent(client_.events);
  EXPECT_EQ(connected.type, FI_CONNECTED);
  EXPECT_EQ(connected.data, "yes");
  sockaddr_in peer{};
  size = sizeof peer;
  MUST(fi_getpeer(server_.endpoint, &peer, &size));
  EXPECT_EQ(peer.sin_port, NameOf(&client_.endpoint->fid).sin_port);
  ExpectDelivery(server_, client_);
}

TEST_F(Connections, AreRefusedWithData) {
  fid_ep* const endpoint = Dial();
  const Event request = NextEvent(server_.events);
  MUST(fi_reject(listener_, request.info->handle, "no", 2));
  EXPECT_EQ(fi_reject(listener_, request.info->handle, nullptr, 0), -FI_EINVAL);
  const Event refusal = NextEvent(client_.events);
  EXPECT_EQ(refusal.error, FI_ECONNREFUSED);
  EXPECT_EQ(refusal.source, &endpoint->fid);
  EXPECT_EQ(refusal.data, "no");
}

TEST_F(Connections, AreRefusedBeyondTheBacklog) {
  int backlog = 1;
  MUST(fi_control(&listener_->fid, FI_BACKLOG, &backlog));
  Dial();
  fid_ep* const second = Dial();
  const Event refusal = NextEvent(client_.events);
  EXPECT_EQ(refusal.error, FI_ECONNREFUSED);
  EXPECT_EQ(refusal.source, &second->fid);
}

TEST_F(Connections, AreRefusedByAClosingListenerWhoseRequestsDoNotDangle) {
  Dial();
  const Event request = NextEvent(server_.events);
  MUST(server_.Close(&listener_->fid));
  EXPECT_EQ(NextEvent(client_.events).error, FI_ECONNREFUSED);
  fid_ep* endpoint = nullptr;
  EXPECT_EQ(fi_endpoint(server_.domain, request.info.get(), &endpoint, nullptr), -FI_EINVAL);
  EXPECT_EQ(Offer(request.info.get())->handle, nullptr);
}

TEST_F(Connections, AreRefusedByAnEndpointThatClosesWithoutAccepting) {
  Dial();
  MUST(server_.Close(server_.OpenEndpoint(NextEvent(server_.events).info.get())));
  EXPECT_EQ(NextEvent(client_.events).error, FI_ECONNREFUSED);
}

TEST_F(Connections, ToNobodyFailByTheDeadline) {
  MUST(server_.Close(&listener_->fid));
  const Setting timeout("FI_SKUA_PEER_TIMEOUT_MS", "200");
  Node impatient(link_.one, {.type = FI_EP_MSG});
  MUST(fi_connect(impatient.OpenEndpoint(), &name_, nullptr, 0));
  EXPECT_EQ(NextEvent(impatient.events).error, FI_ETIMEDOUT);
}

TEST_F(Connections, EndByShutdownOrCloseAfterWhatWasSent) {
  for (const bool close : {false, true}) {
    client_.endpoint = client_.OpenEndpoint();
    server_.endpoint = Connect(client_, client_.endpoint, server_, listener_);
    std::string room(3, '.');
    Post(client_, room);
    MUST(fi_inject(client_.endpoint, "bye", 3, 0));
    MUST(close ? client_.Close(client_.endpoint) : fi_shutdown(client_.endpoint, 0));
    if (!close) {
      EXPECT_EQ(NextOrError(client_.receives).err, FI_ECANCELED);
    }
    const Event end = NextEvent(server_.events);
    EXPECT_EQ(end.type, FI_SHUTDOWN);
    EXPECT_EQ(end.source, &server_.endpoint->fid);
    Post(server_, room);
    Next(server_.receives);
    EXPECT_EQ(room, "bye");
    EXPECT_EQ(fi_inject(server_.endpoint, "", 0, 0), -FI_EOPBADSTATE);
  }
}

TEST_F(Connections, SendWhatWaitedForItsBatchBeforeTheyEnd) {
  constexpr int kMessages = 20;
  client_.endpoint = client_.OpenEndpoint();
  server_.endpoint = Connect(client_, client_.endpoint, server_, listener_);
  const std::string sent = "bye";
  for (int i = 0; i < kMessages; ++i) Send(client_, sent);
  MUST(fi_shutdown(client_.endpoint, 0));
  ASSERT_EQ(NextEvent(server_.events).type, FI_SHUTDOWN);
  for (int i = 0; i < kMessages; ++i) {
    std::string room(3, '.');
    Post(server_, room);
    Next(server_.receives);
    EXPECT_EQ(room, sent);
  }
}

TEST_F(Connections, ShareOnePeerAndStayApart) {
  std::vector<std::pair<fid_ep*, fid_ep*>> ends;
  uint64_t handshakes = 0;
  size_t descriptors = 0;
  for (uint64_t i = 0; i < 100; ++i) {
    fid_ep* const endpoint = client_.OpenEndpoint();
    ends.emplace_back(endpoint, Connect(client_, endpoint, server_, listener_));
    MUST(fi_injectdata(endpoint, nullptr, 0, i, 0));
    if (i == 1) handshakes = Counted("peers_up");
    if (i == 1) descriptors = CountOwn("fd");
  }
  EXPECT_EQ(Counted("peers_up"), handshakes);
  EXPECT_LE(CountOwn("fd"), descriptors);
  for (uint64_t i = ends.size(); i-- > 0;) {
    MUST(fi_recv(ends[i].second, nullptr, 0, nullptr, 0, nullptr));
    ASSERT_EQ(Next(server_.receives).data, i);
  }
}

}  // namespace
}  // namespace skua::test
