#include "packet/handshake/cookie_jar.h"

#include <algorithm>
#include <array>
#include <bit>

#include "base/invariant.h"

namespace skua::packet {
namespace {

constexpr size_t kMostRemembered = 4096;

}  // namespace

uint64_t CookieJar::Signature(const wire::Handshake& terms, Address sender) const {
  const auto words = std::bit_cast<std::array<uint64_t, 8>>(terms);
  return base::KeyedHash(secret_, {sender.key(), words[0], words[1], words[2], words[3], words[4],
                                   words[5], terms.cookie_time});
}

void CookieJar::Sign(wire::Handshake& terms, Address sender, base::Time now) const {
  terms.cookie_time = static_cast<uint64_t>(now.time_since_epoch().count()) + TimeMask();
  terms.cookie = Signature(terms, sender);
}

base::Time CookieJar::IssueTime(const wire::Handshake& terms) const {
  return base::Time(base::Duration(terms.cookie_time - TimeMask()));
}

bool CookieJar::IsValid(const wire::Handshake& terms, Address sender, base::Time now) const {
  if (terms.cookie != Signature(terms, sender)) return false;
  const base::Time issued = IssueTime(terms);
  return issued > expired_through_ && now - issued < kCookieLifetime &&
         !spent_.contains(terms.acceptor.connection);
}

void CookieJar::Spend(uint32_t id, base::Time issued, base::Time now) {
  if (now - issued < kCookieLifetime) {
    spent_.insert(id);
    spent_in_order_.emplace_back(id, issued);
  }
  while (!spent_in_order_.empty()) {
    const auto [oldest_id, oldest_issued] = spent_in_order_.front();
    if (spent_in_order_.size() <= kMostRemembered && now - oldest_issued < kCookieLifetime) break;
    expired_through_ = std::max(expired_through_, oldest_issued);
    spent_.erase(oldest_id);
    spent_in_order_.pop_front();
  }
}

void CookieJar::CheckInvariants() const {
  SKUA_INVARIANT(spent_.size() <= spent_in_order_.size());
  SKUA_INVARIANT(spent_in_order_.size() <= kMostRemembered);
}

}  // namespace skua::packet
