// The ports that the kernel would pick from for a socket that names none.

#ifndef SKUA_DRIVERS_DPDK_PORT_RANGE_H_
#define SKUA_DRIVERS_DPDK_PORT_RANGE_H_

#include <bitset>
#include <cstdint>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace skua::dpdk {

class PortRange {
 public:
  // As the calling thread's network namespace has it now. Without /proc, Linux's default.
  static absl::StatusOr<PortRange> OfKernel();

  // From the texts of ip_local_port_range and ip_local_reserved_ports.
  PortRange(std::string_view range, std::string_view reserved);

  uint32_t size() const { return last_ - first_ + 1; }

  // Any index is in the range, since it wraps.
  uint16_t at(uint64_t index) const { return first_ + index % size(); }
  bool is_reserved(uint16_t port) const { return reserved_[port]; }

  absl::Status UsedUp() const;

 private:
  uint32_t first_ = 32768;
  uint32_t last_ = 60999;
  std::bitset<size_t{1} << 16U> reserved_;
};

}  // namespace skua::dpdk

#endif  // SKUA_DRIVERS_DPDK_PORT_RANGE_H_
