// Carries memif's control messages between our port and the peer, and reconnects the two.
//
// DPDK's driver unmaps its rings the moment that its control socket closes, on the EAL's interrupt
// thread and under any running burst. So its socket leads only to us. When the peer goes, we first
// stop the polling, and only then pass the news on.
//
// The relay runs on that same interrupt thread: it needs no thread of its own, costs a poll no
// system call, and never overlaps the driver's handlers.

#ifndef SKUA_DRIVERS_DPDK_MEMIF_RELAY_H_
#define SKUA_DRIVERS_DPDK_MEMIF_RELAY_H_

#include <rte_interrupts.h>

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <string>

#include "absl/status/statusor.h"
#include "dpdk/fork.h"
#include "dpdk/memif/control_socket.h"
#include "dpdk/memif/doorbell.h"

namespace skua::dpdk {

class Relay {
 public:
  // The functions are called on the interrupt thread.
  struct Options {
    bool is_server = false;
    std::string socket_path;

    std::function<Descriptor()> connect_to_port;
    std::function<bool()> port_is_connected;

    // The port may be polled from `on_up` until `on_down` returns. The doorbell, which may be null,
    // lives that long.
    std::function<void(Doorbell*)> on_up;
    std::function<void()> on_down;
  };

  static absl::StatusOr<std::unique_ptr<Relay>> Start(Options options);

  Relay(const Relay&) = delete;
  Relay& operator=(const Relay&) = delete;

  // Returns once the port has let go of its rings and its socket.
  ~Relay();

 private:
  enum class State : uint8_t {
    kSeeking,      // No peer.
    kHandshaking,  // Messages are being passed.
    kSettling,     // The last has been passed, and the port may not have read it yet.
    kUp,
    kHangingUp,  // The port has been told, and has not closed its end yet.
  };

  explicit Relay(Options options) : options_(std::move(options)) {}

  static void OnInterrupt(void* relay);
  static void OnUnregistered(rte_intr_handle* handle, void* relay);

  void Step();
  void Seek();
  bool Forward(const Descriptor& from, const Descriptor& to);
  void Inspect(ControlMessage& message);
  void HangUp();
  bool PortHasHungUp();

  void WakeOn(const Descriptor& descriptor, bool wanted) const;
  void WakeAfter(std::chrono::microseconds delay) const;
  void RetryLater();

  Options options_;
  rte_intr_handle* interrupt_ = nullptr;
  Descriptor epoll_;
  Descriptor timer_;
  Descriptor listener_;

  std::mutex mutex_;
  std::condition_variable stopped_;
  State state_ = State::kSeeking;
  bool stop_ = false;
  int quiet_turns_ = 0;
  std::chrono::microseconds retry_{};
  Descriptor port_;
  Descriptor peer_;
  Descriptor region_;
  std::unique_ptr<Doorbell> doorbell_;
};

}  // namespace skua::dpdk

#endif  // SKUA_DRIVERS_DPDK_MEMIF_RELAY_H_
