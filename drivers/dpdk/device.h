// What the links of a process share on one port, and all that differs between kinds of port.
//
// The virtual functions are off the path of a healthy frame, and any link's thread may call them.
// Their defaults suit a port with one queue and an address of its own.

#ifndef SKUA_DRIVERS_DPDK_DEVICE_H_
#define SKUA_DRIVERS_DPDK_DEVICE_H_

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "base/clock_time.h"
#include "dpdk/port_demux.h"
#include "dpdk/queue.h"
#include "link/link.h"
#include "net/interface.h"
#include "net/neighbour_table.h"

namespace skua::dpdk {

// The delay allowance of a link whose ends are software, and of a physical NIC.
inline constexpr base::Duration kSoftwareDelay = std::chrono::microseconds(300);
inline constexpr base::Duration kHardwareDelay = link::Properties().delay_allowance;

inline constexpr base::Duration kSleepWithoutInterrupt = std::chrono::milliseconds(1);

// The scope of link-local hosts on a port that the kernel does not have. They need one to be
// written down, and that of "lo" is in every namespace and leads to no other host.
inline constexpr uint32_t kScopeWithoutKernel = 1;

// Fixed once a device is open.
struct Traits {
  // The largest IP packet that a buffer holds.
  uint32_t packet_room() const { return std::max(interface.mtu, net::kLeastPacketRoom); }

  net::Interface interface;  // The kernel's addresses and MTU are those that it had then.
  size_t receive_capacity_bytes = 0;
  base::Duration delay_allowance = kSoftwareDelay;

  // If set, the wire leads to this one host only, and the two ends pose as one machine, 127.0.0.1.
  uint32_t twin_host = 0;

  // Whether ARP, neighbour discovery and ICMP for the addresses are ours to answer.
  bool owns_address = true;

  // If set, the addresses are the kernel's, on the interface with this index. Each port then has
  // kernel sockets too, which carry what the wire cannot.
  int kernel_interface = 0;

  // Whether the port sees the datagrams that the kernel sees, rather than taking them from it.
  bool taps = false;

  // Whether the port copies a chain of mbufs before its transmit call returns.
  bool gathers = false;

  // Whether the port fills in UDP checksums. Otherwise IPv4 has none, and we sum IPv6's.
  bool checksums = false;

  // Whether the port can send from memory that MapMemory has accepted.
  bool zero_copy = false;

  // An emulated NIC may drop a frame if one buffer of it spans pages that are not adjacent.
  bool is_virtual_nic = false;
};

struct Route {
  enum class Kind : uint8_t { kWire, kKernel, kUnresolved, kNoSource, kNone };

  Kind kind = Kind::kNone;
  net::Mac next_hop{};
  base::Duration lifetime = std::chrono::seconds(1);
  std::optional<base::IpHost> ask_for;  // A neighbour that the caller is to send a request for.
};

// The queues that one link uses.
struct Assignment {
  Queue* home = nullptr;  // For sending.

  // Its frames may arrive on any of these, which include `home`.
  std::vector<Queue*> polled;

  // The other queues, on which ARP or a stray frame may wait while no link of theirs is polled.
  std::vector<Queue*> watched;

  // Descriptors that are to wake this link, besides those that the demux watches for all.
  std::vector<int> interrupts;
};

class Device {
 public:
  Device() = default;
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  virtual ~Device() = default;

  const Traits& traits() const { return traits_; }
  PortDemux& demux() { return demux_; }

  // A host on the wire, as users know it.
  base::IpHost Outward(const base::IpHost& host) const {
    return traits_.twin_host != 0 ? base::IpHost::FromIpv4(net::kLocalhost) : host;
  }

  // The interface with its addresses and MTU as of the last Refresh, and how often they changed.
  net::Interface PresentInterface() const;
  uint32_t revision() const { return revision_.load(std::memory_order_acquire); }

  // Takes up what the kernel has changed. For a link's thread, which is in the right namespace.
  virtual void Refresh() {}

  // True once for each time that a Refresh is known to be due.
  bool TakeStaleness() { return stale_.load(std::memory_order_relaxed) && stale_.exchange(false); }

  virtual Assignment Assign(Seat seat) = 0;

  // Keeps a port that the demux has granted from other processes, and leads its frames for `host`
  // to `seat`. Fails with kAlreadyExists if it is taken.
  virtual absl::Status Reserve(const base::IpHost& /*host*/, uint16_t /*port*/, Seat /*seat*/) {
    return absl::OkStatus();
  }
  virtual void Unreserve(const base::IpHost& /*host*/, uint16_t /*port*/) {}

  // Leads a reserved port's frames to another seat.
  virtual void Redirect(const base::IpHost& /*host*/, uint16_t /*port*/, Seat /*seat*/) {}

  // Has a reserved port's frames come to the queues of all `seats`, by a hash of their flow. If the
  // device cannot, they go where they were last led.
  [[nodiscard]] virtual bool Spread(const base::IpHost& /*host*/, uint16_t /*port*/,
                                    std::span<const Seat> /*seats*/) {
    return false;
  }

  // Gives the queues their keepers. `seats` is empty once the port's last shard has gone.
  virtual void NoteShards(uint16_t /*port*/, std::span<const Seat> /*seats*/, bool /*spread*/) {}

  // Whether a link that may take any port does well to take this one.
  virtual bool Suits(uint16_t /*port*/, Seat /*seat*/) { return true; }

  // The host that the kernel would send from, if its routes apply.
  virtual std::optional<base::IpHost> SourceOfRoute(const base::IpHost& /*destination*/,
                                                    base::Time /*now*/) {
    return std::nullopt;
  }

  virtual Route FindRoute(const base::IpHost& source, const base::IpHost& destination,
                          base::Time now);
  void Learn(const net::NeighbourMessage& message, base::Time now);

  // Whether one more "port unreachable" may be sent: 1,000 a second, and 50 at once.
  bool MayRefuse(base::Time now);

  // Changes whenever an unresolved route is worth another try.
  uint32_t lessons() const { return lessons_.load(std::memory_order_relaxed); }

  // True once for each time that the neighbours should be told of us.
  bool TakeAnnouncement() { return announce_.load() && announce_.exchange(false); }

  // Any thread may call these three. What they are given reaches one link, at its next Report.
  void Say(LogLevel level, std::string text);
  void SayOnce(const std::string& warning);
  void CountOverruns(uint64_t frames) { overruns_.fetch_add(frames, std::memory_order_relaxed); }

  // Brings the overruns up to date with the port's own count, which is otherwise read by a timer.
  virtual void CollectMissed() {}

  // Called by every link as it opens, as it unbinds a port, and about each millisecond while it is
  // polled.
  void Report(const link::Environment& environment);

  // With the queue locked: makes an arrival on it wake the links, and returns how long they may
  // sleep regardless. Disarm follows when the queue has no sleeper left.
  virtual base::Duration Arm(Queue& queue) = 0;
  virtual void Disarm(Queue& /*queue*/) {}

  // For zero copy. Each success is undone by one UnmapMemory, when no frame refers to the pages.
  [[nodiscard]] virtual bool MapMemory(base::Bytes /*pages*/) { return false; }
  virtual void UnmapMemory(base::Bytes /*pages*/) {}

  // With no queue locked: makes the port let go of every frame that it holds, sent or not.
  virtual void AbandonTransmits() {}

 protected:
  Traits& mutable_traits() { return traits_; }

  void Revise(const std::vector<net::OwnAddress>& addresses, uint32_t mtu);
  void MarkStale();

  // Stops or resumes all use of the port by a queue, and lets its links know.
  void SetQueueUp(Queue& queue, bool up);
  void SetQueueSuspended(Queue& queue, bool suspended);

 private:
  Traits traits_;
  PortDemux demux_;

  mutable std::mutex present_mutex_;
  std::optional<net::Interface> present_;  // Empty until it differs from the traits'.
  std::atomic<uint32_t> revision_ = 0;
  std::atomic<bool> stale_ = false;

  std::mutex neighbours_mutex_;
  net::NeighbourTable neighbours_;
  std::atomic<base::Time> refusals_paid_until_ = base::Time::min();
  std::atomic<uint32_t> lessons_ = 0;
  std::atomic<bool> announce_ = true;

  std::atomic<uint64_t> overruns_ = 0;
  std::atomic<bool> has_news_ = false;
  std::mutex news_mutex_;
  std::vector<std::pair<LogLevel, std::string>> news_;
  std::set<std::string> said_once_;
};

}  // namespace skua::dpdk

#endif  // SKUA_DRIVERS_DPDK_DEVICE_H_
