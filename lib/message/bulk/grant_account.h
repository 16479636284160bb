// What one peer has been granted and has not delivered, and how much it may be granted.
//
// The peer is timed over one lap after another, each as long as what it owed at the start. One that
// takes much longer than others do lags, and from then on has a window. A late lap cuts that to
// what was delivered, and a lap in time doubles it. So grants follow delivery, and a slow or stuck
// peer holds next to nothing.

#ifndef SKUA_MESSAGE_BULK_GRANT_ACCOUNT_H_
#define SKUA_MESSAGE_BULK_GRANT_ACCOUNT_H_

#include <algorithm>
#include <cstdint>
#include <utility>

#include "base/clock_time.h"
#include "base/intrusive_list.h"
#include "base/invariant.h"
#include "message/bulk/inbound.h"
#include "packet/connection.h"

namespace skua::message {

class GrantAccount;

// The transfers of one stream, which take their turns as one.
struct GrantQueue : base::ListNode<GrantQueue> {
  GrantQueue(GrantAccount& of, uint64_t by_key, Priority at)
      : account(of), key(by_key), priority(at) {}

  GrantAccount& account;
  const uint64_t key;
  const Priority priority;
  uint32_t transfers = 0;
  base::List<Inbound, GrantTag> waiting;  // Those that want more.
};

// The list is that of the accounts which count against the link's budget.
class GrantAccount : public base::ListNode<GrantAccount> {
 public:
  static constexpr uint64_t kLeastWindow = uint64_t{8} << 10U;

  struct Lap {
    base::Time start = base::kNever;  // If it began between polls, that is set in the next.
    uint64_t link_bytes = 0;          // What the link had received by then.
    uint64_t length = 0;              // Zero while there is none.
    uint64_t delivered = 0;
    bool exact = false;  // `start` is when it began.
  };

  explicit GrantAccount(const packet::Connection& connection) : connection_(connection) {}

  const packet::RoundTrip& round_trip() const { return connection_.round_trip(); }
  uint64_t owed() const { return owed_; }
  bool lags() const { return window_ != kUnlimited; }
  uint64_t charged() const { return lags() ? 0 : owed_; }
  bool is_behind() const { return lags() && owed_ != 0; }
  bool has_delivered() const { return has_delivered_; }
  Lap& lap() { return lap_; }

  // Zero until a grant would be worth its notice.
  uint64_t room() const { return owed_ <= window_ / 2 ? window_ - owed_ : 0; }

  // Streams that wait for room.
  base::List<GrantQueue>& parked() { return parked_; }

  void OnGranted(uint64_t bytes) { owed_ += bytes; }
  void OnSettled(uint64_t bytes) { owed_ -= bytes; }

  void OnDelivered(uint64_t bytes) {
    lap_.delivered += bytes;
    has_delivered_ = true;
  }

  void StartLap(base::Time now, uint64_t link_bytes) {
    lap_ = {now, link_bytes, std::min(owed_, window_), 0, now != base::kNever};
  }

  // The lap is taking long, perhaps only because the peer is far away.
  void Lag() {
    if (window_ == kUnlimited) window_ = std::max(kLeastWindow, owed_);
  }

  // It is taking long even for that. `least` is what it may have in any case.
  void OnLapLate(uint64_t least) {
    was_prompt_ = false;
    window_ = std::max({kLeastWindow, least, lap_.delivered, std::min(window_, owed_) / 2});
  }

  // The lag ends with a lap that is quick beside others, and long. A short one may be quick by
  // luck, so it takes two of those in a row, and that nothing but a queue could explain them.
  void OnLapInTime(bool prompt, bool quick, uint64_t budget) {
    const bool was_prompt = std::exchange(was_prompt_, prompt && quick);
    if (!lags()) return;
    if (was_prompt && was_prompt_) {
      window_ = kUnlimited;
    } else if (4 * lap_.length >= window_) {
      window_ = quick && window_ >= budget / 4 ? kUnlimited : std::min(2 * window_, kMostWindow);
    }
  }

  void CheckInvariants() const {
    SKUA_INVARIANT(window_ >= kLeastWindow && (lap_.length != 0) == (owed_ != 0));
    SKUA_INVARIANT(base::List<GrantAccount>::IsLinked(*this) == (charged() != 0));
    SKUA_INVARIANT(parked_.empty() || room() == 0);
  }

 private:
  static constexpr uint64_t kMostWindow = uint64_t{256} << 20U;
  static constexpr uint64_t kUnlimited = UINT64_MAX;

  const packet::Connection& connection_;
  uint64_t owed_ = 0;
  uint64_t window_ = kUnlimited;
  bool has_delivered_ = false;
  bool was_prompt_ = false;
  Lap lap_;
  base::List<GrantQueue> parked_;
};

}  // namespace skua::message

#endif  // SKUA_MESSAGE_BULK_GRANT_ACCOUNT_H_
