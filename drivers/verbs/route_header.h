// What a GID says about the packets sent to it, and how to read the header in front of one.

#ifndef SKUA_VERBS_ROUTE_HEADER_H_
#define SKUA_VERBS_ROUTE_HEADER_H_

#include <infiniband/verbs.h>
#include <netinet/in.h>
#include <netinet/ip.h>

#include <cstddef>
#include <cstdint>

#include "base/bytes.h"

namespace skua::verbs {

// Zero unless the GID is of the form ::ffff:A.B.C.D.
inline uint32_t Ipv4Of(const ibv_gid& gid) {
  const auto address = base::Load<in6_addr>(reinterpret_cast<const std::byte*>(gid.raw));
  return IN6_IS_ADDR_V4MAPPED(&address) ? ntohl(address.s6_addr32[3]) : 0;
}

// What is in the 40 bytes in front of a received message.
enum class RouteHeader : uint8_t {
  kInfiniband,  // Also on RoCE v1. It has no mark.
  kIpv4,        // In the last 20.
  kIpv6,
};

inline RouteHeader RouteHeaderOf(const ibv_gid_entry& own) {
  if (own.gid_type != IBV_GID_TYPE_ROCE_V2) return RouteHeader::kInfiniband;
  return Ipv4Of(own.gid) != 0 ? RouteHeader::kIpv4 : RouteHeader::kIpv6;
}

// The IPv4 host that a message was sent to, if its GID is one.
inline uint32_t Ipv4DestinationOf(const std::byte* header) {
  // It ends the IPv4 header as it does InfiniBand's.
  return ntohl(base::Load<uint32_t>(header + sizeof(ibv_grh) - sizeof(uint32_t)));
}

inline bool IsMarked(RouteHeader kind, const std::byte* header) {
  const std::byte traffic_class =
      kind == RouteHeader::kIpv4 ? header[sizeof(ibv_grh) - sizeof(iphdr) + 1] : header[1] >> 4U;
  return kind != RouteHeader::kInfiniband &&
         IPTOS_ECN(static_cast<unsigned>(traffic_class)) == IPTOS_ECN_CE;
}

}  // namespace skua::verbs

#endif  // SKUA_VERBS_ROUTE_HEADER_H_
