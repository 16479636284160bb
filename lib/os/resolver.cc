#include "os/resolver.h"

#include <net/if.h>
#include <netdb.h>

#include <algorithm>
#include <cerrno>
#include <optional>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "os/routes.h"
#include "os/system_error.h"

namespace skua::os {
namespace {

const char* AddressOf(Family family) {
  if (family == Family::kAny) return "an address";
  return family == Family::kIpv4 ? "an IPv4 address" : "an IPv6 address";
}

absl::Status BadHost(const std::string& text, const std::string& why) {
  return absl::InvalidArgumentError(absl::StrCat("\"", text, "\" ", why));
}

absl::StatusOr<base::IpHost> AddScope(const base::IpHost& host, const std::string& text) {
  const size_t percent = text.find('%');
  const bool needs_one = host.is_ipv6() && host.is_link_local();
  if (percent == std::string::npos) {
    if (!needs_one) return host;
    return BadHost(text, "is link-local, so it needs its interface, as in [" + text + "%eth0]");
  }
  if (!needs_one) return BadHost(text, "has a scope, which only an address in fe80::/10 takes");
  const std::string scope = text.substr(percent + 1);
  const absl::StatusOr<std::vector<Interface>> interfaces = ListInterfaces();
  if (!interfaces.ok()) return interfaces.status();
  for (const Interface& interface : *interfaces) {
    if (interface.name == scope || std::to_string(interface.index) == scope) {
      return base::IpHost::FromIpv6(host.octets().data(), interface.index);
    }
  }
  return BadHost(text, "has an unknown scope: this host has no interface \"" + scope + "\"");
}

// The C library would take 10.0.2 for 10.0.0.2, and 010 for 8.
absl::StatusOr<base::IpHost> ParseNumber(const std::string& text) {
  const std::optional<base::IpHost> host = base::IpHost::Parse(text.substr(0, text.find('%')));
  if (host) return AddScope(*host, text);
  return BadHost(text,
                 text.find(':') != std::string::npos
                     ? "is not an IPv6 address"
                     : "is not an IPv4 address: four numbers up to 255, with no leading zero");
}

absl::StatusOr<std::vector<base::IpHost>> LookUpName(const std::string& name, Family family) {
  addrinfo hints = {.ai_family = AF_UNSPEC, .ai_socktype = SOCK_DGRAM};
  if (family != Family::kAny) hints.ai_family = family == Family::kIpv4 ? AF_INET : AF_INET6;
  const std::string action = absl::StrCat("find ", AddressOf(family), " for \"", name, "\"");
  addrinfo* found = nullptr;
  errno = 0;
  if (const int failure = getaddrinfo(name.c_str(), nullptr, &hints, &found); failure != 0) {
    // With no descriptor to read /etc/hosts by, it says that the name is unknown.
    if (errno == EMFILE || errno == ENFILE || (failure == EAI_SYSTEM && errno != 0)) {
      return SystemError(action, errno);
    }
    return absl::NotFoundError(absl::StrCat("cannot ", action, ": ", gai_strerror(failure)));
  }
  const absl::Cleanup free_list = [found] { freeaddrinfo(found); };
  std::vector<base::IpHost> hosts;
  for (const addrinfo* entry = found; entry != nullptr; entry = entry->ai_next) {
    const auto address = SocketAddress::Read(entry->ai_addr, entry->ai_addrlen);
    if (!address) continue;
    const base::IpHost host = address->host();
    const bool lacks_scope = host.is_ipv6() && host.is_link_local() && host.scope() == 0;
    if (!lacks_scope && std::ranges::count(hosts, host) == 0) hosts.push_back(host);
  }
  if (hosts.empty()) return BadHost(name, "has only a link-local address, with no interface");
  return hosts;
}

bool IsRoutable(const base::IpHost& host) {
  const absl::StatusOr<Route> route = FindRoute(host);
  if (!route.ok()) return !absl::IsNotFound(route.status());
  const std::optional<base::IpHost>& source = route->source;
  // A router's advertisement gives a default route even to a host with no address to use on it.
  return source && (route->local || !host.is_ipv6() || host.is_link_local() ||
                    !(source->is_link_local() || source->is_loopback()));
}

}  // namespace

absl::StatusOr<HostAndPort> SplitHostAndPort(std::string_view text) {
  const std::string whole(absl::StripAsciiWhitespace(std::string(text)));
  const auto refuse = [&](const char* why) {
    return absl::InvalidArgumentError(
        absl::StrCat("address \"", whole, "\" is not HOST:PORT", why));
  };
  const bool bracketed = whole.starts_with('[');
  const size_t closing = whole.find(']');
  if (bracketed != (closing != std::string::npos)) {
    return refuse(": a bracket is missing; write it as in [fd00::1]:7000");
  }
  if (!bracketed && std::ranges::count(whole, ':') > 1) {
    return refuse(": an IPv6 host goes in brackets, as in [fd00::1]:7000");
  }
  const size_t colon = bracketed ? closing + 1 : whole.find(':');
  uint32_t port = 0;
  if (colon >= whole.size() || whole[colon] != ':' ||
      !absl::SimpleAtoi(whole.substr(colon + 1), &port) || port > UINT16_MAX) {
    return refuse(", with a name, an IPv4 address or [an IPv6 one] and a port from 0 to 65535");
  }
  const std::string host = bracketed ? whole.substr(1, closing - 1) : whole.substr(0, colon);
  if (bracketed && host.find(':') == std::string::npos) {
    return refuse(": only an IPv6 address goes in brackets");
  }
  return HostAndPort{host, static_cast<uint16_t>(port)};
}

bool IsNumericHost(std::string_view host) {
  return host.find(':') != std::string_view::npos ||
         host.find_first_not_of("0123456789.") == std::string_view::npos;
}

absl::StatusOr<std::vector<base::IpHost>> ResolveHost(std::string_view host, Family family) {
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  const std::string text(host);
  if (IsNumericHost(text)) {
    const absl::StatusOr<base::IpHost> number = ParseNumber(text);
    if (!number.ok()) return number.status();
    if (!IsOfFamily(*number, family))
      return BadHost(text, absl::StrCat("is not ", AddressOf(family)));
    return std::vector{*number};
  }
  absl::StatusOr<std::vector<base::IpHost>> hosts = LookUpName(text, family);
  if (hosts.ok() && hosts->size() > 1) {
    std::stable_partition(hosts->begin(), hosts->end(),
                          [](const base::IpHost& one) { return !one.is_ipv6(); });
    std::stable_partition(hosts->begin(), hosts->end(), IsRoutable);
  }
  return hosts;
}

}  // namespace skua::os
