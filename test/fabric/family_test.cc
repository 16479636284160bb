// IPv6, and the two families together, on loopback. network_test.sh has the cases with routes.

#include <arpa/inet.h>
#include <unistd.h>

#include <array>
#include <cstring>

#include "fabric/rig.h"

namespace skua::test {
namespace {

Info HintsFor(uint32_t format) {
  Info hints = HintsForSkua();
  hints->addr_format = format;
  hints->domain_attr->name = strdup("udp:lo");
  return hints;
}

Recipe InFormat(uint32_t format, fi_ep_type type = FI_EP_RDM, uint64_t caps = 0) {
  return {
      .type = type, .caps = caps, .adjust = [=](fi_info& hints) { hints.addr_format = format; }};
}

sockaddr_in6 Ipv6Name(const char* host, uint16_t port) {
  sockaddr_in6 name{.sin6_family = AF_INET6, .sin6_port = htons(port)};
  inet_pton(AF_INET6, host, &name.sin6_addr);
  return name;
}

// Not by Skua's own code. It shows the length too, if that is not the family's.
std::string TextOf(const void* name, size_t size) {
  if (name == nullptr) return "none";
  const auto* const four = static_cast<const sockaddr_in*>(name);
  const auto* const six = static_cast<const sockaddr_in6*>(name);
  std::array<char, INET6_ADDRSTRLEN> host{};
  const std::string port = ":" + std::to_string(ntohs(four->sin_port));
  if (four->sin_family == AF_INET && size == sizeof *four) {
    return inet_ntop(AF_INET, &four->sin_addr, host.data(), host.size()) + port;
  }
  if (four->sin_family == AF_INET6 && size == sizeof *six) {
    inet_ntop(AF_INET6, &six->sin6_addr, host.data(), host.size());
    return "[" + std::string(host.data()) + "]" + port;
  }
  return "family " + std::to_string(four->sin_family) + " in " + std::to_string(size) + " bytes";
}

std::string EndsOf(const Info& info) {
  if (info == nullptr) return "declined";
  const bool ipv4 = info->addr_format == FI_SOCKADDR_IN;
  EXPECT_TRUE(ipv4 || info->addr_format == FI_SOCKADDR_IN6);
  EXPECT_EQ(info->src_addrlen, ipv4 ? sizeof(sockaddr_in) : sizeof(sockaddr_in6));
  return TextOf(info->src_addr, info->src_addrlen) + " " +
         TextOf(info->dest_addr, info->dest_addrlen);
}

// The port is in the same place in both families.
std::string PortOf(fid_t object) {
  sockaddr_in6 name{};
  size_t size = sizeof name;
  MUST(fi_getname(object, &name, &size));
  return std::to_string(ntohs(name.sin6_port));
}

std::string Entered(Node& node, fi_addr_t number) {
  sockaddr_in6 name{};
  size_t size = sizeof name;
  return fi_av_lookup(node.vector, number, &name, &size) == 0 ? TextOf(&name, size) : "none";
}

class Families : public testing::Test {
  void SetUp() override {
    if (Link::IsMemif()) GTEST_SKIP() << "these use loopback";
    const int probe = socket(AF_INET6, SOCK_DGRAM, 0);
    const sockaddr_in6 name = Ipv6Name("::1", 0);
    const bool bound = bind(probe, reinterpret_cast<const sockaddr*>(&name), sizeof name) == 0;
    close(probe);
    if (!bound) GTEST_SKIP() << "loopback has no IPv6 address";
  }
};

TEST_F(Families, TheFormatFollowsTheHintsAndThenTheNode) {
  struct Case {
    uint32_t format;
    const char* node;
    const char* service;
    uint64_t flags;
    const char* expected;
  };
  for (const Case& each : std::initializer_list<Case>{
           {FI_FORMAT_UNSPEC, nullptr, nullptr, 0, "127.0.0.1:0 none"},
           {FI_FORMAT_UNSPEC, nullptr, "7", FI_SOURCE, "0.0.0.0:7 none"},
           {FI_FORMAT_UNSPEC, "localhost", "7", 0, "127.0.0.1:0 127.0.0.1:7"},
           {FI_FORMAT_UNSPEC, "::1", "7", 0, "[::1]:0 [::1]:7"},
           {FI_FORMAT_UNSPEC, "fi_sockaddr_in6://[::1]:7", nullptr, 0, "[::1]:0 [::1]:7"},
           {FI_FORMAT_UNSPEC, "fi_sockaddr://[::1]:7?qos=3", nullptr, 0, "[::1]:0 [::1]:7"},
           {FI_FORMAT_UNSPEC, "fi_sockaddr_in://[::1]:7", nullptr, 0, "declined"},
           {FI_FORMAT_UNSPEC, "fi_sockaddr_in6://::1:7", nullptr, 0, "declined"},
           {FI_FORMAT_UNSPEC, "fe80::1%nonesuch", "7", 0, "declined"},
           {FI_FORMAT_UNSPEC, "localhost", "7", FI_NUMERICHOST, "declined"},
           {FI_SOCKADDR, "[::1]", "7", FI_SOURCE, "[::1]:7 none"},
           {FI_SOCKADDR, "::", "7", FI_SOURCE, "[::]:7 none"},
           {FI_SOCKADDR, "0", "7", FI_SOURCE, "0.0.0.0:7 none"},
           {FI_SOCKADDR_IN, "::1", "7", 0, "declined"},
           {FI_SOCKADDR_IN6, nullptr, nullptr, 0, "[::1]:0 none"},
           {FI_SOCKADDR_IN6, nullptr, "7", 0, "[::1]:0 [::1]:7"},
           {FI_SOCKADDR_IN6, nullptr, "7", FI_SOURCE, "[::]:7 none"},
           {FI_SOCKADDR_IN6, "127.0.0.1", "7", 0, "[::ffff:127.0.0.1]:0 [::ffff:127.0.0.1]:7"}}) {
    EXPECT_EQ(EndsOf(Offer(HintsFor(each.format).get(), each.node, each.service, each.flags)),
              each.expected);
  }
}

TEST_F(Families, HintsWithAShortNameOrWithEndsOfTwoFamiliesAreDeclined) {
  const Info hints = Offer(HintsFor(FI_SOCKADDR_IN6).get(), "::1", "7", FI_SOURCE);
  const Info copy = Owned(fi_dupinfo(hints.get()));
  EXPECT_EQ(EndsOf(Offer(copy.get(), "::1", "8")), "[::1]:7 [::1]:8");
  EXPECT_EQ(EndsOf(Offer(copy.get(), "127.0.0.1", "8")), "declined");
  copy->src_addrlen = sizeof(sockaddr_in);
  EXPECT_EQ(EndsOf(Offer(copy.get())), "declined");
}

TEST_F(Families, AVectorHoldsIpv6NamesRangesAndScopes) {
  Node node("udp:lo", InFormat(FI_SOCKADDR_IN6));
  std::array<fi_addr_t, 4> numbers{};
  const std::array names = {Ipv6Name("::", 1), Ipv6Name("fd00::1", 0), Ipv6Name("fd00::1", 2),
                            Ipv6Name("fd00::1", 3)};
  EXPECT_EQ(fi_av_insert(node.vector, names.data(), 4, numbers.data(), 0, nullptr), 2);
  MUST(fi_av_remove(node.vector, &numbers[2], 1, 0));
  EXPECT_EQ(Entered(node, numbers[3]), "[fd00::1]:3");
  EXPECT_EQ(fi_av_insertsym(node.vector, "fd00::ffff", 2, "7", 2, numbers.data(), 0, nullptr), 4);
  EXPECT_EQ(Entered(node, numbers[3]), "[fd00::1:0]:8");
  EXPECT_EQ(fi_av_insertsym(node.vector, "255.255.255.255", 2, "7", 1, numbers.data(), 0, nullptr),
            1);
  EXPECT_EQ(Entered(node, numbers[0]), "[::ffff:255.255.255.255]:7");

  ASSERT_EQ(fi_av_insertsvc(node.vector, "fe80::1%lo", "7", numbers.data(), 0, nullptr), 1);
  sockaddr_in6 name{};
  size_t size = sizeof name;
  MUST(fi_av_lookup(node.vector, numbers[0], &name, &size));
  std::array<char, FI_NAME_MAX> text{};
  size = text.size();
  EXPECT_STREQ(fi_av_straddr(node.vector, &name, text.data(), &size),
               "fi_sockaddr_in6://[fe80::1%lo]:7");
}

TEST_F(Families, AVectorTakesIpv6UnlessIpv4WasAskedFor) {
  const sockaddr_in6 name = Ipv6Name("fd00::1", 7);
  for (const uint32_t format : {FI_SOCKADDR_IN, FI_SOCKADDR, FI_FORMAT_UNSPEC}) {
    Node node("udp:lo", InFormat(format));
    const int expected = format == FI_SOCKADDR_IN ? 0 : 1;
    EXPECT_EQ(fi_av_insert(node.vector, &name, 1, nullptr, 0, nullptr), expected);
    EXPECT_EQ(fi_av_insertsvc(node.vector, "fd00::2", "7", nullptr, 0, nullptr), expected);
    EXPECT_EQ(Entered(node, 0), expected == 1 ? "[fd00::1]:7" : "none");
  }
}

TEST_F(Families, EveryTypeOfEndpointCarriesItsLongestOrALongMessageOverIpv6) {
  for (const fi_ep_type type : {FI_EP_RDM, FI_EP_MSG, FI_EP_DGRAM}) {
    Pair pair(InFormat(FI_SOCKADDR_IN6, type));
    const size_t size = std::min<size_t>(pair.a.info->ep_attr->max_msg_size, 300'000);
    ExpectDelivery(pair.a, pair.b, size);
    ExpectDelivery(pair.b, pair.a, size);
    sockaddr_in6 name{};
    size_t length = sizeof(sockaddr_in);
    EXPECT_EQ(fi_getname(&pair.a.endpoint->fid, &name, &length), -FI_ETOOSMALL);
    MUST(fi_getname(&pair.a.endpoint->fid, &name, &length));
    EXPECT_EQ(TextOf(&name, length), "[::1]:" + PortOf(&pair.a.endpoint->fid));
    EXPECT_EQ(fi_setname(&pair.b.OpenEndpoint()->fid, &name, sizeof(sockaddr_in)), -FI_EINVAL);
  }
}

// What a peer of the other family is called.
struct Meeting {
  uint32_t own_format;
  uint32_t peer_format;
  const char* host;
  const char* called;  // Null if it has no name.
};

constexpr std::array<Meeting, 3> kMeetings = {
    {{FI_SOCKADDR_IN6, FI_SOCKADDR_IN, "127.0.0.1", "[::ffff:127.0.0.1]:"},
     {FI_FORMAT_UNSPEC, FI_SOCKADDR_IN6, "::1", "[::1]:"},
     {FI_SOCKADDR_IN, FI_SOCKADDR_IN6, "::1", nullptr}}};

TEST_F(Families, AStrangerOfTheOtherFamilyIsNamedInFullOrNotAtAll) {
  for (const fi_ep_type type : {FI_EP_RDM, FI_EP_DGRAM}) {
    for (const Meeting& meeting : kMeetings) {
      Node own("udp:lo", InFormat(meeting.own_format, type, FI_MSG | FI_SOURCE | FI_SOURCE_ERR));
      Node peer("udp:lo", InFormat(meeting.peer_format, type));
      own.endpoint = own.StartEndpoint();
      peer.endpoint = peer.StartEndpoint();
      const std::string port = PortOf(&own.endpoint->fid);
      ASSERT_EQ(fi_av_insertsvc(peer.vector, meeting.host, port.c_str(), &peer.peer, 0, nullptr),
                1);
      std::string room(2, '.');
      Post(own, room);
      MUST(fi_inject(peer.endpoint, "hi", 2, peer.peer));
      const Entry entry = NextOrError(own.receives);
      ASSERT_EQ(entry.err, FI_EADDRNOTAVAIL);
      const int inserted = fi_av_insert(own.vector, entry.err_data, 1, &own.peer, 0, nullptr);
      const std::string name = TextOf(entry.err_data, entry.err_data_size);
      if (meeting.called != nullptr) {
        EXPECT_EQ(name, meeting.called + PortOf(&peer.endpoint->fid));
        ExpectDelivery(own, peer);
        continue;
      }
      EXPECT_EQ(name, "family 0 in 16 bytes");
      EXPECT_EQ(inserted, 0);
      const char* why = fi_cq_strerror(own.receives, entry.prov_errno, entry.err_data, nullptr, 0);
      EXPECT_NE(std::strstr(why, "ask for FI_SOCKADDR_IN6"), nullptr) << why;
    }
  }
}

TEST_F(Families, AListenerTakesClientsOfBothUnlessIpv4WasAskedFor) {
  for (const Meeting& meeting : kMeetings) {
    Node server("udp:lo", InFormat(meeting.own_format, FI_EP_MSG));
    Node client("udp:lo", InFormat(meeting.peer_format, FI_EP_MSG));
    const Info route = Offer(client.info.get(), meeting.host, PortOf(&Listen(server)->fid).c_str());
    client.endpoint = client.StartEndpoint(route.get());
    MUST(fi_connect(client.endpoint, route->dest_addr, nullptr, 0));
    if (meeting.called == nullptr) {
      EXPECT_EQ(NextEvent(client.events).error, FI_ECONNREFUSED);
      continue;
    }
    const Event request = NextEvent(server.events);
    ASSERT_EQ(request.type, FI_CONNREQ);
    const std::string name = meeting.called + PortOf(&client.endpoint->fid);
    server.endpoint = server.StartEndpoint(request.info.get());
    EXPECT_EQ(EndsOf(request.info), meeting.called + PortOf(&server.endpoint->fid) + " " + name);
    MUST(fi_accept(server.endpoint, nullptr, 0));
    ASSERT_EQ(NextEvent(client.events).type, FI_CONNECTED);
    sockaddr_in6 peer{};
    size_t size = sizeof peer;
    MUST(fi_getpeer(server.endpoint, &peer, &size));
    EXPECT_EQ(TextOf(&peer, size), name);
    MUST(fi_getname(&server.endpoint->fid, &peer, &size));
    EXPECT_EQ(TextOf(&peer, size), TextOf(request.info->src_addr, request.info->src_addrlen));
    ExpectDelivery(client, server);
    ExpectDelivery(server, client);
  }
}

}  // namespace
}  // namespace skua::test
