// Tagged messages over a FabricPort, as the loops of loops.h want them.

#ifndef SKUA_BENCH_PAIR_TAGGED_WIRE_H_
#define SKUA_BENCH_PAIR_TAGGED_WIRE_H_

#include <rdma/fi_tagged.h>

#include <span>

#include "bench/pair/fabric_port.h"

namespace skua::bench {

// Sends go round the peers, and receives round our endpoints. What fits is injected, as MPI does.
class TaggedWire {
 public:
  TaggedWire(FabricPort& port, std::span<const char> outgoing, std::span<char> incoming,
             bool may_inject = true)
      : port_(port),
        outgoing_(outgoing),
        incoming_(incoming),
        inject_(may_inject && outgoing.size() <= port.info().tx_attr->inject_size) {}

  // Of the same size as the first.
  void set_outgoing(const char* data) { outgoing_ = {data, outgoing_.size()}; }

  size_t Send(size_t count) {
    fid_ep* endpoint = port_.endpoints().front();
    for (size_t sent = 0; sent < count; ++sent) {
      const fi_addr_t peer = port_.peers()[next_peer_];
      const ssize_t result =
          inject_ ? fi_tinject(endpoint, outgoing_.data(), outgoing_.size(), peer, kTag)
                  : fi_tsend(endpoint, outgoing_.data(), outgoing_.size(), nullptr, peer, kTag,
                             nullptr);
      if (result != 0) {
        if (result != -FI_EAGAIN) Check(result, "fi_tsend");
        return sent;
      }
      if (++next_peer_ == port_.peers().size()) next_peer_ = 0;
    }
    return count;
  }

  void Expect() {
    while (const ssize_t result =
               fi_trecv(port_.endpoints()[next_endpoint_], incoming_.data(), incoming_.size(),
                        nullptr, FI_ADDR_UNSPEC, kTag, 0, this)) {
      if (result != -FI_EAGAIN) Check(result, "fi_trecv");
      port_.Read({});
    }
    if (++next_endpoint_ == port_.endpoints().size()) next_endpoint_ = 0;
  }

  size_t Poll() {
    fi_cq_entry entries[kBatch];
    size_t arrivals = 0;
    for (const fi_cq_entry& entry : std::span(entries, port_.Read(entries))) {
      arrivals += entry.op_context != nullptr ? 1 : 0;
    }
    return arrivals;
  }

 private:
  static constexpr uint64_t kTag = 1;
  static constexpr size_t kBatch = 64;

  FabricPort& port_;
  std::span<const char> outgoing_;
  std::span<char> incoming_;
  bool inject_;
  size_t next_peer_ = 0;
  size_t next_endpoint_ = 0;
};

}  // namespace skua::bench

#endif  // SKUA_BENCH_PAIR_TAGGED_WIRE_H_
