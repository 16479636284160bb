#include "packet/connection.h"

#include <algorithm>
#include <bit>
#include <chrono>
#include <cstring>

#include "packet/port.h"

namespace skua::packet {

using base::Count;
using AckList = base::List<Connection, AckTag>;

Transmitter::Setting Connection::SettingAt(base::Time now) const {
  return {port_.link(), port_.context().counters, now};
}

wire::Header Connection::HeaderFor(wire::PacketType type) const {
  return {.version_and_type = wire::VersionAndType(type),
          .flags = standing_flags_,
          .connection = remote_id_,
          .ack = received_.next()};
}

bool Connection::CongestionAdmits(base::Time now) {
  if (transmitter_.Admits(now)) return true;
  if (const base::Time paced = transmitter_.congestion().paced_until(); paced > now) Arm(paced);
  return false;
}

[[gnu::flatten]] void Connection::Send(const Body& body, const Content& content, base::Time now) {
  const auto size = static_cast<uint16_t>(body.bytes + body.tail.size());
  const bool wants_ack =
      body.ack_request || transmitter_.IsNearlyBlockedAfter(SendWindow::Weight({.size = size}));
  Emit(transmitter_.window().next(), wants_ack ? wire::kAckRequest : 0, body, now);
  if (body.ends_burst) port_.outbox().Flush(now);
  const bool was_idle = outstanding() == 0;
  transmitter_.OnSent(
      {content.reference, content.offset, content.position, size, content.count, content.lane},
      now);
  port_.context().counters.Add(Count::kPacketsSent);
  if (was_idle) {
    if (state_ == State::kOpen) waiting_since_ = now;
    Arm(now + transmitter_.round_trip().probe_delay());
  }
}

std::optional<wire::PacketNumber> Connection::NextResend(base::Time now) {
  const std::optional<wire::PacketNumber> number = transmitter_.NextResend(now);
  if (!number) CongestionAdmits(now);  // Sets the timer if pacing is the reason.
  return number;
}

void Connection::Resend(wire::PacketNumber number, const Body& body, base::Time now) {
  transmitter_.OnResent(number, SettingAt(now));
  Emit(number, wire::kResent | wire::kAckRequest, body, now);
}

void Connection::Emit(wire::PacketNumber number, uint8_t flags, const Body& body, base::Time now) {
  wire::Header header = HeaderFor(wire::PacketType::kData);
  header.flags |= flags;
  header.number = number;
  received_.StampAck(header, now);
  // Only an ack packet can list what lies beyond a gap.
  if (!ack_is_urgent_ && !received_.has_gap()) {
    AckList::Remove(*this);
    unacknowledged_packets_ = 0;
  }
  port_.Push(address_, header, body, now);
}

void Connection::SendKeepalive(base::Time now) {
  if (port_.BodyBuffer() != nullptr) Send({.ack_request = true}, {}, now);
}

[[gnu::noinline]] void Connection::ProbeFrameSize(base::Time now) {
  if (state_ != State::kOpen) return;
  transmitter_.frame_size().Probe(now, transmitter_.round_trip().probe_delay(), [&](size_t bytes) {
    std::byte* body = port_.BodyBuffer();
    if (body == nullptr) return;
    std::memset(body, 0, bytes - wire::kHeaderBytes);
    port_.Push(address_, HeaderFor(wire::PacketType::kProbe), {bytes - wire::kHeaderBytes}, now);
    port_.context().counters.Add(Count::kMtuProbes);
  });
}

void Connection::AnswerProbe(uint32_t bytes, base::Time now) {
  wire::Header header = HeaderFor(wire::PacketType::kProbeAck);
  header.number = wire::PacketNumber(bytes);
  port_.SendBare(address_, header, now);
}

bool Connection::OnPacket(const wire::Packet& packet, base::Time now) {
  const wire::Header& header = packet.header;
  const bool is_ack = header.type() == wire::PacketType::kAck;
  const wire::PacketNumber oldest = transmitter_.window().oldest();
  if (header.ack != oldest || is_ack) {
    if (!transmitter_.window().IsPlausible(packet)) [[unlikely]] {
      CountDrop(Count::kDropBadAck);
      return false;
    }
    const bool had_backed_off = transmitter_.probes() != 0;
    const bool progressed = transmitter_.OnAck(packet, SettingAt(now));
    if (transmitter_.window().oldest() != oldest) waiting_since_ = now;
    answered_ |= progressed;
    if (progressed && had_backed_off) Arm(now + transmitter_.round_trip().probe_delay());
    Arm(transmitter_.loss_check());
  }
  last_heard_ = now;
  if (state_ == State::kConfirming) [[unlikely]] {
    state_ = State::kOpen;
    waiting_since_ = now;
    greeting_.reset();
    SetStandingFlag(wire::kEarly, false);
    port_.AnnounceUp(*this);
  }
  return true;
}

bool Connection::IsFresh(const wire::Header& header, base::Time now) {
  const ReceiveWindow::Standing standing = received_.Classify(header.number);
  if (standing == ReceiveWindow::Standing::kFresh && state_ == State::kOpen) [[likely]] {
    return true;
  }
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
    transmitter_.RestartProbeClock(now);
    port_.observer().OnWritable(*this);
    return true;
  }
  return false;
}

void Connection::Accept(const wire::Header& header, bool congestion_mark, base::Time now) {
  constexpr uint32_t kPacketsPerAck = 32;
  Context& context = port_.context();
  context.counters.Add(Count::kPacketsReceived);
  // A gap is news when it opens and when it fills. The run behind it is acknowledged as usual.
  const bool out_of_turn = header.number != received_.end();
  received_.Add(header, now);
  if (resting_) [[unlikely]] {
    resting_ = false;
    Watch(now);
  }
  if (out_of_turn || congestion_mark || header.Has(wire::kResent)) [[unlikely]] {
    if (header.Has(wire::kResent)) received_.NoteResend(header.number);
    if (congestion_mark) {
      received_.NoteCongestionMark();
      context.counters.Add(Count::kEcnMarks);
    }
    AckUrgently();
  } else if (ack_is_urgent_) {
    return;
  } else if (header.Has(wire::kAckRequest) || ++unacknowledged_packets_ >= kPacketsPerAck) {
    // Due at the end of this poll, unless data leaves by then to carry it.
    AckList::Remove(*this);
    ack_due_ = base::Time();
    context.urgent_acks.PushBack(*this);
  } else if (!AckList::IsLinked(*this) || ack_due_ != base::Time()) {
    // The hold starts again with each packet, so a stream draws few acks.
    AckList::Remove(*this);
    ack_due_ = now + kAckHold;
    if (context.held_acks.empty()) context.first_held_due = ack_due_;
    context.held_acks.PushBack(*this);
  }
}

[[gnu::noinline]] void Connection::CountDrop(Count reason) {
  port_.context().counters.Add(reason);
  if (drops_ == nullptr) drops_ = std::make_unique<PeerDrops>();
  for (size_t i = 0; i < kPeerDrops.size(); ++i) (*drops_)[i] += kPeerDrops[i] == reason ? 1 : 0;
}

[[gnu::noinline]] void Connection::AckUrgently() {
  ack_is_urgent_ = true;
  AckList::Remove(*this);
  port_.context().urgent_acks.PushBack(*this);
}

void Connection::SendAck(base::Time now) {
  std::byte* body = port_.BodyBuffer();
  if (body == nullptr) return;
  wire::Header header = HeaderFor(wire::PacketType::kAck);
  const size_t bytes = received_.WriteAck(header, body);
  received_.StampAck(header, now);
  port_.Push(address_, header, {bytes}, now);
  port_.context().counters.Add(Count::kAcksSent);
  AckList::Remove(*this);
  ack_is_urgent_ = false;
  unacknowledged_packets_ = 0;
}

void Connection::StartGreeting(base::Time now) {
  state_ = State::kGreeting;
  greeting_ = std::make_unique<Greeting>();
  waiting_since_ = now;
  transmitter_.RestartProbeClock(now);
  Arm(now + transmitter_.round_trip().probe_delay());
}

void Connection::Establish(State state, const wire::Offer& ours, const wire::Offer& theirs,
                           base::Time proof_time, base::Time now) {
  state_ = state;
  remote_id_ = theirs.connection;
  proof_time_ = proof_time;
  last_heard_ = waiting_since_ = now;
  SetStandingFlag(wire::kEarly, state == State::kConfirming);
  if (state == State::kOpen) greeting_.reset();
  transmitter_.window().Start(ours.first_number);
  transmitter_.frame_size().SetCeiling(std::min(ours.max_frame_bytes, theirs.max_frame_bytes));
  transmitter_.RestartProbeClock(now);
  received_.Start(theirs.first_number);
  Arm(now +
      (state == State::kOpen ? KeepaliveInterval() : transmitter_.round_trip().probe_delay()));
  port_.observer().OnEstablished(*this, ours.first_number.value(), theirs.first_number.value());
}

void Connection::AddRoundTripSample(base::Duration sample, base::Time now) {
  transmitter_.round_trip().Add(sample, port_.link().delay_allowance, now);
}

bool Connection::AgreesToPart(const wire::Header& header, base::Time now) {
  // A request from before the latest packet in either direction is stale.
  if (header.number != received_.next() || header.ack != transmitter_.window().next()) return false;
  if (state_ != State::kOpen || (outstanding() == 0 && !port_.observer().IsBusy(*this)))
    return true;
  SendKeepalive(now);  // A fresh packet is the refusal.
  return false;
}

void Connection::StartFarewell(State state, base::Time now) {
  state_ = state;
  waiting_since_ = now;
  transmitter_.RestartProbeClock(now);
  SendFarewell(now);
  Arm(now + transmitter_.round_trip().probe_delay());
}

[[gnu::noinline]] void Connection::SendFarewell(base::Time now) {
  wire::Header header =
      HeaderFor(state_ == State::kParting ? wire::PacketType::kPart : wire::PacketType::kClose);
  header.number = transmitter_.window().next();
  port_.SendBare(address_, header, now);
}

void Connection::Arm(base::Time due) {
  if (due >= this->due()) return;
  armed_for_ = due;
  port_.context().timers.Set(*this, due);
}

base::Duration Connection::KeepaliveInterval() const {
  return std::min<base::Duration>(base::Duration(port_.context().settings.peer_timeout) / 4,
                                  std::chrono::seconds(1));
}

void Connection::OnTimer(base::Time now) {
  // Time in which we did not poll is not the peer's silence.
  waiting_since_ = std::min(now, waiting_since_ + (now - armed_for_));
  if (state_ == State::kOpen && outstanding() == 0) {
    WhileIdle(now);
  } else {
    WhileWaiting(now);
  }
}

void Connection::WhileWaiting(base::Time now) {
  const base::Duration timeout = port_.context().settings.peer_timeout;
  if (now - waiting_since_ >= timeout) return port_.End(*this, CauseOfSilence());
  NoteAnswers(now - waiting_since_, timeout);
  if (now >= transmitter_.loss_check()) transmitter_.CheckForLoss(SettingAt(now));
  const base::Duration longest_wait = KeepaliveInterval() / 8;
  if (now >= transmitter_.ProbeTime(longest_wait)) Probe(now);
  Arm(std::min(
      {waiting_since_ + timeout, transmitter_.loss_check(), transmitter_.ProbeTime(longest_wait)}));
  port_.observer().OnWritable(*this);
}

void Connection::Probe(base::Time now) {
  constexpr unsigned kProbesBeforeSuspectingSize = 8;
  transmitter_.OnProbeTime(SettingAt(now));
  if (state_ == State::kGreeting || state_ == State::kConfirming) {
    port_.handshaker().Repeat(*this, now);
  } else if (state_ != State::kOpen) {
    SendFarewell(now);
  } else if (transmitter_.probes() >= kProbesBeforeSuspectingSize) {
    // A small packet, to tell a peer that hears nothing from a path that drops large ones.
    port_.SendBare(address_, HeaderFor(wire::PacketType::kProbe), now);
  }
}

void Connection::NoteAnswers(base::Duration waited, base::Duration timeout) {
  const auto sixteenth = static_cast<unsigned>(waited / (timeout / 16 + base::Duration(1)));
  if (sixteenth < 8) {
    late_answers_ = 0;
  } else if (answered_) {
    late_answers_ |= 1U << (sixteenth - 8);
  }
  answered_ = false;
}

Error Connection::CauseOfSilence() const {
  if (outstanding() == 0) return Error::kPeerTimeout;
  const SendWindow& window = transmitter_.window();
  const bool large =
      window.content(window.oldest()).size + wire::kHeaderBytes > wire::kFirstFrameBytes;
  // Answers that come all together may only mean that the path was back for a moment.
  return large && std::popcount(late_answers_) >= 4 ? Error::kPathMtu : Error::kPeerTimeout;
}

void Connection::WhileIdle(base::Time now) {
  const base::Duration interval = KeepaliveInterval();
  port_.observer().OnWritable(*this);
  if (now - last_heard_ < interval) return Arm(last_heard_ + interval);
  if (received_.has_gap() || port_.observer().IsBusy(*this)) {
    SendKeepalive(now);
    waiting_since_ = now - interval;
    return Watch(now);
  }
  const base::Time part_time = last_heard_ + port_.context().settings.idle_timeout;
  if (now >= part_time) return StartFarewell(State::kParting, now);
  resting_ = true;
  transmitter_.window().Rest();
  received_.Rest();
  port_.observer().OnRest(*this);
  Arm(part_time);
}

}  // namespace skua::packet
