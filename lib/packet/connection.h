// One peer of a port: a reliable, unordered stream of numbered packets in each direction, and the
// watch on whether the peer still lives.
//
// The layer above owns it, writes the bodies, and says for each fresh packet whether it was taken.
// Only a packet that was taken is acknowledged. A connection calls nobody above it: its port asks.
//
// One word holds every reason why the next packet, in or out, may need more than the least work.
// While it is zero the inline methods here are all that runs, and they change nothing that the word
// depends on. Every other method works it out afresh before it returns.
//
// A connection to a neighbour is *local*: it has rings in place of its path, and they carry its
// data and acks. Its other packets still take the path.
//
// One that has further rails, or sprays, is *spread*: a Multipath keeps the books of its paths.
//
// One timer serves every purpose but held acks and the first tail-loss probe. It is moved only to
// an earlier time; when it fires, the connection works out what is really due.

#ifndef SKUA_PACKET_CONNECTION_H_
#define SKUA_PACKET_CONNECTION_H_

#include <skua/address.h>
#include <skua/types.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "base/likely.h"
#include "base/timer_wheel.h"
#include "packet/context.h"
#include "packet/diagnosis.h"
#include "packet/greeting.h"
#include "packet/local/ring_pair.h"
#include "packet/mishaps.h"
#include "packet/multipath/multipath.h"
#include "packet/path/black_hole.h"
#include "packet/path/path.h"
#include "packet/protection/session.h"
#include "packet/recovery/loss_recovery.h"
#include "packet/recovery/receive_window.h"
#include "packet/recovery/silence.h"
#include "wire/feature_bits.h"
#include "wire/packet.h"

namespace skua::packet {

struct ConnectionStatus {
  Address address;
  Address remote;  // Where the peer is now.
  bool connected = false;
  bool local = false;
  base::Duration round_trip{};
  base::Duration min_round_trip{};
  size_t window_bytes = 0;
  size_t in_flight_bytes = 0;
  size_t frame_bytes = 0;
  size_t path_bytes = 0;  // If it is less, frames go in pieces.
  uint64_t resends = 0;
  PeerDrops drops{};
  // If it is spread: each rail, followed by its routes.
  std::vector<PathStatus> paths;
};

class Connection final : public base::Timer, public WatchedTail, public OwedAck {
 public:
  enum class State : uint8_t {
    kNew,         // Nothing has been sent.
    kGreeting,    // A hello awaits its challenge; or, with a key, a confirmation its acceptance.
    kConfirming,  // Data flows, but the peer may not know the connection yet.
    kOpen,
    kParting,  // Idle, and has asked the peer to forget it.
    kClosing,  // Has told the peer that the port is going away.
  };

  // What the port has to do after the timer.
  enum class Alarm : uint8_t { kNothing, kRepeatGreeting, kRested, kIdleTooLong, kExpired };

  // A packet to send again.
  struct Lost {
    wire::PacketNumber number;
    Content content;
  };

  Connection(Egress& egress, Address address);

  Egress& egress() const { return path_.egress(); }

  // The peer's name, which it keeps, and where it is now.
  Address address() const { return address_; }
  Address remote() const { return path_.remote(); }
  Destination destination() const { return {remote(), path_.source_host()}; }

  uint32_t id() const { return id_; }
  uint32_t remote_id() const { return remote_id_; }
  uint16_t features() const { return features_; }
  bool Has(wire::Feature feature) const { return (features_ & feature) != 0; }
  uint32_t incarnation() const { return incarnation_; }  // Half of the peer's.
  base::Time last_heard() const { return last_heard_; }
  State state() const { return state_; }
  bool is_closing() const { return state_ == State::kClosing; }
  bool ClosesInVain(base::Time now) const;
  bool initiated() const { return initiated_; }

  // Null with no key, and until the connection is open.
  Session* session() const { return session_.get(); }
  KeyId key() const {
    return SKUA_LIKELY(key_number_ == 0) ? 0 : egress().key_context().IdOf(key_number_);
  }
  KeyNumber key_number() const { return key_number_; }

  size_t overhead_bytes() const { return path_.frame_size().overhead_bytes(); }
  const RoundTrip& round_trip() const { return path_.round_trip(); }
  ConnectionStatus Status() const;

  // The first packet that is unacknowledged, that is unsent, and that has not arrived.
  wire::PacketNumber oldest_sent() const { return recovery_.window().oldest(); }
  wire::PacketNumber next_to_send() const { return recovery_.window().next(); }
  wire::PacketNumber next_to_receive() const { return received_.next(); }
  const Content& oldest_content() const { return recovery_.window().content(oldest_sent()); }

  // Sending. Whoever is refused hears Observer::OnWritable or OnAcknowledged when that may change.

  // Where to write the next body, or null if the link has no buffer; and how much fits there.
  std::byte* BodyBuffer(base::Time now) {
    return SKUA_LIKELY(is_plain()) ? egress().BodyBuffer() : OtherBodyBuffer(now);
  }
  size_t max_body_bytes() const {
    return SKUA_LIKELY(is_plain()) ? PathBodyBytes(path_) : OtherBodyBytes();
  }
  size_t max_clear_body_bytes() const { return PathBodyBytes(path_); }  // While is_clear().
  // Stands for !has_resend() && CanNumber() && CongestionAdmits(now). If false, ask those.
  bool is_clear() const {
    const SendWindow& window = recovery_.window();
    return obstacles_ == 0 && window.has_room() &&
           window.in_flight_bytes() < path_.congestion().window_bytes();
  }
  bool CanNumber();
  bool CongestionAdmits(base::Time now);
  void Send(const Body& body, const Content& content, base::Time now) {
    if (SKUA_UNLIKELY(!is_plain())) return SendOtherwise(body, content, now);
    Push(Number(body, content, now), body, now);
  }

  // Send on the path in two steps, between which the body may be written.
  wire::HeaderWords Number(const Body& body, const Content& content, base::Time now) {
    return Number(obstacles_, body, content, now);
  }
  void Push(wire::HeaderWords header, const Body& body, base::Time now) {
    path_.Push(session(), header, body, now);
  }

  // The same two with less to ask. The first needs is_clear(), and the second IsShortAndBare.
  wire::HeaderWords NumberClear(const Body& body, const Content& content, base::Time now) {
    return Number(/*obstacles=*/0, body, content, now);
  }
  void PushShortAndBare(wire::HeaderWords header, const Body& body, base::Time now) {
    path_.PushWhole(/*session=*/nullptr, header, body, now);
  }

  // Whether a body needs no key, and is so short that any path takes it whole and its checksum is
  // inline.
  bool IsShortAndBare(size_t body_bytes) const {
    static_assert(wire::kHeaderBytes + wire::Crc32c::kInlineBytes <= wire::kLeastFrameBytes);
    return body_bytes <= wire::Crc32c::kInlineBytes && session_ == nullptr;
  }

  bool has_resend() const { return recovery_.has_resend(); }
  std::optional<Lost> NextResend(base::Time now);
  void Resend(const Lost& lost, const Body& body, base::Time now);

  // Traffic is filling frames, so larger ones would help.
  bool IsFrameProbeDue(base::Time now) const { return latest_path().frame_size().IsProbeDue(now); }
  void WantLargerFrames(base::Time now) {
    if (IsFrameProbeDue(now)) ProbeFrameSize(PathOf(latest_rail()), now);
  }

  // Some packets are in a hurry, and cannot pass the others in a NIC's queue.
  void KeepQueueShort(bool keeps);
  bool keeps_queue_short() const { return path_.congestion().keeps_queue_short(); }

  // Flags that every packet carries from now on, for the layer above.
  void SetStandingFlag(uint8_t flag, bool set) {
    standing_flags_ = set ? standing_flags_ | flag : standing_flags_ & ~flag;
  }

  // Receiving, by header prediction. A packet that is expected needs only TakeExpectedAck, which
  // fails if the ack is not, and then AcceptExpected for its data. If the ack has news, the first
  // calls `on_news(ack)`, which must call Advance.

  bool ExpectsData(wire::HeaderView header) const {
    return header.Is(wire::PacketType::kData, wire::kAckRequest) &&
           header.number() == received_.next();
  }
  bool ExpectsBareAck(wire::HeaderView header, base::Bytes body) const {
    return header.Is(wire::PacketType::kAck, 0) && body.size() == sizeof(wire::AckTotals) &&
           recovery_.HasSeen(base::Load<wire::AckTotals>(body.data()));
  }
  template <typename OnNews>
  bool TakeExpectedAck(wire::HeaderView header, base::Time now, OnNews on_news);
  template <typename Release>
  void Advance(wire::PacketNumber ack, Release release) {
    recovery_.window().AdvanceCalmly(ack, release);
  }
  void AcceptExpected(Context& context, wire::HeaderView header, base::Time now) {
    received_.AddNext(now);
    OweAck(context, header.Has(wire::kAckRequest), now);
  }

  // Receiving anything else. OnPacket takes the ack, and returns false if the packet must be
  // dropped.

  bool OnPacket(const wire::Packet& packet, base::Time now, Releaser release);
  bool IsFresh(const wire::Header& header, base::Time now);
  void Accept(const wire::Packet& packet, bool congestion_mark, base::Time now);
  void Ping(base::Time now) { SendBare(HeaderFor(wire::PacketType::kProbe), now); }
  void AnswerProbe(uint32_t bytes, size_t rail, base::Time now);
  void OnProbeAck(uint32_t bytes, size_t rail, base::Time now);
  void OnTrouble(const link::Trouble& trouble, base::Time now);

  // `reason` is one of kPeerDrops.
  void CountDrop(base::Count reason);

  void AckUrgently();
  void SendAck(base::Time now);

  // For a local connection. is_clear() is then false, and the second stands for it.

  bool is_local() const { return SKUA_UNLIKELY((obstacles_ & kLocal) != 0); }
  bool is_clear_locally() const {
    const SendWindow& window = recovery_.window();
    return obstacles_ == kLocal && window.has_room() && rings().HasRoom(window.in_flight_bytes());
  }
  RingPair& rings() const { return *rare_->rings; }
  void SendLocally(const Body& body, const Content& content, base::Time now);
  // False if the ack is of what was never sent. If it has news, `on_news()` must call Advance.
  template <typename OnNews>
  bool TakeLocalAck(wire::PacketNumber ack, base::Time now, OnNews on_news);
  // A frame has come while it was parting.
  void StopParting(base::Time now);
  void AcceptLocally(const RingFrame& frame, base::Time now);
  void AckLocally(wire::Ending ending = wire::Ending::kNone) {
    rings().Publish({.ack = received_.next(), .flags = standing_flags_, .ending = ending});
  }

  // For a spread connection. is_clear() is then false.

  bool is_spread() const { return SKUA_UNLIKELY((obstacles_ & kSpread) != 0); }
  bool has_rails() const { return is_spread() && multipath().has_rails(); }
  Multipath& multipath() const { return *rare_->multipath; }
  // For packets that are not numbered: that of a rail which works, if any does.
  Path& best_path() { return is_spread() ? multipath().rails().Quickest().path() : path_; }
  void WatchRails(base::Time now);
  void OnRailChallenged(base::Time now);
  void OnRailAnswered(Rail& rail, base::Time sent, base::Time now);

  // The life cycle, driven by the port and the two halves of the handshake. `busy`: something
  // depends on the peer.

  Greeting* greeting() const { return rare_ != nullptr ? rare_->greeting.get() : nullptr; }
  bool HasConfirmed() const {
    return state_ == State::kConfirming || (greeting() != nullptr && greeting()->noise != nullptr);
  }
  base::Time proof_time() const { return proof_time_; }
  void set_id(uint32_t id) { id_ = id; }
  void StartGreeting(base::Time now);
  void Establish(Opening opening, base::Time now);
  // For an initiator with no key, when it first hears from the acceptor.
  void Confirm(base::Time now);
  void OnChallenged(base::Time now);
  void PutOffGreeting(base::Time until, base::Time now);
  void SetKey(KeyId key) { key_number_ = egress().key_context().NumberOf(key); }
  void SetKeyFault(KeyFault fault) { rare().key_fault = fault; }
  void AddRoundTripSample(base::Duration sample, base::Time now) {
    path_.AddRoundTripSample(sample, now);
  }
  bool AgreesToPart(const wire::Header& header, bool busy, base::Time now);
  // Only the first rail can open a connection, so one with others parts only while that works. If
  // it may not, the timer brings it up again.
  bool MayPart(base::Time now);
  void StartFarewell(State state, base::Time now);
  Alarm OnTimer(bool busy, base::Time due, base::Time now);
  Diagnosis DiagnoseSilence(base::Time now) const;

  // It sends keepalives. While the program may be waiting for the peer, it should then not part:
  // the peer could not call back through a NAT.
  bool holds_way_open() const { return KeepaliveInterval() != base::Duration::max(); }
  void StayOpen(base::Time now);

  // If the peer has gone, a reset or the deadline then ends the connection.
  void AskIfAlive(base::Time now) {
    if (outstanding() == 0) StayOpen(now);
  }

  // Our own host, as the peer addresses it. SendFrom also makes it the source of every packet, or
  // leaves that to the route if it is empty.
  bool IsAt(Address host) const {
    return host.empty() || own_host_ == 0 || own_host_ == host.ipv4();
  }
  void NoteOwnHost(Address host);
  bool by_shared_address() const { return by_shared_address_; }  // As in Ends.
  void set_by_shared_address(bool value) { by_shared_address_ = value; }
  void SendFrom(Address host) { path_.SetSourceHost(host); }

  // For a new path. Only the two ends, and whoever saw their handshake, know the cookie.
  uint64_t cookie() const { return cookie_; }
  uint32_t moves() const { return mishaps().moves(); }
  bool Move(Address remote, base::Time now);

  // For TailWatch::Sweep.
  base::Time ReviewTail(base::Time previous_sweep, base::Time now);

  // The layer above may have become busy without sending anything.
  void Watch(base::Time now);

  // The timer fires by then.
  void Arm(base::Time due);

  void CheckInvariants() const;

 private:
  // Bits of `obstacles_`.
  static constexpr uint8_t kNotOpen = 0x01;
  static constexpr uint8_t kResting = 0x02;
  static constexpr uint8_t kRecovering = 0x04;
  static constexpr uint8_t kPacing = 0x08;
  static constexpr uint8_t kGap = 0x10;
  static constexpr uint8_t kUrgentAck = 0x20;
  static constexpr uint8_t kForced = 0x40;
  static constexpr uint8_t kLocal = 0x80;
  static constexpr uint16_t kSpread = 0x100;

  // What a connection needs while it greets, and few across a network ever need again.
  struct Rare {
    std::unique_ptr<RingPair> rings;
    std::unique_ptr<Multipath> multipath;
    std::vector<uint16_t> marks;  // For the next ack to a peer that has several paths.
    std::unique_ptr<Greeting> greeting;
    KeyFault key_fault = KeyFault::kNone;
    std::optional<Mishaps> mishaps;
  };

  // Or the link's burst, if that is longer: on udp, an ack for each train slows the sender by 3%.
  static constexpr uint8_t kPacketsPerAck = 32;

  Context& context() const { return egress().context(); }
  uint32_t outstanding() const { return recovery_.window().outstanding(); }

  bool is_plain() const { return (obstacles_ & (kLocal | kSpread)) == 0; }
  static size_t PathBodyBytes(const Path& path) {
    return path.frame_size().bytes() - path.frame_size().overhead_bytes();
  }
  // Null stands for the one path of a connection that is not spread.
  Rail* latest_rail() const { return is_spread() ? &multipath().rails().chosen() : nullptr; }
  Path& PathOf(const Rail* rail) { return rail != nullptr ? rail->path() : path_; }
  const Path& latest_path() const { return is_spread() ? latest_rail()->path() : path_; }
  Path* FindPath(size_t rail);
  template <typename Visit>
  void ForEachPath(Visit visit);
  // The one whose round trip times the probes.
  Path& slowest_path() { return is_spread() ? multipath().rails().Slowest().path() : path_; }
  std::byte* OtherBodyBuffer(base::Time now);
  size_t OtherBodyBytes() const;
  void SendOtherwise(Body body, Content content, base::Time now);
  link::Mark MarkOnLatestRail(link::Mark mark, const Content& content) const;
  void SendSpread(Body body, const Content& content, base::Time now);
  bool TakeAck(wire::Packet packet, base::Time now, Releaser release);
  void Spread();
  uint16_t FindObstacles() const;
  void Review();

  void Measure(wire::PacketNumber ack, uint16_t ack_delay, base::Time now);

  wire::Header HeaderFor(wire::PacketType type) const {
    return {.version_and_type = wire::VersionAndType(type),
            .flags = standing_flags_,
            .connection = remote_id_,
            .ack = received_.next()};
  }

  // These take the obstacles, which a caller may know to be none.
  wire::HeaderWords Number(uint16_t obstacles, const Body& body, const Content& content,
                           base::Time now);
  wire::HeaderWords DataHeader(uint16_t obstacles, wire::PacketNumber number, uint8_t flags,
                               base::Time now);

  void AfterUnusualSend(uint32_t weight, base::Time now);
  void OweAck(Context& context, bool requested, base::Time now);
  // The first goes on every rail.
  void SendBare(const wire::Header& header, base::Time now);
  void SendBare(Path& path, const wire::Header& header, base::Time now);
  void SendEmptyData(base::Time now);
  void SendFarewell(base::Time now);
  void ProbeFrameSize(Path& path, base::Time now);
  void Shrink(Path& path, size_t bytes, base::Time now);
  size_t OldestPacketBytes() const;
  Rare& rare();
  const Mishaps& mishaps() const;
  Mishaps& KeepMishaps();
  Mishaps::Wait wait() const { return {static_cast<uint8_t>(state_), oldest_sent()}; }
  void EndGreeting();
  void UseRings(RingTerms terms);
  Alarm OnLocalTimer(bool busy, base::Time now);
  void Show(const RingFrame& frame, base::Bytes tail, bool outbound, base::Time now);
  void Rouse(base::Time now);
  base::Duration WatchInterval() const;
  base::Duration KeepaliveInterval() const;
  void KeepAlive(base::Time now);
  base::Time ProbeTime();
  Alarm WhileWaiting(base::Time now);
  Alarm WhileIdle(bool busy, base::Time now);
  Alarm Probe(base::Time now);

  const Address address_;
  uint32_t id_ = 0;
  uint32_t remote_id_ = 0;
  uint16_t obstacles_ = kNotOpen;
  uint8_t standing_flags_ = 0;
  uint8_t unacknowledged_packets_ = 0;
  State state_ = State::kNew;
  bool ack_is_urgent_ : 1 = false;  // It must go in an ack packet, and not on data.
  bool resting_ : 1 = false;
  bool initiated_ : 1 = false;
  bool by_shared_address_ : 1 = false;
  KeyNumber key_number_ = 0;
  std::unique_ptr<Session> session_;
  base::Time last_heard_;
  Path path_;
  ReceiveWindow received_;
  LossRecovery recovery_;
  [[no_unique_address]] Silence silence_;

  uint16_t features_ = 0;
  BlackHole black_hole_;
  uint32_t incarnation_ = 0;
  uint32_t own_host_ = 0;  // 32 bits of it, which tell a machine's few hosts apart. Zero: unknown.
  uint64_t cookie_ = 0;
  base::Time proof_time_;  // This run of the peer was alive after then.
  std::unique_ptr<Rare> rare_;
};

// The packet also carries the ack that is owed.
inline wire::HeaderWords Connection::DataHeader(uint16_t obstacles, wire::PacketNumber number,
                                                uint8_t flags, base::Time now) {
  // Only an ack packet can list what lies beyond a gap.
  const uint16_t ack_delay =
      SKUA_LIKELY((obstacles & kGap) == 0) ? received_.TakeAckDelay(now) : wire::kNoRoundTripSample;
  if (SKUA_LIKELY((obstacles & (kGap | kUrgentAck)) == 0)) {
    AckQueue::Cancel(*this);
    unacknowledged_packets_ = 0;
  }
  return wire::Header{.version_and_type = wire::VersionAndType(wire::PacketType::kData),
                      .flags = static_cast<uint8_t>(standing_flags_ | flags),
                      .ack_delay = ack_delay,
                      .connection = remote_id_,
                      .number = number,
                      .ack = received_.next()};
}

inline wire::HeaderWords Connection::Number(uint16_t obstacles, const Body& body,
                                            const Content& content, base::Time now) {
  const SendWindow& window = recovery_.window();
  const auto size = static_cast<uint16_t>(body.bytes + body.tail.size());
  if (outstanding() == 0 && (obstacles & kNotOpen) == 0) silence_.Restart(now);
  const wire::PacketNumber number = window.next();
  recovery_.OnSent(content, size, now);
  if (SKUA_UNLIKELY(!TailWatch::IsWatched(*this))) {
    context().tails.Watch(*this, now + round_trip().probe_delay());
  }
  if (SKUA_UNLIKELY(obstacles != 0)) AfterUnusualSend(SendWindow::Weight(size), now);
  egress().counters().Add(base::Count::kPacketsSent);
  // An ack that came late would leave a sender idle that has used half its window.
  const bool wants_ack =
      body.ack_request || 2 * window.in_flight_bytes() > path_.congestion().window_bytes();
  return DataHeader(obstacles, number, wants_ack ? wire::kAckRequest : 0, now);
}

template <typename OnNews>
bool Connection::TakeExpectedAck(wire::HeaderView header, base::Time now, OnNews on_news) {
  const wire::PacketNumber ack = header.ack();
  const uint32_t packets = ack - recovery_.window().oldest();
  if (SKUA_UNLIKELY(obstacles_ != 0 || packets > outstanding())) return false;
  last_heard_ = now;
  if (packets == 0) return true;
  silence_.Restart(now);
  if (SKUA_UNLIKELY(!recovery_.OnCalmAck(ack, path_, now))) Measure(ack, header.ack_delay(), now);
  on_news(ack);
  return true;
}

inline void Connection::SendLocally(const Body& body, const Content& content, base::Time now) {
  if (outstanding() == 0) silence_.Restart(now);
  const RingFrame frame = {
      {rings().body_buffer(), body.bytes},
      received_.next(),
      static_cast<uint8_t>(standing_flags_ | (body.ack_request ? wire::kAckRequest : 0) |
                           (body.ack_may_wait ? wire::kAckMayWait : 0))};
  if (SKUA_UNLIKELY(egress().outbox().ring_tap() != nullptr)) Show(frame, body.tail, true, now);
  recovery_.OnSent(content, static_cast<uint16_t>(body.bytes + body.tail.size()), now);
  rings().Send(frame, body.tail, recovery_.window().in_flight_bytes(), outstanding());
  egress().counters().Add(base::Count::kPacketsSent);
  if (SKUA_UNLIKELY(resting_)) {
    Rouse(now);
    Review();
  }
}

template <typename OnNews>
bool Connection::TakeLocalAck(wire::PacketNumber ack, base::Time now, OnNews on_news) {
  const uint32_t packets = ack - oldest_sent();
  // The cursor and the frames can pass each other.
  if (SKUA_UNLIKELY(packets > outstanding())) return oldest_sent() - ack <= wire::kWindowPackets;
  last_heard_ = now;
  if (packets == 0) return true;
  silence_.Restart(now);
  on_news();
  return true;
}

inline void Connection::AcceptLocally(const RingFrame& frame, base::Time now) {
  if (SKUA_UNLIKELY(egress().outbox().ring_tap() != nullptr)) Show(frame, {}, false, now);
  rings().reader().Pass(frame.body.size(), frame.flags);
  rings().OweAck((frame.flags & wire::kAckMayWait) != 0, now);
  received_.AddNext(base::kNever);
  egress().counters().Add(base::Count::kPacketsReceived);
  egress().counters().Add(base::Count::kLocalFramesReceived);
  if (SKUA_UNLIKELY(resting_)) {
    Rouse(now);
    Review();
  }
}

inline void Connection::OweAck(Context& context, bool requested, base::Time now) {
  context.counters.Add(base::Count::kPacketsReceived);
  if (SKUA_UNLIKELY(requested || (++unacknowledged_packets_ >= kPacketsPerAck &&
                                  unacknowledged_packets_ >= egress().link().burst))) {
    context.acks.Hurry(*this);  // Data that leaves in this poll can still carry it.
  } else {
    context.acks.Hold(*this, now);
  }
}

}  // namespace skua::packet

#endif  // SKUA_PACKET_CONNECTION_H_
