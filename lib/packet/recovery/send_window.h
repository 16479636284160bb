// The packets that a peer has not acknowledged, and which of them are lost.
//
// Loss is judged by time, as RACK does (RFC 8985): a packet is lost when one sent after it has
// arrived, and a round trip plus an allowance for reordering has passed. A resend keeps its number,
// so the receiver echoes the resent packets it sees; any other ack is credited to the first
// transmission.
//
// The window holds no bytes. Each packet has a Content, from which the layer above builds it again.

#ifndef SKUA_PACKET_RECOVERY_SEND_WINDOW_H_
#define SKUA_PACKET_RECOVERY_SEND_WINDOW_H_

#include <skua/types.h>

#include <cstdint>

#include "base/clock_time.h"
#include "base/likely.h"
#include "base/ring.h"
#include "wire/packet.h"

namespace skua::packet {

// The meaning belongs to the layer above, apart from `size`, kNoLane and the priority.
struct Content {
  static constexpr uint8_t kNoLane = 0x0f;  // An empty packet, which asks only for an ack.

  // The lane in the low four bits, and the priority above them.
  static constexpr uint8_t KindOf(uint8_t lane, Priority priority) {
    return static_cast<uint8_t>(lane | static_cast<unsigned>(priority) << 4U);
  }
  uint8_t lane() const { return kind & 0x0fU; }
  int priority() const { return static_cast<int8_t>(kind) >> 4; }

  uint64_t reference = 0;
  uint64_t offset = 0;
  uint32_t position = 0;
  uint16_t size = 0;  // Of the packet's body.
  uint8_t count = 0;
  uint8_t kind = kNoLane;
};

class SendWindow {
 public:
  // What one ack told us for the first time.
  struct Progress {
    uint32_t packets = 0;
    uint32_t bytes = 0;
    uint32_t false_losses = 0;  // Judged lost, and acknowledged before they were resent.
    base::Time newest_sent;     // The first transmission of the newest among them.
    base::Duration lateness{};  // The most by which one that was overtaken was overdue.
  };

  struct Losses {
    uint32_t packets = 0;
    base::Time newest_sent;
    base::Time check_again = base::kNever;
  };

  // What a packet counts for in the congestion window: its headers are not free.
  static constexpr uint32_t Weight(size_t body_bytes) {
    return static_cast<uint32_t>(body_bytes) + 80;
  }

  void Start(wire::PacketNumber first) {
    sent_.Start(first.value());
    resend_from_ = first;
  }

  wire::PacketNumber next() const { return wire::PacketNumber(sent_.tail()); }
  wire::PacketNumber oldest() const { return wire::PacketNumber(sent_.head()); }
  uint32_t outstanding() const { return sent_.size(); }
  uint32_t in_flight_bytes() const { return in_flight_bytes_; }
  bool has_lost() const { return lost_ != 0; }
  bool is_all_in_flight() const { return lost_ == 0 && overtakers_ == 0; }
  base::Time FirstSent(wire::PacketNumber number) const { return At(number).first_sent; }
  const Content& content(wire::PacketNumber number) const { return At(number).content; }

  // Add needs room. MakeRoom fails only when no further packet may be numbered.
  bool has_room() const { return !sent_.full(); }
  bool MakeRoom();

  void Add(const Content& content, uint16_t size, base::Time now) {
    in_flight_bytes_ += Weight(size);
    sent_.Push() = {
        {content.reference, content.offset, content.position, size, content.count, content.kind},
        now,
        kInFlight};
  }

  // Whether the packet acknowledges only what was sent.
  bool IsPlausible(const wire::Packet& packet) const;

  // Takes a cumulative ack, and calls `release(content)` for each packet under it, in order.
  template <typename Releaser>
  void Advance(wire::PacketNumber ack, Progress& progress, base::Time now, Releaser release) {
    while (oldest() < ack) {
      Sent& sent = sent_.front();
      NoteLateness(oldest(), progress, now);
      sent_.Pop();
      if (sent.state == kAcknowledged) --overtakers_;
      Credit(sent, progress);
      release(sent.content);
    }
  }

  // The same in two steps, for an ack with news while all packets are in flight.
  Progress Preview(wire::PacketNumber ack) const {
    Progress progress = {.packets = ack - oldest(), .newest_sent = FirstSent(ack - 1)};
    for (wire::PacketNumber number = oldest(); number != ack; ++number) {
      progress.bytes += Weight(At(number).content.size);
    }
    return progress;
  }
  template <typename Releaser>
  void AdvanceCalmly(wire::PacketNumber ack, Releaser release) {
    do {
      const Content& content = sent_.front().content;
      sent_.Pop();
      in_flight_bytes_ -= Weight(content.size);
      release(content);
    } while (SKUA_UNLIKELY(oldest() != ack));
  }

  // Take the rest of an ack packet: its echo before Advance, and its ranges after. The echo gives
  // the round trip of the resend that it names, or zero.
  base::Duration TakeEcho(const wire::Header& header, base::Duration usual_round_trip,
                          base::Time now);
  void TakeRanges(const wire::Packet& packet, Progress& progress, base::Time now);

  // Whether an ack has given reason to call FindLosses. That allows for a queue as well if the
  // later packet has a higher priority, since a switch may have let it pass.
  bool suspects_loss() const { return arrived_sent_ != base::kNever; }
  Losses FindLosses(base::Time now, base::Duration reorder_allowance,
                    base::Duration queue_allowance);

  // For a caller that judges losses itself. The packet is in flight.
  void ForgetArrival() { arrived_sent_ = base::kNever; }
  void MarkLost(wire::PacketNumber number);

  // These need has_lost(), and outstanding packets, respectively.
  wire::PacketNumber FirstLost();
  wire::PacketNumber NewestUnacknowledged() const;

  void MarkResent(wire::PacketNumber number, base::Time now);

  // Frees what an idle peer does not need.
  void Rest() {
    if (sent_.empty()) sent_.Shrink();
  }

  void CheckInvariants() const;

 private:
  // Values of Sent::state.
  static constexpr int64_t kInFlight = 0;
  static constexpr int64_t kLost = -1;
  static constexpr int64_t kAcknowledged = -2;

  struct Sent {
    bool is_in_flight() const { return state >= kInFlight; }
    base::Time last_sent() const { return first_sent + base::Duration(state); }

    Content content;
    base::Time first_sent;
    int64_t state;  // While it is in flight: the nanoseconds from its first sending to its last.
  };

  Sent& At(wire::PacketNumber number) { return sent_[number.value()]; }
  const Sent& At(wire::PacketNumber number) const { return sent_[number.value()]; }

  void Credit(const Sent& sent, Progress& progress) {
    if (SKUA_LIKELY(sent.is_in_flight())) {
      in_flight_bytes_ -= Weight(sent.content.size);
    } else if (sent.state == kLost) {
      --lost_;
      ++progress.false_losses;
    } else {
      return;
    }
    ++progress.packets;
    progress.bytes += Weight(sent.content.size);
    progress.newest_sent = sent.first_sent;
  }

  void NoteLateness(wire::PacketNumber number, Progress& progress, base::Time now) const;
  // An arrival that has left the window has no earlier packet left to judge, but for resends.
  bool MayHaveBeenPassed(const Sent& sent) const {
    return arrived_number_ - oldest() < outstanding() &&
           At(arrived_number_).content.priority() > sent.content.priority();
  }

  void NoteArrival(wire::PacketNumber number, base::Time sent, base::Time now);

  base::Ring<Sent> sent_;  // Indexed by packet number.
  uint32_t in_flight_bytes_ = 0;
  uint16_t lost_ = 0;
  uint16_t overtakers_ = 0;         // Acknowledged by a range, and not yet cumulatively.
  wire::PacketNumber resend_from_;  // No packet before this is lost.

  // The latest transmission known to have arrived, while an earlier one may not have.
  wire::PacketNumber arrived_number_;
  base::Time arrived_sent_ = base::kNever;
  base::Duration arrived_round_trip_{};
};

}  // namespace skua::packet

#endif  // SKUA_PACKET_RECOVERY_SEND_WINDOW_H_
