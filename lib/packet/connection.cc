// The packets of a connection. connection_life.cc and connection_timer.cc have the rest of it.

#include "packet/connection.h"

#include <algorithm>
#include <chrono>
#include <cstring>

#include "base/best_effort.h"
#include "base/invariant.h"
#include "wire/rail.h"

namespace skua::packet {

using base::Count;

Connection::Connection(Egress& egress, Address address)
    : address_(address), path_(egress, egress.context().hosts.OnWire(address)) {
  Review();
}

template <typename Visit>
void Connection::ForEachPath(Visit visit) {
  if (!is_spread()) return visit(path_);
  for (const auto& rail : multipath().rails().all()) {
    if (rail->state() != RailHealth::State::kNew) visit(rail->path());
  }
}

Path* Connection::FindPath(size_t rail) {
  if (rail == 0) return &path_;
  const Rail* found = multipath().rails().Find(rail);
  return found != nullptr ? &found->path() : nullptr;
}

ConnectionStatus Connection::Status() const {
  return {.address = address(),
          .remote = remote(),
          .connected = state_ >= State::kOpen,
          .local = is_local(),
          .round_trip = round_trip().smoothed(),
          .min_round_trip = round_trip().minimum(),
          .window_bytes = path_.congestion().window_bytes(),
          .in_flight_bytes = recovery_.window().in_flight_bytes(),
          .frame_bytes = path_.frame_size().bytes(),
          .path_bytes = path_.frame_size().path_bytes(),
          .resends = recovery_.resends(),
          .drops = mishaps().drops(),
          .paths = is_spread() ? multipath().Describe() : std::vector<PathStatus>()};
}

uint16_t Connection::FindObstacles() const {
  const Congestion& congestion = path_.congestion();
  const bool pacing = congestion.Paces(SendWindow::Weight(PathBodyBytes(path_))) ||
                      congestion.paced_until() > recovery_.quiet_since();
  uint16_t way = pacing ? kPacing : 0;
  if (rare_ != nullptr && rare_->rings != nullptr) way = kLocal;
  if (rare_ != nullptr && rare_->multipath != nullptr) way = kSpread;
  return way | (state_ != State::kOpen ? kNotOpen : 0) | (resting_ ? kResting : 0) |
         (recovery_.is_calm() ? 0 : kRecovering) | (received_.has_gap() ? kGap : 0) |
         (ack_is_urgent_ ? kUrgentAck : 0) | (context().always_general ? kForced : 0);
}

[[gnu::noinline]] void Connection::Review() { obstacles_ = FindObstacles(); }

bool Connection::CanNumber() {
  // Data waits while it is not known whether it is to go by rings.
  const bool is_open =
      state_ == State::kOpen || (state_ == State::kConfirming && greeting()->rings.line == nullptr);
  return is_open && (!is_local() || rings().HasRoom(recovery_.window().in_flight_bytes())) &&
         recovery_.window().MakeRoom();
}

bool Connection::CongestionAdmits(base::Time now) {
  if (is_local() || (is_spread() ? multipath().rails().admits() : recovery_.Admits(path_, now))) {
    return true;
  }
  const base::Time paced =
      is_spread() ? multipath().rails().PacedUntil(now) : path_.congestion().paced_until();
  if (paced > now) Arm(paced);
  return false;
}

void Connection::KeepQueueShort(bool keeps) {
  ForEachPath([&](Path& path) { path.congestion().KeepQueueShort(keeps); });
}

[[gnu::noinline]] std::byte* Connection::OtherBodyBuffer(base::Time now) {
  if (is_local()) return rings().body_buffer();
  return multipath().rails().Choose(now) ? context().loose_body.get() : nullptr;
}

size_t Connection::OtherBodyBytes() const {
  return is_local() ? rings().max_body_bytes() : PathBodyBytes(latest_path());
}

[[gnu::noinline, gnu::flatten]] void Connection::SendOtherwise(Body body, Content content,
                                                               base::Time now) {
  is_local() ? SendLocally(body, content, now) : SendSpread(body, content, now);
}

// A priority's mark is that of the first rail, and each rail may have its own.
link::Mark Connection::MarkOnLatestRail(link::Mark mark, const Content& content) const {
  const auto rank = static_cast<size_t>(content.priority() - static_cast<int>(Priority::kLow));
  return mark == egress().link().marks[rank] ? latest_path().egress().link().marks[rank] : mark;
}

[[gnu::noinline]] void Connection::SendSpread(Body body, const Content& content, base::Time now) {
  if (outstanding() == 0 && state_ == State::kOpen) silence_.Restart(now);
  const wire::PacketNumber number = next_to_send();
  const auto size = static_cast<uint16_t>(body.bytes + body.tail.size());
  // Only a probe finds that a stream's route is dead, so later packets must not put that off.
  if (outstanding() != 0 && latest_rail()->sprayer().paths() > 1) {
    recovery_.window().Add(content, size, now);
  } else {
    recovery_.OnSent(content, size, now);
  }
  body.entropy = multipath().OnSent(body.unordered, now);
  // A NIC that has lost its link keeps what it was lent, long after another rail has delivered it.
  if (has_rails()) body.holds = nullptr;
  body.mark = MarkOnLatestRail(body.mark, content);
  const Rail& rail = *latest_rail();
  Path& path = rail.path();
  if (!TailWatch::IsWatched(*this)) context().tails.Watch(*this, now + round_trip().probe_delay());
  Rouse(now);
  Review();
  WatchRails(now);
  egress().counters().Add(Count::kPacketsSent);
  const bool wants_ack =
      body.ack_request || 2 * rail.in_flight_bytes() > path.congestion().window_bytes();
  path.PushCopy(session(), DataHeader(obstacles_, number, wants_ack ? wire::kAckRequest : 0, now),
                context().loose_body.get(), body, now);
}

void Connection::WatchRails(base::Time now) {
  const base::Time probe =
      state_ == State::kOpen && !resting_ ? multipath().NextProbe() : base::kNever;
  Arm(std::max(now, std::min(multipath().NextReview(), probe)));
}

// The peer is at work, so this side has to know its rails too.
void Connection::OnRailChallenged(base::Time now) {
  Rouse(now);
  Review();
  WatchRails(now);
}

void Connection::OnRailAnswered(Rail& rail, base::Time sent, base::Time now) {
  multipath().OnAnswer(rail, sent, now);
  multipath().Review(now);
  Review();
  WatchRails(now);
}

[[gnu::noinline]] void Connection::AfterUnusualSend(uint32_t weight, base::Time now) {
  path_.congestion().OnSent(weight, round_trip(), now);
  Rouse(now);
  Review();
}

std::optional<Connection::Lost> Connection::NextResend(base::Time now) {
  const std::optional<wire::PacketNumber> number = recovery_.NextResend(
      [&] { return is_spread() ? multipath().rails().admits() : recovery_.Admits(path_, now); });
  if (number) return Lost{*number, recovery_.window().content(*number)};
  CongestionAdmits(now);  // Sets the timer if pacing is the reason.
  return std::nullopt;
}

void Connection::Resend(const Lost& lost, const Body& body, base::Time now) {
  Body routed = body;
  if (is_spread()) routed.entropy = multipath().OnResent(lost.number, recovery_.is_probing(), now);
  if (has_rails()) routed.holds = nullptr;
  routed.mark = MarkOnLatestRail(body.mark, lost.content);
  Path& path = PathOf(latest_rail());
  recovery_.OnResent(lost.number, path, now);
  constexpr uint8_t kFlags = wire::kResent | wire::kAckRequest;
  const size_t bytes = body.bytes + body.tail.size();
  const auto push = [&](wire::HeaderWords header) {
    is_spread() ? path.PushCopy(session(), header, context().loose_body.get(), routed, now)
                : Push(header, body, now);
  };
  if (is_spread() ? path.CarriesWhole(bytes)
                  : overhead_bytes() + bytes <= path.frame_size().most_whole()) {
    push(DataHeader(obstacles_, lost.number, kFlags, now));
  } else {
    // With an ack that is long past, every resend has the same bytes, and their pieces add up.
    wire::Header header = HeaderFor(wire::PacketType::kData);
    header.flags |= kFlags;
    header.number = lost.number;
    header.ack = header.ack - (header.ack.value() % wire::kWindowPackets + wire::kWindowPackets);
    push(header);
  }
  if (is_spread()) WatchRails(now);
  if (lost.number == oldest_sent() && now - silence_.since() >= BlackHole::kStuck &&
      Has(wire::kSplitResends) && OldestPacketBytes() > wire::kLeastFrameBytes) {
    // In the packet's train, it would share its fate on a virtual link.
    path.egress().outbox().Flush(now);
    Ping(now);
    black_hole_.OnProbeSent(lost.number);
  }
  Review();
}

// Or of its pieces.
size_t Connection::OldestPacketBytes() const {
  if (outstanding() == 0) return 0;
  return std::min<size_t>(overhead_bytes() + oldest_content().size,
                          path_.frame_size().most_whole());
}

void Connection::SendBare(const wire::Header& header, base::Time now) {
  ForEachPath([&](Path& path) { SendBare(path, header, now); });
}

void Connection::SendBare(Path& path, const wire::Header& header, base::Time now) {
  if (path.egress().BodyBuffer() != nullptr) path.PushWhole(session(), header, {}, now);
}

void Connection::SendEmptyData(base::Time now) {
  if (CanNumber() && BodyBuffer(now) != nullptr) Send({.ack_request = true}, {}, now);
}

[[gnu::noinline]] void Connection::ProbeFrameSize(Path& path, base::Time now) {
  if (state_ != State::kOpen) return;
  const auto send = [&](size_t bytes) {
    std::byte* body = path.egress().BodyBuffer();
    if (body == nullptr) return;
    std::memset(body, 0, bytes - overhead_bytes());
    path.PushWhole(session(), HeaderFor(wire::PacketType::kProbe), {bytes - overhead_bytes()}, now);
    // At the head of a train, it would pass a virtual link that is too narrow for it.
    path.egress().outbox().Flush(now);
    egress().counters().Add(Count::kMtuProbes);
  };
  path.frame_size().Probe(now, path.round_trip().probe_delay(),
                          link::IpAndUdpBytes(path.remote().is_ipv6()), send);
}

void Connection::AnswerProbe(uint32_t bytes, size_t rail, base::Time now) {
  wire::Header header = HeaderFor(wire::PacketType::kProbeAck);
  header.number = wire::PacketNumber(bytes);
  if (Path* path = FindPath(rail)) SendBare(*path, header, now);
}

void Connection::OnProbeAck(uint32_t bytes, size_t rail, base::Time now) {
  if (is_local()) return;
  silence_.NoteAnswer();
  if (Path* path = FindPath(rail)) path->frame_size().OnProbeAcknowledged(bytes);
  const bool is_stuck = bytes == overhead_bytes() && OldestPacketBytes() > wire::kLeastFrameBytes;
  switch (is_stuck ? black_hole_.OnProbeAnswered(oldest_sent()) : BlackHole::Finding::kNothing) {
    case BlackHole::Finding::kNothing:
      break;
    case BlackHole::Finding::kStrike:
      recovery_.ProbeOldest();
      break;
    case BlackHole::Finding::kProved:
      ForEachPath([&](Path& path) {
        Shrink(path, wire::kLeastFrameBytes, now);
        path.frame_size().ProbeAfresh(now);
        ProbeFrameSize(path, now);
      });
      break;
  }
  Review();
}

void Connection::Shrink(Path& path, size_t bytes, base::Time now) {
  const size_t oldest_bytes = OldestPacketBytes();
  if (!path.frame_size().Shrink(bytes, Has(wire::kSplitResends), now)) return;
  egress().counters().Add(Count::kMtuShrinks);
  if (OldestPacketBytes() < oldest_bytes) recovery_.ProbeOldest();
}

void Connection::OnTrouble(const link::Trouble& trouble, base::Time now) {
  if (state_ == State::kNew || is_local()) return;
  const bool too_big = trouble.kind == link::Trouble::Kind::kTooBig;
  if (too_big && state_ >= State::kConfirming) Shrink(path_, trouble.max_datagram_bytes, now);
  const bool waits = state_ != State::kOpen || outstanding() != 0;
  if (too_big ? OldestPacketBytes() > trouble.max_datagram_bytes : waits) {
    base::BestEffort([&] { KeepMishaps().NoteTrouble(trouble, wait(), now); });
  }
  Review();
}

void Connection::NoteOwnHost(Address host) {
  if (host.empty()) return;
  own_host_ = host.ipv4();
  if (!path_.source_host().empty()) SendFrom(host);
}

bool Connection::Move(Address remote, base::Time now) {
  Mishaps& record = KeepMishaps();
  if (!path_.Move(remote, now)) return false;
  record.CountMove();
  last_heard_ = now;
  recovery_.RestartProbeClock(now);
  if (outstanding() != 0 && !is_local()) recovery_.ProbeOldest();
  Arm(now + round_trip().probe_delay());
  AckUrgently();
  return true;
}

[[gnu::noinline]] void Connection::Measure(wire::PacketNumber ack, uint16_t ack_delay,
                                           base::Time now) {
  if (recovery_.MeasureCalmAck(ack, ack_delay, path_, now)) Review();
}

bool Connection::TakeAck(wire::Packet packet, base::Time now, Releaser release) {
  const base::Bytes marks = wire::TakeMarks(packet);
  if (!recovery_.window().IsPlausible(packet)) return false;
  const wire::PacketNumber oldest = oldest_sent();
  const bool had_backed_off = recovery_.probes() != 0;
  bool progressed = false;
  if (is_spread()) {
    multipath().OnAck(packet, marks, now);
    uint32_t duplicates = 0;
    progressed = recovery_.OnAckOfPaths(packet, slowest_path(), duplicates, now, release);
    if (duplicates != 0) multipath().OnDuplicates(duplicates, now);
    multipath().Review(now);
    WatchRails(now);
  } else {
    progressed = recovery_.OnAck(packet, path_, now, release);
    Arm(recovery_.loss_check());
  }
  if (oldest_sent() != oldest) silence_.Restart(now);
  if (progressed) silence_.NoteAnswer();
  if (progressed && had_backed_off) Arm(now + round_trip().probe_delay());
  return true;
}

bool Connection::OnPacket(const wire::Packet& packet, base::Time now, Releaser release) {
  const wire::Header& header = packet.header;
  if (is_spread()) multipath().OnHeard(now);
  if ((header.ack != oldest_sent() || header.type() == wire::PacketType::kAck) &&
      !TakeAck(packet, now, release)) {
    CountDrop(Count::kDropBadAck);
    return false;
  }
  if (!IsKeepalive(header)) last_heard_ = now;
  if (state_ == State::kConfirming) Confirm(now);
  Review();
  return true;
}

[[gnu::noinline, gnu::cold]] void Connection::Show(const RingFrame& frame, base::Bytes tail,
                                                   bool outbound, base::Time now) {
  wire::Header header = HeaderFor(wire::PacketType::kData);
  header.flags = frame.flags & ~(wire::kLeavesArea | wire::kAckMayWait);
  header.connection = outbound ? remote_id_ : id_;
  header.number = outbound ? next_to_send() : next_to_receive();
  header.ack = frame.ack;
  egress().ShowLocal(destination(), header, frame.body, tail, outbound, now);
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
    if (header.Has(wire::kResent)) {
      received_.NoteResend(header.number);
      if (is_spread()) multipath().rails().OnAckLost(now);
    }
    AckUrgently();
  } else {
    StopParting(now);
    return true;
  }
  return false;
}

void Connection::Accept(const wire::Packet& packet, bool congestion_mark, base::Time now) {
  constexpr size_t kSpreadBytesPerAck = size_t{16} << 10U;
  const wire::Header& header = packet.header;
  const bool has_paths = (features_ & (wire::kRails | wire::kSprays)) != 0;
  // A gap is news when it opens and when it fills. The run behind it is acknowledged as usual. But
  // across several paths there are always gaps.
  const bool out_of_turn = header.number != received_.end() && !has_paths;
  const bool is_due =
      has_paths && (unacknowledged_packets_ + 1U) * packet.body.size() >= kSpreadBytesPerAck;
  received_.Add(header, now);
  Rouse(now);
  if (header.Has(wire::kResent)) received_.NoteResend(header.number);
  if (congestion_mark) {
    received_.NoteCongestionMark();
    egress().counters().Add(Count::kEcnMarks);
    if (has_paths && rare().marks.size() < wire::kMaxMarks) {
      rare_->marks.push_back(static_cast<uint16_t>(header.number.value()));
    }
  }
  OweAck(context(), header.Has(wire::kAckRequest) || is_due, now);
  if (out_of_turn || congestion_mark || header.Has(wire::kResent)) AckUrgently();
  Review();
}

Connection::Rare& Connection::rare() {
  if (rare_ == nullptr) rare_ = std::make_unique<Rare>();
  return *rare_;
}

const Mishaps& Connection::mishaps() const {
  static constexpr Mishaps kNone{};
  return rare_ != nullptr && rare_->mishaps ? *rare_->mishaps : kNone;
}

Mishaps& Connection::KeepMishaps() {
  return rare().mishaps ? *rare_->mishaps : rare_->mishaps.emplace();
}

[[gnu::noinline]] void Connection::CountDrop(Count reason) {
  egress().counters().Add(reason);
  KeepMishaps().CountDrop(reason);
}

void Connection::AckUrgently() {
  ack_is_urgent_ = true;
  context().acks.Hurry(*this);
  Review();
}

// An ack for which there is no buffer keeps its place, and goes in a later poll.
[[gnu::flatten]] void Connection::SendAck(base::Time now) {
  Path* path = &path_;
  uint8_t entropy = 0;
  if (is_spread()) {
    Rail* rail = multipath().rails().ForAck();
    if (rail == nullptr) return;
    path = &rail->path();
    // Those of a sprayed transfer are many, and each covers the last. Any other keeps to the path
    // that our own data has shown to work, unless a resend says that it has not arrived.
    const bool varies = state_ == State::kOpen && (received_.has_gap() || received_.has_echo());
    entropy = varies ? rail->sprayer().ForAck(now) : rail->sprayer().ordered();
  }
  std::byte* body = path->egress().BodyBuffer();
  if (body == nullptr) return;
  wire::Header header = HeaderFor(wire::PacketType::kAck);
  size_t bytes = received_.WriteAck(header, body);
  if (SKUA_UNLIKELY(rare_ != nullptr && !rare_->marks.empty())) {
    header.flags |= wire::kListsMarks;
    bytes += wire::WriteMarks(body + bytes, rare_->marks);
    rare_->marks.clear();
  }
  header.ack_delay = received_.TakeAckDelay(now);
  const Body ack = {.bytes = bytes, .entropy = entropy};
  // Nothing answers an ack, so nothing would show that long ones do not arrive.
  if (overhead_bytes() + bytes > wire::kLeastFrameBytes && Has(wire::kSplitResends)) {
    path->PushInPieces(session(), header, body, ack, wire::kLeastFrameBytes, now);
  } else {
    path->PushWhole(session(), header, ack, now);
  }
  egress().counters().Add(Count::kAcksSent);
  AckQueue::Cancel(*this);
  unacknowledged_packets_ = 0;
  if (ack_is_urgent_) {
    ack_is_urgent_ = false;
    Review();
  }
}

void Connection::CheckInvariants() const {
  path_.CheckInvariants();
  recovery_.CheckInvariants();
  received_.CheckInvariants();
  if (is_spread()) multipath().CheckInvariants();
  SKUA_INVARIANT(obstacles_ == FindObstacles());
  SKUA_INVARIANT((greeting() != nullptr) ==
                 (state_ == State::kGreeting || state_ == State::kConfirming));
  SKUA_INVARIANT((session_ != nullptr) == (egress().is_keyed() && state_ > State::kGreeting));
  SKUA_INVARIANT(session_ == nullptr || egress().keys()->Find(key()) != nullptr);
  SKUA_INVARIANT(!ack_is_urgent_ || AckQueue::IsOwed(*this));
  SKUA_INVARIANT(!resting_ || outstanding() == 0);
  // Something will always look at it again, and in time for a probe if one may be needed.
  SKUA_INVARIANT(state_ == State::kNew ? TailWatch::IsWatched(*this) : due() != base::kNever);
  SKUA_INVARIANT(due() <= recovery_.loss_check());
  SKUA_INVARIANT(!is_local() || (!has_resend() && !received_.has_gap() && state_ >= State::kOpen));
  SKUA_INVARIANT(outstanding() == 0 || is_local() || TailWatch::IsWatched(*this) ||
                 due() <= recovery_.quiet_since() + std::chrono::seconds(6));
}

}  // namespace skua::packet
