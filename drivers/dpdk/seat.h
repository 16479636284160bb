// The number by which a link is known on its device.

#ifndef SKUA_DRIVERS_DPDK_SEAT_H_
#define SKUA_DRIVERS_DPDK_SEAT_H_

#include <cstdint>

#include "os/biased_lock.h"

namespace skua::dpdk {

enum class Seat : uint8_t {
  kNobody = 0,
  kShards = 255,  // Owns the ports that several links share. No link has it.
};

// A link takes locks by its seat, and so keeps a bias when it moves between threads.
constexpr os::BiasedLock::User LockUser(Seat seat) {
  return seat == Seat::kNobody ? os::BiasedLock::User::kVisitor
                               : os::BiasedLock::User{static_cast<uint8_t>(seat)};
}

}  // namespace skua::dpdk

#endif  // SKUA_DRIVERS_DPDK_SEAT_H_
