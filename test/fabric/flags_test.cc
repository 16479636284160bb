// Flags, attributes and options: each is honoured or refused.

#include <arpa/inet.h>
#include <rdma/fi_trigger.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>

#include "fabric/rig.h"

namespace skua::test {
namespace {

constexpr uint64_t kAuthKey = uint64_t{1} << 57U;
constexpr uint64_t kUndefined = uint64_t{1} << 33U;

// Options of 1.21.
constexpr int kSharedMemoryPermitted = 11;
constexpr int kMaxMessageSize = 12;
constexpr int kMaxTaggedSize = 13;
constexpr int kMaxAtomicSize = 15;
constexpr int kInjectMessageSize = 16;

size_t Option(fid_ep* endpoint, int name) {
  size_t value = 0;
  size_t size = sizeof value;
  MUST(fi_getopt(&endpoint->fid, FI_OPT_ENDPOINT, name, &value, &size));
  return value;
}

int SetOption(fid_ep* endpoint, int name, size_t value) {
  return fi_setopt(&endpoint->fid, FI_OPT_ENDPOINT, name, &value, sizeof value);
}

int TryEndpoint(Node& node, const std::function<void(fi_info&)>& change) {
  const Info changed = Owned(fi_dupinfo(node.info.get()));
  change(*changed);
  fid_ep* endpoint = nullptr;
  const int result = fi_endpoint(node.domain, changed.get(), &endpoint, nullptr);
  if (result == 0) node.Keep(endpoint);
  return result;
}

TEST(Flags, ThatATransferCannotHonourAreRefused) {
  Pair pair;
  Node& a = pair.a;
  const fi_msg plain{.addr = a.peer};
  const fi_msg_tagged tagged{.addr = a.peer};
  const fi_rma_iov remote{};
  const fi_msg_rma access{.addr = a.peer, .rma_iov = &remote, .rma_iov_count = 1};
  for (const uint64_t flag :
       {uint64_t{FI_COMMIT_COMPLETE}, uint64_t{FI_MULTICAST}, kAuthKey, kUndefined}) {
    EXPECT_EQ(fi_sendmsg(a.endpoint, &plain, flag), -FI_EBADFLAGS);
    EXPECT_EQ(fi_tsendmsg(a.endpoint, &tagged, flag), -FI_EBADFLAGS);
    EXPECT_EQ(fi_recvmsg(a.endpoint, &plain, flag), -FI_EBADFLAGS);
    EXPECT_EQ(fi_trecvmsg(a.endpoint, &tagged, flag), -FI_EBADFLAGS);
    EXPECT_EQ(fi_writemsg(a.endpoint, &access, flag), -FI_EBADFLAGS);
    EXPECT_EQ(fi_readmsg(a.endpoint, &access, flag), -FI_EBADFLAGS);
  }
  EXPECT_EQ(fi_tsendmsg(a.endpoint, &tagged, FI_PEEK), -FI_EBADFLAGS);
  EXPECT_EQ(fi_trecvmsg(a.endpoint, &tagged, FI_DISCARD), -FI_EBADFLAGS);
  EXPECT_EQ(fi_recvmsg(a.endpoint, &plain, FI_FENCE), -FI_EBADFLAGS);
  EXPECT_EQ(fi_readmsg(a.endpoint, &access, FI_REMOTE_CQ_DATA), -FI_EBADFLAGS);
  EXPECT_EQ(fi_trecvmsg(a.endpoint, &tagged, FI_TAGGED | FI_RECV | FI_REMOTE_CQ_DATA), 0);
}

TEST(Flags, AFailedCallSendsWhatWasHeldBackForIt) {
  Pair pair;
  auto& [link, a, b] = pair;
  ExpectDelivery(a, b);
  const uint64_t before = Counted("packets_sent");
  const fi_msg message{.addr = a.peer};
  MUST(fi_sendmsg(a.endpoint, &message, FI_MORE));
  EXPECT_EQ(fi_sendmsg(a.endpoint, &message, FI_MORE | FI_MULTICAST), -FI_EBADFLAGS);
  EXPECT_GT(Counted("packets_sent"), before);
}

TEST(Flags, ThatCannotBeDefaultsAreRefusedWhereverTheyAreGiven) {
  const Link link;
  Node node(link.one);
  EXPECT_EQ(TryEndpoint(node, [](fi_info& info) { info.tx_attr->op_flags = FI_COMMIT_COMPLETE; }),
            -FI_EBADFLAGS);
  EXPECT_EQ(TryEndpoint(node, [](fi_info& info) { info.rx_attr->op_flags = FI_PEEK; }),
            -FI_EBADFLAGS);
  fi_tx_attr transmit{.op_flags = FI_COMMIT_COMPLETE};
  fi_rx_attr receive{.op_flags = FI_PEEK};
  fid_stx* shared = nullptr;
  fid_ep* scalable = nullptr;
  fid_ep* context = nullptr;
  MUST(fi_scalable_ep(node.domain, node.info.get(), &scalable, nullptr));
  node.Keep(scalable);
  EXPECT_EQ(fi_stx_context(node.domain, &transmit, &shared, nullptr), -FI_EBADFLAGS);
  EXPECT_EQ(fi_srx_context(node.domain, &receive, &context, nullptr), -FI_EBADFLAGS);
  EXPECT_EQ(fi_tx_context(scalable, 0, &transmit, &context, nullptr), -FI_EBADFLAGS);
  EXPECT_EQ(fi_rx_context(scalable, 0, &receive, &context, nullptr), -FI_EBADFLAGS);
  EXPECT_EQ(fi_ep_alias(node.StartEndpoint(), &context, FI_TRANSMIT | FI_MULTICAST), -FI_EBADFLAGS);

  Node datagrams(link.other, {.type = FI_EP_DGRAM});
  EXPECT_EQ(
      TryEndpoint(datagrams, [](fi_info& info) { info.tx_attr->op_flags = FI_DELIVERY_COMPLETE; }),
      -FI_EBADFLAGS);
  uint64_t flags = FI_RECV | FI_MULTI_RECV;
  EXPECT_EQ(fi_control(&datagrams.StartEndpoint()->fid, FI_SETOPSFLAG, &flags), -FI_EBADFLAGS);
}

TEST(Flags, ATriggerMayBeADefault) {
  Pair pair({.adjust = [](fi_info& hints) { hints.tx_attr->op_flags = FI_TRIGGER; }});
  Node& a = pair.a;
  fid_cntr* const gate = a.OpenCounter();
  fi_triggered_context trigger{.event_type = FI_TRIGGER_THRESHOLD,
                               .trigger = {.threshold = {gate, 1}}};
  MUST(fi_send(a.endpoint, nullptr, 0, nullptr, a.peer, &trigger));
  ExpectDelivery(a, pair.b);
  MUST(fi_cntr_add(gate, 1));
  EXPECT_EQ(Next(a.sends).op_context, &trigger);
}

TEST(Attributes, RaisedAfterGetinfoAreRefusedButCapsAndRegionModeMayChange) {
  Node node(Link().one);
  testing::internal::CaptureStderr();
  EXPECT_EQ(TryEndpoint(node, [](fi_info& info) { info.tx_attr->inject_size *= 2; }), -FI_EINVAL);
  EXPECT_EQ(TryEndpoint(node, [](fi_info& info) { info.rx_attr->comp_order = kOrderStrict; }),
            -FI_EINVAL);
  fi_rx_attr ordered{.comp_order = kOrderStrict};
  fid_ep* shared = nullptr;
  EXPECT_EQ(fi_srx_context(node.domain, &ordered, &shared, nullptr), -FI_EINVAL);
  EXPECT_NE(testing::internal::GetCapturedStderr().find("comp_order"), std::string::npos);
  EXPECT_EQ(TryEndpoint(node,
                        [](fi_info& info) {
                          info.caps = FI_RMA | FI_RECV | FI_HMEM;
                          info.domain_attr->mr_mode = FI_MR_LOCAL;
                        }),
            0);
}

TEST(Attributes, OfAContextAreGivenBack) {
  Node node(Link().one);
  fid_ep* scalable = nullptr;
  fid_ep* context = nullptr;
  MUST(fi_scalable_ep(node.domain, node.info.get(), &scalable, nullptr));
  fi_tx_attr transmit{.op_flags = FI_DELIVERY_COMPLETE};
  MUST(fi_tx_context(node.Keep(scalable), 0, &transmit, &context, nullptr));
  EXPECT_EQ(fi_ep_bind(node.Keep(context), &node.OpenCounter()->fid, FI_RECV), -FI_EBADFLAGS);
  EXPECT_EQ(transmit.op_flags, FI_DELIVERY_COMPLETE);
  EXPECT_EQ(transmit.inject_size, node.info->tx_attr->inject_size);
  fi_rx_attr receive{};
  MUST(fi_rx_context(scalable, 0, &receive, &context, nullptr));
  node.Keep(context);
  EXPECT_EQ(receive.caps, node.info->rx_attr->caps);
}

TEST(Bindings, OfCountersAndASharedContextMayFollowEnable) {
  Pair pair;
  auto& [link, a, b] = pair;
  ExpectDelivery(a, b);
  fi_tx_attr urgent{.tclass = FI_TC_LOW_LATENCY};
  fid_stx* shared = nullptr;
  MUST(fi_stx_context(a.domain, &urgent, &shared, nullptr));
  EXPECT_EQ(fi_ep_bind(a.endpoint, &a.Keep(shared)->fid, 0), -FI_EOPBADSTATE);
  urgent.tclass = fi_tc_dscp_set(64);
  EXPECT_EQ(fi_stx_context(a.domain, &urgent, &shared, nullptr), -FI_EINVAL);
  MUST(fi_stx_context(a.domain, nullptr, &shared, nullptr));
  MUST(fi_ep_bind(a.endpoint, &shared->fid, 0));
  MUST(fi_close(&shared->fid));
  fid_cntr* const sent = a.OpenCounter();
  fid_cntr* const received = b.OpenCounter();
  MUST(fi_ep_bind(a.endpoint, &sent->fid, FI_SEND));
  MUST(fi_ep_bind(b.endpoint, &received->fid, FI_RECV));
  ExpectDelivery(a, b);
  EXPECT_EQ(fi_cntr_read(sent), 1U);
  EXPECT_EQ(fi_cntr_read(received), 1U);
  EXPECT_EQ(fi_ep_bind(a.OpenBareEndpoint(), &a.vector->fid, FI_SELECTIVE_COMPLETION),
            -FI_EBADFLAGS);
}

TEST(Bindings, GiveAnEndpointTheClassOfItsSharedContext) {
  Node node("udp:lo", {.type = FI_EP_DGRAM});
  fi_tx_attr attributes{.tclass = fi_tc_dscp_set(26)};
  fid_stx* shared = nullptr;
  MUST(fi_stx_context(node.domain, &attributes, &shared, nullptr));
  node.endpoint = node.OpenEndpoint();
  MUST(fi_ep_bind(node.endpoint, &node.Keep(shared)->fid, 0));
  MUST(fi_enable(node.endpoint));

  const int receiver = socket(AF_INET, SOCK_DGRAM, 0);
  const int on = 1;
  sockaddr_in name{AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof name;
  MUST(setsockopt(receiver, IPPROTO_IP, IP_RECVTOS, &on, sizeof on));
  MUST(bind(receiver, reinterpret_cast<sockaddr*>(&name), size));
  MUST(getsockname(receiver, reinterpret_cast<sockaddr*>(&name), &size));
  MUST(fi_av_insert(node.vector, &name, 1, &node.peer, 0, nullptr) - 1);
  MUST(fi_inject(node.endpoint, "x", 1, node.peer));
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof on)> control{};
  msghdr message{.msg_control = control.data(), .msg_controllen = control.size()};
  ASSERT_TRUE(Eventually([&] { return recvmsg(receiver, &message, MSG_DONTWAIT) >= 0; }));
  EXPECT_EQ(*CMSG_DATA(CMSG_FIRSTHDR(&message)) >> 2U, 26);
  close(receiver);
}

TEST(Options, GiveTheLongestTransfersAndLowerThem) {
  for (const fi_ep_type type : {FI_EP_RDM, FI_EP_MSG, FI_EP_DGRAM}) {
    Pair pair({.type = type}, [](Node& node, fid_ep* endpoint) {
      const size_t most = node.info->ep_attr->max_msg_size;
      const bool reliable = node.info->ep_attr->type != FI_EP_DGRAM;
      EXPECT_EQ(Option(endpoint, kMaxMessageSize), most);
      EXPECT_EQ(Option(endpoint, kMaxTaggedSize), reliable ? most : 0);
      EXPECT_EQ(Option(endpoint, kMaxAtomicSize), reliable ? 512U : 0);
      EXPECT_EQ(Option(endpoint, kInjectMessageSize), node.info->tx_attr->inject_size);
      EXPECT_EQ(SetOption(endpoint, kMaxMessageSize, most + 1), -FI_EINVAL);
      MUST(SetOption(endpoint, kMaxMessageSize, 100));
      MUST(SetOption(endpoint, kInjectMessageSize, 10));
    });
    Node& a = pair.a;
    const std::string bytes(101, '.');
    ExpectDelivery(a, pair.b, 100);
    EXPECT_EQ(Option(a.endpoint, kMaxMessageSize), 100U);
    EXPECT_EQ(fi_send(a.endpoint, bytes.data(), 101, nullptr, a.peer, nullptr), -FI_EMSGSIZE);
    EXPECT_EQ(fi_inject(a.endpoint, bytes.data(), 11, a.peer), -FI_EMSGSIZE);
    EXPECT_EQ(fi_tinject(a.endpoint, bytes.data(), 101, a.peer, 0) == 0, type != FI_EP_DGRAM);
    EXPECT_EQ(SetOption(a.endpoint, kMaxMessageSize, 50), -FI_EOPBADSTATE);
  }
}

TEST(Options, KeepAnEndpointOutOfSharedMemory) {
  for (const bool permitted : {true, false}) {
    Node a("udp");
    Node b("udp");
    const auto permit = [&](bool value) {
      return fi_setopt(&b.endpoint->fid, FI_OPT_ENDPOINT, kSharedMemoryPermitted, &value,
                       sizeof value);
    };
    b.endpoint = b.OpenEndpoint();
    MUST(permit(permitted));
    MUST(fi_enable(b.endpoint));
    EXPECT_EQ(permit(!permitted), -FI_EOPBADSTATE);
    const uint64_t before = Counted("local_peers_up");
    a.endpoint = a.StartEndpoint();
    a.peer = a.Insert(b.endpoint);
    ExpectDelivery(a, b);
    b.peer = b.Insert(a.endpoint = a.StartEndpoint());
    ExpectDelivery(b, a);
    EXPECT_EQ(Counted("local_peers_up") > before, permitted);
  }
}

TEST(Flags, OfQueuesAndCountersAreChecked) {
  Pair pair;
  Node& a = pair.a;
  fi_eq_attr event_attributes{.flags = kUndefined};
  fid_eq* events = nullptr;
  EXPECT_EQ(fi_eq_open(a.fabric, &event_attributes, &events, nullptr), -FI_EBADFLAGS);
  fi_eq_entry event{};
  EXPECT_EQ(fi_eq_write(a.events, FI_NOTIFY, &event, sizeof event, kUndefined), -FI_EBADFLAGS);
  EXPECT_EQ(fi_eq_read(a.events, nullptr, &event, sizeof event, kUndefined), -FI_EBADFLAGS);
  fi_cntr_attr of_bytes{.events = fi_cntr_events(1)};
  fid_cntr* counter = nullptr;
  EXPECT_EQ(fi_cntr_open(a.domain, &of_bytes, &counter, nullptr), -FI_ENOSYS);

  std::string room(1, '.');
  Post(a, room, &room);
  MUST(fi_cancel(&a.endpoint->fid, &room));
  Entry entry{};
  EXPECT_EQ(fi_cq_readerr(a.receives, &entry, kUndefined), -FI_EBADFLAGS);
  EXPECT_EQ(fi_cq_readerr(a.receives, &entry, FI_PEEK), 1);
  EXPECT_EQ(NextOrError(a.receives).err, FI_ECANCELED);
}

TEST(Regions, HaveRawKeysAndStayInTheirDomain) {
  Pair pair({.adjust = [](fi_info& hints) { hints.domain_attr->mr_mode = kMrBasic; }});
  auto& [link, a, b] = pair;
  uint64_t word = 0;
  fid_mr* const region = b.Register(&word, sizeof word);
  std::array<uint8_t, 8> raw{};
  size_t size = 1;
  uint64_t base = 0;
  EXPECT_EQ(fi_mr_raw_attr(region, &base, raw.data(), &size, 0), -FI_ETOOSMALL);
  MUST(fi_mr_raw_attr(region, &base, raw.data(), &size, 0));
  uint64_t key = 0;
  MUST(fi_mr_map_raw(a.domain, base, raw.data(), size, &key, 0));
  MUST(fi_write(a.endpoint, &key, sizeof key, nullptr, a.peer, base, key, nullptr));
  Next(a.sends);
  MUST(fi_mr_unmap_key(a.domain, key));
  EXPECT_EQ(fi_mr_refresh(region, nullptr, 0, kUndefined), -FI_EBADFLAGS);
  EXPECT_EQ(fi_mr_bind(region, &a.endpoint->fid, 0), -FI_EDOMAIN);
  EXPECT_EQ(word, fi_mr_key(region));
}

}  // namespace
}  // namespace skua::test
