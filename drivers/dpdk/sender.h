// The sending half of a link: puts each datagram's headers on, and sends it the way that it needs.
//
// Datagrams for a neighbour that has yet to answer wait here, up to a limit in number and in time.
// Every call takes the lock of the home queue.

#ifndef SKUA_DRIVERS_DPDK_SENDER_H_
#define SKUA_DRIVERS_DPDK_SENDER_H_

#include <rte_mbuf.h>

#include <array>
#include <chrono>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "base/clock_time.h"
#include "base/counters.h"
#include "dpdk/bindings.h"
#include "dpdk/control_plane.h"
#include "dpdk/device.h"
#include "dpdk/kernel_ports.h"
#include "dpdk/queue.h"
#include "dpdk/router.h"
#include "dpdk/spray_ports.h"
#include "dpdk/zero_copy.h"
#include "link/link.h"

namespace skua::dpdk {

class Sender {
 public:
  Sender(Device& device, Seat seat, Queue& home, const Bindings& bindings, ControlPlane& control,
         KernelPorts* kernel, link::TroubleQueue& troubles, const link::Environment& environment);
  Sender(const Sender&) = delete;
  Sender& operator=(const Sender&) = delete;
  ~Sender();

  size_t Allocate(std::span<link::Buffer> buffers);
  void Free(std::span<const link::Buffer> buffers);
  void Send(base::Time now, std::span<const link::Outgoing> frames);

  // Whether any datagram waits for a neighbour.
  bool is_waiting() const { return !waiting_.empty(); }

  bool has_work() const { return is_waiting() || has_loans(); }
  void FinishWork(base::Time now);

  // How long that work can be left alone.
  base::Duration Patience(base::Time now) const;

  // For when the bindings have a new epoch.
  void Reassess() { router_.Forget(); }

  const Router& router() const { return router_; }
  uint16_t SourcePortFor(const link::Outgoing& frame) { return spray_ports_.For(frame); }

  // Null unless the port can send without a copy.
  ZeroCopy* zero_copy() const { return zero_copy_.get(); }

 private:
  using Way = Router::Way;

  struct Waiting {
    link::Outgoing frame;
    base::IpHost destination;  // The cache may forget a stranger meanwhile.
    base::Time since;
  };

  bool has_loans() const { return zero_copy_ != nullptr && zero_copy_->has_loans(); }
  void RetryWaiting(base::Time now);

  size_t AllocateSlowly(std::span<link::Buffer> buffers);
  void SendLoneIpv6(base::Time now, const link::Outgoing& frame, const Way& way);
  void SendBurst(base::Time now, std::span<const link::Outgoing> frames);

  bool IsLocal(const Way& way, const link::Outgoing& frame) const;
  rte_mbuf* Encapsulate(const Way& way, const link::Outgoing& frame, uint16_t source_port,
                        uint32_t bytes) const;
  rte_mbuf* EncapsulateIpv6(const Way& way, const link::Outgoing& frame, uint16_t source_port,
                            base::Bytes tail) const;

  // These need the lock held.
  void SendLocked(base::Time now, std::span<const link::Outgoing> frames);
  rte_mbuf* SendUnusual(const link::Outgoing& frame, base::Time now, size_t position);
  void SendOffWire(const Way& way, const link::Outgoing& frame, base::Time now);
  void SendLocally(const Way& way, const link::Outgoing& frame);
  void Drop(const link::Outgoing& frame, base::Count count, link::Trouble::Kind kind,
            uint16_t max_datagram_bytes = 0);
  void NoteLinkDown(std::span<const link::Outgoing> frames, base::Time now);
  rte_mbuf* SegmentForTail(const link::Outgoing& frame, size_t position);
  size_t AskForChecksums(std::span<rte_mbuf*> burst);
  void TransmitLone(base::Time now, rte_mbuf* mbuf);
  void TransmitBurst(size_t count);
  void Postpone(std::span<rte_mbuf*> rest);
  void Wait(const link::Outgoing& frame, base::Time now);

  Device& device_;
  const PortDemux& demux_;
  HandoffRing& handoff_;
  Queue& home_;
  const Bindings& bindings_;
  KernelPorts* kernel_;  // Null unless the address is the kernel's.
  link::TroubleQueue& troubles_;
  base::Counters& counters_;
  base::HostCache& hosts_;
  const Seat seat_;
  const os::BiasedLock::User user_;
  const uint32_t header_bytes_;  // Over IPv4. IPv6's longer header reaches into the headroom.
  const bool checksums_;
  const std::unique_ptr<ZeroCopy> zero_copy_;

  Router router_;

  std::vector<Waiting> waiting_;
  uint32_t lessons_seen_ = 0;
  base::Time retry_at_;

  // The burst that the port is being given, and what stands for its tails if the port gathers.
  base::Time sent_at_;
  std::array<rte_mbuf*, link::kMaxBurst> burst_{};
  std::array<rte_mbuf_ext_shared_info, link::kMaxBurst> tails_{};

  SprayPorts spray_ports_;
};

}  // namespace skua::dpdk

#endif  // SKUA_DRIVERS_DPDK_SENDER_H_
