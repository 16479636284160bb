// Ping-pongs with both ends on the calling thread, joined by a memif wire of their own. Nobody
// waits for anybody, so what a hop takes is computing alone. They use only the released interfaces,
// so one program can drive any build of Skua.

#ifndef SKUA_BENCH_ONE_THREAD_PING_PONG_H_
#define SKUA_BENCH_ONE_THREAD_PING_PONG_H_

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <string>

namespace skua::bench {

class PingPong {
 public:
  PingPong() = default;
  PingPong(const PingPong&) = delete;
  PingPong& operator=(const PingPong&) = delete;
  virtual ~PingPong() = default;

  // Sends one message and polls the other end until it has arrived. The next goes the other way.
  // Dies if the payload is not the one that was sent.
  virtual void Hop() = 0;
};

// By name. Each opens its two workers when it is called.
using PingPongs = std::map<std::string, std::function<std::unique_ptr<PingPong>()>>;

// Each of these has a twin whose name ends in "_keyed", which needs a build that has keys.
PingPongs FabricPingPongs();

PingPongs NativePingPongs();

// These alone need a build that has calls.
PingPongs CallPingPongs();

}  // namespace skua::bench

#endif  // SKUA_BENCH_ONE_THREAD_PING_PONG_H_
