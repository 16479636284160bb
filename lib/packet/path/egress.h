// One way out of a worker: a port on a link. It seals packets, and puts them in the link's outbox.

#ifndef SKUA_PACKET_PATH_EGRESS_H_
#define SKUA_PACKET_PATH_EGRESS_H_

#include <skua/address.h>

#include <cstddef>
#include <cstdint>

#include "link/link.h"
#include "packet/context.h"
#include "packet/outbox.h"
#include "packet/protection/protection.h"
#include "wire/packet.h"

namespace skua::packet {

// A body that has been written into Egress::BodyBuffer().
struct Body {
  size_t bytes = 0;
  base::Bytes tail;  // Continues it; see link::Outgoing.
  uint32_t* holds = nullptr;
  bool ack_request = false;
  bool alone = false;  // It has no tail, and leaves now.

  // The tail may change at any moment, so what is sealed and sent must be one copy of it.
  bool unstable = false;
  link::Mark mark;
};

struct Destination {
  Address address;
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
  void set_address(Address address) { address_ = address; }

  // Where to write the next packet's body, or null if the link has no buffer.
  std::byte* BodyBuffer() {
    return outbox_.Reserve() ? outbox_.buffer() + wire::kHeaderBytes : nullptr;
  }

  // Follows a BodyBuffer that gave room.
  void Push(const Destination& to, const Protection& protection, wire::HeaderWords header,
            const Body& body, base::Time now) {
    const size_t size = wire::kHeaderBytes + body.bytes;
    const bool copy = !body.tail.empty() && (body.unstable || link().copies_tails);
    Outbox& outbox = outbox_;
    std::byte* buffer =
        outbox.Push({.destination = to.address,
                     .size = static_cast<uint32_t>(copy ? size + body.tail.size() : size),
                     .source_port = address_.port(),
                     .ecn_capable = true,
                     .tail = copy ? base::Bytes() : body.tail,
                     .holds = copy ? nullptr : body.holds,
                     .route = to.route,
                     .mark = body.mark},
                    body.alone);
    protection.Seal(header, {buffer, size}, body.tail, copy);
    body.alone ? outbox.SendAlone(now) : outbox.FlushIfFull(now);
  }

  // A packet with no body, to a stranger. With no buffer it is as good as lost.
  void SendBare(Address to, const wire::Header& header, base::Time now) {
    if (BodyBuffer() != nullptr) Push({.address = to}, Protection(), header, {}, now);
  }

 private:
  Context& context_;
  base::Counters& counters_;
  Outbox& outbox_;
  Address address_;
};

}  // namespace skua::packet

#endif  // SKUA_PACKET_PATH_EGRESS_H_
