// Why datagrams to a destination do not arrive, as far as a link has heard: from its own routes and
// neighbours, from the kernel, or by ICMP. Anyone can forge the last, so it is only ever a hint.

#ifndef SKUA_LINK_TROUBLE_H_
#define SKUA_LINK_TROUBLE_H_

#include <skua/address.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace skua::link {

struct Trouble {
  enum class Kind : uint8_t {
    kNone,
    kNoRoute,     // Here or at a router.
    kNoHost,      // No neighbour answers for it, here or at the last router.
    kNoListener,  // Its host says that nothing is bound to the port.
    kForbidden,   // A firewall or a route says so.
    kLinkDown,
    kNoOwnAddress,  // The link has none of the destination's family, or the bound one is gone.
    kTooBig,
  };

  bool operator==(const Trouble&) const = default;

  Address destination;
  uint16_t source_port = 0;
  Kind kind = Kind::kNone;
  uint16_t max_datagram_bytes = 0;  // With kTooBig: the largest UDP payload that would pass.
};

// Where a link keeps them until they are taken. When it is full, the oldest makes room.
class TroubleQueue {
 public:
  void Add(const Trouble& trouble) {
    if (first_ != end_ && ring_[(end_ - 1) % kCapacity] == trouble) return;
    if (end_ - first_ == kCapacity) ++first_;
    ring_[end_++ % kCapacity] = trouble;
  }

  // Fills a prefix of `troubles` and returns its length.
  size_t Take(std::span<Trouble> troubles) {
    const size_t count = std::min(troubles.size(), end_ - first_);
    for (Trouble& trouble : troubles.first(count)) trouble = ring_[first_++ % kCapacity];
    return count;
  }

 private:
  static constexpr size_t kCapacity = 1024;

  size_t first_ = 0;
  size_t end_ = 0;
  std::array<Trouble, kCapacity> ring_{};
};

}  // namespace skua::link

#endif  // SKUA_LINK_TROUBLE_H_
