// The transport on any libfabric provider that has reliable tagged messages.

#ifndef SKUA_APPS_PERF_FABRIC_TRANSPORT_H_
#define SKUA_APPS_PERF_FABRIC_TRANSPORT_H_

#include <memory>
#include <string>

#include "perf/transport.h"

namespace skua::perf {

struct FabricChoice {
  std::string provider;

  // Picks the domain: our own address if `is_local`, which the first endpoint then takes, or else
  // an address that the domain must reach.
  std::string host_and_port;
  bool is_local = false;

  bool rma = false;
};

absl::StatusOr<std::unique_ptr<Transport>> OpenFabricTransport(const FabricChoice& choice);

}  // namespace skua::perf

#endif  // SKUA_APPS_PERF_FABRIC_TRANSPORT_H_
