#include "packet/connection.h"

#include <algorithm>
#include <chrono>
#include <cstring>

#include "base/invariant.h"

namespace skua::packet {

using base::Count;

Connection::Connection(Egress& egress, Address address, void* owner)
    : owner_(owner), path_(egress, address) {
  Review();
}

ConnectionStatus Connection::Status() const {
  return {.address = address(),
          .connected = state_ >= State::kOpen,
          .round_trip = round_trip().smoothed(),
          .min_round_trip = round_trip().minimum(),
          .window_bytes = path_.congestion().window_bytes(),
          .in_flight_bytes = recovery_.window().in_flight_bytes(),
          .frame_bytes = path_.frame_size().bytes(),
          .resends = recovery_.resends(),
          .drops = drops_ != nullptr ? *drops_ : PeerDrops()};
}

uint8_t Connection::FindObstacles() const {
  const Congestion& congestion = path_.congestion();
  const bool pacing = congestion.Paces(SendWindow::Weight(max_body_bytes())) ||
                      congestion.paced_until() > recovery_.quiet_since();
  return (state_ != State::kOpen ? kNotOpen : 0) | (resting_ ? kResting : 0) |
         (recovery_.is_calm() ? 0 : kRecovering) | (pacing ? kPacing : 0) |
         (received_.has_gap() ? kGap : 0) | (ack_is_urgent_ ? kUrgentAck : 0) |
         (context().always_general ? kForced : 0);
}

[[gnu::noinline]] void Connection::Review() { obstacles_ = FindObstacles(); }

bool Connection::CanNumber() {
  return (state_ == State::kOpen || state_ == State::kConfirming) && recovery_.window().MakeRoom();
}

bool Connection::CongestionAdmits(base::Time now) {
  if (recovery_.Admits(path_, now)) return true;
  if (const base::Time paced = path_.congestion().paced_until(); paced > now) Arm(paced);
  return false;
}

[[gnu::noinline]] void Connection::AfterUnusualSend(uint32_t weight, base::Time now) {
  path_.congestion().OnSent(weight, round_trip(), now);
  Rouse(now);
  Review();
}

std::optional<Connection::Lost> Connection::NextResend(base::Time now) {
  const std::optional<wire::PacketNumber> number = recovery_.NextResend(path_, now);
  if (number) return Lost{*number, recovery_.window().content(*number)};
  CongestionAdmits(now);  // Sets the timer if pacing is the reason.
  return std::nullopt;
}

void Connection::Resend(const Lost& lost, const Body& body, base::Time now) {
  recovery_.OnResent(lost.number, path_, now);
  Push(DataHeader(lost.number, wire::kResent | wire::kAckRequest, now), body, now);
  Review();
}

void Connection::SendBare(const wire::Header& header, base::Time now) {
  if (egress().BodyBuffer() != nullptr) path_.Push(protection_, header, {}, now);
}

void Connection::SendKeepalive(base::Time now) {
  if (CanNumber() && egress().BodyBuffer() != nullptr) Send({.ack_request = true}, {}, now);
}

[[gnu::noinline]] void Connection::ProbeFrameSize(base::Time now) {
  if (state_ != State::kOpen) return;
  path_.frame_size().Probe(now, round_trip().probe_delay(), [&](size_t bytes) {
    std::byte* body = egress().BodyBuffer();
    if (body == nullptr) return;
    std::memset(body, 0, bytes - wire::kHeaderBytes);
    path_.Push(protection_, HeaderFor(wire::PacketType::kProbe), {bytes - wire::kHeaderBytes}, now);
    // At the head of a train, it would pass a virtual link that is too narrow for it.
    egress().outbox().Flush(now);
    egress().counters().Add(Count::kMtuProbes);
  });
}

void Connection::AnswerProbe(uint32_t bytes, base::Time now) {
  wire::Header header = HeaderFor(wire::PacketType::kProbeAck);
  header.number = wire::PacketNumber(bytes);
  SendBare(header, now);
}

void Connection::OnProbeAck(uint32_t bytes) {
  silence_.NoteAnswer();
  path_.frame_size().OnProbeAcknowledged(bytes);
  Review();
}

[[gnu::noinline]] void Connection::Measure(wire::PacketNumber ack, uint16_t ack_delay,
                                           base::Time now) {
  if (recovery_.MeasureCalmAck(ack, ack_delay, path_, now)) Review();
}

bool Connection::OnPacket(const wire::Packet& packet, base::Time now, Releaser release) {
  const wire::Header& header = packet.header;
  const wire::PacketNumber oldest = recovery_.window().oldest();
  if (header.ack != oldest || header.type() == wire::PacketType::kAck) {
    if (!recovery_.window().IsPlausible(packet)) {
      CountDrop(Count::kDropBadAck);
      return false;
    }
    const bool had_backed_off = recovery_.probes() != 0;
    const bool progressed = recovery_.OnAck(packet, path_, now, release);
    if (recovery_.window().oldest() != oldest) silence_.Restart(now);
    if (progressed) silence_.NoteAnswer();
    if (progressed && had_backed_off) Arm(now + round_trip().probe_delay());
    Arm(recovery_.loss_check());
  }
  last_heard_ = now;
  if (state_ == State::kConfirming) {
    state_ = State::kOpen;
    silence_.Restart(now);
    recovery_.ForgetProbes();
    greeting_.reset();
    SetStandingFlag(wire::kEarly, false);
  }
  Review();
  return true;
}

bool Connection::IsFresh(const wire::Header& header, base::Time now) {
  const ReceiveWindow::Standing standing = received_.Classify(header.number);
  if (standing == ReceiveWindow::Standing::kFresh && state_ == State::kOpen) return true;
  if (standing == ReceiveWindow::Standing::kBeyondWindow) {
    CountDrop(Count::kDropBeyondWindow);
  } else if (state_ == State::kClosing) {
    SendFarewell(now);
  } else if (standing == ReceiveWindow::Standing::kDuplicate) {
    CountDrop(Count::kDropDuplicate);
    received_.NoteDuplicate();  // Also a first transmission that its resend has overtaken.
    if (header.Has(wire::kResent)) received_.NoteResend(header.number);
    AckUrgently();
  } else {
    state_ = State::kOpen;  // The peer has declined to part.
    recovery_.RestartProbeClock(now);
    Review();
    return true;
  }
  return false;
}

void Connection::Accept(const wire::Header& header, bool congestion_mark, base::Time now) {
  // A gap is news when it opens and when it fills. The run behind it is acknowledged as usual.
  const bool out_of_turn = header.number != received_.end();
  received_.Add(header, now);
  Rouse(now);
  if (header.Has(wire::kResent)) received_.NoteResend(header.number);
  if (congestion_mark) {
    received_.NoteCongestionMark();
    egress().counters().Add(Count::kEcnMarks);
  }
  OweAck(context(), header.Has(wire::kAckRequest), now);
  if (out_of_turn || congestion_mark || header.Has(wire::kResent)) AckUrgently();
  Review();
}

[[gnu::noinline]] void Connection::CountDrop(Count reason) {
  egress().counters().Add(reason);
  if (drops_ == nullptr) drops_ = std::make_unique<PeerDrops>();
  for (size_t i = 0; i < kPeerDrops.size(); ++i) (*drops_)[i] += kPeerDrops[i] == reason ? 1 : 0;
}

void Connection::AckUrgently() {
  ack_is_urgent_ = true;
  context().acks.Hurry(*this);
  Review();
}

// An ack for which there is no buffer keeps its place, and goes in a later poll.
void Connection::SendAck(base::Time now) {
  std::byte* body = egress().BodyBuffer();
  if (body == nullptr) return;
  wire::Header header = HeaderFor(wire::PacketType::kAck);
  const size_t bytes = received_.WriteAck(header, body);
  header.ack_delay = received_.TakeAckDelay(now);
  path_.Push(protection_, header, {bytes}, now);
  egress().counters().Add(Count::kAcksSent);
  AckQueue::Cancel(*this);
  unacknowledged_packets_ = 0;
  if (ack_is_urgent_) {
    ack_is_urgent_ = false;
    Review();
  }
}

void Connection::StartGreeting(base::Time now) {
  greeting_ = std::make_unique<Greeting>();
  state_ = State::kGreeting;
  silence_.Restart(now);
  recovery_.RestartProbeClock(now);
  Arm(now + round_trip().probe_delay());
}

void Connection::Establish(State state, const wire::Offer& ours, const wire::Offer& theirs,
                           base::Time proof_time, base::Time now) {
  base::List<WatchedTail>::Remove(*this);  // The peer may have dialled before we did.
  state_ = state;
  remote_id_ = theirs.connection;
  features_ = ours.features & theirs.features;
  proof_time_ = proof_time;
  last_heard_ = now;
  silence_.Restart(now);
  SetStandingFlag(wire::kEarly, state == State::kConfirming);
  if (state == State::kOpen) greeting_.reset();
  recovery_.Start(ours.first_number);
  recovery_.RestartProbeClock(now);
  path_.frame_size().SetCeiling(std::min(ours.max_frame_bytes, theirs.max_frame_bytes));
  received_.Start(theirs.first_number);
  Arm(now + (state == State::kOpen ? KeepaliveInterval() : round_trip().probe_delay()));
  Review();
}

bool Connection::AgreesToPart(const wire::Header& header, bool busy, base::Time now) {
  // A request from before the latest packet in either direction is stale.
  if (header.number != received_.next() || header.ack != recovery_.window().next()) return false;
  if (state_ != State::kOpen || (outstanding() == 0 && !busy)) return true;
  SendKeepalive(now);  // A fresh packet is the refusal.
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
  SendBare(header, now);
}

void Connection::Arm(base::Time due) {
  if (due >= this->due()) return;
  armed_for_ = due;
  context().timers.Set(*this, due);
}

void Connection::Watch(base::Time now) {
  if (state_ == State::kOpen) Arm(now + KeepaliveInterval());
}

void Connection::Rouse(base::Time now) {
  if (!resting_) return;
  resting_ = false;
  Watch(now);
}

base::Duration Connection::KeepaliveInterval() const {
  return std::min<base::Duration>(base::Duration(context().settings.peer_timeout) / 4,
                                  std::chrono::seconds(1));
}

base::Time Connection::ProbeTime() const {
  return recovery_.ProbeTime(path_, /*longest_wait=*/KeepaliveInterval() / 8);
}

base::Time Connection::ReviewTail(base::Time previous_sweep, base::Time now) {
  if (outstanding() == 0) return base::kNever;
  const base::Time due = recovery_.quiet_since() + round_trip().probe_delay();
  if (due > now && recovery_.quiet_since() >= previous_sweep) return due;
  Arm(ProbeTime());
  return base::kNever;
}

Connection::Alarm Connection::OnTimer(bool busy, base::Time now) {
  silence_.Excuse(now - armed_for_, now);
  const Alarm alarm =
      state_ == State::kOpen && outstanding() == 0 ? WhileIdle(busy, now) : WhileWaiting(now);
  Review();
  return alarm;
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
  } else if (recovery_.probes() >= kProbesBeforeSuspectingSize) {
    // A small packet, to tell a peer that hears nothing from a path that drops large ones.
    SendBare(HeaderFor(wire::PacketType::kProbe), now);
  }
  return Alarm::kNothing;
}

Error Connection::CauseOfSilence() const {
  if (outstanding() == 0) return Error::kPeerTimeout;
  const SendWindow& window = recovery_.window();
  const bool large =
      window.content(window.oldest()).size + wire::kHeaderBytes > wire::kFirstFrameBytes;
  return large && silence_.was_answered_throughout() ? Error::kPathMtu : Error::kPeerTimeout;
}

Connection::Alarm Connection::WhileIdle(bool busy, base::Time now) {
  const base::Duration interval = KeepaliveInterval();
  const base::Time part_time = last_heard_ + context().settings.idle_timeout;
  if (now - last_heard_ < interval) {
    Arm(last_heard_ + interval);
  } else if (received_.has_gap() || busy) {
    SendKeepalive(now);
    silence_.Restart(now - interval);
    Watch(now);
  } else if (now >= part_time) {
    StartFarewell(State::kParting, now);
  } else {
    resting_ = true;
    recovery_.window().Rest();
    received_.Rest();
    Arm(part_time);
    return Alarm::kRested;
  }
  return Alarm::kNothing;
}

void Connection::CheckInvariants() const {
  path_.CheckInvariants();
  recovery_.CheckInvariants();
  received_.CheckInvariants();
  SKUA_INVARIANT(obstacles_ == FindObstacles());
  SKUA_INVARIANT((greeting_ != nullptr) ==
                 (state_ == State::kGreeting || state_ == State::kConfirming));
  SKUA_INVARIANT(!ack_is_urgent_ || AckQueue::IsOwed(*this));
  SKUA_INVARIANT(!resting_ || outstanding() == 0);
  // Something will always look at it again, and in time for a probe if one may be needed.
  SKUA_INVARIANT(state_ == State::kNew ? TailWatch::IsWatched(*this) : due() != base::kNever);
  SKUA_INVARIANT(due() <= recovery_.loss_check());
  SKUA_INVARIANT(outstanding() == 0 || TailWatch::IsWatched(*this) ||
                 due() <= recovery_.quiet_since() + std::chrono::seconds(6));
}

}  // namespace skua::packet
