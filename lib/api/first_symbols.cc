// The calls as programs know them that were built for the first release. Its SendOptions had no
// priority, which lies in what was padding, its Settings had no keepalive, and its receives no
// timeout, and its endpoints no shard.

#include <skua/launcher.h>
#include <skua/worker.h>

#include <chrono>
#include <cstdint>
#include <optional>
#include <span>

// NOLINTNEXTLINE(bugprone-macro-parentheses): it is a part of a declaration.
#define SKUA_FIRST_SYMBOL(call) asm("_ZN4skua8Endpoint" call "RKNS_11SendOptionsE")

#pragma GCC visibility push(default)

namespace skua::first {

struct Options {
  void* context;
  std::optional<uint64_t> data;
  bool inject;
  bool quiet;
  bool more;
  bool fence;
};

struct OpenOptions {
  std::string device;
  std::chrono::milliseconds peer_timeout;
  std::chrono::milliseconds idle_timeout;
  std::chrono::milliseconds linger;
  size_t eager_bytes;
  size_t unexpected_bytes;
  size_t unexpected_messages;
  size_t max_peers;
  bool coalesce;
  LogHook log;
};

absl::StatusOr<Worker> Open(const OpenOptions& options) asm(
    "_ZN4skua6Worker4OpenERKNS_13WorkerOptionsE");

struct Place {
  Address address;
  std::string device;
};

absl::StatusOr<Endpoint> OpenEndpoint(Worker& on, const Place& options) asm(
    "_ZN4skua6Worker12OpenEndpointERKNS_15EndpointOptionsE");

struct Matching {
  void* context;
  Address source;
  uint64_t ignore;
};

Error Receive(Endpoint& on, Buffers buffers, const Matching& options) asm(
    "_ZN4skua8Endpoint7ReceiveESt4spanIK5iovecLm18446744073709551615EERKNS_14ReceiveOptionsE");
Error ReceiveTagged(Endpoint& on, uint64_t tag, Buffers buffers, const Matching& options) asm(
    "_ZN4skua8Endpoint13ReceiveTaggedEmSt4spanIK5iovecLm18446744073709551615EE"
    "RKNS_14ReceiveOptionsE");
std::optional<Completion> Peek(Endpoint& on, uint64_t tag, const Matching& options) asm(
    "_ZN4skua8Endpoint4PeekEmRKNS_14ReceiveOptionsE");

using Words = std::span<const uint64_t>;

Error Send(Endpoint& on, Address peer, Buffers buffers, const Options& options)
    SKUA_FIRST_SYMBOL("4SendENS_7AddressESt4spanIK5iovecLm18446744073709551615EE");
Error SendTagged(Endpoint& on, Address peer, uint64_t tag, Buffers buffers, const Options& options)
    SKUA_FIRST_SYMBOL("10SendTaggedENS_7AddressEmSt4spanIK5iovecLm18446744073709551615EE");
Error Write(Endpoint& on, Address peer, RemoteAddress to, Buffers buffers, const Options& options)
    SKUA_FIRST_SYMBOL(
        "5WriteENS_7AddressENS_13RemoteAddressESt4spanIK5iovecLm18446744073709551615EE");
Error Read(Endpoint& on, Address peer, RemoteAddress from, Buffers buffers, const Options& options)
    SKUA_FIRST_SYMBOL(
        "4ReadENS_7AddressENS_13RemoteAddressESt4spanIK5iovecLm18446744073709551615EE");
Error Apply(Endpoint& on, Address peer, RemoteAddress at, const Atomic& atomic,
            const Options& options)
    SKUA_FIRST_SYMBOL("5ApplyENS_7AddressENS_13RemoteAddressERKNS_6AtomicE");
Error Request(Endpoint& on, Address peer, uint8_t handler, Words arguments, Buffers payload,
              const Options& options)
    SKUA_FIRST_SYMBOL(
        "7RequestENS_7AddressEhSt4spanIKmLm18446744073709551615EE"
        "S2_IK5iovecLm18446744073709551615EE");
Error Reply(Endpoint& on, Requester to, uint8_t handler, Words arguments, Buffers payload,
            const Options& options)
    SKUA_FIRST_SYMBOL(
        "5ReplyENS_9RequesterEhSt4spanIKmLm18446744073709551615EE"
        "S2_IK5iovecLm18446744073709551615EE");

}  // namespace skua::first

#pragma GCC visibility pop

namespace skua::first {
namespace {

SendOptions Widen(const Options& options) {
  return {options.context, options.data, options.inject,
          options.quiet,   options.more, options.fence};
}

ReceiveOptions Widen(const Matching& options) {
  return {options.context, options.source, options.ignore};
}

WorkerOptions Widen(const OpenOptions& options) {
  return {
      options.device,
      {options.peer_timeout, options.idle_timeout, options.linger, options.eager_bytes,
       options.unexpected_bytes, options.unexpected_messages, options.max_peers, options.coalesce},
      options.log};
}

}  // namespace

absl::StatusOr<Worker> Open(const OpenOptions& options) { return Worker::Open(Widen(options)); }

absl::StatusOr<Endpoint> OpenEndpoint(Worker& on, const Place& options) {
  return on.OpenEndpoint({options.address, options.device});
}

// For first_launcher.cc.
absl::Status Launch(const OpenOptions& options, std::string_view cores,
                    const std::function<absl::Status(const Lcore&)>& body) {
  return skua::Launch(Widen(options), cores, body);
}

Error Receive(Endpoint& on, Buffers buffers, const Matching& options) {
  return on.Receive(buffers, Widen(options));
}

Error ReceiveTagged(Endpoint& on, uint64_t tag, Buffers buffers, const Matching& options) {
  return on.ReceiveTagged(tag, buffers, Widen(options));
}

std::optional<Completion> Peek(Endpoint& on, uint64_t tag, const Matching& options) {
  return on.Peek(tag, Widen(options));
}

Error Send(Endpoint& on, Address peer, Buffers buffers, const Options& options) {
  return on.Send(peer, buffers, Widen(options));
}

Error SendTagged(Endpoint& on, Address peer, uint64_t tag, Buffers buffers,
                 const Options& options) {
  return on.SendTagged(peer, tag, buffers, Widen(options));
}

Error Write(Endpoint& on, Address peer, RemoteAddress to, Buffers buffers, const Options& options) {
  return on.Write(peer, to, buffers, Widen(options));
}

Error Read(Endpoint& on, Address peer, RemoteAddress from, Buffers buffers,
           const Options& options) {
  return on.Read(peer, from, buffers, Widen(options));
}

Error Apply(Endpoint& on, Address peer, RemoteAddress at, const Atomic& atomic,
            const Options& options) {
  return on.Apply(peer, at, atomic, Widen(options));
}

Error Request(Endpoint& on, Address peer, uint8_t handler, Words arguments, Buffers payload,
              const Options& options) {
  return on.Request(peer, handler, arguments, payload, Widen(options));
}

Error Reply(Endpoint& on, Requester to, uint8_t handler, Words arguments, Buffers payload,
            const Options& options) {
  return on.Reply(to, handler, arguments, payload, Widen(options));
}

}  // namespace skua::first
