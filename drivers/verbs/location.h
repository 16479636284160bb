// Where a queue pair is on the fabric, and the message by which links tell each other.

#ifndef SKUA_VERBS_LOCATION_H_
#define SKUA_VERBS_LOCATION_H_

#include <infiniband/verbs.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "base/bytes.h"

namespace skua::verbs {

struct Location {
  bool operator==(const Location&) const = default;

  std::array<uint8_t, 16> gid{};
  uint32_t queue_pair = 0;
  uint16_t lid = 0;  // Zero on RoCE.
  uint16_t mtu = 0;
};

// A question and its answer have the same size, and each gives the location of its sender:
// "SkV", the version 1, 1 to ask or 2 to answer, three zeros, and a little-endian Location.
struct Notice {
  static constexpr size_t kBytes = 32;

  static std::optional<Notice> Parse(base::Bytes bytes);
  std::array<std::byte, kBytes> Encode() const;

  bool question = false;
  Location location;
};

// The class of a link's traffic.
struct Service {
  uint32_t dscp = 0;
  uint32_t level = 0;  // InfiniBand's service level; on RoCE, the priority in a VLAN tag.
};

// What ibv_create_ah needs to reach `remote`. The route is always global: RoCE demands that, and so
// does InfiniBand if either end is a virtual function.
ibv_ah_attr RouteTo(const Location& remote, uint8_t port, uint8_t gid_index, Service service = {});

}  // namespace skua::verbs

#endif  // SKUA_VERBS_LOCATION_H_
