#include "perf/names.h"

#include <net/if.h>
#include <netdb.h>
#include <netinet/in.h>
#include <skua/worker.h>

#include <array>
#include <cstddef>
#include <optional>

#include "common/host_port.h"

namespace skua::perf {
namespace {

template <typename Socket>
std::string Pack(const Socket& socket) {
  return {reinterpret_cast<const char*>(&socket), sizeof socket};
}

template <typename Socket>
std::optional<Socket> Unpack(const std::string& name, sa_family_t family) {
  Socket socket = {};
  if (name.copy(reinterpret_cast<char*>(&socket), sizeof socket) < sizeof socket ||
      !name.starts_with(Pack(family))) {
    return std::nullopt;
  }
  return socket;
}

std::optional<sockaddr_in> AsIpv4(const std::string& name) {
  return Unpack<sockaddr_in>(name, AF_INET);
}

std::optional<sockaddr_in6> AsIpv6(const std::string& name) {
  return Unpack<sockaddr_in6>(name, AF_INET6);
}

Address ToAddress(const sockaddr_in& socket) {
  return Address::FromIpv4(ntohl(socket.sin_addr.s_addr), ntohs(socket.sin_port));
}

bool IsSocketAddress(const std::string& name) { return AsIpv4(name) || AsIpv6(name); }

}  // namespace

std::string NameOf(Address address) {
  if (!address.is_ipv6()) {
    return Pack(sockaddr_in{AF_INET, htons(address.port()), {htonl(address.ipv4())}});
  }
  const std::string host =
      apps::HostPort::Parse(address.ToString()).value_or(apps::HostPort()).host;
  const addrinfo hints = {.ai_flags = AI_NUMERICHOST, .ai_family = AF_INET6};
  addrinfo* found = nullptr;
  if (getaddrinfo(host.c_str(), nullptr, &hints, &found) != 0) return "";
  sockaddr_in6 socket = *reinterpret_cast<const sockaddr_in6*>(found->ai_addr);
  freeaddrinfo(found);
  socket.sin6_port = htons(address.port());
  return Pack(socket);
}

absl::StatusOr<Address> AddressOfName(const std::string& name) {
  if (const auto socket = AsIpv4(name)) return ToAddress(*socket);
  if (AsIpv6(name)) return ResolveAddress(DescribeName(name));
  return absl::InvalidArgumentError("the peer's address is of another provider");
}

std::string DescribeName(const std::string& name) {
  if (const auto socket = AsIpv4(name)) return ToAddress(*socket).ToString();
  const auto socket = AsIpv6(name);
  std::array<char, INET6_ADDRSTRLEN + IF_NAMESIZE> host{};
  if (!socket || getnameinfo(reinterpret_cast<const sockaddr*>(&*socket), sizeof *socket,
                             host.data(), host.size(), nullptr, 0, NI_NUMERICHOST) != 0) {
    return name.substr(0, name.find('\0'));
  }
  return apps::HostPort{host.data(), ntohs(socket->sin6_port)}.ToString();
}

std::string OnHostOf(const std::string& server, std::string name) {
  constexpr size_t kPortAt = offsetof(sockaddr_in, sin_port);
  static_assert(kPortAt == offsetof(sockaddr_in6, sin6_port));
  if (!IsSocketAddress(server) || !IsSocketAddress(name)) return name;
  return std::string(server).replace(kPortAt, sizeof(in_port_t), name, kPortAt, sizeof(in_port_t));
}

std::string InScopeOf(const std::string& server, std::string name) {
  const auto ours = AsIpv6(server);
  auto theirs = AsIpv6(name);
  if (!ours || !theirs || ours->sin6_scope_id == 0 || theirs->sin6_scope_id == 0) return name;
  theirs->sin6_scope_id = ours->sin6_scope_id;
  return Pack(*theirs);
}

}  // namespace skua::perf
