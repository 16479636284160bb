// Two libfabric domains on a memif wire, each with the other's endpoints in its address vector.

#ifndef SKUA_BENCH_ONE_THREAD_FABRIC_PAIR_H_
#define SKUA_BENCH_ONE_THREAD_FABRIC_PAIR_H_

#include <array>
#include <memory>
#include <string>

#include "bench/one_thread/wire.h"
#include "bench/pair/fabric_port.h"

namespace skua::bench {

class FabricPair {
 public:
  // Side 0 has one endpoint, and side 1 as many as `options` say.
  explicit FabricPair(const FabricOptions& options, bool keyed = false) {
    const std::array<std::string, 2> devices = NewWire();
    for (size_t side = 0; side < 2; ++side) {
      FabricOptions own = options;
      own.domain = devices[side] + (keyed ? KeyOption() : "");
      if (side == 0) own.endpoints = 1;
      ports_[side] = std::make_unique<FabricPort>(own);
    }
    ports_[0]->AddPeers(ports_[1]->Names());
    ports_[1]->AddPeers(ports_[0]->Names());
  }

  FabricPort& operator[](size_t side) { return *ports_[side]; }

 private:
  std::array<std::unique_ptr<FabricPort>, 2> ports_;
};

}  // namespace skua::bench

#endif  // SKUA_BENCH_ONE_THREAD_FABRIC_PAIR_H_
