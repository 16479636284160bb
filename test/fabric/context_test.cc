#include "fabric/rig.h"

namespace skua::test {
namespace {

void AskForSharedContexts(fi_info& hints) {
  hints.ep_attr->tx_ctx_cnt = hints.ep_attr->rx_ctx_cnt = FI_SHARED_CONTEXT;
}

TEST(Contexts, AreSharedByEndpointsOfEveryType) {
  for (const fi_ep_type type : {FI_EP_RDM, FI_EP_MSG, FI_EP_DGRAM}) {
    const Link link;
    Node client(link.one, {.type = type});
    Node server(link.other, {.type = type, .adjust = AskForSharedContexts});
    fid_stx* transmit = nullptr;
    fid_ep* receive = nullptr;
    MUST(fi_stx_context(server.domain, server.info->tx_attr, &transmit, nullptr));
    MUST(fi_srx_context(server.domain, server.info->rx_attr, &receive, nullptr));
    server.Keep(transmit);
    server.Keep(receive);
    std::string room(3, '.');
    for (char& place : room) MUST(fi_recv(receive, &place, 1, nullptr, FI_ADDR_UNSPEC, &place));
    const auto open = [&](fi_info* description) {
      fid_ep* const endpoint = server.OpenEndpoint(description);
      MUST(fi_ep_bind(endpoint, &transmit->fid, 0));
      MUST(fi_ep_bind(endpoint, &receive->fid, 0));
      MUST(fi_enable(endpoint));
      return endpoint;
    };
    fid_pep* const listener = type == FI_EP_MSG ? Listen(server) : nullptr;
    std::vector<std::pair<fid_ep*, fid_cq*>> members;
    for (const char letter : {'a', 'b'}) {
      server.receives = server.OpenQueue();
      client.endpoint = client.StartEndpoint();
      if (listener != nullptr) {
        server.endpoint = Connect(client, client.endpoint, server, listener, open);
      } else {
        client.peer = client.Insert(server.endpoint = open(nullptr));
        server.peer = server.Insert(client.endpoint);
      }
      members.emplace_back(server.endpoint, server.receives);
      MUST(fi_inject(client.endpoint, &letter, 1, client.peer));
      EXPECT_EQ(Next(server.receives).op_context, &room[letter - 'a']);
      ExpectDelivery(server, client);
    }
    EXPECT_EQ(room, "ab.");
    EXPECT_EQ(server.Close(&transmit->fid), -FI_EBUSY);
    EXPECT_EQ(server.Close(receive), -FI_EBUSY);
    // The context holds on to no endpoint's queue, and its receives outlive them.
    MUST(server.Close(members[0].first));
    MUST(server.Close(&members[0].second->fid));
    MUST(fi_cancel(&receive->fid, &room[2]));
    EXPECT_EQ(NextOrError(members[1].second).err, FI_ECANCELED);
  }
}

TEST(Contexts, ReportWhatCameBeforeTheEndpointWasEnabled) {
  const Link link;
  Node client(link.one);
  Node server(link.other, {.adjust = AskForSharedContexts});
  fid_ep* receive = nullptr;
  MUST(fi_srx_context(server.domain, server.info->rx_attr, &receive, nullptr));
  MUST(fi_recv(server.Keep(receive), nullptr, 0, nullptr, FI_ADDR_UNSPEC, Context(1)));
  fid_cntr* const received = server.OpenCounter();
  server.endpoint = server.OpenEndpoint();
  MUST(fi_ep_bind(server.endpoint, &receive->fid, 0));
  MUST(fi_ep_bind(server.endpoint, &received->fid, FI_RECV));
  client.endpoint = client.StartEndpoint();
  MUST(fi_send(client.endpoint, nullptr, 0, nullptr, client.Insert(server.endpoint), nullptr));
  Next(client.sends);
  MUST(fi_enable(server.endpoint));
  EXPECT_EQ(Next(server.receives).op_context, Context(1));
  EXPECT_EQ(fi_cntr_read(received), 1U);
}

TEST(Contexts, AnEndpointMayOnlySendOrOnlyReceive) {
  const Link link;
  Node sender(link.one, {.caps = FI_MSG | FI_SEND});
  Node receiver(link.other, {.caps = FI_MSG | FI_RECV});
  const auto start = [](Node& node, fid_cq* queue, uint64_t direction) {
    node.endpoint = node.OpenBareEndpoint();
    MUST(fi_ep_bind(node.endpoint, &node.vector->fid, 0));
    MUST(fi_ep_bind(node.endpoint, &queue->fid, direction));
    MUST(fi_enable(node.endpoint));
  };
  start(sender, sender.sends, FI_TRANSMIT);
  start(receiver, receiver.receives, FI_RECV);
  sender.peer = sender.Insert(receiver.endpoint);
  ExpectDelivery(sender, receiver);
  EXPECT_EQ(fi_recv(sender.endpoint, nullptr, 0, nullptr, 0, nullptr), -FI_EOPNOTSUPP);
  EXPECT_EQ(fi_inject(receiver.endpoint, "", 0, 0), -FI_EOPNOTSUPP);
}

TEST(Contexts, AnAliasHasItsOwnFlagsAndKeepsItsEndpointOpen) {
  Pair pair({.bind_flags = FI_SELECTIVE_COMPLETION});
  Node& a = pair.a;
  fid_ep* alias = nullptr;
  MUST(fi_ep_alias(a.endpoint, &alias, FI_TRANSMIT | FI_COMPLETION));
  a.Keep(alias);
  MUST(fi_send(a.endpoint, "", 0, nullptr, a.peer, Context(1)));
  MUST(fi_send(alias, "", 0, nullptr, a.peer, Context(2)));
  EXPECT_EQ(Next(a.sends).op_context, Context(2));
  uint64_t flags = FI_TRANSMIT;
  MUST(fi_control(&alias->fid, FI_GETOPSFLAG, &flags));
  EXPECT_EQ(flags, FI_COMPLETION);
  EXPECT_EQ(a.Close(a.endpoint), -FI_EBUSY);
}

TEST(Contexts, OfAScalableEndpointAreNamedAndLimited) {
  constexpr int kCount = 3;
  const Link link;
  Node sender(link.one);
  Node owner(link.other, {.caps = FI_MSG | FI_NAMED_RX_CTX, .adjust = [](fi_info& hints) {
                            hints.ep_attr->tx_ctx_cnt = hints.ep_attr->rx_ctx_cnt = kCount;
                          }});
  fid_ep* scalable = nullptr;
  MUST(fi_scalable_ep(owner.domain, owner.info.get(), &scalable, nullptr));
  MUST(fi_scalable_ep_bind(owner.Keep(scalable), &owner.vector->fid, 0));
  MUST(fi_enable(scalable));
  sender.endpoint = sender.StartEndpoint();
  owner.peer = owner.Insert(sender.endpoint);
  const fi_addr_t base = sender.Insert(scalable);
  for (int index = 0; index < kCount; ++index) {
    // A message waits for a context that is not yet open.
    sender.peer = fi_rx_addr(base, index, kContextBits);
    MUST(fi_injectdata(sender.endpoint, nullptr, 0, index, sender.peer));
  }
  fid_ep* extra = nullptr;
  for (int index = kCount - 1; index >= 0; --index) {
    std::string room;
    owner.endpoint = owner.StartContext(scalable, index, FI_RECV, owner.receives);
    Post(owner, room);
    EXPECT_EQ(Next(owner.receives).data, static_cast<uint64_t>(index));
    owner.endpoint = owner.StartContext(scalable, index, FI_TRANSMIT, owner.sends);
    ExpectDelivery(owner, sender);
    EXPECT_EQ(fi_tx_context(scalable, index, nullptr, &extra, nullptr), -FI_EBUSY);
  }
  EXPECT_EQ(fi_tx_context(scalable, kCount, nullptr, &extra, nullptr), -FI_EINVAL);
  EXPECT_EQ(fi_rx_context(scalable, -1, nullptr, &extra, nullptr), -FI_EINVAL);
  MUST(fi_inject(sender.endpoint, "", 0, fi_rx_addr(base, kCount, kContextBits)));
  EXPECT_EQ(NextOrError(sender.sends).err, FI_ECONNREFUSED);
  EXPECT_EQ(owner.Close(scalable), -FI_EBUSY);
  owner.info->ep_attr->rx_ctx_cnt = owner.info->domain_attr->max_ep_rx_ctx + 1;
  EXPECT_EQ(fi_scalable_ep(owner.domain, owner.info.get(), &extra, nullptr), -FI_EINVAL);
}

}  // namespace
}  // namespace skua::test
