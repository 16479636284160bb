#include "fabric/info/source.h"

#include <netinet/in.h>

#include <cstring>

#include "absl/strings/str_cat.h"
#include "base/bytes.h"
#include "base/host_table.h"
#include "fabric/info/own_host.h"
#include "fabric/info/settings.h"
#include "fabric/provider.h"

namespace skua::fabric {
namespace {

using SourceMark = uint32_t;

constexpr SourceMark kSuggested = 1;
constexpr SourceMark kEitherFamily = 2;
constexpr SourceMark kMarkFlags = kSuggested | kEitherFamily;

// Never zero, which is what programs leave there.
SourceMark MarkOf(const base::IpHost& host) {
  SourceMark hash = 0x736b7561;
  for (const uint8_t octet : host.octets()) hash = (hash ^ octet) * 16'777'619;
  return (hash | 0x8000'0000) & ~kMarkFlags;
}

size_t MarkOffset(uint32_t format, const void* name, size_t size) {
  if (format == FI_ADDR_STR) return strnlen(static_cast<const char*>(name), size) + 1;
  return NameBytes(FI_SOCKADDR, name) == sizeof(sockaddr_in)
             ? offsetof(sockaddr_in, sin_zero)
             : offsetof(sockaddr_in6, sin6_flowinfo);
}

}  // namespace

std::optional<Source> Source::Parse(uint32_t format, const void* name, size_t size) {
  if (name == nullptr) return format == FI_SOCKADDR_IN6 ? Source{{base::IpHost()}} : Source();
  const std::optional<Name> parsed = ParseName(format, name, size);
  if (!parsed) return std::nullopt;
  const size_t offset = MarkOffset(format, name, size);
  if (offset + sizeof(SourceMark) > size) return Source{*parsed};
  const auto mark = base::Load<SourceMark>(static_cast<const std::byte*>(name) + offset);
  if ((mark & ~kMarkFlags) != MarkOf(parsed->host)) return Source{*parsed};
  return Source{*parsed, (mark & kSuggested) != 0, (mark & kEitherFamily) != 0};
}

void Source::StoreIn(fi_info& info) const {
  std::string encoded = EncodeName(info.addr_format, name);
  if (suggested || either_family) {
    const size_t offset = MarkOffset(info.addr_format, encoded.data(), encoded.size());
    const SourceMark mark =
        MarkOf(name.host) | (suggested ? kSuggested : 0) | (either_family ? kEitherFamily : 0);
    encoded.replace(offset, sizeof mark, reinterpret_cast<const char*>(&mark), sizeof mark);
  }
  StoreName(encoded, info.src_addr, info.src_addrlen);
}

uint32_t FormatOf(const fi_info& info) {
  if (info.addr_format != FI_SOCKADDR_IN) return info.addr_format;
  const std::optional<Source> source = Source::Of(info);
  return source && source->either_family ? FI_SOCKADDR : FI_SOCKADDR_IN;
}

std::optional<Name> AsPeer(std::optional<Name> name, const fi_domain_attr& domain) {
  if (!name || name->host.is_wildcard() || name->port == 0) return std::nullopt;
  if (name->host.is_link_local()) name->host = WithOwnScope(DeviceOf(domain), name->host);
  return name;
}

bool StoreEnds(fi_info& request, Address own, Address client) {
  if (!CanName(FormatOf(request), client)) {
    Log(LogLevel::kWarning, "a connection is refused, since " + ExplainNameless(client));
    return false;
  }
  if (!CanName(request.addr_format, client)) request.addr_format = FI_SOCKADDR_IN6;
  StoreName(request.addr_format, own, request.src_addr, request.src_addrlen);
  StoreName(request.addr_format, client, request.dest_addr, request.dest_addrlen);
  return true;
}

std::optional<OwnName> OwnName::Parse(uint32_t format, const void* name, size_t size) {
  const std::optional<Source> source = Source::Parse(format, name, size);
  const std::optional<Address> address = source ? AddressOf(source->name) : std::nullopt;
  if (!address) return std::nullopt;
  OwnName own(*address);
  own.needs_ipv4_ = format == FI_SOCKADDR_IN;
  if (source->suggested) {
    own.suggested_ = *address;
    own.wanted_ = (address->is_ipv6() ? base::kAnyIpv6 : Address()).WithPort(address->port());
  }
  return own;
}

absl::StatusOr<Address> OwnName::NameOf(Address bound, const fi_domain_attr& domain) const {
  const link::DeviceSpec spec = DeviceOf(domain);
  if (!suggested_.empty() && spec.kind == "udp") {
    // The fi_info may be older than a change of address, or have been made for another device.
    const std::optional<base::IpHost> host = base::HostTable::OfProcess().Find(suggested_);
    const bool same = suggested_.WithPort(bound.port()) == bound;
    if (same || (host && IsOwnHost(spec, *host))) return suggested_.WithPort(bound.port());
  }
  if (!needs_ipv4_ || !bound.is_ipv6()) return bound;
  if (const std::optional<base::IpHost> host = Ipv4HostOf(spec)) {
    return Address::FromIpv4(host->ipv4(), bound.port());
  }
  return absl::FailedPreconditionError(
      absl::StrCat("the device ", spec.ToString(),
                   " has no IPv4 address: ask for FI_SOCKADDR_IN6 or FI_FORMAT_UNSPEC"));
}

Address OwnName::RoutedHost(Address peer, const fi_domain_attr& domain) const {
  const std::optional<base::IpHost> to = base::HostTable::OfProcess().Find(peer);
  if (!to || !base::IsWildcard(wanted_)) return {};
  const std::optional<base::IpHost> from = SuggestHost(DeviceOf(domain), *to);
  return from ? AddressOf({*from}).value_or(Address()) : Address();
}

}  // namespace skua::fabric
