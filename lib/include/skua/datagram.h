// Plain UDP on a worker's link, in bursts, built and received in the link's own buffers.
//
// Skua adds nothing to a payload, so the peer may be any UDP socket. Each datagram is one frame. It
// may be lost, repeated, reordered or damaged, and no completion follows it. The rules of
// <skua/worker.h> on threads, on the order of destruction and on forking hold here too.

#ifndef SKUA_DATAGRAM_H_
#define SKUA_DATAGRAM_H_

#include <skua/address.h>
#include <skua/types.h>

#include <cstddef>
#include <functional>
#include <memory>
#include <span>

#include "absl/status/statusor.h"

#pragma GCC visibility push(default)

namespace skua {

// One that has arrived. Its payload is the receive buffer itself.
struct Datagram {
  std::span<const std::byte> payload;
  Address peer;
  Address local;  // Which of the endpoint's addresses it was sent to.
};

// Runs inside Poll, and its datagrams die when it returns. It may send and start operations. It
// must not poll, close anything or replace itself. If it throws, so does Poll, when it has
// finished.
using DatagramHandler = std::function<void(std::span<const Datagram>)>;

// One that is being built. Write the payload at `data`, and set `length` and `peer`.
struct DatagramBuffer {
  std::byte* data = nullptr;  // Has room for max_payload_bytes(), and any alignment.
  size_t length = 0;
  Address peer;

  // Which of the endpoint's addresses it leaves from. Empty means the first port. From a port on
  // any host, and with no host here, it leaves from the host that `peer` last asked, or else the
  // route's.
  Address local;
};

// One or more UDP ports. Worker::OpenDatagramEndpoint makes it.
class DatagramEndpoint {
 public:
  DatagramEndpoint(DatagramEndpoint&&) noexcept;
  DatagramEndpoint& operator=(DatagramEndpoint&&) noexcept;
  ~DatagramEndpoint();

  // That of its first port.
  Address address() const;

  // To a peer of that address's family. IPv6 carries up to 20 bytes less than IPv4.
  size_t max_payload_bytes() const;

  // False while a DPDK link is down, as it often is just after it has opened. Poll, and ask again.
  bool HasCarrier() const;

  // Binds a further port, which shares the handler and the bursts. `wanted` is as in
  // EndpointOptions.
  absl::StatusOr<Address> AddPort(Address wanted = {});

  // With no handler, arrivals are dropped and counted.
  void SetHandler(DatagramHandler handler);

  // Lends up to `count` buffers, until the next Send or Reserve. Polling meanwhile is allowed.
  // There are fewer if a burst is shorter, and few or none if the link is full: poll, and try
  // again.
  std::span<DatagramBuffer> Reserve(size_t count);

  // Sends the first `count` of the reserved buffers, and gives all of them back to the link. If one
  // is too long or has a wrong address, none is sent.
  Error Send(size_t count);

 private:
  friend class Worker;
  struct [[gnu::visibility("hidden")]] State;
  explicit DatagramEndpoint(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace skua

#pragma GCC visibility pop

#endif  // SKUA_DATAGRAM_H_
