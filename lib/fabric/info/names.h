// Addresses as applications see them. What a format holds:
//
//   FI_SOCKADDR_IN   A sockaddr_in. An IPv6 host has no name in it, and is given as AF_UNSPEC.
//   FI_SOCKADDR_IN6  A sockaddr_in6, with an IPv4 host in its mapped form. It reads either kind.
//   FI_ADDR_STR      "fi_sockaddr_in://192.0.2.1:7000" or "fi_sockaddr_in6://[fd00::1]:7000".
//   Any other        The socket address of the host's own family.

#ifndef SKUA_FABRIC_INFO_NAMES_H_
#define SKUA_FABRIC_INFO_NAMES_H_

#include <rdma/fabric.h>
#include <skua/address.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "base/ip_host.h"

namespace skua::fabric {

// An address in full. Unlike an Address, it needs no entry in the HostTable.
struct Name {
  base::IpHost host = base::IpHost::FromIpv4(0);
  uint16_t port = 0;
};

// Enters the host in the HostTable. Nothing if that refuses it.
std::optional<Address> AddressOf(const Name& name);

// A string includes its terminator.
std::string EncodeName(uint32_t format, const Name& name);
std::string EncodeName(uint32_t format, Address address);

std::optional<Name> ParseName(uint32_t format, const void* name, size_t size = SIZE_MAX);

// How far it is from this name to the next one of an array.
size_t NameBytes(uint32_t format, const void* name);

inline bool CanName(uint32_t format, Address address) {
  return format != FI_SOCKADDR_IN || !address.is_ipv6();
}

// Why an FI_SOCKADDR_IN endpoint cannot name this IPv6 peer, and the cure.
std::string ExplainNameless(Address peer);

// Copies as much as fits and sets `*size` to what is needed. -FI_ETOOSMALL if that is more.
int CopyName(uint32_t format, Address address, void* name, size_t* size);

// Replaces an address field of an fi_info.
void StoreName(std::string_view encoded, void*& name, size_t& size);
inline void StoreName(uint32_t format, Address address, void*& name, size_t& size) {
  StoreName(EncodeName(format, address), name, size);
}

// At least one name that the format can hold, best first. `node` may also be a name in string
// format. Either may be null, which leaves that part zero. It may block, so no lock may be held.
absl::StatusOr<std::vector<Name>> Resolve(uint32_t format, const char* node, const char* service,
                                          bool numeric = false);

}  // namespace skua::fabric

#endif  // SKUA_FABRIC_INFO_NAMES_H_
