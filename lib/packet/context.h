// What the ports of one worker have in common: settings, counters, timers and acks that wait.

#ifndef SKUA_PACKET_CONTEXT_H_
#define SKUA_PACKET_CONTEXT_H_

#include <skua/types.h>

#include <cstddef>
#include <optional>

#include "base/counters.h"
#include "base/intrusive_list.h"
#include "base/keyed_hash.h"
#include "base/timer_wheel.h"

namespace skua::packet {

class Connection;
struct AckTag;

struct Context {
  void FireTimers(base::Time now);

  // Sends the acks that cannot wait and those that have waited long enough by `deadline`.
  void SendAcks(base::Time now, base::Time deadline) {
    if (!urgent_acks.empty() || (!held_acks.empty() && first_held_due <= deadline)) {
      SendDueAcks(now, deadline);
    }
  }
  void SendDueAcks(base::Time now, base::Time deadline);

  base::Time NextDeadline() const;

  const Settings settings;
  base::Counters& counters;
  base::SecretStream random;
  const std::optional<uint32_t> first_sequence;

  size_t connections = 0;
  base::List<Connection, AckTag> urgent_acks;
  base::List<Connection, AckTag> held_acks;  // Oldest first.
  base::Time first_held_due;                 // Not after the oldest of those is due.
  base::TimerWheel timers;
};

}  // namespace skua::packet

#endif  // SKUA_PACKET_CONTEXT_H_
