// Cookies that let a port answer a hello without remembering it.
//
// A cookie binds both offers to the sender's address and the time. It opens one connection, once:
// while that lives its id is taken, and when it ends the jar remembers the id until the cookie
// would have expired anyway. If too many are remembered, the oldest cookies expire early instead.

#ifndef SKUA_PACKET_HANDSHAKE_COOKIE_JAR_H_
#define SKUA_PACKET_HANDSHAKE_COOKIE_JAR_H_

#include <skua/address.h>

#include <chrono>
#include <cstdint>
#include <deque>
#include <utility>

#include "base/clock_time.h"
#include "base/hash_table.h"
#include "base/keyed_hash.h"
#include "wire/packet.h"

namespace skua::packet {

inline constexpr base::Duration kCookieLifetime = std::chrono::seconds(30);

class CookieJar {
 public:
  explicit CookieJar(const base::Secret& secret) : secret_(secret) {}

  void Sign(wire::Handshake& terms, Address sender, base::Time now) const;
  bool IsValid(const wire::Handshake& terms, Address sender, base::Time now) const;
  base::Time IssueTime(const wire::Handshake& terms) const;

  // The connection with this id, whose cookie was issued no later than `issued`, has ended.
  void Spend(uint32_t id, base::Time issued, base::Time now);

  void CheckInvariants() const;

 private:
  uint64_t Signature(const wire::Handshake& terms, Address sender) const;

  // Keeps our uptime off the wire.
  uint64_t TimeMask() const { return base::KeyedHash(secret_, {}); }

  base::Secret secret_;
  base::Time expired_through_ = base::Time::min();
  base::HashSet<uint32_t> spent_;
  std::deque<std::pair<uint32_t, base::Time>> spent_in_order_;
};

}  // namespace skua::packet

#endif  // SKUA_PACKET_HANDSHAKE_COOKIE_JAR_H_
