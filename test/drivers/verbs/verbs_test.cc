// What the verbs driver does beyond the contract. The suite SoftRoce needs the devices of
// scripts/run-in-guest --rxe.

#include <gtest/gtest.h>
#include <linux/if_packet.h>
#include <net/ethernet.h>
#include <net/if.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include <algorithm>
#include <cstdlib>
#include <optional>

#include "drivers/verbs/soft_roce.h"
#include "os/address.h"
#include "os/descriptor.h"
#include "verbs/device.h"
#include "verbs/first_halves.h"
#include "verbs/location.h"
#include "verbs/route_header.h"
#include "worker/driver_table.h"

namespace {

ibv_qp* newest_queue_pair = nullptr;

}  // namespace

// The driver is linked in, and the linker shows us its queue pairs so that a test can break one.
// NOLINTBEGIN(readability-identifier-naming)
extern "C" ibv_qp* __real_ibv_create_qp(ibv_pd*, ibv_qp_init_attr*);
extern "C" ibv_qp* __wrap_ibv_create_qp(ibv_pd* domain, ibv_qp_init_attr* wanted) {
  return newest_queue_pair = __real_ibv_create_qp(domain, wanted);
}
// NOLINTEND(readability-identifier-naming)

namespace skua::test {
namespace {

using base::Count;

TEST(VerbsNotice, RoundTripsAndRefusesNonsense) {
  const verbs::Location sane{.gid = {0xfe, 0x80, 3}, .queue_pair = 17, .lid = 5, .mtu = 2048};
  for (const bool question : {false, true}) {
    const auto parsed = verbs::Notice::Parse(verbs::Notice{question, sane}.Encode());
    ASSERT_TRUE(parsed.has_value());
    EXPECT_TRUE(parsed->question == question && parsed->location == sane);
  }
  auto bytes = verbs::Notice{true, sane}.Encode();
  EXPECT_FALSE(verbs::Notice::Parse(std::span(bytes).first(31)));
  bytes[3] = std::byte{2};
  EXPECT_FALSE(verbs::Notice::Parse(bytes));
  for (const verbs::Location& wrong : {verbs::Location{.queue_pair = 1, .mtu = 1024},
                                       verbs::Location{.queue_pair = 0xffffff, .mtu = 1024},
                                       verbs::Location{.queue_pair = 17, .mtu = 512},
                                       verbs::Location{.queue_pair = 17, .mtu = 1500},
                                       verbs::Location{.queue_pair = 17, .mtu = 8192}}) {
    EXPECT_FALSE(verbs::Notice::Parse(verbs::Notice{true, wrong}.Encode()));
  }
}

TEST(VerbsRoute, IsGlobalOnInfinibandTooAndAsksForMarksOnlyOnRoce) {
  const verbs::Location remote{.gid = {0xfe, 0x80, 0, 0, 0, 0, 0, 0, 2}, .lid = 7};
  const ibv_ah_attr route = verbs::RouteTo(remote, 2, 3);
  EXPECT_TRUE(route.dlid == 7 && route.port_num == 2 && route.grh.traffic_class == 0);
  EXPECT_TRUE(route.is_global == 1 && route.grh.sgid_index == 3 && route.grh.hop_limit > 1);
  EXPECT_TRUE(std::ranges::equal(route.grh.dgid.raw, remote.gid));
  EXPECT_EQ(verbs::RouteTo({.gid = remote.gid}, 2, 3).grh.traffic_class, IPTOS_ECN_ECT0);
}

TEST(VerbsRoute, CarriesItsClassOfService) {
  const ibv_ah_attr route = verbs::RouteTo({}, 1, 0, {.dscp = 26, .level = 3});
  EXPECT_EQ(route.grh.traffic_class, 26 * 4 + IPTOS_ECN_ECT0);
  EXPECT_EQ(route.sl, 3);
}

TEST(VerbsHalves, SendersWithOneSerialDoNotDisplaceEachOther) {
  verbs::FirstHalves halves(1000);
  const auto key = [](uint64_t sender) { return sender << 32U | 7U; };
  for (uint32_t sender = 0; sender < verbs::FirstHalves::kCapacity; ++sender) {
    ASSERT_EQ(halves.Put(key(sender), sender), std::nullopt);
  }
  EXPECT_EQ(halves.Put(key(999), 999), 0U) << "the oldest makes room";
  for (uint32_t sender = 1; sender < verbs::FirstHalves::kCapacity; ++sender) {
    ASSERT_EQ(halves.Take(key(sender)), sender);
    ASSERT_EQ(halves.Take(key(sender)), std::nullopt);
  }
}

TEST(VerbsDevice, EfaIsRefused) {
  ibv_device_attr limits{};
  EXPECT_TRUE(verbs::CheckSupported(limits).ok());
  limits.vendor_id = 0x1d0f;
  EXPECT_TRUE(FailsWith(verbs::CheckSupported(limits), "EFA"));
}

TEST(VerbsRoute, OnlyRoceV2HasCongestionMarks) {
  // Where version 2 has its mark, version 1 has the second byte of the sender's IPv4 address.
  ibv_gid_entry own{.gid = {.raw = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 10, 3, 0, 1}}};
  const ibv_grh header{.sgid = own.gid};
  const auto is_marked = [&](ibv_gid_type type) {
    own.gid_type = type;
    return verbs::IsMarked(verbs::RouteHeaderOf(own), reinterpret_cast<const std::byte*>(&header));
  };
  EXPECT_TRUE(is_marked(IBV_GID_TYPE_ROCE_V2));
  EXPECT_FALSE(is_marked(IBV_GID_TYPE_ROCE_V1));
}

TEST(VerbsDevice, AnUnknownNameIsRefused) {
  Owner owner;
  EXPECT_TRUE(FailsWith(worker::OpenLink("verbs:nowhere0", owner.environment()).status(),
                        "no RDMA device is named \"nowhere0\""));
}

TEST_F(SoftRoce, AWrongDeviceStringGetsItsCause) {
  for (const auto& [device, cause] :
       {std::pair("verbs:rxe9", "there are: rxe"), std::pair("verbs:rxe0,port=2", "from 1 to 1"),
        std::pair("verbs:rxe0,gid=9", "has no GID 9"), std::pair("verbs:rxe0,ip=x", "not A.B.C.D"),
        std::pair("verbs:rxe0,ip=192.0.2.9", "has no GID for 192.0.2.9"),
        std::pair("verbs:rxe0,gid=1,ip=192.0.2.9", "not an address of this host"),
        std::pair("verbs:rxe0,sl=16", "from 0 to 15"), std::pair("verbs:rxe0,pkey=0", "such as"),
        std::pair("verbs:rxe0,pkey=0x8001", "it has: 0xffff"),
        std::pair("verbs:rxe0,mtu=1", "verbs takes port= gid= ip=")}) {
    EXPECT_TRUE(FailsWith(worker::OpenLink(device, owner_.environment()).status(), cause));
  }
}

TEST_F(SoftRoce, NamesALackOfDescriptorsAtEveryStepOfOpening) {
  rlimit saved{};
  ASSERT_EQ(getrlimit(RLIMIT_NOFILE, &saved), 0);
  const rlim_t first_free = os::Descriptor(socket(AF_INET, SOCK_DGRAM, 0)).get();
  for (rlim_t spare = 0;; ++spare) {
    ASSERT_LT(spare, 20U);
    const rlimit scarce{first_free + spare, saved.rlim_max};
    setrlimit(RLIMIT_NOFILE, &scarce);
    const auto opened = worker::OpenLink("verbs:rxe0", owner_.environment());
    const absl::Status status = opened.ok() ? (*opened)->Bind({}).status() : opened.status();
    setrlimit(RLIMIT_NOFILE, &saved);
    if (status.ok()) break;
    EXPECT_TRUE(FailsWith(status, "out of descriptors")) << spare << " to spare";
  }
}

TEST_F(SoftRoce, TakesItsHostFromTheGidOrElseFromTheInterface) {
  EXPECT_EQ(near_->properties().address.ToString(), "192.0.2.1:0");
  EXPECT_EQ(near_->properties().max_datagram_bytes, 4088U);
  EXPECT_EQ(Open("verbs:rxe1,gid=0", owner_)->properties().address.ToString(), "192.0.2.2:0");
}

TEST_F(SoftRoce, SendsInItsClassAndPartition) {
  near_ = Open("verbs:rxe0,dscp=26,sl=3,pkey=0x7fff", owner_);
  home_ = MustBind(*near_);
  ASSERT_TRUE(Delivers("first"));
  const os::Descriptor tap(socket(AF_PACKET, SOCK_DGRAM | SOCK_NONBLOCK, 0));
  const sockaddr_ll wire{AF_PACKET, htons(ETH_P_IP), static_cast<int>(if_nametoindex("roce1"))};
  ASSERT_EQ(bind(tap.get(), reinterpret_cast<const sockaddr*>(&wire), sizeof wire), 0);
  ASSERT_TRUE(Delivers(std::string(500, 'x')));
  iphdr seen{};
  while (ntohs(seen.tot_len) < 500) ASSERT_GT(recv(tap.get(), &seen, sizeof seen, 0), 0);
  EXPECT_EQ(seen.tos, 26 * 4 + IPTOS_ECN_ECT0);

  for (const link::Mark mark : {link::Mark(46), link::Mark(), link::Mark(0), link::Mark(46)}) {
    ASSERT_TRUE(SendText(*near_, RealTime(), home_, there_, std::string(900, 'x'), mark));
    for (seen = {}; ntohs(seen.tot_len) < 900;) {
      pollfd watched{tap.get(), POLLIN};
      ASSERT_EQ(poll(&watched, 1, 20000), 1);
      ASSERT_GT(recv(tap.get(), &seen, sizeof seen, 0), 0);
    }
    EXPECT_EQ(seen.tos, mark.DscpOr(26) * 4 + IPTOS_ECN_ECT0);
  }
}

TEST_F(SoftRoce, FindsAPeerThatRestartedInSilence) {
  ASSERT_TRUE(Delivers("before"));
  std::unique_ptr<link::Link> reborn = Open("verbs:rxe1", far_owner_);
  far_ = std::move(reborn);
  MustBind(*far_, there_);
  EXPECT_TRUE(Delivers("after"));
}

TEST_F(SoftRoce, GivesUpOnAnAddressThatDoesNotAnswer) {
  far_->Unbind(there_.port());
  for (int i = 0; i < 2000; ++i) ASSERT_TRUE(SendText(*near_, RealTime(), home_, there_, "x"));
  EXPECT_TRUE(PollUntil([&] { return owner_.counters[Count::kDropNoRoute] == 2000; }));
  EXPECT_TRUE(Reports({there_, home_.port(), link::Trouble::Kind::kNoListener}));
  MustBind(*far_, there_);
  EXPECT_TRUE(Delivers("at last"));
}

TEST_F(SoftRoce, CountsWhatIsNoNotice) {
  const os::Descriptor plain(socket(AF_INET, SOCK_DGRAM, 0));
  const os::SocketAddress target(*owner_.hosts.Find(home_), home_.port());
  for (const size_t size : {0, 32, 500}) {
    sendto(plain.get(), Pattern(1, size).data(), size, 0, target.get(), target.size());
  }
  EXPECT_TRUE(PollUntil([&] { return owner_.counters[Count::kDropForeignFrame] == 3; }));
  EXPECT_TRUE(Delivers("still here"));
}

TEST_F(SoftRoce, SendsFromRegisteredMemoryEvenIfItIsWithdrawnAtOnce) {
  ASSERT_TRUE(Delivers("hello"));
  const std::string memory = Pattern(2, 65536);
  ASSERT_TRUE(near_->RegisterMemory(AsBytes(memory)).ok());
  uint32_t holds = 0;
  std::vector<link::Outgoing> frames;
  for (size_t i = 0; i < 16; ++i) {
    frames.push_back({{},
                      there_,
                      0,
                      home_.port(),
                      true,
                      false,
                      AsBytes(memory).subspan(i * 4000, 4000),
                      &holds});
    ASSERT_EQ(near_->Allocate({&frames.back().buffer, 1}), 1U);
  }
  near_->Send(RealTime(), frames);
  EXPECT_EQ(holds, 16U);
  EXPECT_EQ(owner_.counters[Count::kLinkZeroCopyFrames], 16U);
  near_->DeregisterMemory(AsBytes(memory));
  ASSERT_TRUE(PollUntil(
      [&] { return holds == 0 && arrived_.back().payload == memory.substr(60000, 4000); }));
  EXPECT_EQ(owner_.logged, "");
}

TEST_F(SoftRoce, RestartsAQueuePairThatFailed) {
  ASSERT_TRUE(Delivers("before"));
  ibv_qp_attr state{};
  state.qp_state = IBV_QPS_ERR;
  ASSERT_EQ(ibv_modify_qp(newest_queue_pair, &state, IBV_QP_STATE), 0);
  EXPECT_TRUE(Delivers("after"));
  EXPECT_TRUE(Logs("and was restarted"));
  std::swap(near_, far_);
  std::swap(home_, there_);
  EXPECT_TRUE(Delivers("and back"));
}

TEST_F(SoftRoce, FollowsItsPortDownAndUp) {
  ASSERT_TRUE(Delivers("before"));
  EXPECT_TRUE(near_->HasCarrier());
  Shell("ip link set roce0 down");
  EXPECT_TRUE(Logs("verbs:rxe0: port 1 is down"));
  EXPECT_FALSE(near_->HasCarrier());
  SendText(*near_, RealTime(), home_, there_, "into the void");
  EXPECT_EQ(owner_.counters[Count::kDropLinkDown], 1U);
  link::Trouble trouble;
  EXPECT_EQ(near_->TakeTroubles({&trouble, 1}), 1U);
  EXPECT_TRUE(FailsWith(worker::OpenLink("verbs:rxe0", owner_.environment()).status(),
                        "that its interface is up"));
  Shell("ip link set roce0 up");
  EXPECT_TRUE(Logs("port 1 is up"));
  EXPECT_TRUE(near_->HasCarrier());
  EXPECT_TRUE(Delivers("after"));
}

TEST_F(SoftRoce, SeesCongestionMarks) {
  ASSERT_TRUE(Delivers("clear"));
  EXPECT_FALSE(arrived_.back().congestion_mark);
  Shell("tc qdisc add dev roce0 root netem loss 100% ecn");
  EXPECT_TRUE(Delivers("marked") && arrived_.back().congestion_mark);
  Shell("tc qdisc del dev roce0 root");
}

TEST_F(SoftRoce, KeepsToTheSmallerMtuOfTwoPorts) {
  Shell("ip link set roce1 mtu 1500");
  OpenBoth();
  EXPECT_EQ(far_->properties().max_datagram_bytes, 2040U);
  EXPECT_NE(far_owner_.logged.find("sent in halves"), std::string::npos);
  for (const size_t size : {1016, 1017, 2040}) EXPECT_TRUE(Delivers(Pattern(size, size))) << size;
  SendText(*near_, RealTime(), home_, there_, Pattern(1, 2041));
  EXPECT_EQ(owner_.counters[Count::kDropLinkSend], 1U);
  EXPECT_TRUE(Reports({there_, home_.port(), link::Trouble::Kind::kTooBig, 2040}));
  Shell("ip link set roce1 mtu 9000");
}

TEST_F(SoftRoce, NeverJoinsHalvesOfDifferentDatagrams) {
  Shell("ip link set roce1 mtu 1500; tc qdisc add dev roce0 root netem loss 20%");
  OpenBoth();
  uint64_t sent = 0;
  EXPECT_TRUE(PollUntil([&] {
    SendText(*near_, RealTime(), home_, there_, std::string(2000, static_cast<char>(++sent)));
    return arrived_.size() >= 300;
  }));
  for (const Datagram& datagram : arrived_) {
    ASSERT_EQ(datagram.payload, std::string(2000, datagram.payload[0]));
  }
  EXPECT_GT(far_owner_.counters[Count::kDropBadFrame], 0U);
  Shell("ip link set roce1 mtu 9000; tc qdisc del dev roce0 root");
}

}  // namespace
}  // namespace skua::test
