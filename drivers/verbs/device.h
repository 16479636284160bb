// One port of an RDMA device: which it is, its addresses, and whether it is up.
//
// On RoCE the GID is the first of version 2 that holds an IPv4 address, and that address is the
// link's host. On InfiniBand the GID is the first, and the host is that of the port's IPoIB
// interface. The options port=, gid= and ip= override each. Every link opens the device for itself,
// so it has the device's events to itself.

#ifndef SKUA_VERBS_DEVICE_H_
#define SKUA_VERBS_DEVICE_H_

#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "link/device_spec.h"
#include "link/link.h"
#include "verbs/handles.h"
#include "verbs/location.h"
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
  static absl::StatusOr<Device> Open(const link::DeviceSpec& spec);

  // Never blocks. After a change, up(), location() and gid_index() tell the new state.
  Events ReadEvents();

  ibv_context* context() const { return context_.get(); }
  ibv_pd* domain() const { return domain_.get(); }
  const ibv_device_attr& limits() const { return limits_; }
  const std::string& name() const { return name_; }
  uint8_t port() const { return port_; }
  uint8_t gid_index() const { return static_cast<uint8_t>(gid_.gid_index); }
  Service service() const { return service_; }
  const std::array<link::Mark, 4>& marks() const { return marks_; }
  uint16_t partition_index() const { return partition_index_; }
  uint32_t host() const { return host_; }
  bool up() const { return up_; }
  RouteHeader route_header() const { return RouteHeaderOf(gid_); }

  // Without a queue pair's number.
  const Location& location() const { return location_; }

 private:
  Device() = default;

  absl::Status OpenContext();
  absl::Status ApplyOptions(const link::DeviceSpec& spec);
  absl::Status QueryPort();
  absl::Status ChooseGid(const ibv_port_attr& port);
  absl::Status ChooseHost();
  absl::Status ChoosePartition(const std::string& option);

  std::string name_;
  Owned<ibv_context> context_;
  Owned<ibv_pd> domain_;
  ibv_device_attr limits_{};
  uint8_t port_ = 0;
  std::optional<uint32_t> wanted_gid_;
  ibv_gid_entry gid_{};
  uint32_t host_ = 0;
  Service service_;
  std::array<link::Mark, 4> marks_{};
  uint16_t partition_index_ = 0;
  Location location_;
  bool up_ = false;
  bool dead_ = false;
};

}  // namespace skua::verbs

#endif  // SKUA_VERBS_DEVICE_H_
