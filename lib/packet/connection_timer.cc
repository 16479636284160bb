// What a connection's one timer does: probes, keepalives, rest and the deadline.

#include <algorithm>
#include <chrono>

#include "packet/connection.h"

namespace skua::packet {

using base::Count;

void Connection::Arm(base::Time due) {
  if (due < this->due()) context().timers.Set(*this, due);
}

void Connection::Watch(base::Time now) {
  if (state_ == State::kOpen) Arm(now + std::min(WatchInterval(), KeepaliveInterval()));
}

void Connection::Rouse(base::Time now) {
  if (!resting_) return;
  resting_ = false;
  Watch(now);
  if (is_spread()) WatchRails(now);
}

base::Duration Connection::WatchInterval() const {
  return std::min<base::Duration>(base::Duration(context().settings.peer_timeout) / 4,
                                  std::chrono::seconds(1));
}

// A connection that would part before its first keepalive sends none.
base::Duration Connection::KeepaliveInterval() const {
  const Settings& settings = context().settings;
  const bool sends = initiated_ && !is_local() && settings.keepalive.count() != 0 &&
                     settings.keepalive < settings.idle_timeout;
  return sends ? settings.keepalive : base::Duration::max();
}

void Connection::KeepAlive(base::Time now) {
  if (!holds_way_open()) return;
  const int64_t intervals = (now - last_heard_) / KeepaliveInterval();
  if (intervals > 0) {
    SendBare(HeaderFor(wire::PacketType::kProbeAck), now);
    egress().counters().Add(Count::kKeepalives);
  }
  Arm(last_heard_ + (intervals + 1) * KeepaliveInterval());
}

// The answer starts another period of idleness, and silence shows that the peer has died.
void Connection::StayOpen(base::Time now) {
  SendEmptyData(now);
  Watch(now);
}

base::Time Connection::ProbeTime() {
  if (state_ == State::kGreeting && greeting()->put_off_until != base::kNever) {
    return greeting()->put_off_until;
  }
  return recovery_.ProbeTime(slowest_path(), /*longest_wait=*/WatchInterval() / 8);
}

base::Time Connection::ReviewTail(base::Time previous_sweep, base::Time now) {
  if (outstanding() == 0) return base::kNever;
  const base::Time due = recovery_.quiet_since() + round_trip().probe_delay();
  if (due > now && recovery_.quiet_since() >= previous_sweep) return due;
  Arm(ProbeTime());
  return base::kNever;
}

Connection::Alarm Connection::OnTimer(bool busy, base::Time due, base::Time now) {
  silence_.Excuse(now - due, now);
  if (is_spread()) multipath().Review(now);
  const Alarm alarm = state_ != State::kOpen ? WhileWaiting(now)
                      : is_local()           ? OnLocalTimer(busy, now)
                      : outstanding() == 0   ? WhileIdle(busy, now)
                                             : WhileWaiting(now);
  Review();
  // The port sends the probes that are due, and only then is their next time known.
  if (is_spread()) Arm(multipath().NextReview());
  return alarm;
}

Connection::Alarm Connection::OnLocalTimer(bool busy, base::Time now) {
  if (rings().HasWork()) context().neighbours.Watch(rings());
  if (rings().has_wide_area()) {
    if (rings().ReviewWidth(outstanding())) SendEmptyData(now);
    Watch(now);
  }
  if (outstanding() == 0) return WhileIdle(busy, now);
  const base::Time deadline = silence_.since() + context().settings.peer_timeout;
  if (now >= deadline) return Alarm::kExpired;
  Arm(std::min(deadline, now + WatchInterval()));
  if (now - silence_.since() < WatchInterval() / 8) return Alarm::kNothing;
  // Another neighbour may have muffled its doorbell, or a child of its have kept the line open.
  egress().counters().Add(Count::kTimeouts);
  rings().line().Wake();
  if (rings().line().HasEnded()) {
    rings().OnHangUp();
    context().neighbours.Watch(rings());
  }
  return Alarm::kNothing;
}

Connection::Alarm Connection::WhileWaiting(base::Time now) {
  const base::Duration timeout = context().settings.peer_timeout;
  if (now - silence_.since() >= timeout) return Alarm::kExpired;
  silence_.Sample(timeout, now);
  if (now >= recovery_.loss_check()) recovery_.CheckForLoss(path_, now);
  const Alarm alarm = now >= ProbeTime() ? Probe(now) : Alarm::kNothing;
  Arm(std::min(silence_.since() + timeout, recovery_.loss_check()));
  if (state_ == State::kOpen && recovery_.is_calm()) {
    context().tails.Watch(*this, ProbeTime());
    Watch(now);
  } else {
    Arm(ProbeTime());
  }
  return alarm;
}

Connection::Alarm Connection::Probe(base::Time now) {
  constexpr unsigned kProbesBeforeSuspectingSize = 8;
  recovery_.OnProbeTime(id_, path_, now);
  if (state_ == State::kGreeting || state_ == State::kConfirming) return Alarm::kRepeatGreeting;
  if (state_ != State::kOpen) {
    SendFarewell(now);
  } else if (recovery_.probes() >= (is_spread() ? 2 : kProbesBeforeSuspectingSize)) {
    // A small packet, to tell a peer that hears nothing from a path that drops large ones. Unlike a
    // sprayed one, it also draws a reset or a challenge to our real port.
    Ping(now);
  }
  return Alarm::kNothing;
}

Diagnosis Connection::DiagnoseSilence(base::Time now) const {
  return Diagnose(
      {.remote = remote(),
       .key = greeting() != nullptr ? greeting()->key : key(),
       .key_fault = rare_ != nullptr ? rare_->key_fault : KeyFault::kNone,
       .trouble = mishaps().TroubleOf(wait(), now),
       .oldest_packet_bytes = OldestPacketBytes(),
       .splits = Has(wire::kSplitResends),
       .answers_small_packets = silence_.was_answered_throughout(),
       .had_unsigned_reset = session_ != nullptr && session_->terms().last_inquiry > last_heard_});
}

Connection::Alarm Connection::WhileIdle(bool busy, base::Time now) {
  const base::Duration interval = WatchInterval();
  const base::Time part_time = last_heard_ + context().settings.idle_timeout;
  if (now - last_heard_ < interval) {
    Arm(last_heard_ + interval);
    KeepAlive(now);
  } else if (received_.has_gap() || busy) {
    SendEmptyData(now);
    silence_.Restart(now - interval);
    Watch(now);
  } else if (now >= part_time) {
    return Alarm::kIdleTooLong;
  } else {
    resting_ = true;
    recovery_.window().Rest();
    received_.Rest();
    if (is_spread()) multipath().Rest();
    if (session_ != nullptr) session_->Rest();
    Arm(part_time);
    KeepAlive(now);
    return Alarm::kRested;
  }
  return Alarm::kNothing;
}

}  // namespace skua::packet
