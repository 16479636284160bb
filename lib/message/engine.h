// The protocol half of a worker: everything that its endpoints share, and the poll.
//
// It does no I/O of its own, reads no clock and starts no thread: links, time and the secret that
// seeds all randomness are arguments, so a simulation runs this very code and replays exactly.
// One thread at a time uses it. Endpoints, queues, counters and regions go before their engine.
//
// Starting an operation only queues it. The caller then calls Transmit if urgent() says so.

#ifndef SKUA_MESSAGE_ENGINE_H_
#define SKUA_MESSAGE_ENGINE_H_

#include <skua/log.h>
#include <skua/types.h>

#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <optional>
#include <utility>

#include "absl/status/statusor.h"
#include "base/clock_time.h"
#include "base/counters.h"
#include "base/keyed_hash.h"
#include "link/link.h"
#include "message/region.h"
#include "message/reporter.h"

namespace skua::message {

class Device;
struct Shared;

struct EngineOptions {
  Settings settings;
  base::Secret secret{};
  // Where packet numbers, lane positions and serials start. Random unless a test sets it.
  std::optional<uint32_t> first_sequence;
};

// What the engine holds just now. With no endpoint or queue left, all of it is zero.
struct Usage {
  size_t peers = 0;
  size_t outbound = 0;  // Operations that we started, and reads that we serve.
  size_t inbound = 0;   // Transfers part of the way in.
  size_t notices = 0;   // Grants and the like, not yet acknowledged.
  size_t posted = 0;
  size_t unexpected_messages = 0;
  size_t unexpected_bytes = 0;  // With frames that wait for an earlier one.
  size_t copied_bytes = 0;      // Injected payloads and long vectors.

  bool operator==(const Usage&) const = default;
};

// What the parts of an engine leave for its caller, who checks them without a call.
struct Signals {
  bool urgent = false;
  bool stopped = false;
  std::exception_ptr thrown;
};

class Engine {
 public:
  // The environment outlives the engine.
  Engine(const EngineOptions& options, const link::Environment& environment);
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  ~Engine();

  // The device lives as long as the engine.
  Device& AddDevice(std::unique_ptr<link::Link> link);

  // A poll is Gather, then Run with a time read between the two, so that no frame seems to arrive
  // before it did. Run returns the frames received and sent.
  void Gather(size_t budget = SIZE_MAX);
  size_t Run(base::Time now);
  size_t Poll(base::Time now);  // Both, where time stands still.

  // An exception from a handler or hook is kept until the poll is over, and this throws the first.
  void RethrowFromCallbacks() {
    if (signals_.thrown) [[unlikely]] {
      std::rethrow_exception(std::exchange(signals_.thrown, nullptr));
    }
  }

  // Memory ran out in the middle of protocol work. Nothing moves any more, but all can be closed.
  bool stopped() const { return signals_.stopped; }

  // Something is queued that should leave now. Never true inside a poll.
  bool urgent() const { return signals_.urgent; }
  void Transmit(base::Time now);

  // Also sends what is held back: coalesced messages and acknowledgements.
  void Flush(base::Time now);

  // When to poll next if nothing arrives: in the past if work waits, kNever if there is no timer.
  base::Time NextDeadline() const;

  // kAlreadyExists if the key is taken. Closing a region fails the transfers that use it.
  absl::StatusOr<Region*> OpenRegion(const RegionOptions& options);
  void CloseRegion(Region& region);

  // Ends the reporter's open operations with kCanceled (clear its queue first for silence). Small
  // ones that were already sent, and injected ones, are still delivered.
  void Release(Reporter& reporter);

  // A device still reads the buffer of an operation that is over. Polling ends this.
  bool draining() const;

  const Settings& settings() const;
  Usage usage() const;

  // For the other classes of this layer.
  Shared& shared() { return *shared_; }

 private:
  Signals signals_;
  std::unique_ptr<Shared> shared_;
};

}  // namespace skua::message

#endif  // SKUA_MESSAGE_ENGINE_H_
