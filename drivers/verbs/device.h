// One port of an RDMA device: which it is, its addresses, and whether it is up.
//
// Every link opens the device for itself, so it has the device's events to itself.

#ifndef SKUA_VERBS_DEVICE_H_
#define SKUA_VERBS_DEVICE_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "link/device_spec.h"
#include "link/link.h"
#include "verbs/handles.h"
#include "verbs/location.h"
#include "verbs/own_hosts.h"
#include "verbs/route_header.h"

namespace skua::verbs {

// Fails for a device on which the link is known not to work.
absl::Status CheckSupported(const ibv_device_attr& limits);

class Device {
 public:
  struct Events {
    bool port_changed = false;
    bool queue_pair_failed = false;
    bool fatal = false;
  };

  // Fails unless the port is active.
  static absl::StatusOr<Device> Open(const link::DeviceSpec& spec, base::HostTable& table);

  // Never blocks. After a change, up(), hosts() and LocationOf() tell the new state.
  Events ReadEvents();

  ibv_context* context() const { return context_.get(); }
  ibv_pd* domain() const { return domain_.get(); }
  const ibv_device_attr& limits() const { return limits_; }
  const std::string& name() const { return name_; }
  uint8_t port() const { return port_; }
  Service service() const { return service_; }
  const std::array<link::Mark, 4>& marks() const { return marks_; }
  uint16_t partition_index() const { return partition_index_; }
  bool up() const { return fault_.ok(); }
  uint16_t mtu() const { return mtu_; }

  // Why it is not up.
  const absl::Status& fault() const { return fault_; }

  // As ListOwnHosts gives them. While the port is down, they are the last that it had.
  std::span<const OwnHost> hosts() const { return hosts_; }

  // Null if it is none of them. The port of `address` is ignored.
  const OwnHost* FindHost(Address address) const;

  // The host that suits `destination`, by the kernel's route if there is a choice. Null if there is
  // none of that family.
  const OwnHost* SourceFor(const base::IpHost& destination) const;

  // What is in front of a frame between hosts of that family.
  RouteHeader route_header(bool ipv6) const { return route_headers_[ipv6 ? 1 : 0]; }

  // The host that an IPv4 frame behind this route header was sent to. Empty if that does not tell.
  Address Ipv4HostOf(const std::byte* header) const {
    return gids_name_ipv4_ ? Address::FromIpv4(Ipv4DestinationOf(header), 0) : sole_ipv4_;
  }

  Location LocationOf(const OwnHost& own, uint32_t queue_pair) const;

 private:
  explicit Device(base::HostTable& table) : table_(&table) {}

  absl::Status OpenContext();
  absl::Status ApplyOptions(const link::DeviceSpec& spec);
  absl::Status QueryPort();
  absl::Status ReadHosts(const ibv_port_attr& state);
  void SetHosts(std::vector<OwnHost> hosts);
  absl::Status ChoosePartition(const std::string& option);

  base::HostTable* table_;
  std::string name_;
  Owned<ibv_context> context_;
  Owned<ibv_pd> domain_;
  ibv_device_attr limits_{};
  uint8_t port_ = 0;
  HostOptions host_options_;
  std::vector<OwnHost> hosts_;
  std::array<RouteHeader, 2> route_headers_{};
  Address sole_ipv4_;
  bool gids_name_ipv4_ = false;
  Service service_;
  std::array<link::Mark, 4> marks_{};
  uint16_t partition_index_ = 0;
  uint16_t lid_ = 0;
  uint16_t mtu_ = 0;
  absl::Status fault_;
  bool dead_ = false;
};

}  // namespace skua::verbs

#endif  // SKUA_VERBS_DEVICE_H_
