#include "spdk/target/target_options.h"

#include <spdk/cpuset.h>
#include <spdk/env.h>

#include "absl/strings/str_cat.h"
#include "common/host_port.h"

namespace skua::spdk {
namespace {

std::vector<uint32_t> ReadCores(const std::string& mask, Parameters& parameters) {
  spdk_cpuset reactors = {};
  spdk_env_get_cpuset(&reactors);
  spdk_cpuset chosen = reactors;
  if (!mask.empty() && spdk_cpuset_parse(&chosen, mask.c_str()) != 0) {
    parameters.Refuse("cpumask", "must be a mask such as 0x6, or a list such as [1,2]");
  }
  std::vector<uint32_t> cores;
  for (uint32_t core = 0; core < SPDK_CPUSET_SIZE; ++core) {
    if (!spdk_cpuset_get_cpu(&chosen, core)) continue;
    if (!spdk_cpuset_get_cpu(&reactors, core)) {
      parameters.Refuse("cpumask", absl::StrCat("has core ", core, ", but the reactors are on 0x",
                                                spdk_cpuset_fmt(&reactors)));
    }
    cores.push_back(core);
  }
  if (cores.empty()) parameters.Refuse("cpumask", "has no core");
  return cores;
}

}  // namespace

TargetOptions TargetOptions::Read(Parameters& parameters) {
  TargetOptions options = {.name = parameters.Required("name"),
                           .listen = parameters.Required("listen"),
                           .device = parameters.Text("device"),
                           .cpumask = parameters.Text("cpumask"),
                           .peer_timeout_ms = parameters.Number("peer_timeout_ms")};
  options.cores = ReadCores(options.cpumask, parameters);
  if (options.peer_timeout_ms == 0) parameters.Refuse("peer_timeout_ms", "must be above zero");
  if (const auto listen = apps::HostPort::Parse(options.listen); !listen.ok()) {
    parameters.Refuse("listen", absl::StrCat("is no address: ", listen.status().message()));
  } else if (listen->is_name()) {
    parameters.Refuse("listen",
                      "needs an IP address, since looking up a name would stop a reactor");
  }
  return options;
}

void TargetOptions::Write(spdk_json_write_ctx* json) const {
  WriteGiven(json, "name", name);
  WriteGiven(json, "listen", listen);
  WriteGiven(json, "device", device);
  WriteGiven(json, "cpumask", cpumask);
  WriteGiven(json, "peer_timeout_ms", peer_timeout_ms);
}

}  // namespace skua::spdk
