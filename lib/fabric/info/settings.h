// The FI_SKUA_* variables.

#ifndef SKUA_FABRIC_INFO_SETTINGS_H_
#define SKUA_FABRIC_INFO_SETTINGS_H_

#include <skua/types.h>

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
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

bool LayeringAllowed();

}  // namespace skua::fabric

#endif  // SKUA_FABRIC_INFO_SETTINGS_H_
