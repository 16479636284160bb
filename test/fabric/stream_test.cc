// Connections, receive contexts and traffic classes do not wait for each other.

#include <sys/socket.h>
#include <unistd.h>

#include <array>

#include "fabric/rig.h"

namespace skua::test {
namespace {

// Injects until the receiver has paused the stream, and its queue is full.
void FloodUntilStuck(fid_ep* endpoint, fi_addr_t peer) {
  const uint64_t refusals = Counted("not_ready_received");
  ASSERT_TRUE(Eventually([&] {
    return fi_inject(endpoint, "flood", 5, peer) == -FI_EAGAIN &&
           Counted("not_ready_received") > refusals;
  }));
}

// Its send succeeds before its receive is posted, so it was stored.
void ExpectToPass(Node& from, fid_ep* sender, fi_addr_t peer, Node& to, fid_ep* receiver,
                  fid_cq* arrivals) {
  std::string room = "...";
  iovec buffer = {const_cast<char*>("yes"), 3};
  const fi_msg_tagged message = {
      .msg_iov = &buffer, .iov_count = 1, .addr = peer, .context = &room};
  MUST(fi_tsendmsg(sender, &message, FI_FENCE | FI_COMPLETION));
  EXPECT_EQ(Next(from.sends).op_context, &room);
  MUST(fi_trecv(receiver, room.data(), room.size(), nullptr, FI_ADDR_UNSPEC, 0, 0, &to));
  EXPECT_EQ(Next(arrivals).op_context, &to);
  EXPECT_EQ(room, "yes");
}

class Streams : public testing::Test {
 protected:
  const Setting small_store_{"FI_SKUA_UNEXPECTED_MESSAGES", "50"};
  const Setting short_linger_{"FI_SKUA_LINGER_MS", "10"};
  const Link link_;
};

TEST_F(Streams, AFloodedConnectionHoldsUpNeitherItsSiblingsNorNewOnes) {
  Node client(link_.one, {.type = FI_EP_MSG});
  Node server(link_.other, {.type = FI_EP_MSG});
  fid_pep* const listener = Listen(server);
  fid_ep* const flooded = client.StartEndpoint();
  Connect(client, flooded, server, listener);
  FloodUntilStuck(flooded, 0);
  fid_ep* const sibling = client.StartEndpoint();
  fid_ep* const accepted = Connect(client, sibling, server, listener);
  ExpectToPass(client, sibling, 0, server, accepted, server.receives);
  MUST(fi_shutdown(sibling, 0));
  EXPECT_EQ(NextEvent(server.events).type, FI_SHUTDOWN);
}

TEST_F(Streams, AFloodedReceiveContextHoldsUpNoOther) {
  Node sender(link_.one);
  Node receiver(link_.other, {.adjust = [](fi_info& hints) { hints.ep_attr->rx_ctx_cnt = 2; }});
  fid_ep* scalable = nullptr;
  MUST(fi_scalable_ep(receiver.domain, receiver.info.get(), &scalable, nullptr));
  receiver.Keep(scalable);
  MUST(fi_scalable_ep_bind(scalable, &receiver.vector->fid, 0));
  fid_ep* const second = receiver.StartContext(scalable, 1, FI_RECV, receiver.receives);
  fid_ep* const endpoint = sender.StartEndpoint();
  const fi_addr_t peer = sender.Insert(scalable);
  FloodUntilStuck(endpoint, fi_rx_addr(peer, 0, kContextBits));
  ExpectToPass(sender, endpoint, fi_rx_addr(peer, 1, kContextBits), receiver, second,
               receiver.receives);
}

TEST_F(Streams, AFloodedTrafficClassHoldsUpNoOther) {
  Node sender(link_.one, {.adjust = [](fi_info& hints) { hints.ep_attr->tx_ctx_cnt = 2; }});
  Node receiver(link_.other);
  fid_ep* scalable = nullptr;
  MUST(fi_scalable_ep(sender.domain, sender.info.get(), &scalable, nullptr));
  sender.Keep(scalable);
  MUST(fi_scalable_ep_bind(scalable, &sender.vector->fid, 0));
  fid_ep* const plain = sender.StartContext(scalable, 0, FI_TRANSMIT, sender.sends);
  fi_tx_attr attributes = {.tclass = FI_TC_LOW_LATENCY};
  fid_ep* urgent = nullptr;
  MUST(fi_tx_context(scalable, 1, &attributes, &urgent, nullptr));
  MUST(fi_ep_bind(sender.Keep(urgent), &sender.sends->fid, FI_TRANSMIT));
  MUST(fi_enable(urgent));
  fid_ep* const endpoint = receiver.StartEndpoint();
  const fi_addr_t peer = sender.Insert(endpoint);
  FloodUntilStuck(plain, peer);
  ExpectToPass(sender, urgent, peer, receiver, endpoint, receiver.receives);
}

TEST(TrafficClasses, AreOfferedAsAskedAndRefusedIfUndefined) {
  const Info hints = HintsForSkua();
  hints->tx_attr->tclass = FI_TC_BULK_DATA;
  hints->domain_attr->tclass = fi_tc_dscp_set(26);
  const Info offer = Offer(hints.get());
  ASSERT_NE(offer, nullptr);
  EXPECT_EQ(offer->tx_attr->tclass, hints->tx_attr->tclass);
  EXPECT_EQ(offer->domain_attr->tclass, hints->domain_attr->tclass);
  hints->tx_attr->tclass = fi_tc_dscp_set(64);
  EXPECT_EQ(Offer(hints.get()), nullptr);

  Node node("udp:lo");
  node.info->tx_attr->tclass = fi_tc_dscp_set(64);
  EXPECT_EQ(fi_enable(node.OpenEndpoint()), -FI_EINVAL);
}

// The DSCP that a socket sees on a datagram from an endpoint with these classes.
int DscpOnTheWire(uint32_t of_domain, uint32_t of_endpoint) {
  Node node("udp:lo", {.type = FI_EP_DGRAM, .adjust = [&](fi_info& hints) {
                         hints.domain_attr->tclass = of_domain;
                         hints.tx_attr->tclass = of_endpoint;
                       }});
  const int listener = socket(AF_INET, SOCK_DGRAM, 0);
  const int on = 1;
  sockaddr_in name = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof name;
  MUST(setsockopt(listener, IPPROTO_IP, IP_RECVTOS, &on, sizeof on));
  MUST(bind(listener, reinterpret_cast<sockaddr*>(&name), size));
  MUST(getsockname(listener, reinterpret_cast<sockaddr*>(&name), &size));
  fi_addr_t peer = FI_ADDR_UNSPEC;
  MUST(fi_av_insert(node.vector, &name, 1, &peer, 0, nullptr));
  MUST(fi_inject(node.StartEndpoint(), "?", 1, peer));
  alignas(cmsghdr) std::array<char, 64> control{};
  msghdr header = {.msg_control = control.data(), .msg_controllen = control.size()};
  MUST(recvmsg(listener, &header, 0));
  close(listener);
  return *CMSG_DATA(CMSG_FIRSTHDR(&header)) >> 2U;
}

TEST(TrafficClasses, SetTheDscp) {
  EXPECT_EQ(DscpOnTheWire(FI_TC_UNSPEC, FI_TC_UNSPEC), 0);
  EXPECT_EQ(DscpOnTheWire(FI_TC_LOW_LATENCY, FI_TC_UNSPEC), 46);
  EXPECT_EQ(DscpOnTheWire(FI_TC_LOW_LATENCY, FI_TC_SCAVENGER), 8);
  EXPECT_EQ(DscpOnTheWire(FI_TC_UNSPEC, FI_TC_DEDICATED_ACCESS), 34);
  EXPECT_EQ(DscpOnTheWire(FI_TC_UNSPEC, fi_tc_dscp_set(26)), 26);
}

}  // namespace

}  // namespace skua::test
