// Each entry was read from the driver's source in DPDK 22.11, in the function that it names.

#include "dpdk/nic/profile.h"

#include <algorithm>
#include <array>

namespace skua::dpdk {
namespace {

using enum Profile::Choice;
using enum Profile::Spreading;

constexpr std::array kProfiles = {
    // mlx5_traffic_enable takes the port's MAC address and broadcasts from the kernel, unless the
    // port is isolated. Sent buffers come back only 32 at a time, so there is no zero copy.
    // mlx5_dev_rss_reta_update restarts the port, so its table is left alone.
    Profile{.driver = "mlx5_pci", .shares_with_kernel = true, .spreading = kByRule},
    Profile{.driver = "mlx5_auxiliary", .shares_with_kernel = true, .spreading = kByRule},
    // mlx4_flow_sync does the same.
    Profile{.driver = "net_mlx4", .shares_with_kernel = true},

    // Zero copy needs a report for every frame and chained buffers. Each turns vector transmit off
    // (ice_tx_vec_queue_default), and ice_tx_done_cleanup_full walks the whole ring at every call.
    Profile{.driver = "net_ice", .spreading = kByTable, .zero_copy = kIfAsked},
    // The same goes for i40e_tx_done_cleanup_full. i40e_dev_rx_queue_intr_disable leaves a queue
    // with no timer for writing descriptors back, which may hold the last frames of a burst.
    Profile{
        .driver = "net_i40e", .spreading = kByTable, .interrupts = kIfAsked, .zero_copy = kIfAsked},
    // The same as ice, in ixgbe_set_tx_function and ixgbe_tx_done_cleanup_full. An 82599's RSS
    // reaches 16 queues, and ixgbe_dev_rss_reta_update takes higher numbers unchecked.
    Profile{
        .driver = "net_ixgbe", .spreading = kByTable, .spread_queues = 16, .zero_copy = kIfAsked},
    Profile{.driver = "net_ixgbe_vf", .has_flow_rules = false, .zero_copy = kIfAsked},
    // With receive interrupts, iavf_config_rx_queues_irqs sets no write-back timer; only
    // iavf_dev_rx_queue_intr_disable does. iavf_tx_done_cleanup_full can keep the last frame.
    // From DPDK 23.11, auto_reset has iavf_handle_hw_reset restart the port on a thread of its own.
    Profile{.driver = "net_iavf",
            .spreading = kByTable,
            .disarms_after_start = true,
            .locked_pools_argument = "arg.auto_reset"},
    // igb_tx_done_cleanup rewrites last_id, by which transmit finds free descriptors, and transmit
    // then stops after one lap of the ring. So there is no zero copy. It has eight filters at
    // most, so RSS serves more ports.
    Profile{.driver = "net_e1000_igb", .has_flow_rules = false},
    Profile{.driver = "net_e1000_igb_vf", .has_flow_rules = false},

    // It has no tx_done_cleanup. bnxt_dev_recover restarts the port on DPDK's own thread, which
    // every driver is allowed between two events.
    Profile{.driver = "net_bnxt"},

    // Only ena_mtu_set tells the device its MTU. ena_start sets the watchdog, without which a
    // failed device is never reset. ena_tx_cleanup returns every completed frame.
    Profile{.driver = "net_ena",
            .is_virtual = true,
            .has_flow_rules = false,
            .zero_copy = kByDefault,
            .sets_mtu_apart = true,
            .uses_timers = true},
    // It has no interrupts, and gve_dev_close leaves the device unfit for a second probe, so the
    // first try must work. Only gve_dev_mtu_set passes the MTU on. gve_link_update spins on the
    // admin queue for 20 ms at a time, and always says "up". gve_dev_init accepts the DQO format,
    // on which gve_adminq_create_tx_queue follows a null pointer.
    Profile{.driver = "net_gve",
            .is_virtual = true,
            .has_flow_rules = false,
            .interrupts = kNever,
            .sets_mtu_apart = true,
            .reports_carrier = false,
            .fatal_words = "DQO_RDA is not implemented",
            .fatal_cure = "this gVNIC has the DQO queue format, which needs DPDK 23.07 or later; "
                          "build Skua with that, or use xdp or udp on the interface"},
    // hn_dev_tx_done_cleanup does not reach the VF that carries the frames. hn_attach fixes the MTU
    // at 1500, and only later versions have a call to change it. It has no receive interrupts.
    // hn_rndis_exec1, as for the link's state, receives queue 0's frames on the caller's thread,
    // and hn_vf_add fills the rings of a VF that is plugged in on DPDK's. hn_rss_hash_init
    // ignores the flags for UDP, so only a VF hashes it, and a VF comes and goes.
    Profile{.driver = "net_netvsc",
            .is_virtual = true,
            .has_flow_rules = false,
            .spread_queues = 0,
            .interrupts = kNever,
            .sets_mtu_apart = true,
            .needs_locked_pools = true},
    // fs_hotplug_alarm starts a port that is plugged in on DPDK's thread.
    Profile{.driver = "net_failsafe", .needs_locked_pools = true},
    // It has no tx_done_cleanup.
    Profile{.driver = "net_virtio", .is_virtual = true, .has_flow_rules = false},
    // vmxnet3_xmit_pkts frees what has been sent, even if it is given an empty burst.
    Profile{.driver = "net_vmxnet3",
            .is_virtual = true,
            .has_flow_rules = false,
            .zero_copy = kByDefault},
};

}  // namespace

const Profile& ProfileOf(std::string_view driver) {
  static constexpr Profile kUnlisted;
  const auto* const found = std::ranges::find(kProfiles, driver, &Profile::driver);
  return found == kProfiles.end() ? kUnlisted : *found;
}

}  // namespace skua::dpdk
