// How stations find each other's Ethernet addresses: ARP, and IPv6's neighbour discovery
// (RFC 4861), behind one kind of message.

#ifndef SKUA_NET_NEIGHBOUR_FRAMES_H_
#define SKUA_NET_NEIGHBOUR_FRAMES_H_

#include <cstddef>
#include <optional>

#include "net/frame.h"
#include "net/headers.h"
#include "net/interface.h"

namespace skua::net {

// No frame that is written here is longer.
inline constexpr size_t kMostNeighbourFrameBytes = 90;

// Says that `sender_host` is at `sender_mac`. A request also asks where `target_host` is.
struct NeighbourMessage {
  bool is_request = false;
  Mac sender_mac{};
  IpHost sender_host;  // A wildcard if the sender is checking that an address is free.
  IpHost target_host;  // Of an announcement: the sender's own.
};

// For a packet of kind kArp or kDiscovery. Nothing unless it is sound, from a single station, and
// has passed no router.
std::optional<NeighbourMessage> ParseNeighbourMessage(const Interface& interface,
                                                      const Packet& packet);

// Each of these returns the size of its frame.
size_t WriteNeighbourRequest(std::byte* to, const Interface& interface, const IpHost& source,
                             const IpHost& target);
size_t WriteNeighbourReply(std::byte* to, const Interface& interface,
                           const NeighbourMessage& request);
size_t WriteAnnouncement(std::byte* to, const Interface& interface, const IpHost& own);

// Tells switches that we want the solicitations for an IPv6 host (RFC 2710).
size_t WriteListenerReport(std::byte* to, const Interface& interface, const IpHost& own);

}  // namespace skua::net

#endif  // SKUA_NET_NEIGHBOUR_FRAMES_H_
