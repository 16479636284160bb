#include "packet/context.h"

#include <algorithm>

#include "packet/connection.h"

namespace skua::packet {

void Context::FireTimers(base::Time now) {
  while (base::Timer* timer = timers.PopDue(now)) static_cast<Connection*>(timer)->OnTimer(now);
}

void Context::SendDueAcks(base::Time now, base::Time deadline) {
  // An ack for which there is no buffer keeps its place, and goes in a later poll.
  for (Connection& connection : urgent_acks) connection.SendAck(now);
  for (Connection& connection : held_acks) {
    if (connection.ack_due() > deadline) break;
    connection.SendAck(now);
  }
  if (const Connection* oldest = held_acks.front()) first_held_due = oldest->ack_due();
}

base::Time Context::NextDeadline() const {
  if (!urgent_acks.empty()) return {};
  const Connection* oldest = held_acks.front();
  return std::min(timers.next_due(), oldest != nullptr ? oldest->ack_due() : base::kNever);
}

}  // namespace skua::packet
