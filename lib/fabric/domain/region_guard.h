// Keeps a region that has an auth_key from the peers of endpoints that have another, or none.
//
// The engine serves every region on every endpoint of a domain. So such a region and such an
// endpoint are never open together: the second to come is refused. Used under the domain's lock.

#ifndef SKUA_FABRIC_DOMAIN_REGION_GUARD_H_
#define SKUA_FABRIC_DOMAIN_REGION_GUARD_H_

#include <skua/types.h>

#include <cstddef>
#include <map>

#include "absl/status/status.h"

namespace skua::fabric {

class RegionGuard {
 public:
  // A reliable endpoint. The id is zero if it has no auth_key.
  absl::Status AddEndpoint(KeyId key);
  void RemoveEndpoint(KeyId key) { Remove(endpoints_, key); }

  // A region that has an auth_key and allows remote access.
  absl::Status AddRegion(KeyId key);
  void RemoveRegion(KeyId key) { Remove(regions_, key); }

 private:
  using Counts = std::map<KeyId, size_t>;

  static void Remove(Counts& counts, KeyId key);

  Counts endpoints_;
  Counts regions_;
};

}  // namespace skua::fabric

#endif  // SKUA_FABRIC_DOMAIN_REGION_GUARD_H_
