// How a worker's caps are shared.
//
// The common part of a cap goes to whoever comes first, so a lone user can have all of it. Behind
// it lies a reserve, of which each user may hold a fixed fraction of what is still free. A thousand
// users that never give anything back leave a seventh of it.

#ifndef SKUA_MESSAGE_RESERVE_H_
#define SKUA_MESSAGE_RESERVE_H_

#include <cstddef>

namespace skua::message {

// The most that one user may hold while `used` is past the common part. `limit` ends the reserve.
constexpr size_t ReserveShare(size_t used, size_t limit) {
  constexpr size_t kFractions = 512;
  return used < limit ? (limit - used + kFractions - 1) / kFractions : 0;
}

// Whether a user that holds `held` may have more.
constexpr bool ShareAdmits(size_t held, size_t used, size_t common, size_t limit) {
  return used < common || held < ReserveShare(used, limit);
}

}  // namespace skua::message

#endif  // SKUA_MESSAGE_RESERVE_H_
