// Shares one link's capacity among the transfers that are pulled over it.
//
// The bytes granted and not yet received stay under a budget, so any number of senders together
// cannot overrun the switch port or the socket in front of us. Transfers take turns, a quarter of
// the budget at a time. The budget is what the link can hold, or twice the measured product of rate
// and round trip if that is more. A source that goes quiet stops counting against it.

#ifndef SKUA_MESSAGE_GRANTER_H_
#define SKUA_MESSAGE_GRANTER_H_

#include <cstddef>
#include <cstdint>

#include "base/clock_time.h"
#include "base/intrusive_list.h"
#include "message/inbound.h"

namespace skua::message {

class Sender;

class Granter {
 public:
  Granter(Sender& sender, size_t link_capacity_bytes)
      : sender_(sender), least_budget_(link_capacity_bytes), budget_(link_capacity_bytes) {}

  void Add(Inbound& transfer);
  void OnChunk(Inbound& transfer, size_t bytes, base::Time now);
  void Remove(Inbound& transfer);

  // Once per poll.
  void Run(base::Time now) {
    if (!waiting_.empty()) GrantAndSweep(now);
  }
  base::Time NextDeadline() const;

 private:
  using GrantList = base::List<Inbound, GrantTag>;
  using ChargeList = base::List<Inbound, ChargeTag>;

  uint64_t NextGrant(const Inbound& transfer) const;
  void Grant();
  void GrantAndSweep(base::Time now);
  void Discharge(Inbound& transfer, uint64_t bytes);
  void Measure(const Inbound& transfer, size_t bytes, base::Time now);

  Sender& sender_;
  const uint64_t least_budget_;
  uint64_t budget_;
  uint64_t charged_ = 0;
  GrantList waiting_;
  ChargeList charging_;
  base::Time next_sweep_;

  // Each byte received, times its round trip: by Little's law, the bytes in flight times the time.
  double byte_nanoseconds_ = 0;
  base::Time measuring_since_;
};

}  // namespace skua::message

#endif  // SKUA_MESSAGE_GRANTER_H_
