// ethdev: queues of a port that the host owns, polled by us or fed by the host.

#ifndef SKUA_DRIVERS_DPDK_HOST_HOST_DEVICE_H_
#define SKUA_DRIVERS_DPDK_HOST_HOST_DEVICE_H_

#include <rte_mbuf.h>
#include <rte_ring.h>
#include <skua/dpdk.h>

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>

#include "absl/status/status.h"
#include "dpdk/device.h"
#include "dpdk/queue.h"
#include "link/device_spec.h"
#include "net/frame.h"
#include "net/udp_frame.h"

namespace skua::dpdk {

class HostDevice final : public Device {
 public:
  explicit HostDevice(const skua_dpdk_port_options& options) : options_(options) {}
  ~HostDevice() override;

  absl::Status Open(const link::DeviceSpec& spec);

  // Called first thing in the destructor.
  void set_on_close(std::function<void()> on_close) { on_close_ = std::move(on_close); }

  // As skua_dpdk_feed.
  size_t Feed(std::span<rte_mbuf*> packets);

  Assignment Assign(Seat /*seat*/) override { return {queue_.get(), {queue_.get()}}; }
  base::Duration Arm(Queue& queue) override;
  void Disarm(Queue& /*queue*/) override { armed_ = false; }

 private:
  enum class Addressee : uint8_t { kHost, kSkua, kBoth };

  absl::Status CheckPort(const rte_eth_dev_info& info) const;
  Addressee Classify(const rte_mbuf& packet);
  Addressee ClassifyPort(uint16_t port);
  Addressee ClassifyControl(const net::Packet& packet);

  skua_dpdk_port_options options_;
  std::function<void()> on_close_;
  std::optional<net::DatagramPredictor> predictor_;  // With an IPv4 address.
  rte_ring* fed_ = nullptr;
  std::unique_ptr<Queue> queue_;
  std::atomic<bool> armed_ = false;
};

}  // namespace skua::dpdk

#endif  // SKUA_DRIVERS_DPDK_HOST_HOST_DEVICE_H_
