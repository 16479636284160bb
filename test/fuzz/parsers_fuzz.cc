// Feeds bytes to each of our parsers: Skua's packets, Ethernet frames and the device string. The
// first byte chooses the parser. Checksums are mended first, so that they hide nothing.

#include <algorithm>
#include <cstdlib>
#include <string_view>
#include <vector>

#include "fault/faults.h"
#include "link/device_spec.h"
#include "net/icmp.h"
#include "net/neighbour_frames.h"
#include "net/udp6_frame.h"
#include "net/udp_frame.h"
#include "wire/notice.h"
#include "wire/packet.h"
#include "wire/record.h"

namespace skua::fuzz {
namespace {

using Buffer = std::vector<std::byte>;

void Require(bool condition) {
  if (!condition) std::abort();
}

bool Within(base::Bytes part, base::Bytes whole) {
  return part.empty() ||
         (part.data() >= whole.data() && part.data() + part.size() <= whole.data() + whole.size());
}

void Packet(Buffer& input) {
  wire::Packet packet;
  wire::Parse(input, packet);
  if (input.size() < wire::kHeaderBytes) return;
  wire::Seal(base::Load<wire::Header>(input.data()), input);
  Require(wire::Parse(input, packet) != wire::Verdict::kBadChecksum && Within(packet.body, input));
}

// What parses must encode to the same bytes.
void Records(base::Bytes input) {
  for (base::Bytes rest = input;;) {
    const base::Bytes before = rest;
    wire::ParsedRecord record;
    if (!wire::ParseRecord(rest, record)) return;
    Require(Within(record.payload, input) && Within(record.arguments, input));
    Require(record.payload.size() <= record.length && record.length <= kMaxMessageBytes);
    Buffer header(wire::kRecordHeaderBytes[record.fields]);
    wire::EncodeRecord(header.data(), record, record.kind, record.fields,
                       record.arguments.size() + record.payload.size());
    Require(std::ranges::equal(header, before.first(header.size())));
  }
}

void Notices(base::Bytes input) {
  for (base::Bytes rest = input;;) {
    const size_t before = rest.size();
    wire::Notice notice;
    if (!wire::ParseNotice(rest, notice)) return;
    Require(Within(notice.payload, input) && before - rest.size() == wire::EncodedBytes(notice));
  }
}

void Chunk(base::Bytes input) {
  if (wire::StreamFrame frame; !input.empty() && wire::ParseStreamFrame(input, frame)) {
    Require(!frame.records.empty() && Within(frame.records, input));
  }
  wire::Chunk chunk;
  if (wire::ParseChunk(input, chunk))
    Require(!chunk.payload.empty() && Within(chunk.payload, input));
}

// What a predictor takes, the general parser must take too.
void Predictions(const net::Interface& interface, base::Bytes input, const net::Packet& parsed) {
  static base::HostCache hosts;
  net::DatagramPredictor ipv4(interface);
  net::Ipv6Predictor ipv6(interface, hosts);
  ipv4.Expect(interface.addresses[0].host, {});
  ipv6.Expect(interface.addresses[1].host, {});
  link::Incoming quick{};
  if (!ipv4.Parse(input, quick) && !ipv6.Parse(input, quick)) return;
  Require(parsed.kind == net::FrameKind::kDatagram && hosts.Find(quick.source) == parsed.source &&
          quick.payload.data() == parsed.payload.data() &&
          quick.payload.size() == parsed.payload.size());
}

void Frame(Buffer& input, uint32_t vlan) {
  constexpr base::IpHost::Octets kIpv6Host = {0xfd};
  const net::Interface interface = {.addresses = {{base::IpHost::FromIpv4(0x0a000001), 24},
                                                  {base::IpHost::FromIpv6(kIpv6Host.data()), 64}},
                                    .vlan = vlan};
  if (input.size() >= interface.ethernet_bytes() + sizeof(net::Ipv4Header) &&
      input[interface.ethernet_bytes()] == std::byte{0x45}) {
    net::SetChecksum(std::span(input).subspan(interface.ethernet_bytes(), sizeof(net::Ipv4Header)),
                     offsetof(net::Ipv4Header, checksum));
  }
  const net::Packet parsed = net::ParseFrame(interface, input);
  Require(Within(parsed.payload, input) && Within(parsed.whole, input));
  Predictions(interface, input, parsed);
  if (parsed.kind == net::FrameKind::kIcmp || parsed.kind == net::FrameKind::kDiscovery) {
    const size_t size = parsed.payload.size();
    net::SetChecksum(
        {input.data() + (parsed.payload.data() - input.data()), size}, 2,
        parsed.source.is_ipv6()
            ? net::SumPseudoHeader(parsed.source, parsed.destination, net::kProtocolIcmpv6, size)
            : 0);
  }
  Buffer reply(128);
  if (parsed.kind == net::FrameKind::kArp || parsed.kind == net::FrameKind::kDiscovery) {
    const auto message = net::ParseNeighbourMessage(interface, parsed);
    if (!message || !message->is_request) return;
    Require(WriteNeighbourReply(reply.data(), interface, *message) <=
            net::kMostNeighbourFrameBytes);
  } else if (parsed.kind == net::FrameKind::kIcmp) {
    const auto complaint = net::ParseComplaint(interface, parsed);
    Require(!complaint || interface.Owns(complaint->about.source));
    Require(net::WriteEchoReply(reply, interface, parsed) <= input.size());
  } else if (parsed.kind == net::FrameKind::kDatagram) {
    Require(net::WritePortUnreachable(reply, interface, parsed) <= input.size());
  }
}

void DeviceString(base::Bytes input) {
  const std::string_view text(reinterpret_cast<const char*>(input.data()), input.size());
  absl::StatusOr<link::DeviceSpec> spec = link::DeviceSpec::Parse(text);
  if (!spec.ok()) return Require(!spec.status().message().empty());
  const absl::StatusOr<link::DeviceSpec> again = link::DeviceSpec::Parse(spec->ToString());
  Require(again.ok() && again->name == spec->name && again->options == spec->options);
  fault::Faults::Extract(*spec).IgnoreError();
  net::Interface().ApplyOptions(*spec).IgnoreError();
}

}  // namespace
}  // namespace skua::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  namespace fuzz = skua::fuzz;
  if (size == 0) return 0;
  const auto* bytes = reinterpret_cast<const std::byte*>(data);
  fuzz::Buffer input(bytes + 1, bytes + size);
  switch (data[0] % 7) {
    case 0:
      fuzz::Packet(input);
      break;
    case 1:
      fuzz::Records(input);
      break;
    case 2:
      fuzz::Notices(input);
      break;
    case 3:
      fuzz::Chunk(input);
      break;
    case 4:
      fuzz::Frame(input, 0);
      break;
    case 5:
      fuzz::Frame(input, 5);
      break;
    default:
      fuzz::DeviceString(input);
  }
  return 0;
}
