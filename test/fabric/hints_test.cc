// Hints that name open objects or use the names of 2.x, and the devices that are listed.

#include <dlfcn.h>

#include <cstring>
#include <utility>

#include "fabric/rig.h"

namespace skua::test {
namespace {

constexpr uint64_t kTaggedDirectedReceive = uint64_t{1} << 45U;
constexpr uint64_t kTaggedMultiReceive = uint64_t{1} << 46U;
constexpr uint64_t kExactDirectedReceive = uint64_t{1} << 48U;
constexpr uint32_t kSocketAddressIp = 17;

bool HasVersion2() { return fi_version() >= FI_VERSION(2, 0); }

void SetName(fi_info& hints, const char* name) {
  free(std::exchange(hints.domain_attr->name, strdup(name)));
}

TEST(Hints, WithAnOpenDomainGetOnlyThat) {
  Node first("udp:lo");
  Node second("udp:lo", {.options = ",mtu=1400"});
  const Info hints = HintsForSkua();
  hints->domain_attr->domain = second.domain;
  const Info list = Offer(hints.get());
  ASSERT_NE(list, nullptr);
  for (const fi_info* info = list.get(); info != nullptr; info = info->next) {
    EXPECT_STREQ(info->domain_attr->name, "udp:lo,mtu=1400");
    EXPECT_EQ(info->domain_attr->domain, second.domain);
    EXPECT_EQ(info->fabric_attr->fabric, second.fabric);
  }
  hints->fabric_attr->fabric = first.fabric;
  EXPECT_EQ(Offer(hints.get()), nullptr);
  hints->fabric_attr->fabric = nullptr;
  SetName(*hints, "udp:lo");
  EXPECT_EQ(Offer(hints.get()), nullptr);
}

TEST(Hints, WithAnOpenDomainGetItsRegionMode) {
  Node node("udp:lo", {.adjust = [](fi_info& hints) { hints.domain_attr->mr_mode = kMrBasic; }});
  const Info hints = HintsForSkua();
  hints->domain_attr->domain = node.domain;
  EXPECT_EQ(Offer(hints.get()), nullptr);
  hints->domain_attr->mr_mode = kMrBasic;
  EXPECT_NE(Offer(hints.get()), nullptr);
}

TEST(Hints, WithAnotherProvidersObjectsAreDeclined) {
  fid_domain domain{};
  fid_fabric fabric{};
  const Info hints = HintsForSkua();
  hints->domain_attr->domain = &domain;
  EXPECT_EQ(Offer(hints.get()), nullptr);
  hints->domain_attr->domain = nullptr;
  hints->fabric_attr->fabric = &fabric;
  EXPECT_EQ(Offer(hints.get()), nullptr);
}

TEST(Hints, CopiedFromAnOfferOutliveTheDomainThatItReferredTo) {
  const Setting device("FI_SKUA_DEVICE", "udp:lo");
  Info offer = Owned(nullptr);
  {
    Node oldest("udp:lo");
    Node younger("udp:lo");
    offer = Offer(HintsForSkua().get());
    EXPECT_EQ(offer->domain_attr->domain, oldest.domain);
    EXPECT_EQ(offer->fabric_attr->fabric, oldest.fabric);
    SetName(*offer, "udp:lo,mtu=1400");
    EXPECT_EQ(Offer(offer.get())->domain_attr->domain, nullptr);
  }
  const Info again = Offer(offer.get());
  ASSERT_NE(again, nullptr);
  EXPECT_EQ(again->fabric_attr->fabric, nullptr);
}

TEST(Hints, MayNameTheProtocolByAPositiveNumber) {
  for (const uint32_t protocol : {0x8000'0001U, 0x534b'5541U}) {
    Pair pair({.adjust = [=](fi_info& hints) { hints.ep_attr->protocol = protocol; }});
    EXPECT_EQ(pair.a.info->ep_attr->protocol, protocol);
    ExpectDelivery(pair.a, pair.b);
  }
}

TEST(Hints, MayUseTheNamesOfVersion2) {
  Pair pair({.adjust = [](fi_info& hints) {
    hints.addr_format = kSocketAddressIp;
    hints.ep_attr->mem_tag_format = 1;                  // FI_TAG_MPI
    hints.domain_attr->data_progress = fi_progress(3);  // FI_PROGRESS_CONTROL_UNIFIED
  }});
  EXPECT_EQ(pair.a.info->addr_format, FI_SOCKADDR_IN);
  EXPECT_EQ(pair.a.info->ep_attr->mem_tag_format, 1U);
  EXPECT_EQ(pair.a.info->domain_attr->data_progress, 3);
  ExpectDelivery(pair.a, pair.b);

  const Info hints = HintsForSkua();
  hints->caps = FI_MSG | kExactDirectedReceive;  // FI_VARIABLE_MSG, to a program of 1.x.
  fi_info* found = nullptr;
  EXPECT_EQ(fi_getinfo(FI_VERSION(1, 17), nullptr, nullptr, 0, hints.get(), &found), -FI_ENODATA);
}

TEST(Hints, ForPeerGroupsAreDeclined) {
  if (!HasVersion2()) GTEST_SKIP() << "needs libfabric 2.x";
  // The headers may be older than the library. Its newest call knows the field.
  const auto ask = reinterpret_cast<decltype(&fi_getinfo)>(dlsym(RTLD_DEFAULT, "fi_getinfo"));
  const Info hints = HintsForSkua();
  const auto set = [&](size_t words_after_tclass) {
    reinterpret_cast<char*>(&hints->domain_attr->tclass)[8 * words_after_tclass] = 1;
    fi_info* found = nullptr;
    const int result = ask(fi_version(), nullptr, nullptr, 0, hints.get(), &found);
    fi_freeinfo(found);
    return result;
  };
  EXPECT_EQ(set(1), 0);            // max_ep_auth_key
  EXPECT_EQ(set(2), -FI_ENODATA);  // max_group_id
}

TEST(Capabilities, DirectOnlyTaggedReceivesOrRefuseAWildcard) {
  if (!HasVersion2()) GTEST_SKIP() << "needs libfabric 2.x";
  for (const uint64_t exact : {uint64_t{0}, kExactDirectedReceive}) {
    Pair pair({.caps = FI_MSG | FI_TAGGED | kTaggedDirectedReceive | exact});
    auto& [link, a, b] = pair;
    const fi_addr_t other = b.Insert(a.StartEndpoint());
    MUST(fi_trecv(b.endpoint, nullptr, 0, nullptr, other, 0, 0, Context(1)));
    MUST(fi_trecv(b.endpoint, nullptr, 0, nullptr, b.peer, 0, 0, Context(2)));
    MUST(fi_recv(b.endpoint, nullptr, 0, nullptr, other, Context(3)));
    MUST(fi_tinject(a.endpoint, nullptr, 0, a.peer, 0));
    MUST(fi_inject(a.endpoint, nullptr, 0, a.peer));
    EXPECT_EQ(Next(b.receives).op_context, Context(2));
    EXPECT_EQ(Next(b.receives).op_context, Context(3));
    EXPECT_EQ(fi_trecv(b.endpoint, nullptr, 0, nullptr, FI_ADDR_UNSPEC, 0, 0, nullptr),
              exact != 0 ? -FI_EINVAL : 0);
  }
}

TEST(Capabilities, LetATaggedBufferTakeManyMessagesByDefault) {
  if (!HasVersion2()) GTEST_SKIP() << "needs libfabric 2.x";
  Pair pair({.caps = FI_TAGGED | kTaggedMultiReceive,
             .adjust = [](fi_info& hints) { hints.rx_attr->op_flags = FI_MULTI_RECV; }});
  auto& [link, a, b] = pair;
  std::string room(65, '.');
  MUST(fi_trecv(b.endpoint, room.data(), room.size(), nullptr, FI_ADDR_UNSPEC, 5, 0, nullptr));
  for (const char* const letter : {"a", "b"}) MUST(fi_tinject(a.endpoint, letter, 1, a.peer, 5));
  EXPECT_EQ(Next(b.receives).flags, FI_TAGGED | FI_RECV);
  EXPECT_EQ(Next(b.receives).flags, FI_TAGGED | FI_RECV | FI_MULTI_RECV);
  EXPECT_EQ(room.substr(0, 3), "ab.");
}

TEST(Devices, HaveANicThatIsCopiedAndPrinted) {
  const Info hints = HintsForSkua();
  SetName(*hints, "udp:lo");
  const Info loopback = Owned(fi_dupinfo(Offer(hints.get()).get()));
  ASSERT_NE(loopback->nic, nullptr);
  EXPECT_STREQ(loopback->nic->device_attr->name, "lo");
  EXPECT_EQ(loopback->nic->bus_attr->bus_type, FI_BUS_UNKNOWN);
  EXPECT_EQ(loopback->nic->link_attr->state, FI_LINK_UP);
  EXPECT_GT(loopback->nic->link_attr->mtu, 0U);

  SetName(*hints, "pci:0001:3b:1f.2,ip=10.0.0.1/24");
  const Info card = Owned(fi_dupinfo(Offer(hints.get()).get()));
  EXPECT_EQ(card->nic->bus_attr->bus_type, FI_BUS_PCI);
  const fi_pci_attr& pci = card->nic->bus_attr->attr.pci;
  EXPECT_TRUE(pci.domain_id == 1 && pci.bus_id == 0x3b && pci.device_id == 0x1f &&
              pci.function_id == 2);
  EXPECT_NE(std::strstr(fi_tostr(card.get(), FI_TYPE_INFO), "pci: 0001:3b:1f.2"), nullptr);
}

TEST(Devices, OfAListAreAllOfferedUnlessARankHasItsOwn) {
  const Setting devices("FI_SKUA_DEVICE", "udp:lo; udp:lo,mtu=1400");
  const auto names = [] {
    const Info hints = HintsForSkua();
    hints->ep_attr->type = FI_EP_RDM;
    const Info list = Offer(hints.get());
    std::string all;
    for (const fi_info* info = list.get(); info != nullptr; info = info->next) {
      if (info->nic != nullptr) all.append(info->domain_attr->name).push_back(' ');
    }
    return all;
  };
  EXPECT_EQ(names(), "udp:lo udp:lo,mtu=1400 ");
  const Setting rank("MPI_LOCALRANKID", "1");
  EXPECT_EQ(names(), "udp:lo,mtu=1400 ");
}

}  // namespace
}  // namespace skua::test
