// The devices that fi_getinfo lists after the default one, for programs that choose their NIC.
//
// MPI libraries spread their ranks over all that is listed. So only interfaces that can lead to
// another host are, and each has the fabric of its subnet, within which Open MPI stays.

#ifndef SKUA_FABRIC_INFO_DEVICES_H_
#define SKUA_FABRIC_INFO_DEVICES_H_

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/ip_host.h"
#include "link/device_spec.h"
#include "os/interfaces.h"

namespace skua::fabric {

// The fabric of the default device. That of another subnet is like "skua:10.1.0.0/24".
inline constexpr std::string_view kFabricName = "skua";

bool IsFabricName(std::string_view name);

struct ListedDevice {
  std::string name;
  std::string fabric{kFabricName};
};

// If `first` is `udp` on no interface: the same on each of the others that has an address of the
// family of `own`, which is the address that `first` publishes.
std::vector<ListedDevice> FurtherDevices(const link::DeviceSpec& first, const base::IpHost& own,
                                         std::span<const os::Interface> interfaces);

}  // namespace skua::fabric

#endif  // SKUA_FABRIC_INFO_DEVICES_H_
