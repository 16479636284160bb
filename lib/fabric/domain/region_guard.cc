#include "fabric/domain/region_guard.h"

#include "absl/strings/str_cat.h"
#include "fabric/info/auth_key.h"

namespace skua::fabric {
namespace {

absl::Status RefuseExposure(KeyId of_region, KeyId of_endpoint) {
  return absl::UnauthenticatedError(absl::StrCat(
      "a region with ", DescribeAuthKey(of_region), " cannot share a domain with an endpoint that ",
      "has ", DescribeAuthKey(of_endpoint), ", whose peers could reach it: open a domain for each ",
      "key"));
}

}  // namespace

absl::Status RegionGuard::AddEndpoint(KeyId key) {
  for (const auto& [of_region, count] : regions_) {
    if (of_region != key) return RefuseExposure(of_region, key);
  }
  ++endpoints_[key];
  return absl::OkStatus();
}

absl::Status RegionGuard::AddRegion(KeyId key) {
  for (const auto& [of_endpoint, count] : endpoints_) {
    if (of_endpoint != key) return RefuseExposure(key, of_endpoint);
  }
  ++regions_[key];
  return absl::OkStatus();
}

void RegionGuard::Remove(Counts& counts, KeyId key) {
  const auto entry = counts.find(key);
  if (--entry->second == 0) counts.erase(entry);
}

}  // namespace skua::fabric
