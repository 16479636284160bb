// The parameters of skua_target_create.

#ifndef SKUA_APPS_SPDK_TARGET_TARGET_OPTIONS_H_
#define SKUA_APPS_SPDK_TARGET_TARGET_OPTIONS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "spdk/json_rpc.h"

namespace skua::spdk {

struct TargetOptions {
  static TargetOptions Read(Parameters& parameters);
  void Write(spdk_json_write_ctx* json) const;

  std::string name;
  std::string listen;
  std::string device;
  std::string cpumask;
  std::optional<uint32_t> peer_timeout_ms;
  std::vector<uint32_t> cores;  // Those of the mask. Each gets a shard.
};

}  // namespace skua::spdk

#endif  // SKUA_APPS_SPDK_TARGET_TARGET_OPTIONS_H_
