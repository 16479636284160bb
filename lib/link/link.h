// The interface that drivers implement: an unreliable carrier of datagrams between addresses.
//
// A Link is one worker's queue on a device. One thread at a time uses it, though not always the
// same one. It may lose, repeat and reorder datagrams, and counts what it drops. It delivers to
// every address that the device can reach, including its own ports and those of other links on the
// same device, in this process or another. Finding the next hop is the driver's business: it keeps
// a ready-made header for each neighbour, and holds a few frames while it asks for one.
//
// Calls on the data path take a burst, never block, never allocate in the steady state and never
// fail: trouble shows as a counted drop, or as a lack of buffers.

#ifndef SKUA_LINK_LINK_H_
#define SKUA_LINK_LINK_H_

#include <skua/address.h>
#include <skua/log.h>
#include <skua/types.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "base/bytes.h"
#include "base/clock_time.h"
#include "base/counters.h"
#include "base/host_cache.h"
#include "link/statistics.h"
#include "link/trouble.h"

namespace skua::link {

// The most datagrams in one call of Send, Receive or Allocate.
inline constexpr size_t kMaxBurst = 128;

// Every link takes datagrams of this size, though a narrow interface or path may not carry them.
inline constexpr size_t kMinDatagramBytes = 1200;

// The headers before a datagram's payload, in an interface's MTU.
constexpr size_t IpAndUdpBytes(bool ipv6) { return (ipv6 ? 40 : 20) + 8; }

// The most source ports over which a link spreads one flow.
inline constexpr size_t kMaxPaths = 128;

// The DSCP that a datagram carries: by default, the one that its link was opened with.
class Mark {
 public:
  static constexpr uint8_t kMostDscp = 63;

  Mark() = default;
  explicit constexpr Mark(uint8_t dscp) : value_(kChosen | dscp) {}

  bool is_default() const { return value_ == 0; }
  uint8_t DscpOr(uint8_t of_link) const { return is_default() ? of_link : value_ & kMostDscp; }
  bool operator==(const Mark&) const = default;

 private:
  static constexpr uint8_t kChosen = 0x40;

  uint8_t value_ = 0;
};

// Fixed for the life of a link.
struct Properties {
  // The largest UDP payload to a host of this family: an IPv6 header is 20 bytes longer.
  size_t MaxDatagramBytes(Address to) const {
    return to.is_ipv6() ? std::max(kMinDatagramBytes, max_datagram_bytes - 20) : max_datagram_bytes;
  }

  // What to promise a sender that does not probe its path. It is less if the link has several
  // interfaces, and the one that `address` is on is not the widest.
  size_t UsualDatagramBytes(Address to) const {
    const size_t usual =
        std::max(kMinDatagramBytes, usual_datagram_bytes - (to.is_ipv6() ? 20 : 0));
    return std::min(usual, MaxDatagramBytes(to));
  }

  // The host that the link had for its own when it opened, with port zero.
  Address address;

  // The largest UDP payload over IPv4, and the capacity of every Buffer.
  size_t max_datagram_bytes = kMinDatagramBytes;

  // The burst at which the link works best, in each direction. At most kMaxBurst.
  size_t burst = 32;

  // The link would only copy a tail. So a sender that reads every byte anyway, for a checksum, does
  // better to copy it into the buffer as it goes.
  bool copies_tails = false;

  // Bulk data that senders may have on the way to this link at once without overrunning it.
  size_t receive_capacity_bytes = size_t{192} * 1024;

  // Queueing delay that is no sign of congestion. A link whose ends are software queues at the
  // receiver's CPU, and needs far more than a NIC.
  base::Duration delay_allowance = std::chrono::microseconds(20);

  // What the packets of each Priority carry, lowest first.
  std::array<Mark, 4> marks{};

  size_t usual_datagram_bytes = SIZE_MAX;  // Over IPv4.

  // The link chooses the shard for a hello that names none, and may differ from wire::ShardFor.
  bool places_hellos = false;

  // The values that Outgoing::entropy may have, from zero up; and how many bytes in a row should
  // have the same one, on a link that sends trains.
  size_t paths = 1;
  size_t path_run_bytes = 0;
};

// Room for one outgoing datagram. The driver keeps its own headers in front of `data`.
struct Buffer {
  std::byte* data;
  void* handle;  // The driver's own.
};

// Lets a driver find its way to a destination without a search. The caller keeps one for each
// destination and never looks inside. The driver checks it at every use, so any value is safe.
struct RouteHint {
  uint32_t value = 0;
};

// One datagram: the first `size` bytes of `buffer`, followed by `tail`.
struct Outgoing {
  Buffer buffer;
  Address destination;
  uint32_t size;
  uint16_t source_port;
  bool ecn_capable;

  // It must not be part of a train, which a virtual link would carry, count and drop as one packet.
  bool own_frame;

  // Often empty. `size + tail.size()` fits the buffer, so a driver can always append the tail to
  // it; it does better if it gathers. The tail is valid only during Send, unless `holds` is set.
  base::Bytes tail;

  // If set, a driver may keep reading a tail that lies in registered memory after Send returns.
  // It then increments `*holds`, and decrements it in a later call on this link once the device
  // has let go: within a bounded time, even if the link is down or idle.
  uint32_t* holds;

  // May be null. Valid only during Send, which may change it.
  RouteHint* route;

  Mark mark;
  // If it is not zero, the datagram leaves from another port than `source_port`, so that switches
  // may hash it onto another path. Each value keeps its port. Nothing need be received there.
  uint8_t entropy;

  // For a port that is bound to a wildcard: the host to send from, with port zero. If it is empty,
  // of the other family or no longer the link's, the route to the destination decides.
  Address source_host;
};

struct Incoming {
  base::Bytes payload;
  Address source;  // An IPv6 host has only been noted in Environment::hosts.
  uint16_t port;
  bool congestion_mark;

  // The host that it was sent to, with port zero. It may be empty if the port has no other host of
  // that family.
  Address host;
};

// How to sleep until a link needs attention.
struct Sleep {
  // Becomes readable on an arrival. The same for the life of the link; -1 if it has no interrupt.
  int descriptor = -1;

  // Call Receive again within this long, whatever the descriptor does. Zero: work is waiting.
  base::Duration at_most = base::Duration::max();
};

// One link's part in a port that several share.
struct Share {
  Shard shard;

  // What the driver keeps for all of them: null until the first has bound. It goes with the last.
  std::shared_ptr<void>& common;
};

// What a worker lends to its links. All of it outlives them.
struct Environment {
  base::Counters& counters;
  const LogHook& log;  // Always callable.
  base::HostCache& hosts;
  StatisticsSource statistics = nullptr;
};

class Link {
 public:
  Link() = default;
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;

  // Every Buffer has been sent or freed by then. Releases all holds and ports.
  virtual ~Link() = default;

  virtual const Properties& properties() const = 0;

  // Claims a port, and returns the address to publish for it, whose host the link holds in the
  // HostTable. A zero port picks a free one. Ports are unique within a link.
  //
  // A wildcard host listens and sends on all the link's addresses, of both families. "[::]"
  // publishes an IPv6 one if there is any, and a zero host the one that the link prefers.
  virtual absl::StatusOr<Address> Bind(Address wanted) = 0;
  virtual void Unbind(uint16_t port) = 0;

  // The same for a port that links of one device in this process share. They call one at a time,
  // and with the same address once the port is known. Each can send from it. An arrival comes to
  // one of them, and best to the one that wire::ShardFor names.
  virtual absl::StatusOr<Address> BindShard(Address /*wanted*/, const Share& /*share*/) {
    return absl::UnimplementedError("this device has no shards: give each worker its own port");
  }

  // Fills a prefix of `frames` and returns its length. Payloads stay valid until the next Receive,
  // across any other call. Also does the driver's housekeeping, such as retrying a backlog.
  virtual size_t Receive(base::Time now, std::span<Incoming> frames) = 0;

  // Fills a prefix of `buffers` and returns its length. Few or none is back-pressure. Use
  // them from the last to the first: a link may have laid them out for that order.
  virtual size_t Allocate(std::span<Buffer> buffers) = 0;
  virtual void Free(std::span<const Buffer> buffers) = 0;

  // Takes every frame and its buffer. What the device cannot take now waits in a bounded backlog.
  virtual void Send(base::Time now, std::span<const Outgoing> frames) = 0;

  // Fills a prefix of `troubles` with those not yet taken, and returns its length. The caller asks
  // only when an answer is overdue, and never has to.
  virtual size_t TakeTroubles(std::span<Trouble> /*troubles*/) { return 0; }

  // The host, with port zero, that a frame from `port` with no `source_host` would leave from.
  // Empty if there is none. It may make system calls.
  virtual Address SourceFor(uint16_t /*port*/, Address destination) {
    const Address own = properties().address;
    return own.is_ipv6() == destination.is_ipv6() ? own : Address();
  }

  // The port that the frame would leave from, which depends on its entropy. It is for a capture.
  virtual uint16_t SourcePortFor(const Outgoing& frame) { return frame.source_port; }

  // Offers memory for sending without a copy. A link that cannot use it succeeds and copies.
  // Ranges may overlap and repeat; each registration is undone by one call with the same range.
  virtual absl::Status RegisterMemory(base::Bytes /*memory*/) { return absl::OkStatus(); }
  virtual void DeregisterMemory(base::Bytes /*memory*/) {}

  // Does the slow part of RegisterMemory ahead of it, so that a worker's lock need not be held for
  // that. Unlike any other call, it may come from any thread at any time. If the result is kept
  // until after DeregisterMemory, the slow part of that is left to its release. It may be null, and
  // must not outlive the link.
  virtual std::shared_ptr<void> PinMemory(base::Bytes /*memory*/) { return nullptr; }

  // False if the link knows that frames cannot leave just now. Receive keeps that up to date.
  virtual bool HasCarrier() { return true; }

  // Arms the interrupt, if any, until the next Receive. An arrival since the last Receive is never
  // missed: it gives a readable descriptor or a zero `at_most`.
  virtual Sleep PrepareSleep(base::Time now) = 0;
};

}  // namespace skua::link

#endif  // SKUA_LINK_LINK_H_
