// One link of a simulated network. Made by Network::OpenLink.

#ifndef SKUA_SIM_SIM_LINK_H_
#define SKUA_SIM_SIM_LINK_H_

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <list>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "base/intrusive_list.h"
#include "link/link.h"
#include "sim/packet_store.h"

namespace skua::sim {

class Network;
class SimLink;

struct LinkOptions {
  // In host byte order. Zero takes the next unused host from 10.0.0.1 on.
  uint32_t host = 0;

  // Further hosts of the same machine, of either family, with port zero. The first of a family is
  // the one that the route would send from.
  std::vector<Address> other_hosts;

  // See link::Properties. A larger datagram that arrives is dropped.
  size_t max_datagram_bytes = 1472;
  size_t burst = 32;
  size_t receive_capacity_bytes = link::Properties().receive_capacity_bytes;
  base::Duration delay_allowance = link::Properties().delay_allowance;

  // The most buffers that may be allocated at once, and the most arrivals that may wait.
  size_t max_buffers = 1024;
  size_t receive_queue_frames = 1U << 20U;

  // Of the host's cable, in each direction. Zero is infinitely fast.
  uint64_t bits_per_second = 0;
  // Allocate gives nothing while this much waits to leave the host.
  size_t egress_queue_bytes = size_t{64} * 1024;

  // If not zero, tails in registered memory are held this long, as by a zero-copy NIC.
  base::Duration hold_time{};

  // See link::Properties. The link keeps a port for each path but the first, which nobody can bind.
  size_t paths = 1;
  size_t path_run_bytes = 0;

  // Where the host hangs on a fat tree. By default it takes the first free place.
  std::optional<size_t> place;

  // For the harness, to find the owner of a ready link.
  size_t tag = 0;

  std::array<link::Mark, 4> marks = {link::Mark(8), {}, link::Mark(34), link::Mark(46)};
};

class SimLink final : public link::Link, public base::ListNode<SimLink> {
 public:
  ~SimLink() override;

  const link::Properties& properties() const override { return properties_; }
  absl::StatusOr<Address> Bind(Address wanted) override;
  void Unbind(uint16_t port) override;
  size_t Receive(base::Time now, std::span<link::Incoming> frames) override;
  size_t Allocate(std::span<link::Buffer> buffers) override;
  void Free(std::span<const link::Buffer> buffers) override;
  void Send(base::Time now, std::span<const link::Outgoing> frames) override;
  absl::Status RegisterMemory(base::Bytes memory) override;
  void DeregisterMemory(base::Bytes memory) override;
  size_t TakeTroubles(std::span<link::Trouble> troubles) override;
  link::Sleep PrepareSleep(base::Time now) override;

  // Counting calls of Allocate from now, the `nth` (from 1) and the `count - 1` after it give
  // nothing.
  void FailAllocations(uint64_t nth, uint64_t count = 1);

  // Calls of Allocate so far.
  uint64_t allocations() const { return allocations_; }
  size_t buffers_in_use() const { return buffers_in_use_; }
  size_t tails_held() const { return holds_.size(); }
  size_t tag() const { return options_.tag; }

 private:
  friend class Network;

  struct Hold {
    base::Time until;
    base::Bytes tail;
    std::vector<std::byte> original;
    uint32_t* count;
  };

  SimLink(Network& network, uint32_t number, const link::Environment& environment,
          const LinkOptions& options);

  Address AddressOf(uint16_t port) const { return Address::FromIpv4(options_.host, port); }
  bool Owns(Address host) const;
  Address SourceFor(const link::Outgoing& frame) const;
  void Report(const link::Trouble& trouble);
  bool Accept(Packet& packet);
  size_t EgressRoom();
  void WakeAt(base::Time time);
  void HoldTail(const link::Outgoing& frame);
  void ReleaseHolds(base::Time now);
  void ReleaseChain(Packet* packet);

  Network& network_;
  const uint32_t number_;
  base::Counters& counters_;
  base::HostCache& hosts_;
  const LinkOptions options_;
  const link::Properties properties_;

  std::map<uint16_t, Address> ports_;  // With the host that each is bound to, or none.
  std::vector<link::Trouble> troubles_;
  uint16_t next_port_ = 32768;
  std::vector<uint16_t> spray_ports_;  // By entropy, from one.

  Packet* first_arrival_ = nullptr;
  Packet* last_arrival_ = nullptr;
  size_t arrivals_ = 0;
  Packet* lent_ = nullptr;  // What the last Receive returned.

  size_t buffers_in_use_ = 0;
  uint64_t allocations_ = 0;
  uint64_t first_failure_ = 0;
  uint64_t failures_ = 0;
  base::Time wake_;

  std::vector<base::Bytes> registered_;
  std::list<Hold> holds_;
};

}  // namespace skua::sim

#endif  // SKUA_SIM_SIM_LINK_H_
