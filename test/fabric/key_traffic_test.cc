// Keyed endpoints at work: transfers, listeners, mismatches and new key files.

#include <rdma/fi_atomic.h>

#include <array>
#include <deque>
#include <set>

#include "fabric/key_rig.h"

namespace skua::test {
namespace {

using testing::HasSubstr;

const Recipe kConnected = {.type = FI_EP_MSG};

// Messages, RMA and atomics from `a` to `b`. Returns whether the tap could read any of them.
bool ExchangeAll(Node& a, Node& b, Tap& tap) {
  ExpectDelivery(a, b);
  ExpectDelivery(a, b, 100'000);
  const std::string written = Payload(5000, 2);
  const std::string stored = Payload(5000, 3);
  std::string target = stored;
  std::string fetched(stored.size(), '?');
  const uint64_t key = fi_mr_key(b.Register(target.data(), target.size()));
  MUST(fi_read(a.endpoint, fetched.data(), fetched.size(), nullptr, a.peer, 0, key, nullptr));
  Next(a.sends);
  MUST(fi_write(a.endpoint, written.data(), written.size(), nullptr, a.peer, 0, key, nullptr));
  Next(a.sends);
  const std::string operand = Payload(16, 4);
  std::string old(operand.size(), '?');
  MUST(fi_fetch_atomic(a.endpoint, operand.data(), operand.size(), nullptr, old.data(), nullptr,
                       a.peer, 0, key, FI_UINT8, FI_ATOMIC_WRITE, nullptr));
  Next(a.sends);
  EXPECT_TRUE(fetched == stored && written.starts_with(old) &&
              target == operand + written.substr(16));
  const std::array secrets = {Payload(16), written.substr(0, 16), stored.substr(0, 16), operand};
  const auto seen =
      std::ranges::count_if(secrets, [&](const auto& each) { return tap.HasSeen(each); });
  EXPECT_TRUE(seen == 0 || seen == std::ssize(secrets)) << seen;
  EXPECT_FALSE(tap.HasSeen(KeyBytes('A').substr(0, 8)));
  return seen != 0;
}

Event Call(Node& client, const sockaddr_in& name, Node& server, fi_info* description = nullptr) {
  client.endpoint = client.OpenEndpoint(description);
  MUST(fi_connect(client.endpoint, &name, nullptr, 0));
  Event request = NextEvent(server.events);
  MUST(request.type == FI_CONNREQ ? 0 : -FI_ENOMSG);
  return request;
}

void Accept(Node& client, const Info& request, Node& acceptor) {
  acceptor.endpoint = acceptor.OpenEndpoint(request.get());
  MUST(fi_accept(acceptor.endpoint, nullptr, 0));
  MUST(-NextEvent(acceptor.events).error);
  MUST(-NextEvent(client.events).error);
  ExpectDelivery(client, acceptor);
  ExpectDelivery(acceptor, client);
}

fid_pep* ListenWith(Node& node, const Info& description) {
  fid_pep* listener = nullptr;
  MUST(fi_passive_ep(node.fabric, description.get(), &listener, nullptr));
  MUST(fi_pep_bind(node.Keep(listener), &node.events->fid, 0));
  MUST(fi_listen(listener));
  return listener;
}

TEST(KeyedTraffic, CannotBeReadOnTheWireAsClearTrafficCan) {
  const KeyFile file("A");
  for (const std::string& device : {std::string("udp:lo"), file.device()}) {
    const bool is_clear = device == "udp:lo";
    {
      std::optional<Tap> tap;  // It outlives the nodes, which say goodbye through it.
      Node a(device);
      Node b(device);
      a.endpoint = a.StartEndpoint();
      b.endpoint = b.StartEndpoint();
      MUST(fi_av_insert(a.vector, &tap.emplace(NameOf(&b.endpoint->fid)).name(), 1, &a.peer, 0,
                        nullptr));
      EXPECT_EQ(ExchangeAll(a, b, *tap), is_clear);
    }
    for (const bool as_guest : {false, true}) {
      std::optional<Tap> tap;
      Node client(device, kConnected);
      Node server(device, kConnected);
      Node guest(device, kConnected);
      Node& acceptor = as_guest ? guest : server;
      const uint64_t relayed = Counted("link_relayed");
      Accept(client, Call(client, tap.emplace(NameOf(&Listen(server)->fid)).name(), server).info,
             acceptor);
      EXPECT_EQ(ExchangeAll(client, acceptor, *tap), is_clear);
      EXPECT_EQ(Counted("link_relayed") != relayed, as_guest);
    }
  }
}

TEST(KeyedTraffic, FailsWithTheCauseWhenKeysDiffer) {
  struct Case {
    char caller;
    char callee;
    const char* words;
  };
  constexpr std::array<Case, 3> kCases = {{{'A', 'B', "wrong key: the peer does not have"},
                                           {'A', 0, "the peer has no key"},
                                           {0, 'B', "this endpoint has none"}}};
  const Setting no_timeout("FI_SKUA_PEER_TIMEOUT_MS", "600000");
  std::deque<Node> callees;
  std::deque<Node> callers;
  const auto open = [](std::deque<Node>& nodes, char letter, fi_ep_type type) -> Node& {
    return nodes.emplace_back("udp:lo", letter != 0 ? Keyed(letter, type) : Recipe{.type = type});
  };
  for (const Case& each : kCases) {
    Node& sender = open(callers, each.caller, FI_EP_RDM);
    const fi_addr_t peer = sender.Insert(open(callees, each.callee, FI_EP_RDM).StartEndpoint());
    MUST(fi_send(sender.StartEndpoint(), "x", 1, nullptr, peer, nullptr));
    const sockaddr_in name = NameOf(&Listen(open(callees, each.callee, FI_EP_MSG))->fid);
    MUST(fi_connect(open(callers, each.caller, FI_EP_MSG).OpenEndpoint(), &name, nullptr, 0));
  }
  for (size_t i = 0; i < kCases.size(); ++i) {
    fid_cq* const sends = callers[2 * i].sends;
    const Entry entry = NextOrError(sends);
    EXPECT_EQ(entry.err, FI_EKEYREJECTED);
    EXPECT_THAT(fi_cq_strerror(sends, entry.prov_errno, entry.err_data, nullptr, 0),
                testing::AllOf(HasSubstr("peer 127.0.0.1:"), HasSubstr(kCases[i].words)));
    fid_eq* const events = callers[2 * i + 1].events;
    fi_eq_err_entry event{};
    ASSERT_TRUE(Eventually([&] { return fi_eq_readerr(events, &event, 0) > 0; }));
    EXPECT_EQ(event.err, FI_EKEYREJECTED);
    EXPECT_THAT(fi_eq_strerror(events, event.prov_errno, event.err_data, nullptr, 0),
                HasSubstr(kCases[i].words));
    EXPECT_THAT(static_cast<const char*>(event.err_data), HasSubstr(kCases[i].words));
  }
}

TEST(KeyedTraffic, FollowsARewrittenKeyFile) {
  const KeyFile file("A");
  Node client(file.device(), kConnected);
  Node server(file.device(), kConnected);
  Node guest(file.device(), kConnected);
  Node stale("udp:lo", Keyed('A', FI_EP_MSG));
  const sockaddr_in name = NameOf(&Listen(server)->fid);
  Accept(stale, Call(stale, name, server).info, guest);
  Accept(client, Call(client, name, server).info, guest);

  const uint64_t changes = Counted("key_changes");
  file.Write("BA");
  // Both ends of the connection to the listener, and of that to the guest.
  ASSERT_TRUE(Eventually([&] {
    ExpectDelivery(client, guest);
    return Counted("key_changes") >= changes + 4;
  }));
  file.Write("B");
  EXPECT_EQ(NextEvent(stale.events).type, FI_SHUTDOWN);
  ExpectDelivery(client, guest);
  Node fresh("udp:lo", Keyed('B', FI_EP_MSG));
  Accept(fresh, Call(fresh, name, server).info, server);
}

TEST(KeyedListeners, AndCallsOfOneDomainEachKeepTheirOwnKey) {
  Node client("udp:lo", kConnected);
  Node server("udp:lo", kConnected);
  Node guest("udp:lo", kConnected);
  const sockaddr_in clear = NameOf(&Listen(server)->fid);
  Accept(client, Call(client, clear, server).info, server);
  std::set<uint16_t> ports = {NameOf(&client.endpoint->fid).sin_port};
  for (const char letter : {'A', 'B'}) {
    const sockaddr_in name = NameOf(&ListenWith(server, WithKey(server.info, letter))->fid);
    for (Node* acceptor : {&server, &guest}) {
      Accept(client, Call(client, name, server, WithKey(client.info, letter).get()).info,
             *acceptor);
      ports.insert(NameOf(&client.endpoint->fid).sin_port);
    }
  }
  EXPECT_EQ(ports.size(), 3U);

  sockaddr_in taken = NameOf(&client.endpoint->fid);
  ExpectRefusal(FI_EADDRINUSE, std::to_string(ntohs(taken.sin_port)),
                [&] { return fi_setname(&client.OpenEndpoint()->fid, &taken, sizeof taken); });
}

TEST(KeyedListeners, LetOnlyAnEndpointWithTheCallersKeyAccept) {
  const KeyFile file("AB");
  Node server(file.device(), kConnected);
  Node clear("udp:lo", kConnected);
  const auto expect_refusal = [](Node& acceptor, const Info& request, const char* words) {
    fid_ep* endpoint = nullptr;
    ExpectRefusal(FI_EKEYREJECTED, words,
                  [&] { return fi_endpoint(acceptor.domain, request.get(), &endpoint, nullptr); });
  };
  const sockaddr_in name = NameOf(&Listen(server)->fid);
  for (Node* acceptor : {&server, &clear}) {
    for (const auto& [shown, other] : {std::pair('A', 'B'), std::pair('B', 'A')}) {
      Node client("udp:lo", Keyed(shown, FI_EP_MSG));
      const Event request = Call(client, name, server);
      expect_refusal(clear, request.info, "which this endpoint does not have");
      expect_refusal(*acceptor, WithKey(request.info, other), "which this endpoint does not have");
      Accept(client, WithKey(request.info, shown), *acceptor);
      EXPECT_EQ(NameOf(&acceptor->endpoint->fid).sin_port, name.sin_port);
      MUST(acceptor->Close(acceptor->endpoint));
    }
  }

  Node client("udp:lo", kConnected);
  Node other_clear("udp:lo", kConnected);
  const Event request = Call(client, NameOf(&Listen(other_clear)->fid), other_clear);
  expect_refusal(server, request.info, "give the listener the key too");
  expect_refusal(other_clear, WithKey(request.info, 'A'), "give the listener the key too");
}

TEST(KeyedListeners, RefuseAClientThatCallsBackWithAnotherKey) {
  const KeyFile both("AB");
  const KeyFile changing("A");
  Node server(both.device(), kConnected);
  Node guest(both.device(), kConnected);
  Node client(changing.device(), kConnected);
  const Event request = Call(client, NameOf(&Listen(server)->fid), server);
  const uint64_t changes = Counted("key_changes");
  changing.Write("BA");
  ASSERT_TRUE(Eventually([&] { return Counted("key_changes") > changes; }));
  MUST(fi_accept(guest.OpenEndpoint(request.info.get()), nullptr, 0));
  const Event failure = NextEvent(guest.events);
  EXPECT_EQ(failure.error, FI_EKEYREJECTED);
  EXPECT_THAT(failure.data, HasSubstr("called back with another key"));
  EXPECT_EQ(NextEvent(client.events).error, FI_ECONNREFUSED);
}

TEST(KeyedListeners, LeaveTheirPortOnlyToTheSameKey) {
  Node client("udp:lo", Keyed('A', FI_EP_MSG));
  Node server("udp:lo", kConnected);
  fid_pep* listener = ListenWith(server, WithKey(server.info, 'A'));
  sockaddr_in name = NameOf(&listener->fid);
  Accept(client, Call(client, name, server).info, server);
  MUST(server.Close(&listener->fid));
  const auto take_name = [&](const Info& description) {
    MUST(fi_passive_ep(server.fabric, description.get(), &listener, nullptr));
    return fi_setname(&server.Keep(listener)->fid, &name, sizeof name);
  };
  ExpectRefusal(FI_EADDRINUSE, "use the same key", [&] { return take_name(server.info); });
  ExpectRefusal(FI_EADDRINUSE, "use the same key",
                [&] { return take_name(WithKey(server.info, 'B')); });
  EXPECT_EQ(take_name(WithKey(server.info, 'A')), 0);

  server.info->handle = &listener->fid;
  fid_ep* heir = nullptr;
  ExpectRefusal(FI_EKEYREJECTED, "to take its place",
                [&] { return fi_endpoint(server.domain, server.info.get(), &heir, nullptr); });
}

}  // namespace
}  // namespace skua::test
