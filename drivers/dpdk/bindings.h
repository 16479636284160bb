// One link's ports, the hosts that each is bound to, and the link's copy of the device's present
// addresses and MTU. Only the link's own thread uses it.
//
// A wildcard port is reserved on each address of the device in turn, as those come and go. So the
// same port can serve on another interface, and the kernel keeps what is sent to its other hosts.

#ifndef SKUA_DRIVERS_DPDK_BINDINGS_H_
#define SKUA_DRIVERS_DPDK_BINDINGS_H_

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "dpdk/device.h"
#include "dpdk/kernel_ports.h"
#include "dpdk/shared_port.h"
#include "link/link.h"
#include "net/interface.h"

namespace skua::dpdk {

class Bindings {
 public:
  // Stands for what a port is bound to, so that the data path compares one byte. Each value above
  // kWildcard is one host.
  using Tag = uint8_t;
  static constexpr Tag kUnbound = 0;
  static constexpr Tag kWildcard = 1;
  static constexpr size_t kMostTags = 256;

  Bindings(Device& device, Seat seat, KernelPorts* kernel, const link::Environment& environment);
  Bindings(const Bindings&) = delete;
  Bindings& operator=(const Bindings&) = delete;
  ~Bindings();

  absl::StatusOr<Address> Bind(Address wanted, const link::Share* share);

  // False if it was not bound.
  bool Unbind(uint16_t port);

  bool has_ports() const { return !reserved_.empty(); }
  bool has_shards() const { return !shared_.empty(); }

  // Takes up any change of the device's addresses or MTU.
  void Follow();
  bool is_behind() const { return device_.revision() != revision_; }

  // Changes whenever the interface, has_shards() or the meaning of a tag does.
  uint32_t epoch() const { return epoch_; }

  const net::Interface& interface() const { return interface_; }

  // The address to publish for a wildcard. Empty if the device has none.
  Address Preferred(bool ipv6) const;

  Tag tag(uint16_t port) const { return tags_[port]; }
  size_t tags_in_use() const { return bound_.size(); }

  // Null for a wildcard.
  const base::IpHost* HostOf(Tag tag) const {
    return tag > kWildcard ? &bound_[tag].host : nullptr;
  }

  // `host` is the device's, or loopback, by which this process reaches any port.
  bool Accepts(Tag tag, const base::IpHost& host) const {
    return tag == kWildcard ||
           (tag != kUnbound && (bound_[tag].host == host || host.is_loopback()));
  }

  // Nothing unless it is one of the device's present hosts.
  std::optional<base::IpHost> FindOwn(Address address) const;

 private:
  struct BoundHost {
    base::IpHost host;
    size_t ports = 0;
  };

  void CopyInterface();
  absl::StatusOr<Tag> TagFor(Address wanted);
  absl::StatusOr<uint16_t> BindFreePort(Tag tag, const link::Share* share);
  [[nodiscard]] bool Claim(uint16_t port, const link::Share* share);
  absl::Status BindPort(uint16_t port, Tag tag, const link::Share* share);
  absl::Status Reserve(const base::IpHost& host, uint16_t port);
  void Unreserve(const base::IpHost& host, uint16_t port);
  void MoveWildcard(uint16_t port, std::vector<base::IpHost>& reserved);

  std::array<Tag, size_t{1} << 16U> tags_{};
  Device& device_;
  const Seat seat_;
  KernelPorts* kernel_;  // Null unless the addresses are the kernel's.
  base::HostCache& hosts_;
  const LogHook& log_;

  uint32_t revision_ = 0;  // The device's, as of the copy.
  uint32_t epoch_ = 0;
  net::Interface interface_;
  std::vector<base::IpHost> own_;  // As users know them, the preferred one first.
  std::vector<BoundHost> bound_;   // By tag.
  std::map<uint16_t, std::vector<base::IpHost>> reserved_;  // Has every bound port.
  std::map<uint16_t, std::shared_ptr<SharedPort>> shared_;
};

}  // namespace skua::dpdk

#endif  // SKUA_DRIVERS_DPDK_BINDINGS_H_
