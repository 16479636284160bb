// A port of DPDK's memif driver whose control socket only this process can reach.
//
// That driver leaks when a port is closed: memory always, and a server's socket too. So a port that
// is no longer needed is stopped, and kept for the next wire on which we have the same role.

#ifndef SKUA_DRIVERS_DPDK_MEMIF_MEMIF_PORT_H_
#define SKUA_DRIVERS_DPDK_MEMIF_MEMIF_PORT_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "dpdk/fork.h"
#include "dpdk/port.h"

namespace skua::dpdk {

class MemifPort {
 public:
  static constexpr uint32_t kMtu = 9000;
  static constexpr size_t kSlotsLog2 = 8;

  struct Recycler {
    void operator()(MemifPort* port) const;
  };
  using Lease = std::unique_ptr<MemifPort, Recycler>;

  // The queue is down. A socket may briefly exist at `scratch_path`. Calls must not overlap each
  // other, or the end of a lease.
  static absl::StatusOr<Lease> Obtain(bool is_server, const std::string& scratch_path);

  // Our end of a new control connection to the driver; invalid on failure. The last must be closed.
  Descriptor Connect();

  bool is_connected() const { return port_->LinkIsUp(); }
  Queue& queue() const { return *port_->queues().front(); }

 private:
  explicit MemifPort(bool is_server) : is_server_(is_server) {}

  absl::Status Create(const std::string& scratch_path);

  bool is_server_;
  Descriptor listener_;  // Where a client's driver connects.
  Descriptor socket_;    // Names that listener, or the one of a server's driver.
  std::unique_ptr<Port> port_;
};

}  // namespace skua::dpdk

#endif  // SKUA_DRIVERS_DPDK_MEMIF_MEMIF_PORT_H_
