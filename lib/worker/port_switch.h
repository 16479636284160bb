// Shares an endpoint's port with endpoints of other workers, its guests, by connection.
//
// Each guest has a secret ticket. A caller that gives it as its incarnation has its handshake
// passed to that guest, and the switch learns the connection's two ids from the confirmation. Later
// packets go by those, from whatever address. The host's own connections never come here.
//
// It is made and destroyed under the host's lock, and outlives its guests.

#ifndef SKUA_WORKER_PORT_SWITCH_H_
#define SKUA_WORKER_PORT_SWITCH_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <utility>

#include "base/hash_table.h"
#include "message/endpoint.h"
#include "worker/core.h"
#include "worker/relay_link.h"

namespace skua::worker {

class PortSwitch {
 public:
  // `relay` is the core's, and `endpoint` is on its first device.
  PortSwitch(Core& core, RelayLink& relay, message::Endpoint& endpoint);
  PortSwitch(const PortSwitch&) = delete;
  PortSwitch& operator=(const PortSwitch&) = delete;
  ~PortSwitch();

  // Under the guest's lock, and not the host's. `endpoint` is bound on `relay`, and is closed
  // before the guest is removed.
  void AddGuest(uint64_t ticket, RelayLink& relay, message::Endpoint& endpoint);
  void RemoveGuest(uint64_t ticket);

 private:
  using Ids = std::pair<uint32_t, uint32_t>;  // A connection's own, and its peer's.

  // A guest does not say which confirmations it took or which connections ended. Its routes are
  // checked when their number has doubled, or reached this.
  static constexpr size_t kFewestToSweep = 64;

  struct Guest {
    RelayLink* relay = nullptr;
    uint16_t port = 0;
    base::HashMap<Ids, uint64_t> routes;  // To the batch that had the confirmation.
    size_t sweep_at = kFewestToSweep;
    std::atomic<bool> sweep_due = false;
  };

  bool Forward(const link::Incoming& frame);
  void Sweep(Guest& guest, const packet::Port& port, uint64_t batch);

  // Under the mutex.
  void Index(Guest& guest, Ids ids);
  void Unindex(const Guest& guest, Ids ids);

  Core& core_;
  RelayLink& relay_;
  message::Endpoint& endpoint_;
  const uint16_t port_;

  std::mutex mutex_;
  base::HashMap<uint64_t, std::unique_ptr<Guest>> by_ticket_;
  base::HashMap<uint32_t, Guest*> by_id_;
  base::HashMap<uint32_t, Guest*> by_remote_id_;  // Which is all that a reset names.
};

}  // namespace skua::worker

#endif  // SKUA_WORKER_PORT_SWITCH_H_
