// The IP addresses that a port of an RDMA device has, and the GID that goes with each.
//
// On RoCE they are those of its GIDs of the newest version. On InfiniBand they are those of the
// port's IPoIB interfaces, all with the first GID. The options ip= and gid= narrow that down.

#ifndef SKUA_VERBS_OWN_HOSTS_H_
#define SKUA_VERBS_OWN_HOSTS_H_

#include <infiniband/verbs.h>
#include <skua/address.h>

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "base/ip_host.h"
#include "os/interfaces.h"

namespace skua::verbs {

struct OwnHost {
  base::IpHost host;
  uint32_t interface = 0;  // The index of the one that has it.
  uint8_t prefix_bits = 0;
  ibv_gid_entry gid{};

  // The Device fills these in.
  Address name;  // With port zero.
  uint32_t digest = 0;
};

struct PortAddresses {
  unsigned port = 0;
  bool roce = false;
  std::vector<ibv_gid_entry> gids;
  std::vector<uint32_t> ipoib_interfaces;
};

struct HostOptions {
  std::optional<uint32_t> gid;
  std::optional<base::IpHost> ip;
};

// Never empty. The first is the one to publish, and the first of each family its best.
absl::StatusOr<std::vector<OwnHost>> ListOwnHosts(const PortAddresses& port,
                                                  const HostOptions& options,
                                                  std::span<const os::Interface> interfaces);

}  // namespace skua::verbs

#endif  // SKUA_VERBS_OWN_HOSTS_H_
