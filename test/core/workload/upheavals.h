// What an untidy network does under a running workload: a node's packets begin to come from another
// port or host, and the MTU changes, with ICMP or without. None of it may show in any result.
//
// The models know a node by one address, so handshakes are spared, and an old address stays good.
// A connection that opens later therefore moves at once.

#ifndef SKUA_CORE_WORKLOAD_UPHEAVALS_H_
#define SKUA_CORE_WORKLOAD_UPHEAVALS_H_

#include <map>
#include <vector>

#include "core/workload/world.h"

namespace skua::test {

class Upheavals {
 public:
  explicit Upheavals(World& world);

  void Act();
  sim::Verdict Translate(const sim::Frame& frame) const;

 private:
  World& world_;
  const bool moves_;
  const bool shrinks_;
  std::vector<Address> outside_;        // By node. Empty until it has moved.
  std::map<uint64_t, Address> inside_;  // By the key of an outside address.
};

}  // namespace skua::test

#endif  // SKUA_CORE_WORKLOAD_UPHEAVALS_H_
