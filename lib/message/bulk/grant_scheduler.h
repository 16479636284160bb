// Shares one link's capacity among the transfers that are pulled over it.
//
// The bytes granted and not yet received stay under a budget, so any number of senders together
// cannot overrun the switch port or the socket in front of us. Streams take turns by priority, a
// quarter of the budget at a time. The budget is what the link can hold, or twice the measured
// product of rate and round trip if that is more.
//
// A peer that lags is limited by something other than our link, so it counts against its own window
// and no longer against the budget. All such peers together may always have one budget more, so
// that a lone one is not held back.

#ifndef SKUA_MESSAGE_BULK_GRANT_SCHEDULER_H_
#define SKUA_MESSAGE_BULK_GRANT_SCHEDULER_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "base/clock_time.h"
#include "base/hash_table.h"
#include "base/indexed_pool.h"
#include "base/intrusive_list.h"
#include "link/link.h"
#include "message/agenda.h"
#include "message/bulk/grant_account.h"
#include "message/bulk/inbound.h"
#include "message/bulk/turnover.h"
#include "message/turns.h"
#include "wire/stream.h"

namespace skua::message {

class GrantScheduler {
 public:
  GrantScheduler(Agenda& agenda, const link::Properties& link)
      : agenda_(agenda),
        delay_allowance_(link.delay_allowance),
        least_budget_(link.receive_capacity_bytes),
        budget_(least_budget_) {}

  // For a further rail.
  void AddLink(const link::Properties& link) {
    delay_allowance_ = std::max(delay_allowance_, link.delay_allowance);
    budget_ = least_budget_ += link.receive_capacity_bytes;
  }

  // `stream` is the peer's, or for a read our own.
  void Add(Inbound& transfer, GrantAccount& account, wire::StreamId stream);
  void OnChunk(Inbound& transfer, size_t bytes, base::Time now);
  void Remove(Inbound& transfer);

  // How many transfers one of the peer's streams has under way.
  size_t TransfersOf(const GrantAccount& account, wire::StreamId stream) const;

  // Once in each poll while it has work.
  bool has_work() const { return turns_.may_have_any(); }
  void Run(base::Time now);
  base::Time NextDeadline() const;

  void CheckInvariants() const;

 private:
  using GrantList = base::List<Inbound, GrantTag>;

  uint64_t NextGrant(const GrantQueue& queue) const;
  bool Affords(const GrantAccount& account, uint64_t bytes) const;
  void Grant(base::Time now);
  void Schedule(GrantQueue& queue);
  void Measure(const GrantAccount& account, size_t bytes, base::Time now);

  // Runs `change`, and then brings the budget, the lap and the turns in line with the account.
  template <typename Change>
  void Update(GrantAccount& account, base::Time now, Change change);
  void Judge(GrantAccount& account, base::Time now);

  Agenda& agenda_;
  base::Duration delay_allowance_;
  uint64_t least_budget_;
  uint64_t budget_;
  uint64_t charged_ = 0;
  uint64_t received_ = 0;
  size_t behind_ = 0;  // Accounts that lag, and owe something.
  Turns<GrantQueue> turns_;
  base::List<GrantAccount> charging_;
  base::IndexedPool<GrantQueue> pool_;
  base::HashMap<std::pair<const GrantAccount*, uint64_t>, GrantQueue*> queues_;
  base::Time next_sweep_;
  bool skipped_sweep_ = false;
  Turnover turnover_;
  base::Time last_quick_start_;  // Of the latest lap that did not take long.

  // Each byte received, times its round trip: by Little's law, the bytes in flight times the time.
  double byte_nanoseconds_ = 0;
  base::Time measuring_since_;
};

}  // namespace skua::message

#endif  // SKUA_MESSAGE_BULK_GRANT_SCHEDULER_H_
