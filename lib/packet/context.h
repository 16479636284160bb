// What the ports of one worker have in common. It is passive: Port does the work that falls due.

#ifndef SKUA_PACKET_CONTEXT_H_
#define SKUA_PACKET_CONTEXT_H_

#include <skua/types.h>

#include <algorithm>
#include <cstddef>
#include <functional>
#include <memory>
#include <optional>

#include "base/counters.h"
#include "base/host_cache.h"
#include "base/intrusive_list.h"
#include "base/keyed_hash.h"
#include "base/timer_wheel.h"
#include "packet/ack_queue.h"
#include "packet/local/neighbourhood.h"
#include "packet/patience.h"
#include "packet/protection/key_context.h"
#include "packet/protection/look_ahead.h"
#include "packet/reassembly.h"
#include "packet/tail_watch.h"

namespace skua::packet {

class KeyedPort : public base::ListNode<KeyedPort> {};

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
    neighbours.CheckInvariants();
    SKUA_INVARIANT(reassembly.bytes() <= Reassembly::kMostBytes);
    SKUA_INVARIANT(connections <= settings.max_peers);
  }

  const Settings settings;
  base::Counters& counters;
  base::HostCache& hosts;
  base::SecretStream random;
  const std::optional<uint32_t> first_sequence;
  const bool always_general = false;  // No connection takes the short ways.
  const uint32_t features = 0;        // Those that we offer.
  const KeyOptions key_options;
  Neighbourhood neighbours;

  size_t connections = 0;
  base::List<WatchedTail> dialing;  // New connections whose hello has yet to leave.
  LookAhead look_ahead;
  AckQueue acks;
  TailWatch tails;
  base::TimerWheel timers;
  SharedPatience patience;
  Reassembly reassembly;

  std::unique_ptr<KeyContext> keys;  // From the first keyed port on.
  base::List<KeyedPort> keyed_ports;
  bool has_new_keys = false;  // For one of them to take.

  // The one timer in the wheel that is no connection's.
  base::Timer alarm;
  std::function<void()> on_alarm;

  // Where a packet is sealed before it is split.
  std::unique_ptr<std::byte[]> whole_packet =
      std::make_unique_for_overwrite<std::byte[]>(UINT16_MAX);
  // Where a body is built before its rail is settled.
  std::unique_ptr<std::byte[]> loose_body = std::make_unique_for_overwrite<std::byte[]>(UINT16_MAX);
};

}  // namespace skua::packet

#endif  // SKUA_PACKET_CONTEXT_H_
