#include "dpdk/kernel/tap_filter.h"

#include <linux/filter.h>
#include <linux/if_packet.h>
#include <netinet/icmp6.h>
#include <sys/socket.h>

#include <cerrno>
#include <set>
#include <vector>

#include "net/udp6_frame.h"
#include "os/system_error.h"

namespace skua::dpdk {
namespace {

// The kernel has taken any VLAN tag off by the time that it runs the filter.
constexpr uint32_t kIp = sizeof(net::EthernetHeader);
constexpr uint32_t kAfterIpv6 = kIp + sizeof(net::Ipv6Header);

// A classic BPF program of tests, each of which passes on to the next or gives the verdict.
class TapFilter {
 public:
  void Load(uint16_t how, uint32_t at) {
    code_.push_back({static_cast<uint16_t>(BPF_LD | how), 0, 0, at});
  }
  void Add(const sock_filter& instruction) { code_.push_back(instruction); }
  void RejectUnless(uint32_t value) { Test(value, false, false); }
  void RejectIf(uint32_t value) { Test(value, true, false); }
  void AcceptIf(uint32_t value) { Test(value, true, true); }
  void End(bool accept) { Add(BPF_STMT(BPF_RET | BPF_K, accept ? ~0U : 0U)); }

  // Tests nothing if there are too many.
  void RejectUnlessAny(const std::set<uint32_t>& values) {
    constexpr size_t kMostListed = 200;
    if (values.size() > kMostListed) return;
    auto to_go = static_cast<uint8_t>(values.size());
    for (const uint32_t value : values) Add({BPF_JMP | BPF_JEQ | BPF_K, to_go--, 0, value});
    End(false);
  }

  // If `block` gives no verdict, the test after it sees what the block loaded last.
  void If(uint32_t value, const TapFilter& block) {
    Add({BPF_JMP | BPF_JEQ | BPF_K, 1, 0, value});
    Add(BPF_STMT(BPF_JMP | BPF_JA, static_cast<uint32_t>(block.code_.size())));
    code_.insert(code_.end(), block.code_.begin(), block.code_.end());
  }

  bool AttachTo(int socket) {
    const sock_fprog program{static_cast<uint16_t>(code_.size()), code_.data()};
    return setsockopt(socket, SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof program) == 0;
  }

 private:
  void Test(uint32_t value, bool if_equal, bool accept) {
    Add({BPF_JMP | BPF_JEQ | BPF_K, !if_equal, if_equal, value});
    End(accept);
  }

  std::vector<sock_filter> code_;
};

// Of one family. A host is known by its last 32 bits.
struct Wanted {
  std::set<uint32_t> hosts;
  std::set<uint32_t> ports;
};

TapFilter FilterIpv4(const Wanted& wanted, bool owned) {
  TapFilter filter;
  filter.Load(BPF_W | BPF_ABS, kIp + offsetof(net::Ipv4Header, destination));
  filter.RejectUnlessAny(wanted.hosts);
  if (!owned) {
    filter.Load(BPF_B | BPF_ABS, kIp + offsetof(net::Ipv4Header, protocol));
    filter.RejectUnless(net::kProtocolUdp);
    filter.Add(BPF_STMT(BPF_LDX | BPF_B | BPF_MSH, kIp));  // The length of the IPv4 header.
    filter.Load(BPF_H | BPF_IND, kIp + offsetof(net::UdpHeader, checksum));
    filter.RejectUnless(0);
    filter.Load(BPF_H | BPF_IND, kIp + offsetof(net::UdpHeader, destination_port));
    filter.RejectUnlessAny(wanted.ports);
  }
  filter.End(true);
  return filter;
}

TapFilter FilterIpv6(const Wanted& wanted, bool owned) {
  TapFilter filter;
  filter.Load(BPF_B | BPF_ABS, kIp + offsetof(net::Ipv6Header, next_header));
  if (!owned) {
    filter.RejectUnless(net::kProtocolUdp);
    filter.Load(BPF_W | BPF_ABS, kIp);
    filter.Add(BPF_STMT(BPF_ALU | BPF_AND | BPF_K, net::Ipv6Header::kLabelMask));
    filter.RejectUnless(net::kRawFlowLabel);
    filter.Load(BPF_H | BPF_ABS, kAfterIpv6 + offsetof(net::UdpHeader, destination_port));
    filter.RejectUnlessAny(wanted.ports);
  } else if (!wanted.hosts.empty()) {
    TapFilter discovery;
    discovery.Load(BPF_B | BPF_ABS, kAfterIpv6);
    discovery.AcceptIf(ND_NEIGHBOR_SOLICIT);
    discovery.AcceptIf(ND_NEIGHBOR_ADVERT);
    filter.If(net::kProtocolIcmpv6, discovery);
  }
  filter.Load(BPF_W | BPF_ABS, kAfterIpv6 - sizeof(uint32_t));
  filter.RejectUnlessAny(wanted.hosts);
  filter.End(true);
  return filter;
}

}  // namespace

absl::Status AttachTapFilter(int tap, const Traits& traits, const HostsAndPorts& reserved) {
  Wanted ipv4;
  Wanted ipv6;
  const auto add = [&](const base::IpHost& host, uint16_t port) {
    Wanted& wanted = host.is_ipv6() ? ipv6 : ipv4;
    wanted.hosts.insert(host.ipv4());
    wanted.ports.insert(port);
  };
  if (traits.owns_address) {
    for (const net::OwnAddress& own : traits.interface.addresses) add(own.host, 0);
  } else {
    for (const auto& [host, port] : reserved) add(host, port);
  }
  TapFilter filter;
  filter.Load(BPF_W | BPF_ABS, static_cast<uint32_t>(SKF_AD_OFF + SKF_AD_PKTTYPE));
  filter.RejectIf(PACKET_OUTGOING);
  filter.RejectIf(PACKET_OTHERHOST);
  filter.Load(BPF_H | BPF_ABS, offsetof(net::EthernetHeader, type));
  filter.If(net::kTypeIpv4, FilterIpv4(ipv4, traits.owns_address));
  filter.If(net::kTypeIpv6, FilterIpv6(ipv6, traits.owns_address));
  if (traits.owns_address && !ipv4.hosts.empty()) filter.AcceptIf(net::kTypeArp);
  filter.End(false);
  if (filter.AttachTo(tap)) return absl::OkStatus();
  return os::SystemError("filter the interface's frames", errno);
}

}  // namespace skua::dpdk
