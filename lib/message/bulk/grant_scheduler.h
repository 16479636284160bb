// Shares one link's capacity among the transfers that are pulled over it.
//
// The bytes granted and not yet received stay under a budget, so any number of senders together
// cannot overrun the switch port or the socket in front of us. Transfers take turns, a quarter of
// the budget at a time. The budget is what the link can hold, or twice the measured product of rate
// and round trip if that is more. A source that goes quiet stops counting against it.

#ifndef SKUA_MESSAGE_BULK_GRANT_SCHEDULER_H_
#define SKUA_MESSAGE_BULK_GRANT_SCHEDULER_H_

#include <cstddef>
#include <cstdint>

#include "base/clock_time.h"
#include "base/intrusive_list.h"
#include "message/agenda.h"
#include "message/bulk/inbound.h"

namespace skua::message {

class GrantScheduler {
 public:
  GrantScheduler(Agenda& agenda, size_t link_capacity_bytes)
      : agenda_(agenda), least_budget_(link_capacity_bytes), budget_(link_capacity_bytes) {}

  void Add(Inbound& transfer);
  void OnChunk(Inbound& transfer, size_t bytes, base::Time now);
  void Remove(Inbound& transfer);

  // Once in each poll while it has work.
  bool has_work() const { return !waiting_.empty(); }
  void Run(base::Time now);
  base::Time NextDeadline() const;

  void CheckInvariants() const;

 private:
  using GrantList = base::List<Inbound, GrantTag>;
  using ChargeList = base::List<Inbound, ChargeTag>;

  uint64_t NextGrant(const Inbound& transfer) const;
  void Grant();
  void Enqueue(Inbound& transfer);
  void Discharge(Inbound& transfer, uint64_t bytes);
  void Measure(const Inbound& transfer, size_t bytes, base::Time now);

  Agenda& agenda_;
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

#endif  // SKUA_MESSAGE_BULK_GRANT_SCHEDULER_H_
