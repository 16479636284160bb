// One way out of a worker: a port on a link. It seals packets, and puts them in the link's outbox.

#ifndef SKUA_PACKET_PATH_EGRESS_H_
#define SKUA_PACKET_PATH_EGRESS_H_

#include <skua/address.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "link/link.h"
#include "packet/context.h"
#include "packet/outbox.h"
#include "packet/protection/session.h"
#include "wire/packet.h"

namespace skua::packet {

// A body that has been written into Egress::BodyBuffer().
struct Body {
  size_t bytes = 0;
  base::Bytes tail;  // Continues it; see link::Outgoing.
  uint32_t* holds = nullptr;
  bool ack_request = false;
  bool ack_may_wait = false;  // Only a neighbour is told.
  bool alone = false;         // It has no tail, and leaves now.

  // The tail may change at any moment, so what is sealed and sent must be one copy of it.
  bool unstable = false;
  bool unordered = false;  // It may take any path.
  link::Mark mark;
  uint8_t entropy = 0;  // The connection sets this.
};

struct Destination {
  // The way back to a frame's sender.
  static Destination Of(const link::Incoming& frame) { return {frame.source, frame.host}; }

  Address address;
  Address source_host;  // As in link::Outgoing.
  link::RouteHint* route = nullptr;
};

class Egress {
 public:
  Egress(Context& context, Outbox& outbox)
      : context_(context), counters_(context.counters), outbox_(outbox) {}
  Egress(const Egress&) = delete;
  Egress& operator=(const Egress&) = delete;

  Context& context() const { return context_; }
  base::Counters& counters() const { return counters_; }
  Outbox& outbox() const { return outbox_; }
  const link::Properties& link() const { return outbox_.properties(); }

  // Set once, when the port has been bound.
  Address address() const { return address_; }
  void set_address(Address wanted, Address bound) {
    address_ = bound;
    outer_port_ = bound.port();
    has_any_host_ = base::IsWildcard(wanted);
    has_any_port_ = wanted.port() == 0;
  }
  bool has_any_host() const { return has_any_host_; }

  // A port's ways out on all its rails. It is itself the first. They are added before any frame.
  size_t rails() const { return further_rails_.size() + 1; }
  Egress& rail(size_t index) { return index == 0 ? *this : *further_rails_[index - 1]; }
  Egress& AddRail(Outbox& outbox) {
    return *further_rails_.emplace_back(std::make_unique<Egress>(context_, outbox));
  }
  bool Sprays();
  size_t LargestDatagramBytes();

  // The same for all that can be its neighbours. Zero if it takes none.
  uint64_t host_id() const { return host_id_; }
  void set_host_id(uint64_t id) { host_id_ = id; }

  // A port has keys from its start, or never.
  bool is_keyed() const { return keys_ != nullptr; }
  const crypto::SharedKeyring& keys() const { return keys_; }
  KeyContext& key_context() const { return *context_.keys; }

  // Tells this port from others that have its keys, and is the same for its next run.
  uint64_t PlaceAt(Address own_host) const;

  // For one that peers reach through another port.
  void set_outer_port(uint16_t port) { outer_port_ = port; }

  // Set before the first connection, if other ports share the address.
  Shard shard() const { return shard_; }
  void set_shard(Shard shard) { shard_ = shard; }

  // Peers may know a port that was bound to a wildcard by address(), so it calls them from there.
  // Any thread may say so.
  Address Publish() {
    published_.store(true, std::memory_order_relaxed);
    return address_;
  }

  // For a wildcard port that peers know by another of its hosts. Only the worker's thread says so.
  void PublishAs(Address name) {
    address_ = name.WithPort(address_.port());
    Publish();
  }

  // The host to call `peer` from. Empty: whichever the route says. On loopback, a free port can be
  // known only as address(), even later, and one that was asked for by number as a socket would be.
  Address HostToCall(Address peer) const {
    const bool is_loopback = !peer.is_ipv6() && peer.ipv4() >> 24U == 127;
    return has_any_host_ && peer.is_ipv6() == address_.is_ipv6() &&
                   (is_loopback ? has_any_port_ : published_.load(std::memory_order_relaxed))
               ? address_.WithPort(0)
               : Address();
  }

  // Where to write the next packet's body, or null if the link has no buffer.
  std::byte* BodyBuffer() {
    return outbox_.Reserve() ? outbox_.buffer() + wire::kHeaderBytes : nullptr;
  }

  // These two follow a BodyBuffer that gave room. The second takes copies, so that the caller's
  // can stay in registers.
  void Push(const Destination& to, wire::HeaderWords header, const Body& body, base::Time now) {
    const size_t size = wire::kHeaderBytes + body.bytes;
    const bool copy = !body.tail.empty() && (body.unstable || link().copies_tails);
    link::Outgoing frame = FrameTo(to, copy ? size + body.tail.size() : size, body);
    frame.tail = copy ? base::Bytes() : body.tail;
    frame.holds = copy ? nullptr : body.holds;
    Outbox& outbox = outbox_;
    wire::Seal(header, {outbox.Push(frame, body.alone), size}, body.tail, copy);
    body.alone ? outbox.SendAlone(now) : outbox.FlushIfFull(now);
  }
  void PushSealed(Destination to, Session& session, wire::HeaderWords header, Body body,
                  base::Time now);

  // A packet that no connection seals, signed if there is a `key`. With no buffer it is as good as
  // lost.
  void SendUnsealed(const Destination& to, wire::Header header, crypto::Parts body,
                    const crypto::Key* key, base::Time now);
  void SendBare(const Destination& to, const wire::Header& header, base::Time now) {
    SendUnsealed(to, header, {}, nullptr, now);
  }

  link::Outgoing FrameTo(const Destination& to, size_t size, const Body& body) const {
    return {.destination = to.address,
            .size = static_cast<uint32_t>(size),
            .source_port = address_.port(),
            .ecn_capable = true,
            .route = to.route,
            .mark = body.mark,
            .entropy = body.entropy,
            .source_host = to.source_host};
  }

  // Comes before a packet is sealed.
  void ShowClearText(const Destination& to, wire::HeaderWords header, base::MutableBytes frame,
                     base::Bytes tail, base::Time now) {
    if (SKUA_UNLIKELY(outbox_.tap() != nullptr)) Tap(to, header, frame, tail, now);
  }

  // Shows a frame of a ring to a capture, as the packet that it stands for.
  void ShowLocal(const Destination& peer, const wire::Header& header, base::Bytes body,
                 base::Bytes tail, bool outbound, base::Time now);

 protected:
  // Returns those that it had.
  crypto::SharedKeyring ExchangeKeys(crypto::SharedKeyring keys) {
    return std::exchange(keys_, std::move(keys));
  }

 private:
  void Tap(Destination to, wire::HeaderWords header, base::MutableBytes frame, base::Bytes tail,
           base::Time now);

  Context& context_;
  base::Counters& counters_;
  Outbox& outbox_;
  Address address_;
  crypto::SharedKeyring keys_;
  uint16_t outer_port_ = 0;
  bool has_any_host_ = false;
  bool has_any_port_ = false;
  std::atomic<bool> published_ = false;
  Shard shard_;
  uint64_t host_id_ = 0;
  std::vector<std::unique_ptr<Egress>> further_rails_;
};

}  // namespace skua::packet

#endif  // SKUA_PACKET_PATH_EGRESS_H_
