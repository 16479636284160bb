#include "fabric/provider.h"

#include <rdma/providers/fi_log.h>

#include <cstdio>

#include "fabric/errors.h"
#include "fabric/fabric.h"
#include "fabric/info.h"
#include "fabric/settings.h"

namespace skua::fabric {
namespace {

int GetInfoEntry(uint32_t version, const char* node, const char* service, uint64_t flags,
                 const fi_info* hints, fi_info** info) noexcept {
  try {
    return GetInfo(version, node, service, flags, hints, info);
  } catch (const std::bad_alloc&) {
    return -FI_ENOMEM;
  }
}

int OpenFabricEntry(fi_fabric_attr* attributes, fid_fabric** fabric, void* context) noexcept {
  if (attributes->name != kFabricName) return -FI_ENODATA;
  try {
    return Create<Fabric>(fabric, context);
  } catch (const std::bad_alloc&) {
    return -FI_ENOMEM;
  }
}

}  // namespace

fi_provider& Provider() {
  // The interface version is the library's own, so that one binary serves 1.x and 2.x.
  static fi_provider provider = {.version = FI_VERSION(SKUA_VERSION_MAJOR, SKUA_VERSION_MINOR),
                                 .fi_version = fi_version(),
                                 .name = "skua",
                                 .getinfo = GetInfoEntry,
                                 .fabric = OpenFabricEntry,
                                 .cleanup = [] {}};
  return provider;
}

void Log(LogLevel level, std::string_view text) {
  const fi_log_level theirs = level == LogLevel::kInfo ? FI_LOG_INFO : FI_LOG_WARN;
  if (fi_log_enabled(&Provider(), theirs, FI_LOG_DOMAIN) == 0) return;
  fi_log(&Provider(), theirs, FI_LOG_DOMAIN, "skua", 0, "%.*s\n", static_cast<int>(text.size()),
         text.data());
}

int Complain(const absl::Status& status) {
  const std::string_view text(status.message().data(), status.message().size());
  if (fi_log_enabled(&Provider(), FI_LOG_WARN, FI_LOG_DOMAIN) != 0) {
    Log(LogLevel::kError, text);
  } else {
    std::fprintf(stderr, "skua: %.*s\n", static_cast<int>(text.size()), text.data());
  }
  return -ErrorCode(status);
}

}  // namespace skua::fabric

extern "C" [[gnu::visibility("default")]] fi_provider* fi_prov_ini() {
  skua::fabric::DefineSettings();
  return &skua::fabric::Provider();
}
