#include "fabric/info/info.h"

#include <net/if.h>
#include <netinet/in.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <new>

#include "absl/strings/str_cat.h"
#include "fabric/info/attributes.h"
#include "fabric/info/names.h"
#include "fabric/info/settings.h"
#include "fabric/provider.h"
#include "link/device_spec.h"
#include "link/link.h"

namespace skua::fabric {
namespace {

// Set when a utility provider, such as ofi_rxd, looks for a core provider to sit on.
constexpr uint64_t kLayeringProbe = uint64_t{1} << 59U;

struct Ends {
  Address source;
  std::optional<Address> destination;
};

int Decline(std::string_view reason) {
  Log(LogLevel::kInfo, "no match for the hints: " + std::string(reason));
  return -FI_ENODATA;
}

// A wrong setting is still offered: fi_getinfo is silent, and fi_domain says what is wrong.
std::optional<std::string> DomainName(const fi_info* hints) {
  const std::string chosen = ChooseDevice().value_or(DeviceSetting());
  const char* const wanted =
      hints != nullptr && hints->domain_attr != nullptr ? hints->domain_attr->name : nullptr;
  if (wanted == nullptr || wanted == chosen) return chosen;
  if (link::DeviceSpec::Parse(wanted).ok()) return wanted;
  return std::nullopt;
}

size_t InterfaceMtu(const std::string& name, size_t otherwise) {
  ifreq request{};
  name.copy(request.ifr_name, IFNAMSIZ - 1);
  const int probe = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  if (probe < 0) return otherwise;
  const bool known = ioctl(probe, SIOCGIFMTU, &request) == 0;
  close(probe);
  return known ? static_cast<size_t>(request.ifr_mtu) : otherwise;
}

// What the device will carry, as far as can be told without opening it.
size_t DatagramBytes(const link::DeviceSpec& device) {
  constexpr size_t kHeaderBytes = 28;
  constexpr size_t kEthernetMtu = 1500;
  if (device.kind == "verbs" || device.options.contains("mtu")) return link::kMinDatagramBytes;
  if (device.kind == "memif") return 9000 - kHeaderBytes;
  const size_t mtu = std::min(InterfaceMtu(device.name, kEthernetMtu), kEthernetMtu);
  return std::max(mtu, link::kMinDatagramBytes + kHeaderBytes) - kHeaderBytes;
}

std::optional<Ends> FindEnds(const char* node, const char* service, uint64_t flags,
                             const fi_info& hints) {
  const bool named = node != nullptr || service != nullptr;
  const bool names_source = named && (flags & FI_SOURCE) != 0;
  const std::optional<Address> resolved = Resolve(node, service, (flags & FI_NUMERICHOST) != 0);
  if (!resolved) return std::nullopt;
  Ends ends;
  if (names_source) {
    ends.source = *resolved;
  } else if (hints.src_addr != nullptr) {
    const auto source = DecodeName(hints.addr_format, hints.src_addr, hints.src_addrlen);
    if (!source) return std::nullopt;
    ends.source = *source;
  }
  if (named && !names_source) {
    ends.destination =
        node != nullptr ? *resolved : Address::FromIpv4(INADDR_LOOPBACK, resolved->port());
  } else if (hints.dest_addr != nullptr) {
    ends.destination = DecodeName(hints.addr_format, hints.dest_addr, hints.dest_addrlen);
    if (!ends.destination) return std::nullopt;
  }
  return ends;
}

}  // namespace

Info CopyInfo(const fi_info* info) {
  Info copy(fi_dupinfo(info));
  if (copy == nullptr) throw std::bad_alloc();
  return copy;
}

void StoreString(char*& field, std::string_view text) {
  char* const copy = strndup(text.data(), text.size());
  if (copy == nullptr) throw std::bad_alloc();
  std::free(std::exchange(field, copy));
}

int GetInfo(uint32_t version, const char* node, const char* service, uint64_t flags,
            const fi_info* hints, fid_t handle, fi_info** list) {
  if ((flags & kLayeringProbe) != 0 && !LayeringAllowed()) {
    return Decline("a utility provider needs FI_SKUA_LAYERING=1");
  }
  const Hints wanted(version, hints);
  if (wanted.fabric.name != nullptr && wanted.fabric.name != kFabricName) return -FI_ENODATA;
  const std::optional<std::string> name = DomainName(hints);
  if (!name) return Decline("the domain name is not a device string");
  std::optional<Ends> ends = FindEnds(node, service, flags, wanted.info);
  if (!ends) return Decline("the node, service or address is not IPv4");
  const link::DeviceSpec device = link::DeviceSpec::Parse(*name).value_or(link::DeviceSpec());
  if (device.kind == "udp" && device.name.empty() && ends->source.ipv4() == 0 &&
      ends->destination) {
    ends->source = Address::FromIpv4(SourceHostFor(*ends->destination), ends->source.port());
  }

  Info head;
  for (const fi_ep_type type : {FI_EP_DGRAM, FI_EP_MSG, FI_EP_RDM}) {
    if (wanted.endpoint.type != FI_EP_UNSPEC && wanted.endpoint.type != type) continue;
    Info info = CopyInfo(nullptr);
    const size_t datagram_bytes = type == FI_EP_DGRAM ? DatagramBytes(device) : 0;
    if (const char* const unmet = Negotiate(wanted, type, datagram_bytes, *info)) {
      Decline(unmet);
      continue;
    }
    StoreString(info->fabric_attr->name, kFabricName);
    StoreString(info->domain_attr->name, *name);
    StoreName(info->addr_format, ends->source, info->src_addr, info->src_addrlen);
    if (ends->destination) {
      StoreName(info->addr_format, *ends->destination, info->dest_addr, info->dest_addrlen);
    }
    info->handle = handle;
    info->next = head.release();
    head = std::move(info);
  }
  *list = head.release();
  return *list == nullptr ? -FI_ENODATA : 0;
}

}  // namespace skua::fabric
