// The device that a program opens: the one that it is given, or else that of FI_SKUA_DEVICE.

#ifndef SKUA_APPS_COMMON_DEVICE_H_
#define SKUA_APPS_COMMON_DEVICE_H_

#include <cstdlib>
#include <string>
#include <string_view>

#include "common/command_line.h"

namespace skua::apps {

inline constexpr const char* kDeviceVariable = "FI_SKUA_DEVICE";

inline std::string DefaultDevice() {
  const char* device = std::getenv(kDeviceVariable);
  return device == nullptr || *device == '\0' ? "udp" : device;
}

// For a line of the library's log. The program goes on, but its user should know.
inline bool IsAboutLinks(std::string_view line) {
  return line.starts_with("the rail from ") || line.starts_with("doing without a rail") ||
         line.starts_with("udp: spraying over fewer") ||
         line.find("which is slower") != std::string_view::npos;
}

inline void AddDeviceOption(CommandLine& line, std::string& device) {
  device = DefaultDevice();
  line.Add("device", "STRING",
           "udp, udp:IFACE, memif:NAME, xdp:IFACE, packet:IFACE, verbs:NAME,\n"
           "pci:ADDRESS,ip=CIDR or dpdk:NAME,ip=CIDR. Add ,key_file=PATH\n"
           "to encrypt and authenticate, and ,paths=N to spray. Join several\n"
           "with + as rails (default FI_SKUA_DEVICE, or else udp)",
           Into(device));
}

}  // namespace skua::apps

#endif  // SKUA_APPS_COMMON_DEVICE_H_
