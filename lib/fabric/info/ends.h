// The addresses that fi_getinfo offers: from its node and service, its hints and the routes.

#ifndef SKUA_FABRIC_INFO_ENDS_H_
#define SKUA_FABRIC_INFO_ENDS_H_

#include <rdma/fabric.h>

#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "fabric/info/source.h"
#include "link/device_spec.h"

namespace skua::fabric {

struct Ends {
  uint32_t format = FI_SOCKADDR_IN;  // Or FI_SOCKADDR_IN6, or FI_ADDR_STR.
  Source source;
  std::optional<Name> destination;
};

// One pair, or two for a destination that can be reached by both families. Best first.
absl::StatusOr<std::vector<Ends>> FindEnds(const link::DeviceSpec& device, const char* node,
                                           const char* service, uint64_t flags,
                                           const fi_info& hints);

}  // namespace skua::fabric

#endif  // SKUA_FABRIC_INFO_ENDS_H_
