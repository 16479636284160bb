// What the ports of one worker have in common. It is passive: Port does the work that falls due.

#ifndef SKUA_PACKET_CONTEXT_H_
#define SKUA_PACKET_CONTEXT_H_

#include <skua/types.h>

#include <algorithm>
#include <cstddef>
#include <optional>

#include "base/counters.h"
#include "base/intrusive_list.h"
#include "base/keyed_hash.h"
#include "base/timer_wheel.h"
#include "packet/ack_queue.h"
#include "packet/patience.h"
#include "packet/protection/look_ahead.h"
#include "packet/tail_watch.h"

namespace skua::packet {

struct Context {
  bool IsTimerDue(base::Time now) const {
    return now >= timers.next_due() || now >= tails.next_due();
  }

  base::Time NextDeadline() const {
    return std::min({timers.next_due(), tails.next_due(), acks.next_due()});
  }

  void CheckInvariants() const {
    acks.CheckInvariants();
    tails.CheckInvariants();
    look_ahead.CheckInvariants();
    SKUA_INVARIANT(connections <= settings.max_peers);
  }

  const Settings settings;
  base::Counters& counters;
  base::SecretStream random;
  const std::optional<uint32_t> first_sequence;
  const bool always_general = false;  // No connection takes the short ways.
  const uint32_t features = 0;        // Those that we offer.

  size_t connections = 0;
  base::List<WatchedTail> dialing;  // New connections whose hello has yet to leave.
  LookAhead look_ahead;
  AckQueue acks;
  TailWatch tails;
  base::TimerWheel timers;
  SharedPatience patience;
};

}  // namespace skua::packet

#endif  // SKUA_PACKET_CONTEXT_H_
