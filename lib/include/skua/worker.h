// Skua's C++ API: a worker polls links, and its endpoints exchange reliable, ordered messages.
//
// A worker and everything opened on it belong to one thread at a time, which may change. There is
// no lock and no hidden thread: nothing moves between calls of Poll, and a worker that is not
// polled within its peers' timeout looks dead to them. Endpoints and regions go before the worker.
// A forked child must not use them, and destroying them there does nothing.
//
// A call that returns Error::kNone has started an operation, which ends exactly once. Until then
// its buffers belong to Skua; the vector that describes them is free at once.

#ifndef SKUA_WORKER_H_
#define SKUA_WORKER_H_

#include <skua/address.h>
#include <skua/datagram.h>
#include <skua/inspect.h>
#include <skua/log.h>
#include <skua/types.h>
#include <sys/uio.h>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

#pragma GCC visibility push(default)

namespace skua {

using Buffers = std::span<const iovec>;

// Parses "HOST:PORT", where HOST is a name or an IPv4 address. ":PORT" is a port on any host.
absl::StatusOr<Address> ResolveAddress(std::string_view text);

// The tag tells it from the one without a priority, which programs built earlier still pass.
struct [[gnu::abi_tag("priority")]] SendOptions {
  void* context = nullptr;       // Comes back in the completion.
  std::optional<uint64_t> data;  // Goes to the peer's completion, for sends, writes, atomics.
  bool inject = false;  // Copy the payload, up to kMaxInjectBytes: the buffer is free at once.
  bool quiet = false;   // Report only a failure.
  bool more = false;    // Another operation follows: hold this one for it, a poll or a flush.
  bool fence =
      false;  // Start only when all earlier requests of this priority to the peer have ended.
  Priority priority = Priority::kNormal;  // Order holds only within one.
};

struct ReceiveOptions {
  void* context = nullptr;
  Address source;       // Empty matches any peer.
  uint64_t ignore = 0;  // The tag bits that need not match.
};

struct Atomic {
  AtomicOp op = AtomicOp::kSum;
  AtomicType type = AtomicType::kUint64;
  std::span<const std::byte> operands;  // Copied at once. Empty for kRead.
  std::span<const std::byte> compare;   // Copied at once. Only for the swaps.
  std::span<std::byte> result;          // If not empty, receives the old values.
};

// A port and its peers. Destroying it waits up to Settings::linger for what was sent to be
// acknowledged; operations still open then end with kCanceled. It polls the worker meanwhile, and
// so may run the handlers and hooks of other endpoints, but not its own.
class Endpoint {
 public:
  Endpoint(Endpoint&&) noexcept;
  Endpoint& operator=(Endpoint&&) noexcept;
  ~Endpoint();

  Address address() const;

  // A send completes when the peer has placed it in a receive buffer or stored it whole.
  Error Send(Address peer, Buffers buffers, const SendOptions& options = {});
  Error SendTagged(Address peer, uint64_t tag, Buffers buffers, const SendOptions& options = {});
  Error Receive(Buffers buffers, const ReceiveOptions& options = {});
  Error ReceiveTagged(uint64_t tag, Buffers buffers, const ReceiveOptions& options = {});

  // Describes the first stored message that a ReceiveTagged would take, and leaves it there.
  std::optional<Completion> Peek(uint64_t tag, const ReceiveOptions& options = {});

  // Ends an unmatched receive or an unsent operation with kCanceled. False if there is none.
  bool Cancel(void* context);

  // These complete when they have taken effect at the peer.
  Error Write(Address peer, RemoteAddress to, Buffers buffers, const SendOptions& options = {});
  Error Read(Address peer, RemoteAddress from, Buffers buffers, const SendOptions& options = {});
  Error Apply(Address peer, RemoteAddress at, const Atomic& atomic,
              const SendOptions& options = {});

  // Active messages. A peer's requests of one priority run in the order sent, and so do its
  // replies. A reply needs no room in the queue of requests, and may be sent after the handler has
  // returned. It gives kPeerReset once the request's connection has ended, as one does after
  // Settings::idle_timeout.
  void SetHandler(uint8_t id, Handler handler);
  Error Request(Address peer, uint8_t handler, std::span<const uint64_t> arguments, Buffers payload,
                const SendOptions& options = {});
  Error Reply(Requester to, uint8_t handler, std::span<const uint64_t> arguments, Buffers payload,
              const SendOptions& options = {});
  // Fetches ActiveMessage::pending. kNoMessage if it was pulled already or its sender is gone.
  Error Pull(uint64_t pending, Buffers buffers, void* context = nullptr);

  void SetPeerHook(PeerHook hook);

 private:
  friend class Worker;
  struct [[gnu::visibility("hidden")]] State;
  explicit Endpoint(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

// Registered memory. Once it is destroyed no peer touches the memory, even in mid-transfer.
class Region {
 public:
  Region(Region&&) noexcept;
  Region& operator=(Region&&) noexcept;
  ~Region();

  // Unguessable. Peers address the region by this key and an offset from its start.
  uint64_t key() const;

 private:
  friend class Worker;
  struct [[gnu::visibility("hidden")]] State;
  explicit Region(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

struct WorkerOptions {
  std::string device;  // KIND[:NAME][,key=value...]; empty means "udp".
  Settings settings;
  LogHook log;
};

struct EndpointOptions {
  Address address;     // A zero host is the device's own, and a zero port any free one.
  std::string device;  // Empty means the worker's. Another joins the same poll loop.
};

class Worker {
 public:
  static absl::StatusOr<Worker> Open(const WorkerOptions& options);

  Worker(Worker&&) noexcept;
  Worker& operator=(Worker&&) noexcept;
  ~Worker();

  absl::StatusOr<Endpoint> OpenEndpoint(const EndpointOptions& options = {});
  absl::StatusOr<DatagramEndpoint> OpenDatagramEndpoint(const EndpointOptions& options = {});

  // Buffers need no registration. It lets peers reach memory, and some links send it with no copy.
  absl::StatusOr<Region> Register(std::span<std::byte> memory, Access access);

  // Receives up to `budget` frames, but no more than one burst for each link, and runs them to
  // completion; then fires timers and sends. Never blocks. Returns the frames received and sent.
  // If a handler or hook throws, the poll finishes its work and then throws the first exception.
  size_t Poll(size_t budget = SIZE_MAX);

  // Moves waiting completions into a prefix of `completions`, and returns its length.
  size_t TakeCompletions(std::span<Completion> completions);

  // Sends what is held back: acknowledgements, and the batch that sends join from the 17th after a
  // poll. Call it before leaving the worker alone for long.
  void Flush();

  // To sleep in an event loop: call PrepareSleep, wait until the descriptor is readable or the
  // returned time has passed, and poll. Zero means that there is work now.
  int descriptor() const;
  std::chrono::nanoseconds PrepareSleep();

  // Does that sleeping, for at most `timeout`.
  void Sleep(std::chrono::nanoseconds timeout);

  // Every counter of the worker. Any thread may call this at any time.
  std::vector<Reading> Statistics() const;

  // The counters, what the worker holds, and the state of its peers.
  WorkerReport Report(size_t max_peers = InspectOptions().max_peers) const;

 private:
  struct [[gnu::visibility("hidden")]] State;
  explicit Worker(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace skua

#pragma GCC visibility pop

#endif  // SKUA_WORKER_H_
