#include "verbs/device.h"

#include <sys/eventfd.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "link/traffic_classes.h"
#include "os/descriptor.h"
#include "os/routes.h"
#include "verbs/frame.h"

namespace skua::verbs {
namespace {

bool IsShortage(int error) { return error == EMFILE || error == ENFILE || error == ENOMEM; }

// Whether the kernel runs `interface` on this port of the device, as IPoIB does.
absl::StatusOr<bool> RunsOn(const std::string& interface, const std::string& device,
                            unsigned port) {
  const std::string path =
      absl::StrCat("/sys/class/infiniband/", device, "/device/net/", interface, "/dev_port");
  std::ifstream file(path);
  if (!file && IsShortage(errno)) return os::SystemError("open " + path, errno);
  unsigned index = 0;
  return file >> index && index + 1 == port;
}

}  // namespace

absl::Status CheckSupported(const ibv_device_attr& limits) {
  // EFA refuses every send that asks for no completion, so the queue pair would restart for ever.
  constexpr uint32_t kAmazon = 0x1d0f;
  if (limits.vendor_id != kAmazon) return absl::OkStatus();
  return absl::UnimplementedError(
      "verbs does not run on EFA; use pci, xdp or udp on an ENA interface");
}

absl::StatusOr<Device> Device::Open(const link::DeviceSpec& spec, base::HostTable& table) {
  Device device(table);
  device.name_ = spec.name;
  absl::Status status =
      spec.CheckOptions({"port", "gid", "ip", "sl", "pkey"}, link::kTrafficClassOptions);
  if (status.ok()) status = device.OpenContext();
  if (status.ok()) status = CheckSupported(device.limits_);
  if (status.ok()) status = device.ApplyOptions(spec);
  if (status.ok()) status = device.QueryPort();
  if (const auto key = spec.options.find("pkey"); status.ok() && key != spec.options.end()) {
    status = device.ChoosePartition(key->second);
  }
  if (!status.ok()) return status;
  return device;
}

absl::Status Device::OpenContext() {
  int count = 0;
  const std::unique_ptr<ibv_device*, decltype(&ibv_free_device_list)> list(
      ibv_get_device_list(&count), ibv_free_device_list);
  // libibverbs takes a lack of descriptors for a lack of devices.
  std::array<os::Descriptor, 3> spare;
  for (os::Descriptor& descriptor : std::span(spare).first(count == 0 ? spare.size() : 0)) {
    descriptor = os::Descriptor(eventfd(0, EFD_CLOEXEC));
    if (!descriptor.valid()) return os::SystemError("list the RDMA devices", errno);
  }
  std::string names;
  for (ibv_device* device : std::span(list.get(), list == nullptr ? 0 : count)) {
    absl::StrAppend(&names, " ", ibv_get_device_name(device));
    if (name_ != ibv_get_device_name(device)) continue;
    context_.reset(ibv_open_device(device));
    if (context_ == nullptr) return Failure(errno, "open " + name_ + " in /dev/infiniband");
    if (const int error = ibv_query_device(context(), &limits_))
      return Failure(error, "query " + name_);
    domain_.reset(ibv_alloc_pd(context()));
    if (domain_ == nullptr) return Failure(errno, "allocate a protection domain");
    return SetNonBlocking(context_->async_fd);
  }
  return absl::NotFoundError(absl::StrCat(
      "no RDMA device is named \"", name_, "\"; ",
      names.empty() ? "this host shows none (they need the module ib_uverbs and the package "
                      "ibverbs-providers)"
                    : "there are:" + names));
}

absl::Status Device::ApplyOptions(const link::DeviceSpec& spec) {
  uint32_t port = 0;
  absl::Status status = spec.ReadNumber("port", 1, limits_.phys_port_cnt, port);
  status.Update(link::ReadTrafficClasses(spec, service_.dscp, marks_));
  status.Update(spec.ReadNumber("sl", 0, 15, service_.level));
  if (spec.options.contains("gid")) {
    status.Update(spec.ReadNumber("gid", 0, UINT8_MAX, host_options_.gid.emplace()));
  }
  if (const auto option = spec.options.find("ip"); option != spec.options.end()) {
    host_options_.ip = base::IpHost::Parse(option->second);
    if (!host_options_.ip || host_options_.ip->is_wildcard()) {
      status.Update(absl::InvalidArgumentError("ip=" + option->second +
                                               " is not A.B.C.D or an IPv6 address"));
    }
  }
  for (uint32_t number = 1; port == 0 && number <= limits_.phys_port_cnt; ++number) {
    ibv_port_attr state{};
    if (ibv_query_port(context(), number, &state) == 0 && state.state == IBV_PORT_ACTIVE) {
      port = number;
    }
  }
  port_ = static_cast<uint8_t>(std::max(port, 1U));
  return status;
}

absl::Status Device::QueryPort() {
  ibv_port_attr state{};
  if (const int error = ibv_query_port(context(), port_, &state)) {
    return Failure(error, "query the port");
  }
  if (state.state != IBV_PORT_ACTIVE) {
    return absl::UnavailableError(absl::StrCat(
        "port ", port_, " is in state ", ibv_port_state_str(state.state), "; check the cable and ",
        state.link_layer == IBV_LINK_LAYER_ETHERNET ? "that its interface is up"
                                                    : "the subnet manager"));
  }
  const size_t mtu = size_t{128} << state.active_mtu;
  if (mtu < kSmallestMtu) {
    return absl::FailedPreconditionError(absl::StrCat("port ", port_, " has an MTU of ", mtu,
                                                      "; at least ", kSmallestMtu, " is needed"));
  }
  lid_ = state.link_layer == IBV_LINK_LAYER_ETHERNET ? 0 : state.lid;
  mtu_ = static_cast<uint16_t>(std::min(mtu, kLargestMtu));
  return ReadHosts(state);
}

absl::Status Device::ReadHosts(const ibv_port_attr& state) {
  const absl::StatusOr<std::vector<os::Interface>> interfaces = os::ListInterfaces();
  if (!interfaces.ok()) return interfaces.status();
  PortAddresses port{.port = port_, .roce = state.link_layer == IBV_LINK_LAYER_ETHERNET};
  for (int index = 0; index < std::min(state.gid_tbl_len, UINT8_MAX + 1); ++index) {
    ibv_gid_entry entry{};
    const int error = ibv_query_gid_ex(context(), port_, index, &entry, 0);
    if (error == 0) port.gids.push_back(entry);
    // Anything else means that the entry is empty, or of another network namespace.
    if (IsShortage(error)) return os::SystemError("read the port's GIDs", error);
  }
  for (const os::Interface& interface : *interfaces) {
    const absl::StatusOr<bool> runs = port.roce ? false : RunsOn(interface.name, name_, port_);
    if (!runs.ok()) return runs.status();
    if (*runs) port.ipoib_interfaces.push_back(interface.index);
  }
  absl::StatusOr<std::vector<OwnHost>> hosts = ListOwnHosts(port, host_options_, *interfaces);
  if (!hosts.ok()) return hosts.status();
  SetHosts(*std::move(hosts));
  return absl::OkStatus();
}

void Device::SetHosts(std::vector<OwnHost> hosts) {
  hosts_ = std::move(hosts);
  size_t ipv4_hosts = 0;
  bool all_in_gids = true;
  for (OwnHost& own : hosts_) {
    own.name = table_->Intern(own.host, 0).value_or(table_->Name(own.host, 0));
    own.digest = DigestOf(own.host);
    route_headers_[own.host.is_ipv6() ? 1 : 0] = RouteHeaderOf(own.gid);
    if (own.host.is_ipv6()) continue;
    sole_ipv4_ = ++ipv4_hosts == 1 ? own.name : Address();
    all_in_gids &= Ipv4Of(own.gid.gid) == own.host.ipv4();
  }
  gids_name_ipv4_ = ipv4_hosts > 1 && all_in_gids;
}

const OwnHost* Device::FindHost(Address address) const {
  const auto found = std::ranges::find(hosts_, address.WithPort(0), &OwnHost::name);
  return found == hosts_.end() ? nullptr : &*found;
}

const OwnHost* Device::SourceFor(const base::IpHost& destination) const {
  const OwnHost* of_family = nullptr;
  const OwnHost* first = nullptr;
  size_t suitable = 0;
  for (const OwnHost& own : hosts_) {
    if (own.host.is_ipv6() != destination.is_ipv6()) continue;
    if (of_family == nullptr) of_family = &own;
    if (own.host.scope() == destination.scope() && ++suitable == 1) first = &own;
  }
  if (suitable < 2) return first != nullptr ? first : of_family;
  const absl::StatusOr<os::Route> route = os::FindRoute(destination);
  if (!route.ok() || !route->source) return first;
  const auto routed = std::ranges::find(hosts_, *route->source, &OwnHost::host);
  if (routed != hosts_.end()) return &*routed;
  // The kernel would go by another device, so the best guess is a host in the same subnet.
  const auto near = std::ranges::find_if(hosts_, [&](const OwnHost& own) {
    return own.host.SharesPrefix(destination, own.prefix_bits);
  });
  return near != hosts_.end() ? &*near : first;
}

Location Device::LocationOf(const OwnHost& own, uint32_t queue_pair) const {
  return {std::to_array(own.gid.gid.raw), queue_pair, lid_, mtu_};
}

absl::Status Device::ChoosePartition(const std::string& option) {
  // The top bit of a key says whether its holder is a full member.
  constexpr uint32_t kPartitionMask = 0x7fff;
  uint32_t wanted = 0;
  if (!absl::SimpleHexAtoi(option, &wanted) || wanted > UINT16_MAX ||
      (wanted & kPartitionMask) == 0) {
    return absl::InvalidArgumentError("pkey=" + option + " is not a partition key such as 0x8001");
  }
  std::string keys;
  bool found = false;
  __be16 entry = 0;
  for (int index = 0;
       index < limits_.max_pkeys && ibv_query_pkey(context(), port_, index, &entry) == 0; ++index) {
    const uint32_t key = ntohs(entry);
    if ((key & kPartitionMask) != 0) absl::StrAppend(&keys, " 0x", absl::Hex(key));
    if (((key ^ wanted) & kPartitionMask) != 0) continue;
    if (!std::exchange(found, true) || key > kPartitionMask) partition_index_ = index;
  }
  if (found) return absl::OkStatus();
  return absl::NotFoundError(
      absl::StrCat("port ", port_, " is not in partition ", option, "; it has:", keys));
}

Device::Events Device::ReadEvents() {
  Events events;
  for (ibv_async_event event{}; ibv_get_async_event(context(), &event) == 0;
       ibv_ack_async_event(&event)) {
    switch (event.event_type) {
      case IBV_EVENT_PORT_ACTIVE:
      case IBV_EVENT_PORT_ERR:
      case IBV_EVENT_LID_CHANGE:
      case IBV_EVENT_GID_CHANGE:
      case IBV_EVENT_CLIENT_REREGISTER:
        events.port_changed |= event.element.port_num == port_;
        break;
      case IBV_EVENT_QP_FATAL:
      case IBV_EVENT_QP_REQ_ERR:
      case IBV_EVENT_QP_ACCESS_ERR:
        events.queue_pair_failed = true;
        break;
      case IBV_EVENT_CQ_ERR:
      case IBV_EVENT_DEVICE_FATAL:
        events.fatal = dead_ = true;
        break;
      default:
        break;
    }
  }
  if (dead_) {
    fault_ = absl::UnavailableError("the device has failed");
  } else if (events.port_changed) {
    fault_ = QueryPort();
    // Being out of descriptors just now is no reason to stop: the old hosts may still be right.
    if (absl::IsResourceExhausted(fault_)) fault_ = absl::OkStatus();
  }
  return events;
}

}  // namespace skua::verbs
