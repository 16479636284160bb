// The UDP ports of one end of a trial, and what that end's own link has dropped.

#ifndef SKUA_APPS_PERF_PACKETS_PORTS_H_
#define SKUA_APPS_PERF_PACKETS_PORTS_H_

#include <skua/worker.h>

#include <span>
#include <vector>

#include "absl/status/statusor.h"

namespace skua::perf {

struct PortRange {
  static constexpr size_t kMostPorts = 4096;

  bool operator==(const PortRange&) const = default;

  // One of `parts` that differ by at most a port.
  PortRange Part(size_t index, size_t parts) const;

  // On the host of `address`.
  std::vector<Address> On(Address address) const;

  uint16_t first = 0;  // Zero: any that are free.
  size_t count = 1;
};

// The longest IP packet that its link carries.
uint64_t MtuOf(const DatagramEndpoint& endpoint);

// Binds them all, and puts in the ports that were left open; a wildcard host stays one. Fails if
// the link cannot carry frames of that size.
absl::StatusOr<DatagramEndpoint> OpenPorts(Worker& worker, std::span<Address> addresses,
                                           uint64_t frame_bytes);

// Some links tell of their last drops only when the port closes. Faults that were asked for with
// the device stand for the network, and are not among these.
struct LinkDrops {
  static LinkDrops Of(const Worker& worker);
  LinkDrops Since(const LinkDrops& before) const {
    return {sending - before.sending, receiving - before.receiving};
  }
  void Add(const LinkDrops& other) {
    sending += other.sending;
    receiving += other.receiving;
  }

  uint64_t sending = 0;
  uint64_t receiving = 0;
};

}  // namespace skua::perf

#endif  // SKUA_APPS_PERF_PACKETS_PORTS_H_
