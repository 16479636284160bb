#include "packet/multipath/rail_health.h"

#include <chrono>
#include <utility>

namespace skua::packet {
namespace {

using std::chrono::milliseconds;

// Random loss of 2% takes this many probes in a row once in ten million doubts.
constexpr uint8_t kMissesOfDoubted = 5;
constexpr uint8_t kMissesOfNew = 9;
constexpr uint8_t kMostFailures = 4;
constexpr base::Duration kProbeWhileDown = milliseconds(50);
constexpr base::Duration kProbeWhileUnused = milliseconds(1000);

}  // namespace

void RailHealth::Enter(State state, base::Time now) {
  state_ = state;
  entered_ = now;
  probes_ = misses_ = 0;
}

// 0.1, 0.4, 1.6 and 6.4 seconds.
base::Duration RailHealth::Hold() const { return milliseconds(25) * (1U << (2U * failures_)); }

void RailHealth::Fail(base::Time now) {
  Enter(State::kDown, now);
  failures_ = std::min<uint8_t>(failures_ + 1, kMostFailures);
  answering_since_ = base::kNever;
  is_failing_ = true;
}

// For a doubt that has proved to be founded, however soon it ends. Random loss founds a few too,
// but among many more that it does not.
bool RailHealth::Flaps(base::Time now) {
  if (now - std::exchange(last_outage_, now) >= kProbeWhileUnused) recent_misses_ = 0;
  recent_misses_ = std::min<uint8_t>(recent_misses_, kMissesOfNew) + std::max<uint8_t>(misses_, 1);
  return recent_misses_ > kMissesOfDoubted;
}

void RailHealth::Doubt(base::Time now) {
  if (state_ != State::kUp) return;
  Enter(State::kDoubted, now);
  next_probe_ = now;
}

void RailHealth::AskSoon(base::Time now) {
  if (state_ != State::kUp) return;
  is_asked_ = true;
  next_probe_ = now;
}

base::Duration RailHealth::Interval(base::Duration timeout) const {
  if (state_ == State::kDown) return std::max(timeout, kProbeWhileDown);
  const base::Duration first = std::max<base::Duration>(timeout, milliseconds(1));
  return std::max(timeout, std::min(first * (1U << probes_), kProbeWhileUnused));
}

bool RailHealth::TakeProbe(const Evidence& evidence, base::Time now) {
  constexpr uint8_t kMostDoublings = 10;
  if (now < next_probe_) return false;
  const bool is_unanswered = last_probe_ > last_answered_;
  if (state_ == State::kUp) {
    if (now - up_since_ > 2 * Hold() + kProbeWhileUnused) {
      is_failing_ = false;
      failures_ = 0;
    }
    const bool is_in_use =
        evidence.progress > last_probe_ && now - evidence.progress < kProbeWhileUnused;
    if (is_in_use && !is_asked_ && !evidence.is_probe_wanted) {
      next_probe_ = now + kProbeWhileUnused;
      return false;
    }
    is_asked_ = false;
    if (is_unanswered && !is_in_use && now - last_probe_ >= evidence.timeout) Doubt(now);
  } else if (state_ == State::kDown) {
    if (is_unanswered) answering_since_ = base::kNever;
  } else if (is_unanswered && last_probe_ >= entered_ && evidence.answered >= last_probe_) {
    misses_ = std::min<uint8_t>(misses_ + 1, kMissesOfNew);
    if (state_ == State::kDoubted && misses_ == kMissesOfDoubted) Fail(now);
    is_failing_ |= misses_ == kMissesOfNew;
  }
  if (probes_ == 0) first_probe_ = now;
  last_probe_ = now;
  next_probe_ = now + Interval(evidence.timeout);
  probes_ = std::min<uint8_t>(probes_ + 1, kMostDoublings);
  return true;
}

void RailHealth::OnAnswer(base::Time sent, bool needed, base::Time now) {
  last_answered_ = sent;
  if (state_ == State::kUp || (state_ == State::kDoubted && sent < entered_)) return;
  if (state_ == State::kDown) {
    answering_since_ = std::min(answering_since_, now);
    if (!needed && now - answering_since_ < Hold()) return;
  }
  const bool was_doubted = state_ == State::kDoubted;
  // Answers come in order, so the first probe was lost, and not just late.
  if (was_doubted && sent > first_probe_ && !needed && Flaps(now)) return Fail(now);
  if (was_doubted && sent <= first_probe_) recent_misses_ = 0;
  Enter(State::kUp, now);
  if (was_doubted) {
    probes_ = kMissesOfNew;
    next_probe_ = now + kProbeWhileUnused;
  } else {
    up_since_ = now;  // The next probes come quickly, and find its shortest round trip.
  }
}

}  // namespace skua::packet
