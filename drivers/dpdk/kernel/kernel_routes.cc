#include "dpdk/kernel/kernel_routes.h"

#include <linux/neighbour.h>
#include <linux/rtnetlink.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <span>

#include "os/routes.h"

namespace skua::dpdk {
namespace {

constexpr base::Duration kRouteLifetime = std::chrono::seconds(30);
constexpr size_t kMostKnownRoutes = size_t{1} << 18U;

// Until the kernel has found a neighbour, ask it again this often.
constexpr base::Duration kNeighbourRetry = std::chrono::microseconds(100);

constexpr const char* kAskingForNeighbours = "ask the kernel about neighbours";

}  // namespace

absl::Status KernelRoutes::Open(uint32_t interface) {
  interface_ = interface;
  return kernel_.Open(kAskingForNeighbours);
}

void KernelRoutes::Forget() {
  const std::lock_guard lock(mutex_);
  known_.clear();
}

std::optional<base::IpHost> KernelRoutes::SourceFor(const base::IpHost& destination,
                                                    base::Time now) {
  const std::lock_guard lock(mutex_);
  return LookUp(base::IpHost(), destination, now).source;
}

Route KernelRoutes::Find(const base::IpHost& source, const base::IpHost& destination,
                         base::Time now) {
  const std::lock_guard lock(mutex_);
  if (const auto neighbour = LookUp(source, destination, now).neighbour) {
    return FindNeighbour(*neighbour);
  }
  // Briefly, since a link that has flapped gets its routes back.
  return {.kind = Route::Kind::kKernel, .lifetime = std::chrono::milliseconds(100)};
}

KernelRoutes::Known KernelRoutes::LookUp(const base::IpHost& source,
                                         const base::IpHost& destination, base::Time now) {
  if (known_.size() == kMostKnownRoutes) known_.clear();
  Known& known = known_[{source, destination}];
  if (now < known.expires) return known;
  const absl::StatusOr<os::Route> route = os::FindRoute(
      destination, {.source = source.is_wildcard() ? std::nullopt : std::optional(source)});
  if (!route.ok()) return known = {};
  known = {.source = route->source, .expires = now + kRouteLifetime};
  if (!route->local && route->interface == interface_ && net::IsUnicast(destination)) {
    known.neighbour = route->gateway.value_or(destination);
  }
  return known;
}

Route KernelRoutes::FindNeighbour(const base::IpHost& neighbour) {
  auto question = os::NetlinkMessage::Of(
      ndmsg{.ndm_family = static_cast<uint8_t>(neighbour.is_ipv6() ? AF_INET6 : AF_INET),
            .ndm_ifindex = static_cast<int>(interface_)});
  question.Add(NDA_DST, neighbour);

  // The kernel answers within the call that asks, and checks a stale entry only if it has something
  // to send there itself.
  constexpr uint16_t kUsable = NUD_REACHABLE | NUD_DELAY | NUD_PROBE | NUD_PERMANENT | NUD_NOARP;
  const Route by_kernel{.kind = Route::Kind::kKernel, .lifetime = kNeighbourRetry};
  const auto answer = kernel_.Ask(RTM_GETNEIGH, question, kAskingForNeighbours);
  if (!answer.ok() || answer->messages.empty()) return by_kernel;
  const os::NetlinkMessage& entry = answer->messages.front();
  if ((entry.header<ndmsg>().ndm_state & kUsable) == 0) return by_kernel;
  const base::Bytes mac = entry.attributes<ndmsg>().Find(NDA_LLADDR);
  if (mac.size() != sizeof(net::Mac)) return by_kernel;
  return {.kind = Route::Kind::kWire, .next_hop = base::Load<net::Mac>(mac.data())};
}

}  // namespace skua::dpdk
