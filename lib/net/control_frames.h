// What a host that owns its address must speak besides UDP: ARP, and answers to ping.

#ifndef SKUA_NET_CONTROL_FRAMES_H_
#define SKUA_NET_CONTROL_FRAMES_H_

#include <cstddef>
#include <cstdint>
#include <optional>

#include "base/bytes.h"
#include "link/link.h"
#include "net/headers.h"
#include "net/interface.h"

namespace skua::net {

// ARP frames are padded to the least that Ethernet carries.
inline constexpr size_t kArpFrameBytes = 60;

struct Arp {
  bool is_request;
  Mac sender_mac;
  uint32_t sender_host;
  uint32_t target_host;
};

// Nothing unless `message` is a request or reply about IPv4, from a single Ethernet station.
std::optional<Arp> ParseArp(base::Bytes message);

// Each writes kArpFrameBytes. A request for our own host announces us.
void WriteArpRequest(std::byte* to, const Interface& interface, uint32_t target_host);
void WriteArpReply(std::byte* to, const Interface& interface, const Arp& request);

// `icmp` is what ParseFrame made of `frame`. Writes the answer, which goes back by the station that
// the request came from, and returns its size: zero unless it is a sound echo request that fits.
size_t WriteEchoReply(base::MutableBytes to, const Interface& interface, base::Bytes frame,
                      const link::Incoming& icmp);

}  // namespace skua::net

#endif  // SKUA_NET_CONTROL_FRAMES_H_
