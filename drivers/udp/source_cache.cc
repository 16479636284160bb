#include "udp/source_cache.h"

#include <optional>

#include "os/routes.h"

namespace skua::udp {

Address SourceCache::Find(HostView& view, Address host) {
  const std::optional<base::IpHost> far = hosts_.Find(host);
  if (!far) return {};
  const os::OwnAddress* first = nullptr;  // Of the same reach, or else of the same family.
  size_t count = 0;
  for (const os::OwnAddress& own : view.addresses()) {
    if (own.host.is_ipv6() != far->is_ipv6()) continue;
    const bool alike = own.host.is_link_local() == far->is_link_local() &&
                       own.host.is_loopback() == far->is_loopback();
    if (first == nullptr || (alike && count == 0)) first = &own;
    if (alike) ++count;
  }
  if (first == nullptr) return {};
  if (count < 2) return hosts_.table().Name(first->host, 0);
  if (const auto known = routed_.find(host); known != routed_.end()) return known->second;

  base::IpHost source = first->host;
  const absl::StatusOr<os::Route> route = os::FindRoute(*far);
  const std::optional<base::IpHost> routed = route.ok() ? route->source : std::nullopt;
  if (routed && view.Owns(*routed)) source = *routed;
  const Address name = hosts_.table().Name(source, 0);
  if (routed_.size() >= kMostHosts) routed_ = {};
  // A route may yet appear.
  if (route.ok()) routed_.try_emplace(host, name);
  return name;
}

}  // namespace skua::udp
