#include "inspect/pcapng.h"

#include <netinet/ip.h>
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

iphdr IpHeaderFor(const FrameRecord& record) {
  iphdr header{};
  header.version = IPVERSION;
  header.ihl = sizeof header / 4;
  header.tos = record.traffic_class;
  header.tot_len = htons(sizeof header + sizeof(udphdr) + record.bytes);
  header.frag_off = htons(IP_DF);
  header.ttl = IPDEFTTL;
  header.protocol = IPPROTO_UDP;
  header.saddr = htonl(record.source.ipv4());
  header.daddr = htonl(record.destination.ipv4());
  uint32_t sum = 0;
  for (const uint16_t word : std::bit_cast<std::array<uint16_t, 10>>(header)) sum += word;
  sum = (sum & 0xffffU) + (sum >> 16U);
  header.check = static_cast<uint16_t>(~(sum + (sum >> 16U)));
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
  constexpr uint32_t kHeaderBytes = sizeof(iphdr) + sizeof(udphdr);
  constexpr uint16_t kDirection = 2;
  Block block(out, 6);
  block.Put(std::array<uint32_t, 5>{
      interface, static_cast<uint32_t>(record.time_ns >> 32), static_cast<uint32_t>(record.time_ns),
      kHeaderBytes + static_cast<uint32_t>(captured.size()), kHeaderBytes + record.bytes});
  block.Put(IpHeaderFor(record));
  block.Put(std::array<uint16_t, 4>{htons(record.source.port()), htons(record.destination.port()),
                                    htons(sizeof(udphdr) + record.bytes), 0});
  block.PutPadded({reinterpret_cast<const char*>(captured.data()), captured.size()});
  block.Option(kDirection, TextOf(uint32_t{record.outbound != 0 ? 2U : 1U}));
}

}  // namespace skua::inspect::pcapng
