// The FI_SKUA_* variables.

#ifndef SKUA_FABRIC_INFO_SETTINGS_H_
#define SKUA_FABRIC_INFO_SETTINGS_H_

#include <rdma/fabric.h>
#include <skua/types.h>

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "link/device_spec.h"
#include "worker/progress_thread.h"

namespace skua::fabric {

struct ProviderSettings {
  Settings worker;
  worker::ProgressThreadOptions progress;  // For FI_PROGRESS_AUTO.
};

// Makes them known to libfabric, which lists them in `fi_info -e`.
void DefineSettings();

// An error names the variable and its valid forms.
absl::StatusOr<ProviderSettings> ReadSettings();

// The worker's settings, with the defaults that depend on the device.
Settings SettingsFor(std::string_view device, const ProviderSettings& settings);

// FI_SKUA_DEVICE as it stands, or "udp".
std::string DeviceSetting();

// The entry of that list for this process's local rank.
absl::StatusOr<std::string> ChooseDevice();

// All entries of that list, if no local rank is known to choose among them.
std::vector<std::string> UnassignedDevices();

// The device that a domain's name stands for. One that names no key file gets that of
// FI_SKUA_DEVICE, so a program that picks its own device does not undo the operator's key.
absl::StatusOr<std::string> DeviceNameOf(const fi_domain_attr& domain);

// The same, parsed. Its kind is empty if that fails.
link::DeviceSpec DeviceOf(const fi_domain_attr& domain);

bool LayeringAllowed();

}  // namespace skua::fabric

#endif  // SKUA_FABRIC_INFO_SETTINGS_H_
