#include "fabric/provider.h"

#include <rdma/providers/fi_log.h>

#include <cstdio>

#include "fabric/errors.h"

namespace skua::fabric {

fi_provider& Provider() {
  static constinit fi_provider provider = {
      .version = FI_VERSION(SKUA_VERSION_MAJOR, SKUA_VERSION_MINOR), .name = "skua", .cleanup = [] {
      }};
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
