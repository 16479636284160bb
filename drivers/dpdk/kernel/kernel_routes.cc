#include "dpdk/kernel/kernel_routes.h"

#include <libmnl/libmnl.h>
#include <linux/neighbour.h>
#include <linux/rtnetlink.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <span>

#include "os/netlink.h"
#include "os/routes.h"
#include "os/system_error.h"

namespace skua::dpdk {
namespace {

constexpr base::Duration kRouteLifetime = std::chrono::seconds(30);
constexpr size_t kMostKnownRoutes = size_t{1} << 18U;

// Until the kernel has found a neighbour, ask it again this often.
constexpr base::Duration kNeighbourRetry = std::chrono::microseconds(100);

}  // namespace

absl::Status KernelRoutes::Open(uint32_t interface) {
  interface_ = interface;
  netlink_ = mnl_socket_open2(NETLINK_ROUTE, SOCK_CLOEXEC | SOCK_NONBLOCK);
  if (netlink_ != nullptr && mnl_socket_bind(netlink_, 0, MNL_SOCKET_AUTOPID) == 0) {
    return absl::OkStatus();
  }
  return os::SystemError("ask the kernel about neighbours", errno);
}

KernelRoutes::~KernelRoutes() {
  if (netlink_ != nullptr) mnl_socket_close(netlink_);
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
  alignas(nlmsghdr) std::array<std::byte, 1024> buffer{};
  nlmsghdr* message = mnl_nlmsg_put_header(buffer.data());
  message->nlmsg_type = RTM_GETNEIGH;
  message->nlmsg_flags = NLM_F_REQUEST;
  auto* entry = static_cast<ndmsg*>(mnl_nlmsg_put_extra_header(message, sizeof(ndmsg)));
  entry->ndm_family = neighbour.is_ipv6() ? AF_INET6 : AF_INET;
  entry->ndm_ifindex = static_cast<int>(interface_);
  const auto host = std::span(neighbour.octets()).last(neighbour.is_ipv6() ? 16 : 4);
  mnl_attr_put(message, NDA_DST, host.size(), host.data());

  // The kernel answers within the call that asks, and checks a stale entry only if it has something
  // to send there itself.
  constexpr uint16_t kUsable = NUD_REACHABLE | NUD_DELAY | NUD_PROBE | NUD_PERMANENT | NUD_NOARP;
  const Route by_kernel{.kind = Route::Kind::kKernel, .lifetime = kNeighbourRetry};
  if (mnl_socket_sendto(netlink_, message, message->nlmsg_len) < 0) return by_kernel;
  const ssize_t size = mnl_socket_recvfrom(netlink_, buffer.data(), buffer.size());
  if (size < 0 || !mnl_nlmsg_ok(message, static_cast<int>(size)) ||
      message->nlmsg_type != RTM_NEWNEIGH || (entry->ndm_state & kUsable) == 0) {
    return by_kernel;
  }
  const base::Bytes attributes =
      base::Bytes(buffer).first(message->nlmsg_len).subspan(NLMSG_SPACE(sizeof(ndmsg)));
  const base::Bytes mac = os::Attributes(attributes).Find(NDA_LLADDR);
  if (mac.size() != sizeof(net::Mac)) return by_kernel;
  return {.kind = Route::Kind::kWire, .next_hop = base::Load<net::Mac>(mac.data())};
}

}  // namespace skua::dpdk
