// The DSCP of each priority, as a device string gives them.

#ifndef SKUA_LINK_TRAFFIC_CLASSES_H_
#define SKUA_LINK_TRAFFIC_CLASSES_H_

#include <array>
#include <cstdint>
#include <string_view>

#include "absl/status/status.h"
#include "link/device_spec.h"
#include "link/link.h"

namespace skua::link {

inline constexpr std::array<std::string_view, 4> kTrafficClassOptions = {
    "dscp", "dscp_low", "dscp_high", "dscp_urgent"};

// Reads dscp= into `own`, and dscp_low=, dscp_high= and dscp_urgent= into `marks`, which is in the
// order of Properties::marks. Those three default to CS1, AF41 and EF, unless dscp= is given: then
// they follow it, since it may name the only class that the network keeps lossless. A priority
// whose DSCP is the link's own gets the default Mark.
absl::Status ReadTrafficClasses(const DeviceSpec& spec, uint32_t& own, std::array<Mark, 4>& marks);

}  // namespace skua::link

#endif  // SKUA_LINK_TRAFFIC_CLASSES_H_
