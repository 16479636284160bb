#include <arpa/inet.h>

#include <array>
#include <cstring>

#include "fabric/rig.h"

namespace skua::test {
namespace {

std::string LookUp(Node& node, fi_addr_t number) {
  std::array<char, FI_NAME_MAX> name{};
  std::array<char, FI_NAME_MAX> text{};
  size_t size = name.size();
  if (fi_av_lookup(node.vector, number, name.data(), &size) != 0) return "none";
  size = text.size();
  return fi_av_straddr(node.vector, name.data(), text.data(), &size);
}

TEST(Addresses, MapsAndTablesNumberFromZeroAndReuseTheLowestGap) {
  Node node(Link().one);
  for (const fi_av_type type : {FI_AV_UNSPEC, FI_AV_MAP, FI_AV_TABLE}) {
    fi_av_attr attributes{.type = type};
    MUST(fi_av_open(node.domain, &attributes, &node.vector, nullptr));
    node.Keep(node.vector);
    EXPECT_NE(attributes.type, FI_AV_UNSPEC);
    std::array<fi_addr_t, 4> numbers{};
    EXPECT_EQ(fi_av_insertsym(node.vector, "192.0.2.255", 2, "7000", 2, numbers.data(), 0, nullptr),
              4);
    EXPECT_TRUE((numbers == std::array<fi_addr_t, 4>{0, 1, 2, 3}));
    EXPECT_EQ(LookUp(node, 1), "fi_sockaddr_in://192.0.2.255:7001");
    EXPECT_EQ(LookUp(node, 2), "fi_sockaddr_in://192.0.3.0:7000");
    MUST(fi_av_remove(node.vector, &numbers[1], 2, 0));
    EXPECT_EQ(LookUp(node, 1), "none");
    EXPECT_EQ(fi_av_remove(node.vector, &numbers[1], 1, 0), -FI_EINVAL);
    EXPECT_EQ(fi_av_insertsvc(node.vector, "localhost", "80", numbers.data(), 0, nullptr), 1);
    EXPECT_EQ(numbers[0], 1U);
    EXPECT_EQ(LookUp(node, 1), "fi_sockaddr_in://127.0.0.1:80");
  }
}

TEST(Addresses, ABadOneFailsAlone) {
  Node node(Link().one);
  const std::array<sockaddr_in, 2> names = {{{}, {AF_INET, htons(1), {htonl(INADDR_LOOPBACK)}}}};
  std::array<fi_addr_t, 2> numbers{};
  std::array<int, 2> errors{};
  EXPECT_EQ(fi_av_insert(node.vector, names.data(), 2, numbers.data(), FI_SYNC_ERR, errors.data()),
            1);
  EXPECT_TRUE((numbers == std::array<fi_addr_t, 2>{FI_ADDR_NOTAVAIL, 0}));
  EXPECT_TRUE((errors == std::array{FI_EADDRNOTAVAIL, 0}));
  EXPECT_EQ(fi_av_insertsvc(node.vector, "127.0.0.1", "70000", nullptr, 0, nullptr), 0);
}

TEST(Addresses, CanBeStrings) {
  Pair pair({.adjust = [](fi_info& hints) { hints.addr_format = FI_ADDR_STR; }});
  size_t size = 0;
  EXPECT_EQ(fi_getname(&pair.b.endpoint->fid, nullptr, &size), -FI_ETOOSMALL);
  std::vector<char> name(size);
  MUST(fi_getname(&pair.b.endpoint->fid, name.data(), &size));
  EXPECT_EQ(name.data(), LookUp(pair.a, pair.a.peer));
  const char* const pointer = name.data();
  EXPECT_EQ(fi_av_insert(pair.a.vector, &pointer, 1, &pair.a.peer, 0, nullptr), 1);
  ExpectDelivery(pair.a, pair.b);
}

TEST(Addresses, AHostAndAServiceAloneReachAPeer) {
  Pair pair;
  auto& [link, a, b] = pair;
  sockaddr_in name = NameOf(&b.endpoint->fid);
  const std::string service = std::to_string(ntohs(name.sin_port));
  fid_ep* const rival = b.OpenEndpoint();
  EXPECT_EQ(fi_setname(&rival->fid, &name, sizeof name), -FI_EADDRINUSE);
  MUST(b.Close(b.endpoint));
  b.endpoint = b.StartEndpoint(Offer(b.info.get(), nullptr, service.c_str(), FI_SOURCE).get());
  EXPECT_EQ(fi_av_insertsvc(a.vector, "localhost", service.c_str(), &a.peer, 0, nullptr), 1);
  ExpectDelivery(a, b);
}

TEST(Addresses, AnUnknownSenderIsDeliveredOrWithSourceErrorsNamed) {
  for (const uint64_t strict : {uint64_t{0}, uint64_t{FI_SOURCE_ERR}}) {
    Pair pair({.caps = FI_MSG | FI_SOURCE | strict});
    auto& [link, a, b] = pair;
    fid_ep* const stranger = a.StartEndpoint();
    std::string room(2, '.');
    Post(b, room);
    MUST(fi_inject(stranger, "hi", 2, a.peer));
    const Entry entry = NextOrError(b.receives);
    EXPECT_EQ(room, "hi");
    EXPECT_EQ(entry.source, FI_ADDR_NOTAVAIL);
    ASSERT_EQ(entry.err, strict != 0 ? FI_EADDRNOTAVAIL : 0);
    if (strict == 0) continue;
    fi_addr_t number = 0;
    ASSERT_EQ(fi_av_insert(b.vector, entry.err_data, 1, &number, 0, nullptr), 1);
    Post(b, room);
    MUST(fi_inject(stranger, "ho", 2, a.peer));
    EXPECT_EQ(Next(b.receives).source, number);
  }
}

TEST(Addresses, ANumberReusedMidTransferGetsNothingOfTheOldPeer) {
  Pair pair({.caps = FI_MSG | FI_SOURCE});
  auto& [link, a, b] = pair;
  const std::string sent = Payload(300'000);
  std::string room(sent.size(), '.');
  std::string newcomers_room = room;
  Send(a, sent);
  MUST(fi_av_remove(a.vector, &a.peer, 1, 0));
  MUST(fi_av_remove(b.vector, &b.peer, 1, 0));
  fid_ep* const newcomer = b.StartEndpoint();
  ASSERT_EQ(a.Insert(newcomer), a.peer);
  ASSERT_EQ(b.Insert(a.StartEndpoint()), b.peer);
  MUST(fi_recv(newcomer, newcomers_room.data(), sent.size(), nullptr, FI_ADDR_UNSPEC, Context(2)));
  Post(b, room, Context(1));
  const Entry entry = Next(b.receives);
  EXPECT_EQ(entry.op_context, Context(1));
  EXPECT_EQ(entry.source, FI_ADDR_NOTAVAIL);
  EXPECT_TRUE(room == sent);
  Next(a.sends);
  EXPECT_TRUE(IsEmpty(b.receives));
}

}  // namespace
}  // namespace skua::test
