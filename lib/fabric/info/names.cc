#include "fabric/info/names.h"

#include <arpa/inet.h>
#include <netdb.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <new>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/host_table.h"
#include "os/address.h"
#include "os/resolver.h"
#include "os/system_error.h"

namespace skua::fabric {
namespace {

constexpr const char* kIpv4Scheme = "fi_sockaddr_in://";
constexpr const char* kIpv6Scheme = "fi_sockaddr_in6://";

// An IPv6 name can be longer than FI_NAME_MAX.
constexpr size_t kMaxStringBytes = 128;

std::optional<uint16_t> ParsePort(absl::string_view text) {
  uint32_t port = 0;
  if (!absl::SimpleAtoi(text, &port) || port > UINT16_MAX) return std::nullopt;
  return static_cast<uint16_t>(port);
}

// SCHEME://[HOST][:PORT][?OPTIONS], of which the options mean nothing to Skua.
std::optional<Name> ParseStringName(absl::string_view text) {
  const bool ipv4 = absl::ConsumePrefix(&text, kIpv4Scheme);
  const bool ipv6 = !ipv4 && absl::ConsumePrefix(&text, kIpv6Scheme);
  if (!ipv4 && !ipv6 && !absl::ConsumePrefix(&text, "fi_sockaddr://")) return std::nullopt;
  text = text.substr(0, text.find('?'));
  const bool bracketed = absl::ConsumePrefix(&text, "[");
  const std::string host(text.substr(0, text.find(bracketed ? ']' : ':')));
  text.remove_prefix(host.size());
  if (bracketed && (ipv4 || !absl::ConsumePrefix(&text, "]"))) return std::nullopt;
  std::optional<uint16_t> port = 0;
  if (!text.empty()) port = text[0] == ':' ? ParsePort(text.substr(1)) : std::nullopt;
  if (!port) return std::nullopt;
  if (host.empty()) return Name{ipv6 || bracketed ? base::IpHost() : Name().host, *port};
  if (bracketed ? !absl::StrContains(host, ':') : ipv6) return std::nullopt;
  const std::optional<base::IpHost> number = base::IpHost::Parse(host);
  return number ? std::optional(Name{*number, *port}) : std::nullopt;
}

sa_family_t FamilyField(const void* name) {
  return base::Load<sa_family_t>(static_cast<const std::byte*>(name));
}

absl::StatusOr<uint16_t> ResolveService(const char* service) {
  if (service == nullptr) return 0;
  if (const std::optional<uint16_t> port = ParsePort(service)) return *port;
  const addrinfo hints{.ai_flags = AI_PASSIVE, .ai_family = AF_INET};
  addrinfo* found = nullptr;
  errno = 0;
  // getaddrinfo would take a port above 65535 modulo 65536.
  if (absl::ascii_isdigit(*service) || getaddrinfo(nullptr, service, &hints, &found) != 0) {
    if (errno == EMFILE || errno == ENFILE || errno == ENOMEM) {
      return os::SystemError(absl::StrCat("look up the service \"", service, "\""), errno);
    }
    return absl::InvalidArgumentError(
        absl::StrCat("\"", service, "\" is neither a known service nor a port up to 65535"));
  }
  const uint16_t port = ParseName(FI_SOCKADDR, found->ai_addr).value_or(Name()).port;
  freeaddrinfo(found);
  return port;
}

absl::StatusOr<std::vector<base::IpHost>> ResolveNode(uint32_t format, const char* node,
                                                      bool numeric) {
  if (node == nullptr) {
    return std::vector{format == FI_SOCKADDR_IN6 ? base::IpHost() : Name().host};
  }
  // As in getaddrinfo, "0" and "127.1" are numbers too.
  if (in_addr number{}; std::strchr(node, ' ') == nullptr && inet_aton(node, &number) != 0) {
    return std::vector{base::IpHost::FromIpv4(ntohl(number.s_addr))};
  }
  if (numeric && !os::IsNumericHost(node)) {
    return absl::InvalidArgumentError(absl::StrCat("\"", node, "\" is not a numeric address"));
  }
  auto hosts =
      os::ResolveHost(node, format == FI_SOCKADDR_IN ? os::Family::kIpv4 : os::Family::kAny);
  if (hosts.ok() && format == FI_SOCKADDR_IN6) {
    std::stable_partition(hosts->begin(), hosts->end(), std::mem_fn(&base::IpHost::is_ipv6));
  }
  return hosts;
}

}  // namespace

std::optional<Address> AddressOf(const Name& name) {
  return base::HostTable::OfProcess().Intern(name.host, name.port);
}

std::string EncodeName(uint32_t format, const Name& name) {
  if (format == FI_ADDR_STR) {
    return (name.host.is_ipv6() ? kIpv6Scheme : kIpv4Scheme) + name.host.ToString(name.port) + '\0';
  }
  if (format == FI_SOCKADDR_IN && name.host.is_ipv6()) return std::string(sizeof(sockaddr_in), 0);
  const os::SocketAddress address = format == FI_SOCKADDR_IN6
                                        ? os::SocketAddress::AsIpv6(name.host, name.port)
                                        : os::SocketAddress(name.host, name.port);
  return {reinterpret_cast<const char*>(address.get()), address.size()};
}

// A host that the table has forgotten is given as the wildcard, which names no peer.
std::string EncodeName(uint32_t format, Address address) {
  const std::optional<base::IpHost> host = base::HostTable::OfProcess().Find(address);
  return EncodeName(format, Name{host.value_or(base::IpHost()), address.port()});
}

std::optional<Name> ParseName(uint32_t format, const void* name, size_t size) {
  if (name == nullptr) return std::nullopt;
  if (format == FI_ADDR_STR) {
    const auto* const text = static_cast<const char*>(name);
    return ParseStringName({text, strnlen(text, std::min(size, kMaxStringBytes))});
  }
  if (size < sizeof(sockaddr_in)) return std::nullopt;
  const size_t bytes = NameBytes(format == FI_SOCKADDR_IN ? FI_SOCKADDR_IN : FI_SOCKADDR, name);
  const auto address = os::SocketAddress::Read(name, std::min(size, bytes));
  return address ? std::optional(Name{address->host(), address->port()}) : std::nullopt;
}

size_t NameBytes(uint32_t format, const void* name) {
  if (format == FI_ADDR_STR) return std::strlen(static_cast<const char*>(name)) + 1;
  const bool ipv6 =
      format == FI_SOCKADDR_IN6 || (format != FI_SOCKADDR_IN && FamilyField(name) == AF_INET6);
  return ipv6 ? sizeof(sockaddr_in6) : sizeof(sockaddr_in);
}

std::string ExplainNameless(Address peer) {
  return absl::StrCat("the peer ", peer.ToString(),
                      " has no name in FI_SOCKADDR_IN: ask for FI_SOCKADDR_IN6 or FI_SOCKADDR");
}

int CopyName(uint32_t format, Address address, void* name, size_t* size) {
  if (size == nullptr) return -FI_EINVAL;
  const std::string encoded = EncodeName(format, address);
  const size_t room = name == nullptr ? 0 : *size;
  if (room != 0) std::memcpy(name, encoded.data(), std::min(room, encoded.size()));
  *size = encoded.size();
  return room < encoded.size() ? -FI_ETOOSMALL : 0;
}

void StoreName(std::string_view encoded, void*& name, size_t& size) {
  void* const stored = std::realloc(name, encoded.size());
  if (stored == nullptr) throw std::bad_alloc();
  name = std::memcpy(stored, encoded.data(), encoded.size());
  size = encoded.size();
}

absl::StatusOr<std::vector<Name>> Resolve(uint32_t format, const char* node, const char* service,
                                          bool numeric) {
  if (node != nullptr && absl::StrContains(node, "://")) {
    const std::optional<Name> name = ParseStringName(node);
    if (name && (format != FI_SOCKADDR_IN || !name->host.is_ipv6())) return std::vector{*name};
    return absl::InvalidArgumentError(absl::StrCat(
        "\"", node, "\" is not like ", kIpv4Scheme, "192.0.2.1:7000",
        format == FI_SOCKADDR_IN ? "" : absl::StrCat(" or ", kIpv6Scheme, "[fd00::1]:7000")));
  }
  const absl::StatusOr<uint16_t> port = ResolveService(service);
  if (!port.ok()) return port.status();
  const absl::StatusOr<std::vector<base::IpHost>> hosts = ResolveNode(format, node, numeric);
  if (!hosts.ok()) return hosts.status();
  std::vector<Name> names;
  for (const base::IpHost& host : *hosts) names.push_back({host, *port});
  return names;
}

}  // namespace skua::fabric
