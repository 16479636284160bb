// How each of DPDK's drivers behaves, as read from its source in 22.11: limits, refusals and traps.
// This is written apart from Skua's own profiles, which it is there to check.

#ifndef SKUA_TEST_DRIVERS_DPDK_MODEL_HABITS_H_
#define SKUA_TEST_DRIVERS_DPDK_MODEL_HABITS_H_

#include <rte_ethdev.h>

#include <array>
#include <cstdint>
#include <string_view>

namespace skua::test {

struct Habits {
  enum class Cleanup : uint8_t { kAbsent, kWorks, kHarms, kByEmptyBurst };

  std::string_view name;  // A model's device is called NAME_NUMBER.
  const char* driver;
  uint16_t most_queues = 64;
  uint16_t most_mtu = 9000;
  size_t most_rules = 0;
  uint16_t table_size = 128;  // Of RSS. Zero: it has none.
  uint8_t key_bytes = 40;
  Cleanup cleanup = Cleanup::kAbsent;
  bool has_interrupts = true;
  bool has_reset = true;
  bool has_mtu_call = true;
  bool has_group_list = true;  // Otherwise it can only let all multicast in.

  bool ignores_configured_mtu = false;
  bool batches_until_disarmed = false;  // With interrupts, it shows frames four at a time.
  bool has_watchdog = false;
  bool survives_one_probe = false;
  bool refuses_rule_for_queue_0 = false;
  bool receives_in_link_call = false;  // From the pool of queue 0.
  bool refuses_table_before_key = false;
  bool has_rss_rules = false;
  bool restarts_for_table = false;
};

inline constexpr auto kHabits = [] {
  using enum Habits::Cleanup;
  return std::array{
      Habits{.name = "mlx5",
             .driver = "mlx5_pci",
             .most_rules = 1000,
             .table_size = 512,
             .has_reset = false,
             .has_rss_rules = true,
             .restarts_for_table = true},
      Habits{.name = "ice",
             .driver = "net_ice",
             .most_rules = 1000,
             .table_size = 512,
             .key_bytes = 52,
             .cleanup = kWorks},
      Habits{.name = "iavf",
             .driver = "net_iavf",
             .most_rules = 1000,
             .table_size = 64,
             .key_bytes = 52,
             .cleanup = kHarms,
             .batches_until_disarmed = true},
      Habits{.name = "i40e",
             .driver = "net_i40e",
             .table_size = 512,
             .key_bytes = 52,
             .cleanup = kWorks},
      Habits{.name = "ixgbe", .driver = "net_ixgbe", .most_rules = 128, .cleanup = kWorks},
      Habits{.name = "igb",
             .driver = "net_e1000_igb",
             .most_queues = 4,
             .most_rules = 8,
             .cleanup = kHarms},
      Habits{.name = "bnxt",
             .driver = "net_bnxt",
             .most_rules = 1000,
             .has_reset = false,
             .refuses_rule_for_queue_0 = true},
      Habits{.name = "ena",
             .driver = "net_ena",
             .most_queues = 8,
             .cleanup = kWorks,
             .ignores_configured_mtu = true,
             .has_watchdog = true},
      Habits{.name = "gve",
             .driver = "net_gve",
             .most_mtu = 1460,
             .table_size = 0,
             .has_interrupts = false,
             .has_reset = false,
             .ignores_configured_mtu = true,
             .survives_one_probe = true},
      // As in DPDK 24.11, where it has RSS.
      Habits{.name = "gve24",
             .driver = "net_gve",
             .most_mtu = 1460,
             .has_interrupts = false,
             .has_reset = false,
             .ignores_configured_mtu = true,
             .survives_one_probe = true,
             .refuses_table_before_key = true},
      Habits{.name = "netvsc",
             .driver = "net_netvsc",
             .cleanup = kHarms,
             .has_interrupts = false,
             .has_reset = false,
             .has_mtu_call = false,
             .ignores_configured_mtu = true,
             .receives_in_link_call = true},
      Habits{.name = "virtio",
             .driver = "net_virtio",
             .most_queues = 4,
             .table_size = 0,
             .has_reset = false},
      Habits{.name = "vmxnet3", .driver = "net_vmxnet3", .key_bytes = 0, .cleanup = kByEmptyBurst},
      Habits{
          .name = "stranger", .driver = "net_stranger", .cleanup = kHarms, .has_group_list = false},
  };
}();

}  // namespace skua::test

#endif  // SKUA_TEST_DRIVERS_DPDK_MODEL_HABITS_H_
