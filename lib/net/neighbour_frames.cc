#include "net/neighbour_frames.h"

#include <netinet/icmp6.h>

#include <algorithm>

#include "net/checksum.h"

namespace skua::net {
namespace {

constexpr uint16_t kHardwareEthernet = 1;
constexpr uint16_t kArpRequest = 1;
constexpr uint16_t kArpReply = 2;

// ARP frames are padded to the least that Ethernet carries.
constexpr size_t kArpFrameBytes = 60;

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

// A router lowers it, so a message that has it comes from this Ethernet.
constexpr uint8_t kDiscoveryHopLimit = 255;

constexpr uint32_t kSolicitedFlag = 0x4000'0000;
constexpr uint32_t kOverrideFlag = 0x2000'0000;

// Also the layout of a listener report.
struct DiscoveryMessage {
  IcmpHeader header;
  IpHost::Octets target;
};

struct MacOption {
  uint8_t type;
  uint8_t units;  // Of any option: its length in units of this one's.
  Mac mac;
};

std::optional<NeighbourMessage> ParseArp(base::Bytes message) {
  if (message.size() < sizeof(ArpMessage)) return std::nullopt;
  const auto arp = base::Load<ArpMessage>(message.data());
  const uint16_t operation = arp.operation.value();
  if (arp.hardware.value() != kHardwareEthernet || arp.protocol.value() != kTypeIpv4 ||
      arp.mac_bytes != sizeof(Mac) || arp.host_bytes != sizeof(Big32) ||
      (operation != kArpRequest && operation != kArpReply)) {
    return std::nullopt;
  }
  return NeighbourMessage{.is_request = operation == kArpRequest,
                          .sender_mac = arp.sender_mac,
                          .sender_host = IpHost::FromIpv4(arp.sender_host.value()),
                          .target_host = IpHost::FromIpv4(arp.target_host.value())};
}

// Sets `mac` if there is an option of `type`. False if the options are malformed.
bool ReadMacOption(base::Bytes options, uint8_t type, Mac& mac) {
  while (options.size() >= sizeof(MacOption)) {
    const auto option = base::Load<MacOption>(options.data());
    const size_t bytes = option.units * sizeof option;
    if (bytes == 0 || bytes > options.size()) return false;
    if (option.type == type) mac = option.mac;
    options = options.subspan(bytes);
  }
  return options.empty();
}

std::optional<NeighbourMessage> ParseDiscovery(const Interface& interface, const Packet& packet) {
  const base::Bytes bytes = packet.payload;
  if (bytes.size() < sizeof(DiscoveryMessage) || packet.hop_limit != kDiscoveryHopLimit ||
      !HasRightChecksum(bytes, SumPseudoHeader(packet.source, packet.destination, kProtocolIcmpv6,
                                               bytes.size()))) {
    return std::nullopt;
  }
  const auto message = base::Load<DiscoveryMessage>(bytes.data());
  const IpHost target = IpHost::FromIpv6(message.target.data(), interface.scope);
  const bool is_request = message.header.type == ND_NEIGHBOR_SOLICIT;
  const bool to_group = packet.destination.is_multicast();
  const bool is_probe = is_request && to_group && packet.source.is_wildcard();
  Mac mac = packet.station;
  if (message.header.code != 0 || !target.is_ipv6() || !IsUnicast(target) ||
      !(is_probe || IsUnicast(packet.source)) ||
      !ReadMacOption(bytes.subspan(sizeof message),
                     is_request ? ND_OPT_SOURCE_LINKADDR : ND_OPT_TARGET_LINKADDR, mac)) {
    return std::nullopt;
  }
  if (is_request) return NeighbourMessage{true, mac, packet.source, target};
  if (to_group && (message.header.argument.value() & kSolicitedFlag) != 0) return std::nullopt;
  return NeighbourMessage{false, mac, target, to_group ? target : packet.destination};
}

size_t WriteArp(std::byte* to, const Interface& interface, uint16_t operation, const IpHost& own,
                const Mac& target_mac, const IpHost& target_host) {
  std::fill_n(to, kArpFrameBytes, std::byte{0});
  const Mac& destination = operation == kArpRequest ? kBroadcastMac : target_mac;
  base::Store(interface.WriteEthernet(to, destination, kTypeArp),
              ArpMessage{.hardware = Big16(kHardwareEthernet),
                         .protocol = Big16(kTypeIpv4),
                         .mac_bytes = sizeof(Mac),
                         .host_bytes = sizeof(Big32),
                         .operation = Big16(operation),
                         .sender_mac = interface.mac,
                         .sender_host = Big32(own.ipv4()),
                         .target_mac = target_mac,
                         .target_host = Big32(target_host.ipv4())});
  return kArpFrameBytes;
}

size_t WriteDiscovery(std::byte* to, const Interface& interface, const Mac& next_hop,
                      const IpHost& source, const IpHost& destination, uint8_t type, uint32_t flags,
                      const IpHost& target) {
  constexpr size_t kBytes = sizeof(DiscoveryMessage) + sizeof(MacOption);
  std::byte* message = WriteHeaders(
      to, interface, {next_hop, source, destination, kProtocolIcmpv6, kDiscoveryHopLimit}, kBytes);
  base::Store(message, DiscoveryMessage{{.type = type, .argument = Big32(flags)}, target.octets()});
  const uint8_t option =
      type == ND_NEIGHBOR_SOLICIT ? ND_OPT_SOURCE_LINKADDR : ND_OPT_TARGET_LINKADDR;
  base::Store(message + sizeof(DiscoveryMessage), MacOption{option, 1, interface.mac});
  SetChecksum({message, kBytes}, offsetof(IcmpHeader, checksum),
              SumPseudoHeader(source, destination, kProtocolIcmpv6, kBytes));
  return message + kBytes - to;
}

// The address that a kernel would make from `mac` (RFC 4291).
IpHost LinkLocalHostOf(const Mac& mac) {
  IpHost::Octets octets = {0xfe, 0x80, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xfe};
  std::copy_n(mac.begin(), 3, &octets[8]);
  std::copy_n(mac.begin() + 3, 3, &octets[13]);
  octets[8] ^= 2U;
  return IpHost::FromIpv6(octets.data());
}

}  // namespace

std::optional<NeighbourMessage> ParseNeighbourMessage(const Interface& interface,
                                                      const Packet& packet) {
  const std::optional<NeighbourMessage> message =
      packet.kind == FrameKind::kArp ? ParseArp(packet.payload) : ParseDiscovery(interface, packet);
  return message && IsStation(message->sender_mac) ? message : std::nullopt;
}

size_t WriteNeighbourRequest(std::byte* to, const Interface& interface, const IpHost& source,
                             const IpHost& target) {
  if (!target.is_ipv6()) return WriteArp(to, interface, kArpRequest, source, Mac{}, target);
  const IpHost group = SolicitedNodes(target);
  return WriteDiscovery(to, interface, MacOfGroup(group), source, group, ND_NEIGHBOR_SOLICIT, 0,
                        target);
}

size_t WriteNeighbourReply(std::byte* to, const Interface& interface,
                           const NeighbourMessage& request) {
  const IpHost& own = request.target_host;
  if (!own.is_ipv6()) {
    return WriteArp(to, interface, kArpReply, own, request.sender_mac, request.sender_host);
  }
  if (request.sender_host.is_wildcard()) return WriteAnnouncement(to, interface, own);
  return WriteDiscovery(to, interface, request.sender_mac, own, request.sender_host,
                        ND_NEIGHBOR_ADVERT, kSolicitedFlag | kOverrideFlag, own);
}

size_t WriteAnnouncement(std::byte* to, const Interface& interface, const IpHost& own) {
  if (!own.is_ipv6()) return WriteNeighbourRequest(to, interface, own, own);
  return WriteDiscovery(to, interface, MacOfGroup(AllNodes()), own, AllNodes(), ND_NEIGHBOR_ADVERT,
                        kOverrideFlag, own);
}

size_t WriteListenerReport(std::byte* to, const Interface& interface, const IpHost& own) {
  // A hop-by-hop header, with a router alert and padding.
  constexpr uint8_t kProtocolHopByHop = 0;
  constexpr std::array<uint8_t, 8> kAlert = {kProtocolIcmpv6, 0, 5, 2, 0, 0, 1, 0};
  constexpr size_t kBytes = sizeof(DiscoveryMessage);
  const IpHost group = SolicitedNodes(own);
  const IpHost source = LinkLocalHostOf(interface.mac);
  std::byte* alert =
      WriteHeaders(to, interface, {MacOfGroup(group), source, group, kProtocolHopByHop, 1},
                   sizeof kAlert + kBytes);
  base::Store(alert, kAlert);
  std::byte* message = alert + sizeof kAlert;
  base::Store(message, DiscoveryMessage{{.type = MLD_LISTENER_REPORT}, group.octets()});
  SetChecksum({message, kBytes}, offsetof(IcmpHeader, checksum),
              SumPseudoHeader(source, group, kProtocolIcmpv6, kBytes));
  return message + kBytes - to;
}

}  // namespace skua::net
