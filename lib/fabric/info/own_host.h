// What the kernel can tell of a device's own address, without opening the device.
//
// Only the addresses of `udp` are the kernel's to choose. If the kernel cannot be asked, these log
// why and say nothing: libfabric would turn an error of fi_getinfo into -FI_ENODATA, whereas
// fi_domain can return the true one.

#ifndef SKUA_FABRIC_INFO_OWN_HOST_H_
#define SKUA_FABRIC_INFO_OWN_HOST_H_

#include <optional>

#include "base/ip_host.h"
#include "link/device_spec.h"
#include "os/address.h"

namespace skua::fabric {

// The best one to publish. For kIpv6, that is IPv4 if only IPv4 leads beyond this host's links.
std::optional<base::IpHost> SuggestHost(const link::DeviceSpec& device, os::Family family);

// The source of the route to `destination`.
std::optional<base::IpHost> SuggestHost(const link::DeviceSpec& device,
                                        const base::IpHost& destination);

bool IsOwnHost(const link::DeviceSpec& device, const base::IpHost& host);

// Whether the address that a device of any kind will publish is IPv6.
bool PrefersIpv6(const link::DeviceSpec& device);

// For a device that publishes IPv6, and a program that needs IPv4.
std::optional<base::IpHost> Ipv4HostOf(const link::DeviceSpec& device);

// A link-local name that a peer published has the peer's index of an interface as its scope. This
// gives it ours, if the device has only one interface that it can mean.
base::IpHost WithOwnScope(const link::DeviceSpec& device, const base::IpHost& host);

}  // namespace skua::fabric

#endif  // SKUA_FABRIC_INFO_OWN_HOST_H_
