// Where libfabric enters the provider.

#include "fabric/endpoint/passive_endpoint.h"
#include "fabric/fabric_ops.h"
#include "fabric/info/devices.h"
#include "fabric/info/info.h"
#include "fabric/info/settings.h"
#include "fabric/provider.h"

namespace skua::fabric {
namespace {

int GetInfoEntry(uint32_t version, const char* node, const char* service, uint64_t flags,
                 const fi_info* hints, fi_info** info) noexcept {
  try {
    const bool listener = hints != nullptr && PassiveEndpoint::Find(hints->handle) != nullptr;
    return GetInfo(version, node, service, flags, hints, listener ? hints->handle : nullptr, info);
  } catch (const std::bad_alloc&) {
    return ComplainOfMemory();
  }
}

int OpenFabricEntry(fi_fabric_attr* attributes, fid_fabric** fabric, void* context) noexcept {
  if (!IsFabricName(attributes->name)) return -FI_ENODATA;
  try {
    return OpenFabric(attributes->name, fabric, context);
  } catch (const std::bad_alloc&) {
    return ComplainOfMemory();
  }
}

}  // namespace
}  // namespace skua::fabric

extern "C" [[gnu::visibility("default")]] fi_provider* fi_prov_ini() {
  fi_provider& provider = skua::fabric::Provider();
  // The interface version is the library's own, so that one binary serves 1.x and 2.x.
  provider.fi_version = fi_version();
  provider.getinfo = skua::fabric::GetInfoEntry;
  provider.fabric = skua::fabric::OpenFabricEntry;
  skua::fabric::DefineSettings();
  return &provider;
}
