#include "net/control_frames.h"

#include <algorithm>

#include "net/udp_frame.h"

namespace skua::net {
namespace {

constexpr uint16_t kHardwareEthernet = 1;
constexpr uint16_t kArpRequest = 1;
constexpr uint16_t kArpReply = 2;

struct ArpMessage {
  Big16 hardware;
  Big16 protocol;
  uint8_t mac_bytes;
  uint8_t host_bytes;
  Big16 operation;
  Mac sender_mac;
  Big32 sender_host;
  Mac target_mac;
  Big32 target_host;
};

constexpr uint8_t kEchoReply = 0;
constexpr uint8_t kEchoRequest = 8;

struct IcmpHeader {
  uint8_t type;
  uint8_t code;
  Big16 checksum;
};

bool IsStation(const Mac& mac) { return (mac[0] & 1U) == 0 && mac != Mac{}; }

void WriteArp(std::byte* to, const Interface& interface, uint16_t operation, const Mac& target_mac,
              uint32_t target_host) {
  std::fill_n(to, kArpFrameBytes, std::byte{0});
  const Mac& destination = operation == kArpRequest ? kBroadcastMac : target_mac;
  base::Store(interface.WriteEthernet(to, destination, kTypeArp),
              ArpMessage{.hardware = Big16(kHardwareEthernet),
                         .protocol = Big16(kTypeIpv4),
                         .mac_bytes = sizeof(Mac),
                         .host_bytes = sizeof(Big32),
                         .operation = Big16(operation),
                         .sender_mac = interface.mac,
                         .sender_host = Big32(interface.host),
                         .target_mac = target_mac,
                         .target_host = Big32(target_host)});
}

}  // namespace

std::optional<Arp> ParseArp(base::Bytes message) {
  if (message.size() < sizeof(ArpMessage)) return std::nullopt;
  const auto arp = base::Load<ArpMessage>(message.data());
  const uint16_t operation = arp.operation.value();
  if (arp.hardware.value() != kHardwareEthernet || arp.protocol.value() != kTypeIpv4 ||
      arp.mac_bytes != sizeof(Mac) || arp.host_bytes != sizeof(Big32) ||
      (operation != kArpRequest && operation != kArpReply) || !IsStation(arp.sender_mac)) {
    return std::nullopt;
  }
  return Arp{.is_request = operation == kArpRequest,
             .sender_mac = arp.sender_mac,
             .sender_host = arp.sender_host.value(),
             .target_host = arp.target_host.value()};
}

void WriteArpRequest(std::byte* to, const Interface& interface, uint32_t target_host) {
  WriteArp(to, interface, kArpRequest, Mac{}, target_host);
}

void WriteArpReply(std::byte* to, const Interface& interface, const Arp& request) {
  WriteArp(to, interface, kArpReply, request.sender_mac, request.sender_host);
}

size_t WriteEchoReply(base::MutableBytes to, const Interface& interface, base::Bytes frame,
                      const link::Incoming& icmp) {
  const base::Bytes request = icmp.payload;
  const Mac station = base::Load<EthernetHeader>(frame.data()).source;
  const size_t ip_bytes = sizeof(Ipv4Header) + request.size();
  if (base::Load<IcmpHeader>(request.data()).type != kEchoRequest ||
      InternetChecksum(request) != 0 || !IsStation(station) ||
      interface.ethernet_bytes() + ip_bytes > to.size()) {
    return 0;
  }
  std::byte* ip = interface.WriteEthernet(to.data(), station, kTypeIpv4);
  base::Store(ip, MakeIpv4Header(interface, icmp.source.ipv4(), kProtocolIcmp, ip_bytes));
  std::byte* reply = ip + sizeof(Ipv4Header);
  std::copy(request.begin(), request.end(), reply);
  base::Store(reply, IcmpHeader{.type = kEchoReply, .code = 0, .checksum = Big16(0)});
  base::Store(reply + offsetof(IcmpHeader, checksum),
              Big16(InternetChecksum({reply, request.size()})));
  return interface.ethernet_bytes() + ip_bytes;
}

}  // namespace skua::net
