// Both ends of a memif wire in this process.

#ifndef SKUA_BENCH_ONE_THREAD_WIRE_H_
#define SKUA_BENCH_ONE_THREAD_WIRE_H_

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <string>

#include "bench/pair/session.h"

namespace skua::bench {

// The device strings of a wire that nothing else uses.
inline std::array<std::string, 2> NewWire() {
  static int wires = 0;
  const std::string name =
      "memif:one-thread-" + std::to_string(getpid()) + "-" + std::to_string(++wires) + ",side=";
  return {name + "1", name + "2"};
}

// What gives a device a key, always the same. Its file is in memory, and goes with the process.
inline std::string KeyOption() {
  static const int kFile = [] {
    const std::string line = "6f6e652d7468726561642062656e63686d61726b3a206e6f2073656372657421\n";
    const int file = memfd_create("key", MFD_CLOEXEC);
    if (fchmod(file, 0600) != 0 || write(file, line.data(), line.size()) != std::ssize(line)) {
      Die("cannot make a key file");
    }
    return file;
  }();
  return ",key_file=/proc/self/fd/" + std::to_string(kFile);
}

}  // namespace skua::bench

#endif  // SKUA_BENCH_ONE_THREAD_WIRE_H_
