#include "fabric/info/info.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <new>
#include <vector>

#include "fabric/info/attributes.h"
#include "fabric/info/auth_key.h"
#include "fabric/info/devices.h"
#include "fabric/info/ends.h"
#include "fabric/info/flags.h"
#include "fabric/info/nic.h"
#include "fabric/info/open_objects.h"
#include "fabric/info/own_host.h"
#include "fabric/info/settings.h"
#include "fabric/new_names.h"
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
std::optional<std::string> DomainName(const char* wanted) {
  const std::string chosen = ChooseDevice().value_or(DeviceSetting());
  if (wanted == nullptr || wanted == chosen) return chosen;
  if (link::DeviceSpec::ParseFirstRail(wanted).ok()) return wanted;
  return std::nullopt;
}

// What the device will carry, as far as can be told without opening it.
size_t DatagramBytes(const link::DeviceSpec& device, const Ends& ends,
                     const std::optional<NicFacts>& nic) {
  constexpr size_t kEthernetMtu = 1500;
  const bool ipv6 = ends.format == FI_SOCKADDR_IN6 || ends.source.name.host.is_ipv6();
  const size_t header_bytes = link::IpAndUdpBytes(ipv6);
  if (device.kind == "verbs" || device.options.contains("mtu")) return link::kMinDatagramBytes;
  if (device.kind == "memif") return 9000 - header_bytes;
  const bool is_known = !device.name.empty() && nic && nic->mtu != 0;
  const size_t mtu = is_known ? std::min(nic->mtu, kEthernetMtu) : kEthernetMtu;
  return std::max(mtu, link::kMinDatagramBytes + header_bytes) - header_bytes;
}

bool IsOffered(uint32_t format) {
  return format == FI_FORMAT_UNSPEC || format == FI_SOCKADDR || format == FI_SOCKADDR_IN ||
         format == FI_SOCKADDR_IN6 || format == FI_ADDR_STR || format == kSocketAddressIp;
}

// Makes the hints say what an open fabric or domain has settled. Returns null, or the hint that
// says otherwise.
const char* Restrict(Hints& hints, OpenObject& open) {
  hints.fabric.fabric = open.fabric;
  hints.domain.domain = open.domain;
  if (open.fabric == nullptr) return nullptr;
  if (hints.fabric.name != nullptr && hints.fabric.name != open.fabric_name) return "fabric name";
  hints.fabric.name = open.fabric_name.data();
  if (open.domain == nullptr) return nullptr;
  if (hints.domain.name != nullptr && hints.domain.name != open.domain_name) return "domain name";
  hints.domain.name = open.domain_name.data();
  uint32_t& format = hints.info.addr_format;
  if (format == FI_FORMAT_UNSPEC && open.format != FI_SOCKADDR_IN) format = open.format;
  if ((format == FI_ADDR_STR) != (open.format == FI_ADDR_STR)) return "addr_format";
  if (!Within(open.region_mode, hints.domain.mr_mode)) return "mr_mode";
  hints.region_mode = open.region_mode;
  return nullptr;
}

// The answer to one call, as it grows.
class Offers {
 public:
  Offers(const Hints& hints, fid_t handle)
      : hints_(hints),
        handle_(handle),
        interfaces_(os::ListInterfaces().value_or(std::vector<os::Interface>())) {}

  std::span<const os::Interface> interfaces() const { return interfaces_; }
  fi_info* Release() { return head_.release(); }

  // One for each type of endpoint and each pair of ends.
  void Add(const ListedDevice& listed, const link::DeviceSpec& device, std::span<const Ends> ends) {
    std::vector<std::optional<NicFacts>> nics;
    for (const Ends& pair : ends)
      nics.push_back(FindNic(device, OwnHost(device, pair), interfaces_));
    const bool keyed = WillHaveKey(hints_) || device.options.contains(link::DeviceSpec::kKeyFile);
    for (const fi_ep_type type : {FI_EP_RDM, FI_EP_MSG, FI_EP_DGRAM}) {
      if (hints_.endpoint.type != FI_EP_UNSPEC && hints_.endpoint.type != type) continue;
      if (keyed && type == FI_EP_DGRAM) continue;
      for (size_t i = 0; i < ends.size(); ++i) AddOne(listed, device, type, ends[i], nics[i]);
    }
  }

 private:
  static base::IpHost OwnHost(const link::DeviceSpec& device, const Ends& ends) {
    const base::IpHost& host = ends.source.name.host;
    if (!host.is_wildcard() || !device.name.empty()) return host;
    return SuggestHost(device, host.is_ipv6() ? os::Family::kIpv6 : os::Family::kIpv4)
        .value_or(host);
  }

  void AddOne(const ListedDevice& listed, const link::DeviceSpec& device, fi_ep_type type,
              const Ends& ends, const std::optional<NicFacts>& nic) {
    Info info = CopyInfo(nullptr);
    const size_t datagram_bytes = type == FI_EP_DGRAM ? DatagramBytes(device, ends, nic) : 0;
    if (const char* const unmet = Negotiate(hints_, type, datagram_bytes, *info)) {
      Decline(unmet);
      return;
    }
    StoreString(info->fabric_attr->name, listed.fabric);
    StoreString(info->domain_attr->name, listed.name);
    AuthKeyFields::Of(&hints_.domain)
        .CopyTo(info->domain_attr->auth_key, info->domain_attr->auth_key_size);
    AuthKeyFields::Of(&hints_.endpoint)
        .CopyTo(info->ep_attr->auth_key, info->ep_attr->auth_key_size);
    info->addr_format = ends.format;
    ends.source.StoreIn(*info);
    if (ends.destination) {
      StoreName(EncodeName(ends.format, *ends.destination), info->dest_addr, info->dest_addrlen);
    }
    if (nic) info->nic = MakeNic(*nic);
    info->handle = handle_;
    OpenObjects::Get().Refer(*info);
    fi_info* const added = info.release();
    last_ != nullptr ? void(last_->next = added) : head_.reset(added);
    last_ = added;
  }

  const Hints& hints_;
  ::fid* const handle_;
  const std::vector<os::Interface> interfaces_;
  Info head_;
  fi_info* last_ = nullptr;
};

link::DeviceSpec ParseDevice(const std::string& name) {
  return link::DeviceSpec::ParseFirstRail(name).value_or(link::DeviceSpec());
}

// Those to list after the default device, whose ends are `first`. An address has chosen its device.
std::vector<ListedDevice> Alternatives(const link::DeviceSpec& device, const Ends& first,
                                       std::span<const os::Interface> interfaces) {
  std::vector<ListedDevice> devices;
  for (std::string& name : UnassignedDevices()) devices.push_back({std::move(name)});
  if (!devices.empty() || !first.source.suggested || first.destination) return devices;
  if (DeviceSetting().find(';') != std::string::npos) return devices;
  const auto rails = link::DeviceSpec::ParseRails(DeviceSetting());
  if (rails.ok() && rails->size() > 1) return devices;
  return FurtherDevices(device, first.source.name.host, interfaces);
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
  Hints wanted(version, hints);
  if (wanted.fabric.name != nullptr && !IsFabricName(wanted.fabric.name)) return -FI_ENODATA;
  std::optional<OpenObject> open = OpenObjects::Get().NamedBy(wanted.fabric, wanted.domain);
  if (!open) return Decline("the open fabric or domain is not one of Skua's, or not the other's");
  if (const char* const unmet = Restrict(wanted, *open)) {
    if (!open->was_offered || !IsOldOffer(wanted.fabric)) {
      return Decline(std::string(unmet) + " differs from that of the open fabric or domain");
    }
    wanted = Hints(version, hints);  // The program has changed an offer, to ask for something else.
    wanted.fabric.fabric = nullptr;
    wanted.domain.domain = nullptr;
  }
  const std::optional<std::string> name = DomainName(wanted.domain.name);
  if (!name) return Decline("the domain name is not a device string");
  if (!IsOffered(wanted.info.addr_format)) return Decline("addr_format");
  const absl::Status keys = CheckHintedAuthKeys(wanted.info, wanted.domain_tail.max_ep_auth_key);
  if (!keys.ok()) return DeclineKey(wanted, keys);
  if (WillHaveKey(wanted) && wanted.endpoint.type == FI_EP_DGRAM) {
    return DeclineKey(wanted, worker::RefuseDatagrams());
  }
  const link::DeviceSpec device = ParseDevice(*name);
  const auto ends = FindEnds(device, node, service, flags, wanted.info);
  if (absl::IsResourceExhausted(ends.status())) return Complain(ends.status());
  if (!ends.ok()) return Decline(std::string(ends.status().message()));

  Offers offers(wanted, handle);
  const char* const fabric = wanted.fabric.name;
  if (wanted.domain.name != nullptr) {
    offers.Add({*name, fabric != nullptr ? fabric : std::string(kFabricName)}, device, *ends);
  } else {
    if (fabric == nullptr || fabric == kFabricName) offers.Add({*name}, device, *ends);
    for (const ListedDevice& listed : Alternatives(device, ends->front(), offers.interfaces())) {
      if (fabric != nullptr && fabric != listed.fabric) continue;
      const link::DeviceSpec other = ParseDevice(listed.name);
      const auto other_ends = FindEnds(other, node, service, flags, wanted.info);
      if (other_ends.ok() && other_ends->front().format == ends->front().format) {
        offers.Add(listed, other, *other_ends);
      }
    }
  }
  *list = offers.Release();
  return *list == nullptr ? -FI_ENODATA : 0;
}

}  // namespace skua::fabric
