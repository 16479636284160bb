// What differs between DPDK's drivers, and cannot be learnt by asking them.

#ifndef SKUA_DRIVERS_DPDK_NIC_PROFILE_H_
#define SKUA_DRIVERS_DPDK_NIC_PROFILE_H_

#include <cstdint>
#include <string_view>

namespace skua::dpdk {

struct Profile {
  enum class Choice : uint8_t { kNever, kIfAsked, kByDefault };

  // How a NIC with flow rules spreads one UDP port over several queues.
  enum class Spreading : uint8_t {
    kNot,
    kByRule,   // With an RSS action.
    kByTable,  // The port has no rule, and so falls to the NIC's own RSS.
  };

  std::string_view driver;  // As ethdev names it.

  // A hypervisor plays the NIC, or stands between it and the wire.
  bool is_virtual = false;

  // The kernel keeps its own driver and interface on the NIC.
  bool shares_with_kernel = false;

  bool has_flow_rules = true;
  Spreading spreading = Spreading::kNot;
  uint16_t spread_queues = UINT16_MAX;  // Its hash of UDP ports is sure to reach so many.
  Choice interrupts = Choice::kByDefault;

  // Needs a driver that gives back every sent buffer on demand.
  Choice zero_copy = Choice::kNever;

  // Frames are reported late until each queue's interrupt has been disabled once.
  bool disarms_after_start = false;

  // Configuring the port does not pass the MTU on to the device.
  bool sets_mtu_apart = false;

  // The driver counts on rte_timer_manage, on the lcore that started the port.
  bool uses_timers = false;

  // The driver takes or frees buffers on threads that hold no queue's lock, with no event to say
  // so: always, or if it is given that argument.
  bool needs_locked_pools = false;
  std::string_view locked_pools_argument;

  // Whether asking for the link's state tells anything.
  bool reports_carrier = true;

  // If a probe logs `fatal_words`, a start would crash, and `fatal_cure` says why.
  std::string_view fatal_words;
  std::string_view fatal_cure;
};

// A cautious one, with no name, for a driver that is not listed.
const Profile& ProfileOf(std::string_view driver);

}  // namespace skua::dpdk

#endif  // SKUA_DRIVERS_DPDK_NIC_PROFILE_H_
