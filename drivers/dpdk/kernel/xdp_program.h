// Our XDP program on one interface. DPDK loads, attaches and detaches it; this clears the way,
// tells it what to take, and closes what DPDK leaves open. Not thread-safe.

#ifndef SKUA_DRIVERS_DPDK_KERNEL_XDP_PROGRAM_H_
#define SKUA_DRIVERS_DPDK_KERNEL_XDP_PROGRAM_H_

#include <array>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "dpdk/fork.h"
#include "dpdk/kernel/kernel_interface.h"
#include "net/headers.h"

namespace skua::dpdk {

class XdpProgram {
 public:
  // Fails if the interface has a live Skua process or someone else's program. Removes a program
  // that a dead one left.
  static absl::StatusOr<std::unique_ptr<XdpProgram>> Prepare(const KernelInterface& interface);

  XdpProgram(const XdpProgram&) = delete;
  XdpProgram& operator=(const XdpProgram&) = delete;

  // After the port is closed.
  ~XdpProgram();

  // Where DPDK can read the program.
  std::string path() const { return object_.Path(); }

  // Finds the loaded program among the descriptors that DPDK has opened, whether or not it went on
  // to succeed.
  void FindLoaded(const std::vector<int>& candidates);

  absl::Status TakeAddresses(const Traits& traits);
  absl::Status TakePort(const base::IpHost& host, uint16_t port, bool take);

 private:
  // Mirrors skua_settings in xdp_filter.bpf.c.
  struct Settings {
    net::Big32 host{0};
    uint32_t owns_address = 0;
    std::array<uint8_t, 65536 / 8> ports{};
  };

  // Mirrors skua_key.
  struct Key {
    base::IpHost::Octets host;
    uint32_t port;
  };

  // A descriptor of a program, a map or their type information.
  struct Part {
    int descriptor = -1;
    std::string identity;
  };

  XdpProgram() = default;

  absl::Status WriteSettings() const;
  absl::Status WriteOther(const Key& key, bool take) const;

  Descriptor claim_;
  Descriptor object_;
  std::vector<Part> parts_;
  int settings_map_ = -1;
  int others_map_ = -1;
  Settings settings_;
};

}  // namespace skua::dpdk

#endif  // SKUA_DRIVERS_DPDK_KERNEL_XDP_PROGRAM_H_
