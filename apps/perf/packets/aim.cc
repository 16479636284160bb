#include "perf/packets/aim.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "common/host_port.h"
#include "perf/frame_sizes.h"
#include "perf/locate.h"

namespace skua::perf {
namespace {

std::vector<Mix> SizesForIpv6(const PacketPlan& plan) {
  std::vector<Mix> all = plan.sizes;
  for (Mix& sizes : all) {
    if (sizes == Imix()) sizes = Imix(/*ipv6=*/true);
    if (plan.has_default_sizes) sizes[0].bytes = std::max(sizes[0].bytes, kShortestIpv6FrameBytes);
  }
  return all;
}

uint64_t ShortestOf(const std::vector<Mix>& all) {
  uint64_t shortest = UINT64_MAX;
  for (const Mix& sizes : all) {
    for (const WeightedSize& size : sizes) shortest = std::min(shortest, size.bytes);
  }
  return shortest;
}

absl::StatusOr<Address> FindServer(const PacketPlan& plan, Worker& worker,
                                   const std::string& server) {
  if (apps::HostPort::Parse(server)->is_wildcard()) {
    return absl::InvalidArgumentError("--connect needs a host, and " + server + " names none");
  }
  absl::StatusOr<std::vector<Address>> addresses = ResolveAddresses(server);
  if (!addresses.ok()) return addresses.status();
  const uint64_t shortest = ShortestOf(SizesForIpv6(plan));
  if (shortest < kShortestIpv6FrameBytes) {
    std::erase_if(*addresses, [](Address address) { return address.is_ipv6(); });
  }
  if (addresses->empty()) {
    return absl::OutOfRangeError(absl::StrCat(
        server, " is IPv6, whose header is 20 bytes longer: a test frame has at least ",
        kShortestIpv6FrameBytes, " bytes there, not ", shortest));
  }
  // Only `skua-perf serve` can be asked whether it is there.
  if (plan.far_end != FarEnd::kSkua) return addresses->front();
  const absl::StatusOr<Address> found = Locate(*addresses, worker, plan.timeout);
  return found.ok() ? found : AskWhetherServed(found.status(), server);
}

}  // namespace

absl::Status Aim(PacketPlan& plan, Worker& worker) {
  for (const std::string& server : plan.servers) {
    const absl::StatusOr<Address> address = FindServer(plan, worker, server);
    if (!address.ok()) return address.status();
    plan.addresses.push_back(*address);
  }
  if (plan.uses_ipv6()) plan.sizes = SizesForIpv6(plan);
  return absl::OkStatus();
}

}  // namespace skua::perf
