// What the kernel knows of the NIC behind a device, without opening the device.

#ifndef SKUA_FABRIC_INFO_NIC_FACTS_H_
#define SKUA_FABRIC_INFO_NIC_FACTS_H_

#include <rdma/fabric.h>

#include <cstddef>
#include <optional>
#include <span>
#include <string>

#include "base/ip_host.h"
#include "link/device_spec.h"
#include "os/interfaces.h"

namespace skua::fabric {

// The fields of a fid_nic. What is not known is empty or zero.
struct NicFacts {
  std::string name;
  std::string device_id;
  std::string device_version;
  std::string vendor_id;
  std::string driver;
  std::string firmware;
  std::optional<fi_pci_attr> pci;
  std::string address;
  size_t mtu = 0;
  size_t bits_per_second = 0;
  fi_link_state state = FI_LINK_UNKNOWN;
  std::string network_type;
};

// As in "0000:3b:00.0".
std::string FormatPciAddress(const fi_pci_attr& pci);

// A device that names no interface has the NIC of `own`, the address that it publishes. Nothing if
// there is no NIC, as for memif.
std::optional<NicFacts> FindNic(const link::DeviceSpec& device, const base::IpHost& own,
                                std::span<const os::Interface> interfaces);

}  // namespace skua::fabric

#endif  // SKUA_FABRIC_INFO_NIC_FACTS_H_
