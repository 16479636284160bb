// Ping-pongs through fi_*. The first word of each payload is the number of its hop.

#include <rdma/fi_atomic.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>

#include <array>
#include <cstdint>
#include <span>

#include "bench/one_thread/fabric_pair.h"
#include "bench/one_thread/ping_pong.h"
#include "bench/pair/session.h"

namespace skua::bench {
namespace {

using Payload = std::array<uint64_t, 32>;

struct TaggedCase {
  size_t bytes = 64;
  bool inject = true;
  uint64_t ignore = 0;
  size_t peers = 1;  // Endpoints of side 1, which side 0 takes in turn.
};

// A hop is three calls: fi_trecv, fi_tinject or fi_tsend, and fi_cq_read. That read also takes the
// completion of the end's own last send, if there is one.
class TaggedPingPong final : public PingPong {
 public:
  TaggedPingPong(const TaggedCase& shape, bool keyed)
      : shape_(shape), pair_({.endpoints = shape.peers}, keyed) {}

  void Hop() override {
    const size_t from = hops_ % 2;
    const size_t to = 1 - from;
    const size_t turn = hops_ / 2 % shape_.peers;
    fid_ep* sender = pair_[from].endpoints()[from * turn];
    fid_ep* receiver = pair_[to].endpoints()[to * turn];
    const fi_addr_t peer = pair_[from].peers()[to * turn];
    Payload& outgoing = outgoing_[hops_ % outgoing_.size()];
    outgoing[0] = ++hops_;

    Check(fi_trecv(receiver, &incoming_, shape_.bytes, nullptr, FI_ADDR_UNSPEC, kTag, shape_.ignore,
                   &incoming_),
          "fi_trecv");
    if (shape_.inject) {
      Check(fi_tinject(sender, &outgoing, shape_.bytes, peer, kTag), "fi_tinject");
    } else {
      if (++sending_ > outgoing_.size()) Die("sends do not complete");
      Check(fi_tsend(sender, &outgoing, shape_.bytes, nullptr, peer, kTag, nullptr), "fi_tsend");
    }
    while (!Poll(to)) Poll(from);
    if (incoming_[0] != hops_) Die("the wrong payload arrived");
  }

 private:
  static constexpr uint64_t kTag = 1;

  // Whether the message arrived.
  bool Poll(size_t side) {
    fi_cq_entry entries[8];
    bool arrived = false;
    for (const fi_cq_entry& entry : std::span(entries, pair_[side].Read(entries))) {
      if (entry.op_context == &incoming_) {
        arrived = true;
      } else {
        --sending_;
      }
    }
    return arrived;
  }

  TaggedCase shape_;
  std::array<Payload, 8> outgoing_ = {};  // Each is Skua's until its send completes.
  Payload incoming_ = {};
  FabricPair pair_;
  uint64_t hops_ = 0;
  size_t sending_ = 0;
};

// The target polls until it sees its memory change: by a 64-byte write, or by an atomic sum.
class RemotePingPong final : public PingPong {
 public:
  RemotePingPong(bool atomic, bool keyed)
      : atomic_(atomic), pair_({.rma = true, .atomics = atomic}, keyed) {
    const std::span memory(reinterpret_cast<char*>(&target_), sizeof target_);
    for (size_t side = 0; side < 2; ++side) keys_[side] = fi_mr_key(pair_[side].Expose(memory));
    if ((pair_[0].info().domain_attr->mr_mode & FI_MR_VIRT_ADDR) != 0) {
      address_ = reinterpret_cast<uintptr_t>(&target_);
    }
  }

  void Hop() override {
    const size_t from = hops_ % 2;
    const size_t to = 1 - from;
    fid_ep* sender = pair_[from].endpoints().front();
    const fi_addr_t peer = pair_[from].peers().front();
    outgoing_[0] = ++hops_;
    const uint64_t one = 1;
    Check(atomic_ ? fi_inject_atomic(sender, &one, 1, peer, address_, keys_[to], FI_UINT64, FI_SUM)
                  : fi_inject_write(sender, &outgoing_, 64, peer, address_, keys_[to]),
          "fi_inject_atomic or fi_inject_write");
    fi_cq_entry entries[8];
    for (pair_[to].Read(entries); target_[0] != hops_; pair_[to].Read(entries)) {
      if (target_[0] != hops_ - 1) Die("the wrong payload arrived");
      pair_[from].Read(entries);
    }
  }

 private:
  bool atomic_;
  Payload outgoing_ = {};
  Payload target_ = {};
  FabricPair pair_;
  std::array<uint64_t, 2> keys_ = {};
  uint64_t address_ = 0;
  uint64_t hops_ = 0;
};

PingPongs FabricCases(bool keyed) {
  const auto tagged = [keyed](TaggedCase shape) {
    return [=] { return std::make_unique<TaggedPingPong>(shape, keyed); };
  };
  return {{"tinject", tagged({})},
          {"tsend", tagged({.inject = false})},
          {"tinject_ignore_bits", tagged({.ignore = uint64_t{3} << 62U})},
          {"tinject_232_bytes", tagged({.bytes = 232})},
          {"tinject_64_peers", tagged({.peers = 64})},
          {"inject_write", [=] { return std::make_unique<RemotePingPong>(false, keyed); }},
          {"inject_atomic", [=] { return std::make_unique<RemotePingPong>(true, keyed); }}};
}

}  // namespace

PingPongs FabricPingPongs() {
  PingPongs cases = FabricCases(false);
  for (const auto& [name, open] : FabricCases(true)) cases[name + "_keyed"] = open;
  return cases;
}

}  // namespace skua::bench
