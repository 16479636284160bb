// The parameters of the nbdkit plugin, as its command line gives them.

#ifndef SKUA_APPS_BLK_CLIENT_PLUGIN_PARAMETERS_H_
#define SKUA_APPS_BLK_CLIENT_PLUGIN_PARAMETERS_H_

#include <optional>
#include <set>
#include <string>

#include "blk/client/initiator.h"
#include "common/device.h"

namespace skua::blk {

struct PluginParameters {
  static const char* Help();

  absl::Status Set(const std::string& key, const std::string& value);

  // After the last Set, and before nbdkit leaves its folder.
  absl::Status Complete();

  InitiatorOptions initiator = {.worker = {.device = apps::DefaultDevice()},
                                .retry = std::chrono::seconds(60)};
  std::optional<std::string> volume;
  std::multiset<std::string> given;  // The keys that Set has had.
};

}  // namespace skua::blk

#endif  // SKUA_APPS_BLK_CLIENT_PLUGIN_PARAMETERS_H_
