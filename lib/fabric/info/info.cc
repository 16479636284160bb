#include "fabric/info/info.h"

#include <net/if.h>
#include <netinet/in.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <new>

#include "absl/strings/str_cat.h"
#include "fabric/info/attributes.h"
#include "fabric/info/auth_key.h"
#include "fabric/info/ends.h"
#include "fabric/info/settings.h"
#include "fabric/provider.h"
#include "link/device_spec.h"
#include "link/link.h"
#include "worker/core.h"

namespace skua::fabric {
namespace {

// Set when a utility provider, such as ofi_rxd, looks for a core provider to sit on.
constexpr uint64_t kLayeringProbe = uint64_t{1} << 59U;

int Decline(std::string_view reason) {
  Log(LogLevel::kInfo, "no match for the hints: " + std::string(reason));
  return -FI_ENODATA;
}

// Aloud if the program asked for Skua by name. Otherwise the key may be meant for another provider.
int DeclineKey(const Hints& hints, const absl::Status& why) {
  for (const char* const names : {hints.fabric.prov_name, std::getenv("FI_PROVIDER")}) {
    if (names == nullptr || names != kFabricName) continue;
    Complain(why);
    return -FI_ENODATA;
  }
  return Decline(std::string(why.message()));
}

bool WillHaveKey(const Hints& hints) {
  return hints.domain.auth_key_size != 0 || hints.endpoint.auth_key_size != 0 ||
         DeviceOf(hints.domain).options.contains(link::DeviceSpec::kKeyFile);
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
size_t DatagramBytes(const link::DeviceSpec& device, const Ends& ends) {
  constexpr size_t kEthernetMtu = 1500;
  const bool ipv6 = ends.format == FI_SOCKADDR_IN6 || ends.source.name.host.is_ipv6();
  const size_t header_bytes = ipv6 ? 48 : 28;
  if (device.kind == "verbs" || device.options.contains("mtu")) return link::kMinDatagramBytes;
  if (device.kind == "memif") return 9000 - header_bytes;
  const size_t mtu = std::min(InterfaceMtu(device.name, kEthernetMtu), kEthernetMtu);
  return std::max(mtu, link::kMinDatagramBytes + header_bytes) - header_bytes;
}

bool IsOffered(uint32_t format) {
  return format == FI_FORMAT_UNSPEC || format == FI_SOCKADDR || format == FI_SOCKADDR_IN ||
         format == FI_SOCKADDR_IN6 || format == FI_ADDR_STR;
}

}  // namespace

void FreeInfo::operator()(fi_info* list) const {
  for (fi_info* info = list; info != nullptr; info = info->next) WipeAuthKeys(*info);
  fi_freeinfo(list);
}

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
  if (!IsOffered(wanted.info.addr_format)) return Decline("addr_format");
  if (const absl::Status status = CheckHintedAuthKeys(version, wanted.info); !status.ok()) {
    return DeclineKey(wanted, status);
  }
  const bool keyed = WillHaveKey(wanted);
  if (keyed && wanted.endpoint.type == FI_EP_DGRAM)
    return DeclineKey(wanted, worker::RefuseDatagrams());
  const link::DeviceSpec device = link::DeviceSpec::Parse(*name).value_or(link::DeviceSpec());
  const auto offers = FindEnds(device, node, service, flags, wanted.info);
  if (absl::IsResourceExhausted(offers.status())) return Complain(offers.status());
  if (!offers.ok()) return Decline(std::string(offers.status().message()));

  // The list is built from its end.
  Info head;
  for (const fi_ep_type type : {FI_EP_DGRAM, FI_EP_MSG, FI_EP_RDM}) {
    if (wanted.endpoint.type != FI_EP_UNSPEC && wanted.endpoint.type != type) continue;
    if (keyed && type == FI_EP_DGRAM) continue;
    for (auto ends = offers->rbegin(); ends != offers->rend(); ++ends) {
      Info info = CopyInfo(nullptr);
      const size_t datagram_bytes = type == FI_EP_DGRAM ? DatagramBytes(device, *ends) : 0;
      if (const char* const unmet = Negotiate(wanted, type, datagram_bytes, *info)) {
        Decline(unmet);
        continue;
      }
      StoreString(info->fabric_attr->name, kFabricName);
      StoreString(info->domain_attr->name, *name);
      AuthKeyFields::Of(&wanted.domain)
          .CopyTo(info->domain_attr->auth_key, info->domain_attr->auth_key_size);
      AuthKeyFields::Of(&wanted.endpoint)
          .CopyTo(info->ep_attr->auth_key, info->ep_attr->auth_key_size);
      info->addr_format = ends->format;
      ends->source.StoreIn(*info);
      if (ends->destination) {
        StoreName(EncodeName(ends->format, *ends->destination), info->dest_addr,
                  info->dest_addrlen);
      }
      info->handle = handle;
      info->next = head.release();
      head = std::move(info);
    }
  }
  *list = head.release();
  return *list == nullptr ? -FI_ENODATA : 0;
}

}  // namespace skua::fabric
