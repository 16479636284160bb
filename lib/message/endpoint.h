// A port and its peers: the calls that start operations.
//
// Peers are named by address, and connect on first use. A call that returns kNone has started an
// operation that ends exactly once, through its reporter; any other result has started nothing.

#ifndef SKUA_MESSAGE_ENDPOINT_H_
#define SKUA_MESSAGE_ENDPOINT_H_

#include <skua/types.h>

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "base/clock_time.h"
#include "base/intrusive_list.h"
#include "message/engine.h"
#include "message/receive_queue.h"
#include "message/request.h"
#include "packet/connection.h"

namespace skua::message {

class Station;

struct PeerStatus {
  Address address;
  bool connected = false;
  base::Duration round_trip{};
  base::Duration min_round_trip{};
  size_t window_bytes = 0;
  size_t in_flight_bytes = 0;
  size_t frame_bytes = 0;
  size_t queued = 0;  // Requests that are queued or unacknowledged.
  uint64_t resends = 0;
  bool announce_only = false;  // The peer is short of memory, and takes only headers.
  bool paused = false;         // The peer said "not ready".
  packet::PeerDrops drops{};
};

class Endpoint : public base::ListNode<Endpoint> {
 public:
  static absl::StatusOr<std::unique_ptr<Endpoint>> Open(Engine& engine, Device& device,
                                                        Address wanted);
  Endpoint(const Endpoint&) = delete;
  Endpoint& operator=(const Endpoint&) = delete;

  // Abrupt, like a killed process: sends nothing, ends open operations with kCanceled and closes
  // every channel.
  ~Endpoint();

  // A graceful close: call it between polls until it returns true, or patience runs out. It lets
  // what was sent be acknowledged, and then takes leave of each peer.
  bool StepClose(base::Time now);

  Address address() const;

  // Operations for a channel that is not open fail at their sender. Requests name channel 0 unless
  // told otherwise. Closing one drops its unexpected messages, and cancels receives in progress.
  void OpenChannel(uint32_t channel, Inbox& inbox);
  void CloseChannel(uint32_t channel);

  Error Send(const Request& request);
  Error SendTagged(const Request& request, uint64_t tag);
  Error Write(const Request& request, RemoteAddress to);
  Error Read(const Request& request, RemoteAddress from);
  Error Atomic(const Request& request, RemoteAddress at, const AtomicRequest& atomic);

  // Handlers belong to the endpoint, not to a channel.
  void SetHandler(uint16_t id, Handler handler);
  Error SendActive(const Request& request, const ActiveRequest& active);
  Error Pull(uint64_t pending, Buffers buffers, Reporter& reporter, void* context);

  // Ends the reporter's operation with this context, if nothing of it has been sent.
  bool Cancel(const Reporter& reporter, void* context);

  void SetPeerHook(PeerHook hook);

  // A pinned peer is kept connected and watched, so its death reaches the hook by the deadline.
  // Pins are counted, need a peer that exists, and vanish when it goes down.
  bool Pin(Address peer);
  void Unpin(Address peer);

  std::vector<PeerStatus> Peers() const;

 private:
  explicit Endpoint(std::unique_ptr<Station> station);

  std::unique_ptr<Station> station_;
};

}  // namespace skua::message

#endif  // SKUA_MESSAGE_ENDPOINT_H_
