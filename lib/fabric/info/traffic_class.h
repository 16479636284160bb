// libfabric's `tclass`, as a priority and a DSCP.

#ifndef SKUA_FABRIC_INFO_TRAFFIC_CLASS_H_
#define SKUA_FABRIC_INFO_TRAFFIC_CLASS_H_

#include <rdma/fabric.h>

#include <cstdint>
#include <optional>

#include "message/request.h"

namespace skua::fabric {

// The class selectors of RFC 4594. CS1 and LE (RFC 8622) are below best effort.
constexpr Priority PriorityOfDscp(uint8_t dscp) {
  if (dscp == 1 || dscp == 8) return Priority::kLow;
  if (dscp < 24) return Priority::kNormal;
  return dscp < 40 ? Priority::kHigh : Priority::kUrgent;
}

// Nothing for a value that libfabric does not define.
inline std::optional<message::TrafficClass> DecodeTrafficClass(uint32_t tclass) {
  switch (tclass) {
    case FI_TC_UNSPEC:
    case FI_TC_BEST_EFFORT:
      return message::TrafficClass();
    case FI_TC_BULK_DATA:
    case FI_TC_SCAVENGER:
      return message::TrafficClass{Priority::kLow};
    case FI_TC_DEDICATED_ACCESS:
      return message::TrafficClass{Priority::kHigh};
    case FI_TC_LOW_LATENCY:
    case FI_TC_NETWORK_CTRL:
      return message::TrafficClass{Priority::kUrgent};
    default:
      if (tclass - FI_TC_DSCP > link::Mark::kMostDscp) return std::nullopt;
      const uint8_t dscp = fi_tc_dscp_get(tclass);
      return message::TrafficClass{PriorityOfDscp(dscp), link::Mark(dscp)};
  }
}

}  // namespace skua::fabric

#endif  // SKUA_FABRIC_INFO_TRAFFIC_CLASS_H_
