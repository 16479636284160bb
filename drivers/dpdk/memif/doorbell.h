// The interrupt of our receive ring. The memif protocol has one and DPDK's driver rings it, but
// offers no way to ask for it. We take the ring's place and eventfd from the control messages.

#ifndef SKUA_DRIVERS_DPDK_MEMIF_DOORBELL_H_
#define SKUA_DRIVERS_DPDK_MEMIF_DOORBELL_H_

#include <cstdint>
#include <memory>

#include "dpdk/fork.h"

namespace skua::dpdk {

class Doorbell {
 public:
  // Null if the ring cannot be mapped.
  static std::unique_ptr<Doorbell> Create(const Descriptor& region, uint32_t ring_offset,
                                          Descriptor event);

  Doorbell(const Doorbell&) = delete;
  Doorbell& operator=(const Doorbell&) = delete;
  ~Doorbell();

  // Readable once the peer has sent, until the port is next polled while armed.
  int descriptor() const { return event_.get(); }

  // True if every frame is now certain either to ring or to be seen by the next poll.
  [[nodiscard]] bool Arm();
  void Disarm();

 private:
  Doorbell() = default;

  void* mapping_ = nullptr;
  size_t mapped_bytes_ = 0;
  uint16_t* flags_ = nullptr;
  Descriptor event_;
};

}  // namespace skua::dpdk

#endif  // SKUA_DRIVERS_DPDK_MEMIF_DOORBELL_H_
