// A NAT in front of some nodes, for a network's filter. It gives each flow a port of its own, as
// `masquerade fully-random` does, and lets in only what answers a live mapping.

#ifndef SKUA_CLUSTER_NAT_H_
#define SKUA_CLUSTER_NAT_H_

#include <skua/address.h>

#include <cstdint>
#include <vector>

#include "sim/network.h"

namespace skua::test {

class Nat {
 public:
  // A mapping lasts for `lifetime` after its last packet from the inside.
  Nat(const sim::Network& network, Address outside_host, base::Duration lifetime)
      : network_(network), outside_host_(outside_host), lifetime_(lifetime) {}

  void Hide(Address inside) { hidden_.push_back(inside); }

  // Forgets every mapping, and may take another address.
  void Restart() { mappings_.clear(); }
  void Restart(Address outside_host) {
    Restart();
    outside_host_ = outside_host;
  }

  sim::Verdict operator()(const sim::Frame& frame);

 private:
  struct Mapping {
    Address inside;
    Address outside;
    Address peer;
    base::Time used;
  };

  const sim::Network& network_;
  Address outside_host_;
  const base::Duration lifetime_;
  uint16_t next_port_ = 20'000;
  std::vector<Address> hidden_;
  std::vector<Mapping> mappings_;
};

}  // namespace skua::test

#endif  // SKUA_CLUSTER_NAT_H_
