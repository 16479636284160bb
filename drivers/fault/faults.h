// The faults that a device string asks for, as in udp:lo,loss=2%,delay=100us,seed=7.

#ifndef SKUA_FAULT_FAULTS_H_
#define SKUA_FAULT_FAULTS_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "base/clock_time.h"
#include "link/device_spec.h"

namespace skua::fault {

struct Faults {
  // Parses the fault options of `spec`, and removes them from it.
  static absl::StatusOr<Faults> Extract(link::DeviceSpec& spec);

  bool any() const {
    return loss > 0 || reorder > 0 || duplicate > 0 || corrupt > 0 || delay.count() > 0;
  }

  // Probabilities for each frame sent.
  double loss = 0;
  double reorder = 0;
  double duplicate = 0;
  double corrupt = 0;

  base::Duration delay{};
  uint64_t seed = 1;
};

}  // namespace skua::fault

#endif  // SKUA_FAULT_FAULTS_H_
