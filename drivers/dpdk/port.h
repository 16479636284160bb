// An ethdev port of our own, from probe to removal, and its queues.

#ifndef SKUA_DRIVERS_DPDK_PORT_H_
#define SKUA_DRIVERS_DPDK_PORT_H_

#include <rte_ethdev.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "dpdk/mbuf_pool.h"
#include "dpdk/queue.h"
#include "net/headers.h"

namespace skua::dpdk {

using Queues = std::vector<std::unique_ptr<Queue>>;

// A virtual port that has none gets one made from `host`.
net::Mac MacOfPort(uint16_t id, const base::IpHost& host);

// False for a port that the kernel, a hypervisor or DPDK itself plays.
bool IsHardware(const rte_eth_dev_info& info);

// Whether the driver is known to take no harm from rte_eth_tx_done_cleanup.
bool CleansUp(const rte_eth_dev_info& info);

// The length of a receive ring, or a cautious guess if the driver does not tell.
size_t ReceiveRingFrames(uint16_t id, uint16_t queue);

class Port {
 public:
  struct Options {
    rte_eth_conf conf{};
    uint16_t queues = 1;
    uint16_t descriptors = 1024;  // For each ring, within the port's limits. Zero: it has none.

    // NICs otherwise report only every so many, and hold the last few until more follow.
    bool reports_every_transmit = false;

    // These two are done before and after the port is configured.
    bool isolates = false;
    bool sets_mtu = false;

    std::vector<net::Mac> groups;  // To let in, at each start.

    // `buffers` is what each queue gets beyond those that its descriptors tie up.
    MbufPool::Options pool;
  };

  // Makes a virtual device, such as "net_memif", under a fresh name.
  static absl::StatusOr<std::unique_ptr<Port>> CreateVirtual(const std::string& driver,
                                                             const std::string& arguments);

  // Takes charge of a probed port, and hides it from the host's walks over its own.
  static absl::StatusOr<std::unique_ptr<Port>> Claim(uint16_t id);

  Port(const Port&) = delete;
  Port& operator=(const Port&) = delete;
  ~Port();

  // The message of Configure's failure, if the port would take an MTU of 1500 and no more.
  static constexpr char kFixedMtu[] = "this version of its driver cannot raise the MTU";

  // Once, before Start.
  absl::Status Configure(const Options& options);

  // Stops the port, resets the device, and configures it as before, with the same queues.
  absl::Status Reset();

  absl::Status Start();
  void Stop();

  // In Mbit/s, and zero if it is not known. Nothing while the link is down.
  std::optional<uint32_t> LinkSpeed() const;
  bool LinkIsUp() const { return LinkSpeed().has_value(); }

  // False if the driver has refused both ways of letting the groups in.
  bool hears_groups() const { return hears_groups_; }

  uint16_t id() const { return id_; }
  const rte_eth_dev_info& info() const { return info_; }
  const Queues& queues() const { return queues_; }

 private:
  explicit Port(uint16_t id) : id_(id) {}

  absl::Status SetUp();
  bool JoinGroups() const;

  uint16_t id_;
  Options options_;
  bool started_ = false;
  bool hears_groups_ = true;
  rte_eth_dev_info info_{};
  Queues queues_;
};

}  // namespace skua::dpdk

#endif  // SKUA_DRIVERS_DPDK_PORT_H_
