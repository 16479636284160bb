// Both ends of a memif wire in this process.

#ifndef SKUA_BENCH_ONE_THREAD_WIRE_H_
#define SKUA_BENCH_ONE_THREAD_WIRE_H_

#include <unistd.h>

#include <array>
#include <string>

namespace skua::bench {

// The device strings of a wire that nothing else uses.
inline std::array<std::string, 2> NewWire() {
  static int wires = 0;
  const std::string name =
      "memif:one-thread-" + std::to_string(getpid()) + "-" + std::to_string(++wires) + ",side=";
  return {name + "1", name + "2"};
}

}  // namespace skua::bench

#endif  // SKUA_BENCH_ONE_THREAD_WIRE_H_
