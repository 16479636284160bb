#include "net/udp_frame.h"

#include <span>

namespace skua::net {

Ipv4Header MakeIpv4Header(const Interface& interface, uint32_t destination, uint8_t protocol,
                          uint16_t total_bytes) {
  constexpr uint16_t kDontFragment = 0x4000;
  Ipv4Header header{.version_and_words = 0x45,
                    .traffic_class = static_cast<uint8_t>(interface.dscp << 2U),
                    .total_bytes = Big16(total_bytes),
                    .identification = Big16(0),
                    .fragment = Big16(kDontFragment),
                    .time_to_live = 64,
                    .protocol = protocol,
                    .checksum = Big16(0),
                    .source = Big32(interface.host),
                    .destination = Big32(destination)};
  header.checksum = Big16(InternetChecksum(std::as_bytes(std::span(&header, 1))));
  return header;
}

HeaderTemplate::HeaderTemplate(const Interface& interface, const Mac& next_hop,
                               uint32_t destination) {
  const Ipv4Header header = MakeIpv4Header(interface, destination, kProtocolUdp, 0);
  std::byte* start = &bytes_[kRoomBytes - kIpv4AndUdpBytes - interface.ethernet_bytes()];
  base::Store(interface.WriteEthernet(start, next_hop, kTypeIpv4), header);
  header_sum_ = static_cast<uint16_t>(~header.checksum.value());
  traffic_class_ = header.traffic_class;
}

}  // namespace skua::net
