#include "fabric/info/ends.h"

#include <netinet/in.h>

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "fabric/info/own_host.h"
#include "fabric/new_names.h"

namespace skua::fabric {
namespace {

// What the program said. A host that fi_getinfo suggested earlier counts as not given.
struct Wishes {
  uint32_t format = FI_FORMAT_UNSPEC;
  bool leaves_family_open = false;
  bool listens = false;
  uint16_t port = 0;
  std::vector<Name> sources;
  std::vector<Name> destinations;
};

base::IpHost WildcardOf(bool ipv6) { return ipv6 ? base::IpHost() : base::IpHost::FromIpv4(0); }

absl::Status NotOfFormat(const char* field) {
  return absl::InvalidArgumentError(absl::StrCat(field, " is not a whole address of addr_format"));
}

absl::Status ReadHintedSource(const fi_info& hints, Wishes& wishes) {
  if (hints.src_addr == nullptr) return absl::OkStatus();
  const std::optional<Source> source = Source::Of(hints);
  if (!source) return NotOfFormat("src_addr");
  wishes.leaves_family_open |= source->either_family;
  wishes.port = source->name.port;
  if (!source->suggested) wishes.sources = {source->name};
  return absl::OkStatus();
}

absl::StatusOr<Wishes> ReadWishes(const char* node, const char* service, uint64_t flags,
                                  const fi_info& hints) {
  const uint32_t format = hints.addr_format;
  Wishes wishes{.format = format,
                .leaves_family_open = format == FI_FORMAT_UNSPEC || format == FI_SOCKADDR ||
                                      format == kSocketAddressIp,
                .listens = (flags & FI_SOURCE) != 0};
  const bool named = node != nullptr || service != nullptr;
  auto names = Resolve(format, node, service, (flags & FI_NUMERICHOST) != 0);
  if (!names.ok()) return names.status();
  if (named && wishes.listens) {
    wishes.port = names->front().port;
    if (node != nullptr) wishes.sources = *names;
  } else if (absl::Status status = ReadHintedSource(hints, wishes); !status.ok()) {
    return status;
  }
  if (named && !wishes.listens) {
    wishes.destinations = *std::move(names);
    if (node != nullptr) return wishes;
    const bool ipv6 =
        wishes.sources.empty() ? format == FI_SOCKADDR_IN6 : wishes.sources.front().host.is_ipv6();
    wishes.destinations.front().host =
        ipv6 ? base::IpHost::FromIpv6(&in6addr_loopback) : base::IpHost::FromIpv4(INADDR_LOOPBACK);
  } else if (hints.dest_addr != nullptr) {
    const std::optional<Name> destination = ParseName(format, hints.dest_addr, hints.dest_addrlen);
    if (!destination) return NotOfFormat("dest_addr");
    wishes.destinations = {*destination};
  }
  return wishes;
}

Source SourceAlone(const link::DeviceSpec& device, const Wishes& wishes) {
  if (!wishes.sources.empty()) return {wishes.sources.front()};
  os::Family family = os::Family::kAny;
  if (wishes.format == FI_SOCKADDR_IN) family = os::Family::kIpv4;
  if (wishes.format == FI_SOCKADDR_IN6) family = os::Family::kIpv6;
  if (const auto best = wishes.listens ? std::nullopt : SuggestHost(device, family)) {
    return {.name = {*best, wishes.port}, .suggested = true};
  }
  const bool ipv6 = family == os::Family::kAny ? PrefersIpv6(device) : family == os::Family::kIpv6;
  return {{WildcardOf(ipv6), wishes.port}};
}

// Nothing if the program named a source of the other family.
std::optional<Source> SourceFor(const link::DeviceSpec& device, const Wishes& wishes,
                                const base::IpHost& destination) {
  if (!wishes.sources.empty() && !wishes.sources.front().host.is_wildcard()) {
    const auto named = std::ranges::find(wishes.sources, destination.is_ipv6(),
                                         [](const Name& name) { return name.host.is_ipv6(); });
    return named != wishes.sources.end() ? std::optional(Source{*named}) : std::nullopt;
  }
  const std::optional<base::IpHost> routed = SuggestHost(device, destination);
  if (!routed) return Source{{WildcardOf(destination.is_ipv6()), wishes.port}};
  // A program that talks over loopback is not opened to the network.
  return Source{.name = {*routed, wishes.port},
                .suggested = !routed->is_loopback() || !wishes.sources.empty()};
}

Ends MakeEnds(const Wishes& wishes, Source source, std::optional<Name> destination) {
  uint32_t format = wishes.format;
  if (format != FI_ADDR_STR && format != FI_SOCKADDR_IN6) {
    format = source.name.host.is_ipv6() ? FI_SOCKADDR_IN6 : FI_SOCKADDR_IN;
  }
  source.either_family = format == FI_SOCKADDR_IN && wishes.leaves_family_open &&
                         (source.suggested || source.name.host.is_wildcard());
  return {format, source, destination};
}

}  // namespace

absl::StatusOr<std::vector<Ends>> FindEnds(const link::DeviceSpec& device, const char* node,
                                           const char* service, uint64_t flags,
                                           const fi_info& hints) {
  const absl::StatusOr<Wishes> wishes = ReadWishes(node, service, flags, hints);
  if (!wishes.ok()) return wishes.status();
  if (wishes->destinations.empty()) {
    return std::vector{MakeEnds(*wishes, SourceAlone(device, *wishes), std::nullopt)};
  }
  std::vector<Ends> offers;
  for (Name destination : wishes->destinations) {
    const bool ipv6 = destination.host.is_ipv6();
    if (!offers.empty() && offers.front().source.name.host.is_ipv6() == ipv6) continue;
    destination.host = WithOwnScope(device, destination.host);
    const std::optional<Source> source = SourceFor(device, *wishes, destination.host);
    if (!source) continue;
    const Ends ends = MakeEnds(*wishes, *source, destination);
    if (offers.empty()) {
      offers.push_back(ends);
    } else if (source->suggested && !source->name.host.is_link_local()) {
      // The second family counts only with a route, and goes first if the first has none.
      const bool first_has_none = offers.front().source.name.host.is_wildcard();
      offers.insert(first_has_none ? offers.begin() : offers.end(), ends);
      break;
    }
  }
  if (!offers.empty()) return offers;
  return absl::InvalidArgumentError(
      absl::StrCat("the source ", wishes->sources.front().host.ToString(), " and the destination ",
                   wishes->destinations.front().host.ToString(), " are of different families"));
}

}  // namespace skua::fabric
