// The graceful close of one endpoint, in steps that each attend to a few hundred peers at most.
//
// The caller polls between steps, and may let other threads use the worker.

#ifndef SKUA_WORKER_DEPARTURE_H_
#define SKUA_WORKER_DEPARTURE_H_

#include <skua/address.h>

#include <cstddef>
#include <cstdint>
#include <vector>

#include "base/clock_time.h"
#include "message/endpoint.h"

namespace skua::worker {

class Departure {
 public:
  enum class Next : uint8_t {
    kStep,  // Some peers have not had their turn.
    kWait,  // For an arrival or a timer.
    kOver,  // Every peer has gone, or has had a turn and the deadline has passed.
  };

  Departure(message::Endpoint& endpoint, base::Time deadline)
      : endpoint_(endpoint), deadline_(deadline) {}

  [[nodiscard]] Next Step(base::Time now);

 private:
  message::Endpoint& endpoint_;
  const base::Time deadline_;
  std::vector<Address> peers_;  // Those not known to have gone.
  size_t next_ = 0;
};

}  // namespace skua::worker

#endif  // SKUA_WORKER_DEPARTURE_H_
