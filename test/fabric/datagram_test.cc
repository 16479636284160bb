#include <arpa/inet.h>
#include <poll.h>
#include <unistd.h>

#include "fabric/rig.h"

namespace skua::test {
namespace {

TEST(Datagrams, PassUpToTheStatedSizeAndAreTruncatedBySmallReceives) {
  Pair pair({.type = FI_EP_DGRAM});
  auto& [link, a, b] = pair;
  for (const size_t size : {size_t{0}, size_t{1}, a.info->ep_attr->max_msg_size}) {
    ExpectDelivery(a, b, size);
  }
  const std::string sent = Payload(10'000);
  EXPECT_EQ(fi_inject(a.endpoint, sent.data(), sent.size(), a.peer), -FI_EMSGSIZE);
  EXPECT_EQ(fi_tinject(a.endpoint, "", 0, a.peer, 0), -FI_EOPNOTSUPP);
  std::string room(2, '.');
  Post(b, room);
  MUST(fi_inject(a.endpoint, "abcde", 5, a.peer));
  const Entry entry = NextOrError(b.receives);
  EXPECT_EQ(entry.err, FI_ETRUNC);
  EXPECT_EQ(entry.olen, 3U);
  EXPECT_EQ(room, "ab");
}

TEST(Datagrams, AreExchangedWithAnOrdinarySocketWithOrWithoutAPrefix) {
  if (Link::IsMemif()) GTEST_SKIP() << "no socket can reach a memif wire";
  const int plain = socket(AF_INET, SOCK_DGRAM, 0);
  for (const uint64_t mode : {uint64_t{0}, uint64_t{FI_MSG_PREFIX}}) {
    Pair pair({.type = FI_EP_DGRAM,
               .caps = FI_MSG | FI_SOURCE | FI_SOURCE_ERR,
               .adjust = [mode](fi_info& hints) { hints.mode = mode; }});
    Node& node = pair.a;
    const std::string prefix(node.info->ep_attr->msg_prefix_size, '.');
    EXPECT_EQ(prefix.empty(), mode == 0);
    std::string room = prefix + "....";
    Post(node, room);
    const sockaddr_in name = NameOf(&node.endpoint->fid);
    MUST(sendto(plain, "ping", 4, 0, reinterpret_cast<const sockaddr*>(&name), sizeof name));
    const Entry entry = NextOrError(node.receives);
    EXPECT_EQ(entry.len, room.size());
    EXPECT_EQ(room, prefix + "ping");
    ASSERT_EQ(fi_av_insert(node.vector, entry.err_data, 1, &node.peer, 0, nullptr), 1);
    Send(node, prefix + "pong");
    pollfd readable{plain, POLLIN};
    ASSERT_EQ(poll(&readable, 1, kPatienceMs), 1);
    room.resize(100);
    room.resize(MUST(recv(plain, room.data(), room.size(), 0)));
    EXPECT_EQ(room, "pong");
  }
  close(plain);
}

TEST(Datagrams, CarryRemoteDataOnlyIfItIsAskedFor) {
  Pair pair(
      {.type = FI_EP_DGRAM, .adjust = [](fi_info& hints) { hints.domain_attr->cq_data_size = 8; }});
  std::string room(1, '.');
  Post(pair.b, room);
  MUST(fi_injectdata(pair.a.endpoint, "x", 1, UINT64_MAX, pair.a.peer));
  EXPECT_EQ(Next(pair.b.receives).data, UINT64_MAX);
  Pair plain({.type = FI_EP_DGRAM});
  EXPECT_EQ(plain.a.info->ep_attr->protocol, FI_PROTO_UDP);
  EXPECT_EQ(fi_injectdata(plain.a.endpoint, "x", 1, 1, plain.a.peer), -FI_EINVAL);
}

// The two calls are deprecated, so only their table entries compile without a warning.
TEST(Datagrams, HaveTheRoomThatTheyState) {
  Pair pair({.type = FI_EP_DGRAM, .adjust = [](fi_info& hints) { hints.rx_attr->size = 5; }});
  fid_ep* const endpoint = pair.a.endpoint;
  std::string room;
  for (ssize_t left = 5; left > 0; --left) {
    EXPECT_EQ(endpoint->ops->rx_size_left(endpoint), left);
    Post(pair.a, room, Context(left));
  }
  EXPECT_EQ(fi_recv(endpoint, nullptr, 0, nullptr, FI_ADDR_UNSPEC, nullptr), -FI_EAGAIN);
  MUST(fi_cancel(&endpoint->fid, Context(3)));
  EXPECT_EQ(NextOrError(pair.a.receives).op_context, Context(3));
  EXPECT_EQ(endpoint->ops->rx_size_left(endpoint), 1);
  ssize_t sends = endpoint->ops->tx_size_left(endpoint);
  EXPECT_GT(sends, 0);
  for (; sends > 0; --sends) EXPECT_EQ(fi_inject(endpoint, "x", 1, pair.a.peer), 0);
}

}  // namespace
}  // namespace skua::test
