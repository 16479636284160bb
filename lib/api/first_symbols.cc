// The calls of Endpoint as programs know them that were built when SendOptions had no priority.
// That field lies in what was padding, which such a program does not clear.

#include <skua/worker.h>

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

}  // namespace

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
