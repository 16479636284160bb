// What an untidy network does under a running workload: a node's packets begin to come from another
// port or host, a rail goes silent, and the MTU changes, with ICMP or without. None of it may show
// in any result.
//
// The models know a node by one address, so handshakes are spared, and an old address stays good.
// A connection that opens later therefore moves at once.

#ifndef SKUA_CORE_WORKLOAD_UPHEAVALS_H_
#define SKUA_CORE_WORKLOAD_UPHEAVALS_H_

#include <map>
#include <utility>
#include <vector>

#include "core/workload/world.h"

namespace skua::test {

class Upheavals {
 public:
  explicit Upheavals(World& world);

  void Act();

  // A narrow path stays so, unless a node is too old to work on it.
  void End();
  sim::Verdict Translate(const sim::Frame& frame) const;

 private:
  void CutARail();

  World& world_;
  const bool moves_;
  const bool shrinks_;
  std::vector<Address> outside_;        // By node. Empty until it has moved.
  std::map<uint64_t, Address> inside_;  // By the key of an outside address.
  std::map<std::pair<uint64_t, uint64_t>, base::Time> cut_until_;  // By the keys of two hosts.
};

}  // namespace skua::test

#endif  // SKUA_CORE_WORKLOAD_UPHEAVALS_H_
