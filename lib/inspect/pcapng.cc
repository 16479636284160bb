#include "inspect/pcapng.h"

#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/udp.h>

#include <bit>

namespace skua::inspect::pcapng {
namespace {

template <typename T>
std::string_view TextOf(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

// Writes the type and the lengths around what is put into it.
class Block {
 public:
  Block(std::string& out, uint32_t type) : out_(out), start_(out.size()) {
    Put(type);
    Put(uint32_t{0});
  }

  Block(const Block&) = delete;
  Block& operator=(const Block&) = delete;

  ~Block() {
    Option(0, {});
    const auto length = static_cast<uint32_t>(out_.size() - start_ + sizeof(uint32_t));
    Put(length);
    out_.replace(start_ + sizeof length, sizeof length, TextOf(length));
  }

  template <typename T>
  void Put(const T& value) {
    out_.append(TextOf(value));
  }

  void PutPadded(std::string_view bytes) {
    out_.append(bytes);
    out_.append((start_ - out_.size()) % 4, '\0');
  }

  void Option(uint16_t code, std::string_view value) {
    Put(code);
    Put(static_cast<uint16_t>(value.size()));
    PutPadded(value);
  }

 private:
  std::string& out_;
  const size_t start_;
};

// Adds to the Internet checksum's sum. Only the last bytes of all may be of odd length.
uint64_t Sum(uint64_t sum, std::string_view bytes) {
  for (size_t i = 0; i < bytes.size(); ++i) {
    sum += uint64_t{static_cast<uint8_t>(bytes[i])} << (i % 2 == 0 ? 8U : 0U);
  }
  return sum;
}

uint16_t ChecksumOf(uint64_t sum) {
  while (sum > UINT16_MAX) sum = (sum & UINT16_MAX) + (sum >> 16U);
  return htons(static_cast<uint16_t>(~sum));
}

iphdr Ipv4HeaderFor(const FrameRecord& record) {
  iphdr header{};
  header.version = IPVERSION;
  header.ihl = sizeof header / 4;
  header.tos = record.traffic_class;
  header.tot_len = htons(sizeof header + sizeof(udphdr) + record.bytes);
  header.frag_off = htons(IP_DF);
  header.ttl = IPDEFTTL;
  header.protocol = IPPROTO_UDP;
  header.saddr = htonl(record.source.host.ipv4());
  header.daddr = htonl(record.destination.host.ipv4());
  header.check = ChecksumOf(Sum(0, TextOf(header)));
  return header;
}

ip6_hdr Ipv6HeaderFor(const FrameRecord& record) {
  ip6_hdr header{};
  header.ip6_flow = htonl(6U << 28U | uint32_t{record.traffic_class} << 20U);
  header.ip6_plen = htons(sizeof(udphdr) + record.bytes);
  header.ip6_nxt = IPPROTO_UDP;
  header.ip6_hlim = IPDEFTTL;
  header.ip6_src = std::bit_cast<in6_addr>(record.source.host.octets());
  header.ip6_dst = std::bit_cast<in6_addr>(record.destination.host.octets());
  return header;
}

// Only IPv6 needs a checksum. That of a payload cut short is wrong, where no reader can tell.
std::array<uint16_t, 4> UdpHeaderFor(const FrameRecord& record, std::string_view payload) {
  const uint16_t bytes = sizeof(udphdr) + record.bytes;
  std::array<uint16_t, 4> header = {htons(record.source.port), htons(record.destination.port),
                                    htons(bytes), 0};
  if (!record.source.host.is_ipv6()) return header;
  uint64_t sum = IPPROTO_UDP + bytes;
  for (const std::string_view part :
       {TextOf(record.source.host.octets()), TextOf(record.destination.host.octets()),
        TextOf(header), payload}) {
    sum = Sum(sum, part);
  }
  const uint16_t checksum = ChecksumOf(sum);
  header[3] = checksum != 0 ? checksum : UINT16_MAX;
  return header;
}

}  // namespace

void AppendSection(std::string& out) {
  constexpr uint16_t kApplication = 4;
  Block block(out, 0x0a0d0d0a);
  block.Put(uint32_t{0x1a2b3c4d});           // Shows the byte order.
  block.Put(std::array<uint16_t, 2>{1, 0});  // The format's version.
  block.Put(int64_t{-1});                    // The section's length is not known.
  block.Option(kApplication, "Skua " SKUA_VERSION);
}

void AppendInterface(std::string& out, std::string_view name) {
  constexpr uint32_t kRawIp = 101;
  constexpr uint16_t kName = 2;
  constexpr uint16_t kTimeResolution = 9;
  Block block(out, 1);
  block.Put(kRawIp);
  block.Put(uint32_t{0});  // No limit on a frame's size.
  block.Option(kName, name);
  block.Option(kTimeResolution, TextOf(uint8_t{9}));
}

void AppendFrame(std::string& out, uint32_t interface, const FrameRecord& record,
                 base::Bytes captured) {
  constexpr uint16_t kDirection = 2;
  const bool ipv6 = record.source.host.is_ipv6();
  const uint32_t header_bytes = (ipv6 ? sizeof(ip6_hdr) : sizeof(iphdr)) + sizeof(udphdr);
  const std::string_view payload(reinterpret_cast<const char*>(captured.data()), captured.size());
  Block block(out, 6);
  block.Put(std::array<uint32_t, 5>{
      interface, static_cast<uint32_t>(record.time_ns >> 32), static_cast<uint32_t>(record.time_ns),
      header_bytes + static_cast<uint32_t>(captured.size()), header_bytes + record.bytes});
  ipv6 ? block.Put(Ipv6HeaderFor(record)) : block.Put(Ipv4HeaderFor(record));
  block.Put(UdpHeaderFor(record, payload));
  block.PutPadded(payload);
  block.Option(kDirection, TextOf(uint32_t{record.outbound != 0 ? 2U : 1U}));
}

}  // namespace skua::inspect::pcapng
