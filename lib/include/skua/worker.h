// Skua's C++ API: a worker polls links, and its endpoints exchange reliable, ordered messages.
//
// A worker and everything opened on it belong to one thread at a time, which may change. The data
// path has no lock and no hidden thread: nothing moves between calls of Poll, and a worker that is
// not polled within its peers' timeout looks dead to them. Endpoints and regions go before the
// worker. A forked child must not use them, and destroying them there does nothing.
//
// A call that returns Error::kNone has started an operation, which ends exactly once. Until then
// its buffers belong to Skua; the vector that describes them is free at once.

#ifndef SKUA_WORKER_H_
#define SKUA_WORKER_H_

#include <skua/address.h>
#include <skua/calls.h>
#include <skua/datagram.h>
#include <skua/inspect.h>
#include <skua/keys.h>
#include <skua/log.h>
#include <skua/types.h>
#include <sys/uio.h>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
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

// Parses "HOST:PORT", where HOST is a name, an IPv4 address or an IPv6 address in brackets. ":PORT"
// is a port on any host. A name may block, so look it up outside the thread that polls.
// "HOST:PORT/INDEX" is one shard of a server.
absl::StatusOr<Address> ResolveAddress(std::string_view text);

// The same with every address of a name, best first, for a client that tries them in turn.
absl::StatusOr<std::vector<Address>> ResolveAddresses(std::string_view text);

// The address that reaches one shard of `server`, and that its answers come from.
absl::StatusOr<Address> AddressOfShard(Address server, size_t index);

struct SendOptions {
  void* context = nullptr;       // Comes back in the completion.
  std::optional<uint64_t> data;  // Goes to the peer's completion, for sends, writes, atomics.
  bool inject = false;  // Copy the payload, up to kMaxInjectBytes: the buffer is free at once.
  bool quiet = false;   // Report only a failure.
  bool more = false;    // Another operation follows: hold this one for it, a poll or a flush.
  bool fence = false;   // Wait for all earlier requests of this priority to the peer to end.
  Priority priority = Priority::kNormal;  // Order holds only within one.
};

// Both its ends apply only until a message has matched.
struct ReceiveOptions {
  void* context = nullptr;
  Address source;                                 // Empty matches any peer.
  uint64_t ignore = 0;                            // The tag bits that need not match.
  std::chrono::nanoseconds timeout = kNoTimeout;  // After this long it ends with kDeadline.
  bool ends_with_source = false;  // It watches `source`, and ends if that fails or closes.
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

  // The address to give to peers. An endpoint with any host takes this call as
  // word that peers know it so, and from then on calls them from it, where that works.
  Address address() const;

  // The same value, with no such effect: the route still decides where its calls come from.
  Address local_address() const;

  // A send completes when the peer has placed it in a receive buffer or stored it whole.
  SKUA_ABI_2 Error Send(Address peer, Buffers buffers, const SendOptions& options = {});
  SKUA_ABI_2 Error SendTagged(Address peer, uint64_t tag, Buffers buffers,
                              const SendOptions& options = {});
  SKUA_ABI_2 Error Receive(Buffers buffers, const ReceiveOptions& options = {});
  SKUA_ABI_2 Error ReceiveTagged(uint64_t tag, Buffers buffers, const ReceiveOptions& options = {});

  // Describes the first stored message that a ReceiveTagged would take, and leaves it there.
  SKUA_ABI_2 std::optional<Completion> Peek(uint64_t tag, const ReceiveOptions& options = {});

  // Ends with kCanceled an unmatched receive, an unsent operation, or any call, group or wait for
  // room. False if there is none.
  bool Cancel(void* context);

  // These complete when they have taken effect at the peer.
  SKUA_ABI_2 Error Write(Address peer, RemoteAddress to, Buffers buffers,
                         const SendOptions& options = {});
  SKUA_ABI_2 Error Read(Address peer, RemoteAddress from, Buffers buffers,
                        const SendOptions& options = {});
  SKUA_ABI_2 Error Apply(Address peer, RemoteAddress at, const Atomic& atomic,
                         const SendOptions& options = {});

  // Active messages. A peer's requests of one priority run in the order sent, and so do its
  // replies. A reply needs no room in the queue of requests, and may be sent after the handler has
  // returned. It gives kPeerReset once the request's connection has ended, as one does after
  // Settings::idle_timeout.
  void SetHandler(uint8_t id, Handler handler);
  SKUA_ABI_2 Error Request(Address peer, uint8_t handler, std::span<const uint64_t> arguments,
                           Buffers payload, const SendOptions& options = {});
  SKUA_ABI_2 Error Reply(Requester to, uint8_t handler, std::span<const uint64_t> arguments,
                         Buffers payload, const SendOptions& options = {});
  // Fetches ActiveMessage::pending. kNoMessage if it was pulled already or its sender is gone.
  Error Pull(uint64_t pending, Buffers buffers, void* context = nullptr);

  // The longest UDP payload that its device sends from that address. A path may carry less.
  size_t max_datagram_bytes() const;

  void SetPeerHook(PeerHook hook);

  // For an endpoint that has keys: replaces them, and no longer follows its device's file.
  // Connections whose key is not among them end, which runs the peer hook, and those that this side
  // opened go over to the first. Called from a handler or hook, it acts at the end of that poll.
  absl::Status SetKeys(std::span<const SecretKey> keys);

  // That of the present connection to `peer`. Zero if it has no key, or none is open.
  KeyId KeyOf(Address peer) const;

  // Runs the server's handler at most once, and completes with its answer in `answer`, or with why
  // there is none. These handlers are numbered apart from those of active messages.
  Error Call(Address server, uint8_t handler, Buffers request, std::span<std::byte> answer,
             const CallOptions& options = {});

  // An empty handler removes the one that has this id.
  void Serve(uint8_t id, CallHandler handler, const ServeOptions& options = {});

  // Each ends a call, and gives no completion. The answer is copied, and a `failure` other than
  // zero makes the outcome kCallFailed. Shed tells the caller that nothing was done. kPeerReset
  // also ends the call: its caller has gone. kNoMessage if it had ended before.
  Error Answer(CallId call, Buffers answer = {}, uint32_t failure = 0);
  Error Shed(CallId call);

  // Until the caller's deadline, or a little more. Zero if that has passed or the caller has gone.
  std::chrono::nanoseconds TimeLeft(CallId call) const;

  // A tagged send or a call to each of `peers`, with one completion. Its `data` counts the members
  // that have succeeded. The list is free at once.
  Error SendToGroup(std::span<const Address> peers, uint64_t tag, Buffers buffers,
                    const GroupOptions& options = {});
  Error CallGroup(std::span<const Address> peers, uint8_t handler, Buffers request,
                  const GroupOptions& options = {});

  // Keeps a connection to `peer`, so that the peer hook hears within this time, 1 ms at least, that
  // it has failed or is back. A pause of 0.4 of that time can fail it, for all operations.
  Error Watch(Address peer, std::chrono::nanoseconds within);
  void Unwatch(Address peer);

  // For after kAgain: completes when the peer's queue for this priority has room for many more, as
  // it also has once the peer has failed.
  Error AwaitRoom(Address peer, void* context = nullptr, Priority priority = Priority::kNormal);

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

// The one way into a worker from other threads. Copies are the same mailbox, and may outlive it.
class Mailbox {
 public:
  // Has `work` run inside the worker's next poll, in the order posted, and wakes the worker. False
  // if that has gone; what was still waiting then is dropped.
  bool Post(std::function<void()> work) const;

 private:
  friend class Worker;
  struct [[gnu::visibility("hidden")]] State;
  explicit Mailbox(std::shared_ptr<State> state);

  std::shared_ptr<State> state_;
};

struct WorkerOptions {
  std::string device;  // KIND[:NAME][,key=value...]; empty means "udp".
  Settings settings;
  LogHook log;
};

struct EndpointOptions {
  Address address;     // A zero host is all the device's own, and a zero port any free one.
  std::string device;  // Empty means the worker's. Another joins the same poll loop.
  Shard shard;         // With a zero port, open one first and give the others its port.

  // In place of the device's key_file=. Peers may use any, and the first is used to connect. They
  // are copied. An empty list is an error, and does not mean clear text.
  std::optional<std::span<const SecretKey>> keys;
};

class Worker {
 public:
  SKUA_ABI_2 static absl::StatusOr<Worker> Open(const WorkerOptions& options);

  Worker(Worker&&) noexcept;
  Worker& operator=(Worker&&) noexcept;
  ~Worker();

  SKUA_ABI_2 absl::StatusOr<Endpoint> OpenEndpoint(const EndpointOptions& options = {});
  absl::StatusOr<DatagramEndpoint> OpenDatagramEndpoint(const EndpointOptions& options = {});

  // Buffers need no registration. It lets peers reach memory, and some links send it with no copy.
  absl::StatusOr<Region> Register(std::span<std::byte> memory, Access access);

  // Runs `action` once, inside the first poll after `delay`, under the same rules as a Handler.
  // CancelTimer is false if it has run or been canceled.
  TimerId StartTimer(std::chrono::nanoseconds delay, std::function<void()> action);
  bool CancelTimer(TimerId timer);

  absl::StatusOr<Mailbox> OpenMailbox();

  // Receives up to `budget` frames, but no more than one burst for each link, and runs them to
  // completion; then fires timers and sends. Never blocks. Returns the frames received and sent,
  // and one more if it has run timers or posted work. If a handler or hook throws, the poll
  // finishes its work and then throws the first exception.
  size_t Poll(size_t budget = SIZE_MAX);

  // Moves waiting completions into a prefix of `completions`, and returns its length.
  size_t TakeCompletions(std::span<Completion> completions);

  // The key that the sender had when this receive, peek, pull or remote write came, even if it has
  // gone since. Zero for any other completion, and with no key.
  KeyId KeyOf(const Completion& completion) const;

  // Describe(error), or what more is known of why `peer` last failed with it: "nothing listens on
  // that port at 192.0.2.1:7000". It remembers the last 4,096 failures.
  std::string Explain(Address peer, Error error) const;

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
  SKUA_ABI_2 WorkerReport Report(size_t max_peers = InspectOptions().max_peers) const;

  // Adds the program's own figures to every report, and so to skua-info.
  void SetReportHook(ReportHook hook);

 private:
  friend class Endpoint;
  struct [[gnu::visibility("hidden")]] State;
  explicit Worker(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace skua

#pragma GCC visibility pop

#endif  // SKUA_WORKER_H_
