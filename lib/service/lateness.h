// How long a request waited before its server came to it, with no common clock.
//
// A request carries its caller's time. The least difference to ours that a connection has shown is
// that of a request which did not wait, and any more is waiting. So it errs towards too little.
//
// But a caller's clock may stand still, as in a suspended machine, and then all its requests seem
// late by the same amount. A true wait differs from one backlog to the next, so when two in a row
// agree, that is the new least.

#ifndef SKUA_SERVICE_LATENESS_H_
#define SKUA_SERVICE_LATENESS_H_

#include <array>
#include <cstdint>

#include "base/clock_time.h"

namespace skua::service {

class Lateness {
 public:
  // `backlog` changes whenever the links have been found empty.
  base::Duration Of(uint32_t connection, uint64_t sent, uint32_t backlog, base::Time now) {
    constexpr unsigned kAgeingShift = 10;  // Far more than two clocks drift.
    constexpr int64_t kLeastJumpNs = 1'000'000;
    constexpr uint64_t kAgreementNs = 200'000;
    Entry& entry = entries_[connection % entries_.size()];
    const uint64_t difference = static_cast<uint64_t>(now.time_since_epoch().count()) - sent;
    const auto late = static_cast<int64_t>(difference - entry.least -
                                           ((now - entry.when).count() >> kAgeingShift));
    const bool repeats = late >= kLeastJumpNs && backlog != entry.backlog &&
                         difference - entry.last + kAgreementNs <= 2 * kAgreementNs;
    if (late <= 0 || repeats || entry.connection != connection) {
      entry = {difference, difference, now, connection, backlog};
      return {};
    }
    entry.last = difference;
    entry.backlog = backlog;
    return base::Duration(late);
  }

 private:
  struct Entry {
    uint64_t least = 0;
    uint64_t last = 0;
    base::Time when;  // Of the least.
    uint32_t connection = 0;
    uint32_t backlog = 0;
  };

  // Connections that share an entry only seem more punctual than they are.
  std::array<Entry, 2048> entries_{};
};

}  // namespace skua::service

#endif  // SKUA_SERVICE_LATENESS_H_
