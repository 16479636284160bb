// The source address of an fi_info, and what an endpoint makes of it.
//
// fi_getinfo knows two things that an fi_info has no field for: whether the program named the host,
// and whether it asked for IPv4 alone. Programs copy and edit an fi_info freely, so both travel in
// spare bytes of src_addr: sin_zero, sin6_flowinfo, or those after a string's terminator. That mark
// includes a hash of the host, so it lapses if the program writes another host there.

#ifndef SKUA_FABRIC_INFO_SOURCE_H_
#define SKUA_FABRIC_INFO_SOURCE_H_

#include <rdma/fabric.h>

#include <optional>

#include "absl/status/statusor.h"
#include "fabric/info/names.h"

namespace skua::fabric {

struct Source {
  // Nothing if it is not an address of that format. Null is the format's wildcard.
  static std::optional<Source> Parse(uint32_t format, const void* name, size_t size);
  static std::optional<Source> Of(const fi_info& info) {
    return Parse(info.addr_format, info.src_addr, info.src_addrlen);
  }

  void StoreIn(fi_info& info) const;

  Name name;
  bool suggested = false;      // The host is Skua's choice, and not the program's.
  bool either_family = false;  // FI_SOCKADDR_IN is Skua's choice.
};

// The format of the names that its objects take and give: its own, or FI_SOCKADDR.
uint32_t FormatOf(const fi_info& info);

// With this host's scope. Nothing if no packet could be addressed to it.
std::optional<Name> AsPeer(std::optional<Name> name, const fi_domain_attr& domain);

// Fills in the ends of a connection request, whose format becomes FI_SOCKADDR_IN6 if it has to.
// False, with a line in the log, if the program asked for IPv4 and the client is IPv6.
bool StoreEnds(fi_info& request, Address own, Address client);

// Where an endpoint binds, and what it then calls itself.
class OwnName {
 public:
  // Nothing if the name is not an address of that format.
  static std::optional<OwnName> Parse(uint32_t format, const void* name, size_t size);
  static std::optional<OwnName> Of(const fi_info& info) {
    return Parse(info.addr_format, info.src_addr, info.src_addrlen);
  }

  explicit OwnName(Address wanted = {}) : wanted_(wanted) {}

  // A wildcard, unless the program named a host.
  Address wanted() const { return wanted_; }

  // For a port that the link has bound as `bound`. Fails if the format cannot hold any.
  absl::StatusOr<Address> NameOf(Address bound, const fi_domain_attr& domain) const;

  // The host that the route to `peer` gives a wildcard port. Empty if that is not known.
  Address RoutedHost(Address peer, const fi_domain_attr& domain) const;

 private:
  Address wanted_;
  Address suggested_;
  bool needs_ipv4_ = false;
};

}  // namespace skua::fabric

#endif  // SKUA_FABRIC_INFO_SOURCE_H_
