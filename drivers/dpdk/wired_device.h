// A device on a real Ethernet: its carrier comes and goes, its rings can overflow, and the kernel
// may change its addresses, routes and MTU.
//
// Asking about these can take many milliseconds, so each kind does it on a thread that runs no
// worker, and reports here.

#ifndef SKUA_DRIVERS_DPDK_WIRED_DEVICE_H_
#define SKUA_DRIVERS_DPDK_WIRED_DEVICE_H_

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "dpdk/device.h"
#include "dpdk/kernel/kernel_interface.h"
#include "dpdk/port.h"

namespace skua::dpdk {

class WiredDevice : public Device {
 public:
  // Gives each link a queue of its own to send on, while they last, and has it poll all.
  Assignment Assign(Seat seat) override;

  // A shard keeps its home, and a share of the queues that are no shard's home. There are keepers
  // only while every shared port is spread, and no two shards have one home.
  void NoteShards(uint16_t udp_port, std::span<const Seat> seats, bool spread) final;

  void Refresh() override;
  std::optional<base::IpHost> SourceOfRoute(const base::IpHost& destination, base::Time now) final;
  Route FindRoute(const base::IpHost& source, const base::IpHost& destination,
                  base::Time now) final;

 protected:
  // Null unless the kernel goes on using the interface.
  KernelInterface* kernel() const { return kernel_.get(); }
  void set_kernel(std::unique_ptr<KernelInterface> kernel) { kernel_ = std::move(kernel); }

  Port& port() const { return *port_; }
  void set_port(std::unique_ptr<Port> port) { port_ = std::move(port); }

  Queue& HomeOf(Seat seat) const;

  // For when the device may no longer spread what it did.
  void StopKeeping();

  // These two are for one thread. The first also looks for the kernel's changes, and returns the
  // time until the next look.
  base::Duration ReportCarrier(bool carrier);
  void ReportMissed(uint64_t so_far);

 private:
  struct Shards {
    std::vector<Seat> seats;
    bool spread = false;
  };

  void AppointKeepers();

  std::unique_ptr<KernelInterface> kernel_;
  std::unique_ptr<Port> port_;
  bool carrier_ = true;
  uint64_t missed_ = 0;

  std::mutex shards_mutex_;
  std::map<uint16_t, Shards> shards_;
};

}  // namespace skua::dpdk

#endif  // SKUA_DRIVERS_DPDK_WIRED_DEVICE_H_
