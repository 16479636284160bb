// A link inside the process, by which one worker, the guest, uses a port of another, the host.
//
// Each of the two has one as a further device. The guest binds an endpoint on its own, which
// receives what the host's PortSwitch delivers. What the guest sends is copied to the host's, and
// leaves by the host's first device at its next poll. Neither takes the other's lock.
//
// A worker that needs none has none, and its poll is no longer for it.

#ifndef SKUA_WORKER_RELAY_LINK_H_
#define SKUA_WORKER_RELAY_LINK_H_

#include <atomic>
#include <cstdint>
#include <deque>
#include <functional>
#include <optional>
#include <string_view>

#include "base/hash_table.h"
#include "link/buffer_pool.h"
#include "link/link.h"
#include "message/device.h"
#include "os/wakeup_fd.h"
#include "worker/core.h"
#include "worker/relay_queue.h"

namespace skua::worker {

class RelayLink final : public link::Link {
 public:
  static constexpr std::string_view kDeviceName = "relay";

  // Where a port of this link leads. The host outlives the port.
  struct Uplink {
    RelayLink* host = nullptr;
    uint16_t host_port = 0;

    // Runs in a poll, once all batches of arrivals before this one have been dispatched.
    std::function<void(uint64_t batch)> on_batch;
  };

  // The core's own, which is added at the first call.
  static absl::StatusOr<RelayLink*> Of(Core& core);

  // Until then, what the port sends is dropped.
  void Connect(uint16_t port, Uplink uplink) { ports_[port] = std::move(uplink); }

  // From the thread of another worker, whose cache `hosts` is. Returns as RelayQueue::Put does.
  std::optional<uint64_t> Deliver(const link::Incoming& frame, uint16_t port,
                                  base::HostCache& hosts);

  // Sends what guests have left here.
  void SendForGuests(base::Time now);

  // For a guest that waits for a caller, who has no connection yet whose timers could end the wait.
  // `action` runs in a poll. Deadlines must be set in rising order.
  void SetDeadline(const void* owner, base::Time deadline, std::function<void()> action);
  void CancelDeadline(const void* owner);

  const link::Properties& properties() const override { return properties_; }

  // The number of the port only names it here: if it is taken, a later one serves.
  absl::StatusOr<Address> Bind(Address wanted) override;
  void Unbind(uint16_t port) override { ports_.erase(port); }
  size_t Receive(base::Time now, std::span<link::Incoming> frames) override;
  size_t Allocate(std::span<link::Buffer> buffers) override { return pool_.Allocate(buffers); }
  void Free(std::span<const link::Buffer> buffers) override;
  void Send(base::Time now, std::span<const link::Outgoing> frames) override;
  link::Sleep PrepareSleep(base::Time now) override;

 private:
  struct Deadline {
    const void* owner;
    base::Time time;
    std::function<void()> action;
  };

  RelayLink(message::Device& carrier, base::HostCache& hosts);

  void Wake();

  message::Device& carrier_;
  base::Counters& counters_;
  base::HostCache& hosts_;
  const link::Properties properties_;
  link::BufferPool pool_;
  base::HashMap<uint16_t, Uplink> ports_;
  std::deque<Deadline> deadlines_;
  RelayQueue arrivals_;
  RelayQueue departures_;
  os::WakeupFd wakeup_;
  std::atomic<bool> armed_ = false;
};

}  // namespace skua::worker

#endif  // SKUA_WORKER_RELAY_LINK_H_
