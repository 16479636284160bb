// How a connection opens, parts and closes.

#include <algorithm>
#include <chrono>
#include <memory>
#include <utility>

#include "packet/connection.h"

namespace skua::packet {

void Connection::StartGreeting(base::Time now) {
  rare().greeting = std::make_unique<Greeting>();
  greeting()->begun = now;
  state_ = State::kGreeting;
  silence_.Restart(now);
  recovery_.RestartProbeClock(now);
  Arm(now + round_trip().probe_delay());
}

void Connection::EndGreeting() {
  if (rare_ == nullptr) return;
  rare_->greeting.reset();
  rare_->key_fault = KeyFault::kNone;
  if (!rare_->mishaps && rare_->marks.empty() && rare_->rings == nullptr &&
      rare_->multipath == nullptr) {
    rare_.reset();
  }
}

// The deadline runs on, in case no confirmation of ours is ever taken.
void Connection::OnChallenged(base::Time now) {
  greeting()->challenged = now;
  greeting()->refused = base::kNever;
  rare_->key_fault = KeyFault::kNone;
  recovery_.RestartProbeClock(now);
  Arm(ProbeTime());
  Review();
}

void Connection::PutOffGreeting(base::Time until, base::Time now) {
  greeting()->put_off_until = until;
  greeting()->refused = base::kNever;
  rare_->key_fault = KeyFault::kNone;
  silence_.Restart(now);
  Arm(until);
}

// With a key, the initiator has heard from the acceptor by now.
void Connection::Establish(Opening opening, base::Time now) {
  const wire::Handshake& terms = opening.terms;
  initiated_ = opening.initiated;
  session_ = std::move(opening.session);
  if (session_ != nullptr) {
    SetKey(opening.key);
    path_.frame_size().MakeRoomForTag();
  }
  const State state = initiated_ && session_ == nullptr ? State::kConfirming : State::kOpen;
  const wire::Offer ours = initiated_ ? terms.initiator : terms.acceptor;
  const wire::Offer theirs = initiated_ ? terms.acceptor : terms.initiator;
  cookie_ = terms.cookie;
  incarnation_ = static_cast<uint32_t>(theirs.incarnation);
  base::List<WatchedTail>::Remove(*this);  // The peer may have dialled before we did.
  state_ = state;
  remote_id_ = theirs.connection;
  features_ = static_cast<uint16_t>(wire::AgreedFeatures(ours.features, theirs.features));
  proof_time_ = opening.proof_time;
  last_heard_ = now;
  silence_.Restart(now);
  SetStandingFlag(wire::kEarly, state == State::kConfirming);
  if (state == State::kOpen) EndGreeting();
  recovery_.Start(ours.first_number);
  recovery_.RestartProbeClock(now);
  path_.frame_size().SetCeiling(std::min(ours.max_frame_bytes, theirs.max_frame_bytes));
  UseRings(std::move(opening.rings));
  received_.Start(theirs.first_number);
  Spread();
  Arm(now + (state == State::kOpen ? WatchInterval() : round_trip().probe_delay()));
  Review();
  if (is_spread()) WatchRails(now);
}

void Connection::Confirm(base::Time now) {
  state_ = State::kOpen;
  last_heard_ = now;
  silence_.Restart(now);
  recovery_.ForgetProbes();
  UseRings(std::move(greeting()->rings));
  Spread();
  EndGreeting();
  SetStandingFlag(wire::kEarly, false);
  Review();
  if (is_spread()) WatchRails(now);
}

void Connection::UseRings(RingTerms terms) {
  if (terms.line == nullptr) return;
  rare().rings = context().neighbours.Add(std::move(terms), this);
  path_.frame_size().SetCeiling(wire::kFirstFrameBytes);
}

void Connection::Spread() {
  const bool sprays = Has(wire::kSpraying) && egress().Sprays();
  const bool may_have_rings = (rare_ != nullptr && rare_->rings != nullptr) ||
                              (greeting() != nullptr && greeting()->rings.line != nullptr);
  if ((!sprays && !Has(wire::kRails)) || may_have_rings || is_spread() || id_ == remote_id_) return;
  rare().multipath =
      std::make_unique<Multipath>(path_, recovery_.window(), Has(wire::kRails), sprays);
}

bool Connection::MayPart(base::Time now) {
  constexpr base::Duration kLately = std::chrono::seconds(2);
  if (!has_rails()) return true;
  Rail& first = *multipath().rails().Find(0);
  if (first.state() != RailHealth::State::kUp) {
    StayOpen(now);
    return false;
  }
  if (now - first.health().last_answered() < kLately) return true;
  multipath().Doubt(first, now);
  Arm(now + kLately / 2);
  return false;
}

// The peer has declined.
[[gnu::noinline]] void Connection::StopParting(base::Time now) {
  state_ = State::kOpen;
  recovery_.RestartProbeClock(now);
  Review();
}

bool Connection::AgreesToPart(const wire::Header& header, bool busy, base::Time now) {
  // A request from before the latest packet in either direction is stale.
  if (header.number != received_.next() || header.ack != recovery_.window().next()) return false;
  if (state_ != State::kOpen || (outstanding() == 0 && !busy)) return true;
  SendEmptyData(now);  // A fresh packet is the refusal.
  return false;
}

void Connection::StartFarewell(State state, base::Time now) {
  state_ = state;
  silence_.Restart(now);
  recovery_.RestartProbeClock(now);
  SendFarewell(now);
  Arm(now + round_trip().probe_delay());
  Review();
}

// A close carries our last ack. A peer that lacked that ack would be resending, and one that is
// only slow will find the closes in its queue. So long silence means that nobody needs another.
bool Connection::ClosesInVain(base::Time now) const {
  constexpr unsigned kRepeats = 6;
  return is_closing() && recovery_.probes() >= kRepeats &&
         now - last_heard_ >= base::Duration(context().settings.linger) / 4;
}

void Connection::SendFarewell(base::Time now) {
  wire::Header header =
      HeaderFor(state_ == State::kParting ? wire::PacketType::kPart : wire::PacketType::kClose);
  header.number = recovery_.window().next();
  state_ == State::kParting ? SendBare(path_, header, now) : SendBare(header, now);
}

}  // namespace skua::packet
