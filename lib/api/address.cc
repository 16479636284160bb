#include <skua/worker.h>

#include <optional>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "base/host_table.h"
#include "os/resolver.h"

namespace skua {
namespace {

absl::StatusOr<std::vector<Address>> ResolveServer(std::string_view text) {
  const absl::StatusOr<os::HostAndPort> parts = os::SplitHostAndPort(text);
  if (!parts.ok()) return parts.status();
  if (parts->host.empty()) return std::vector{Address::FromIpv4(0, parts->port)};
  const absl::StatusOr<std::vector<base::IpHost>> hosts = os::ResolveHost(parts->host);
  if (!hosts.ok()) return hosts.status();
  std::vector<Address> addresses;
  for (const base::IpHost& host : *hosts) {
    const std::optional<Address> address = base::HostTable::OfProcess().Intern(host, parts->port);
    if (address) addresses.push_back(*address);
  }
  if (addresses.empty()) {
    return absl::ResourceExhaustedError("this process's table of IPv6 hosts has no place for " +
                                        hosts->front().ToString());
  }
  return addresses;
}

}  // namespace

absl::StatusOr<Address> AddressOfShard(Address server, size_t index) {
  if (index >= kMaxShards) {
    return absl::InvalidArgumentError(
        absl::StrCat("a shard's index must be below ", kMaxShards, ", and is ", index));
  }
  if (base::IsWildcard(server) || server.port() == 0) {
    return absl::InvalidArgumentError("a shard's address needs the server's host and port");
  }
  base::HostTable& hosts = base::HostTable::OfProcess();
  const std::optional<base::IpHost> host = hosts.Find(server);
  const std::optional<Address> named =
      host ? hosts.Intern(host->WithShard(static_cast<uint8_t>(index)), server.port())
           : std::nullopt;
  if (named) return *named;
  return absl::ResourceExhaustedError("this process's table of IPv6 hosts has no place for " +
                                      server.ToString());
}

absl::StatusOr<std::vector<Address>> ResolveAddresses(std::string_view text) {
  const size_t slash = text.find('/');
  if (slash == std::string_view::npos) return ResolveServer(text);
  size_t index = 0;
  if (!absl::SimpleAtoi(std::string(text.substr(slash + 1)), &index)) {
    return absl::InvalidArgumentError(absl::StrCat(
        "'", std::string(text), "' is not HOST:PORT/INDEX: a shard's index is a number"));
  }
  absl::StatusOr<std::vector<Address>> addresses = ResolveServer(text.substr(0, slash));
  if (!addresses.ok()) return addresses;
  for (Address& address : *addresses) {
    const absl::StatusOr<Address> named = AddressOfShard(address, index);
    if (!named.ok()) return named.status();
    address = *named;
  }
  return addresses;
}

absl::StatusOr<Address> ResolveAddress(std::string_view text) {
  const absl::StatusOr<std::vector<Address>> addresses = ResolveAddresses(text);
  if (!addresses.ok()) return addresses.status();
  return addresses->front();
}

}  // namespace skua
