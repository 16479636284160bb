#include "net/udp_frame.h"

#include "net/frame.h"

namespace skua::net {

HeaderTemplate::HeaderTemplate(const Interface& interface, const Mac& next_hop,
                               const IpHost& source, const IpHost& destination) {
  std::byte* start = &bytes_[kRoomBytes - kIpv4AndUdpBytes - interface.ethernet_bytes()];
  WriteHeaders(start, interface, {next_hop, source, destination, kProtocolUdp}, 0);
  // Write counts on the checksum of a header whose length is zero.
  std::byte* ip = start + interface.ethernet_bytes();
  base::Store(ip + offsetof(Ipv4Header, total_bytes), Big16(0));
  SetChecksum({ip, sizeof(Ipv4Header)}, offsetof(Ipv4Header, checksum));
}

void ApplyMark(std::byte* payload, link::Mark mark) {
  std::byte* ip = payload - kIpv4AndUdpBytes;
  auto header = base::Load<Ipv4Header>(ip);
  const uint8_t dscp = mark.DscpOr(header.traffic_class >> 2U);
  header.traffic_class = dscp << 2U | (header.traffic_class & kEcnCongested);
  base::Store(ip, header);
  SetChecksum({ip, sizeof header}, offsetof(Ipv4Header, checksum));
}

DatagramPredictor::DatagramPredictor(const Interface& interface)
    : header_bytes_(interface.ethernet_bytes() + kIpv4AndUdpBytes) {
  // Of the traffic class, only the bit that a congestion mark has and our own packets lack.
  uint64_t lead = uint64_t{kTypeIpv4} << 16U | 0x4500U;
  uint64_t mask = 0xffff'ff00U | (kEcnCongested & ~kEcnCapable);
  if (interface.vlan != 0) {
    lead |= (uint64_t{kTypeVlan} << 16U | interface.vlan) << 32U;
    mask |= (uint64_t{0xffff} << 16U | kVlanIdMask) << 32U;
  }
  lead_ = __builtin_bswap64(lead);
  lead_mask_ = __builtin_bswap64(mask);
  for (uint32_t first = 0; first < unicast_.size(); ++first)
    unicast_[first] = IsUnicast(first << 24U);
}

void DatagramPredictor::Expect(const IpHost& host, Address name) {
  host_ = __builtin_bswap32(host.ipv4());
  name_ = name;
}

void DatagramPredictor::ReplaceSourceHost(uint32_t host) {
  kept_source_ = 0;
  given_source_ = host;
}

}  // namespace skua::net
