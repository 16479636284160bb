#include "verbs/device.h"

#include <net/if.h>

#include <algorithm>
#include <fstream>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "link/traffic_classes.h"
#include "os/address.h"
#include "verbs/frame.h"

namespace skua::verbs {
namespace {

// Whether the kernel runs `interface` on this port of the device, as IPoIB does.
bool RunsOn(const std::string& interface, const std::string& device, unsigned port) {
  std::ifstream file(
      absl::StrCat("/sys/class/infiniband/", device, "/device/net/", interface, "/dev_port"));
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

absl::StatusOr<Device> Device::Open(const link::DeviceSpec& spec) {
  Device device;
  device.name_ = spec.name;
  absl::Status status = spec.CheckOptions(
      {"port", "gid", "ip", "dscp", "dscp_low", "dscp_high", "dscp_urgent", "sl", "pkey"});
  if (status.ok()) status = device.OpenContext();
  if (status.ok()) status = CheckSupported(device.limits_);
  if (status.ok()) status = device.ApplyOptions(spec);
  if (status.ok()) status = device.QueryPort();
  if (status.ok()) status = device.ChooseHost();
  if (const auto key = spec.options.find("pkey"); status.ok() && key != spec.options.end()) {
    status = device.ChoosePartition(key->second);
  }
  if (!status.ok()) return status;
  device.up_ = true;
  return device;
}

absl::Status Device::OpenContext() {
  int count = 0;
  const std::unique_ptr<ibv_device*, decltype(&ibv_free_device_list)> list(
      ibv_get_device_list(&count), ibv_free_device_list);
  std::string names;
  for (ibv_device* device : std::span(list.get(), list == nullptr ? 0 : count)) {
    absl::StrAppend(&names, " ", ibv_get_device_name(device));
    if (name_ != ibv_get_device_name(device)) continue;
    context_.reset(ibv_open_device(device));
    if (context_ == nullptr) return Failure(errno, "open " + name_ + " in /dev/infiniband");
    if (const int error = ibv_query_device(context(), &limits_)) return Failure(error, "query it");
    domain_.reset(ibv_alloc_pd(context()));
    if (domain_ == nullptr) return Failure(errno, "allocate a protection domain");
    SetNonBlocking(context_->async_fd);
    return absl::OkStatus();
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
    status.Update(spec.ReadNumber("gid", 0, UINT8_MAX, wanted_gid_.emplace()));
  }
  if (const auto option = spec.options.find("ip"); option != spec.options.end()) {
    host_ = link::ParseHost(option->second).value_or(0);
    if (host_ == 0) {
      status.Update(absl::InvalidArgumentError("ip=" + option->second + " is not A.B.C.D"));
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
  if (absl::Status chosen = ChooseGid(state); !chosen.ok()) return chosen;
  std::ranges::copy(gid_.gid.raw, location_.gid.begin());
  location_.lid = state.link_layer == IBV_LINK_LAYER_ETHERNET ? 0 : state.lid;
  location_.mtu = static_cast<uint16_t>(std::min(mtu, kLargestMtu));
  return absl::OkStatus();
}

absl::Status Device::ChooseGid(const ibv_port_attr& port) {
  if (wanted_gid_ || port.link_layer != IBV_LINK_LAYER_ETHERNET) {
    const uint32_t index = wanted_gid_.value_or(0);
    if (ibv_query_gid_ex(context(), port_, index, &gid_, 0) == 0) return absl::OkStatus();
    return absl::NotFoundError(
        absl::StrCat("port ", port_, " has no GID ", index, "; ibv_devinfo -v lists them"));
  }
  int best = 0;
  for (int index = 0; index < std::min(port.gid_tbl_len, UINT8_MAX + 1); ++index) {
    ibv_gid_entry entry{};
    if (ibv_query_gid_ex(context(), port_, index, &entry, 0) != 0) continue;
    const uint32_t host = Ipv4Of(entry.gid);
    if (host == 0 || (host_ != 0 && host != host_)) continue;
    const int rank = entry.gid_type == IBV_GID_TYPE_ROCE_V2 ? 2 : 1;
    if (rank > best) gid_ = entry;
    best = std::max(best, rank);
  }
  if (best != 0) return absl::OkStatus();
  return absl::NotFoundError(absl::StrCat(
      "port ", port_, " has no GID for ", host_ == 0 ? "IPv4" : os::HostToString(host_),
      "; give its interface that address, or choose a GID with gid=INDEX"));
}

absl::Status Device::ChooseHost() {
  if (host_ == 0) host_ = Ipv4Of(gid_.gid);
  for (const os::InterfaceAddress& address : os::ListInterfaceAddresses()) {
    if (host_ != 0 && address.Owns(host_)) return absl::OkStatus();
    if (host_ == 0 &&
        (gid_.ndev_ifindex != 0 ? gid_.ndev_ifindex == if_nametoindex(address.interface.c_str())
                                : RunsOn(address.interface, name_, port_))) {
      host_ = address.host;
      return absl::OkStatus();
    }
  }
  if (host_ != 0) {
    return absl::InvalidArgumentError(os::HostToString(host_) + " is not an address of this host");
  }
  return absl::FailedPreconditionError(
      absl::StrCat("port ", port_, " has no interface with an IPv4 address; give it one, or name ",
                   "any address of this host that peers can reach with ip=A.B.C.D"));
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
  if (events.port_changed || dead_) up_ = !dead_ && QueryPort().ok();
  return events;
}

}  // namespace skua::verbs
