// The packets that a peer has not acknowledged, and which of them are lost.
//
// Loss is judged by time, after RFC 8985: a packet is lost when one sent after it has arrived, and
// a round trip plus an allowance for reordering has passed. A resend keeps its number, so the
// receiver echoes the resent packets it sees; any other ack is credited to the first transmission.
//
// The window holds no bytes. Each packet has a Content, from which the layer above builds it again.

#ifndef SKUA_PACKET_SEND_WINDOW_H_
#define SKUA_PACKET_SEND_WINDOW_H_

#include <cstdint>
#include <new>
#include <vector>

#include "base/clock_time.h"
#include "wire/packet.h"

namespace skua::packet {

// The meaning belongs to the layer above, except that a `size` of zero is an empty packet.
struct Content {
  uint64_t reference = 0;
  uint64_t offset = 0;
  uint32_t position = 0;
  uint16_t size = 0;  // Of the packet's body.
  uint8_t count = 0;
  uint8_t lane = 0;
};

class SendWindow {
 public:
  // What one ack told us for the first time.
  struct Progress {
    uint32_t packets = 0;
    uint32_t bytes = 0;
    uint32_t false_losses = 0;  // Judged lost, and acknowledged before they were resent.
    base::Time newest_sent;     // The first transmission of the newest among them.
  };

  struct Losses {
    uint32_t packets = 0;
    base::Time newest_sent;
    base::Time check_again = base::kNever;
  };

  // What a packet counts for in the congestion window: its headers are not free.
  static constexpr uint32_t Weight(const Content& content) { return content.size + 80U; }

  void Start(wire::PacketNumber first) { released_ = acked_ = next_ = resend_from_ = first; }

  wire::PacketNumber next() const { return next_; }
  wire::PacketNumber oldest() const { return acked_; }
  uint32_t outstanding() const { return next_ - acked_; }
  bool full() const { return next_ - released_ >= wire::kWindowPackets; }
  uint32_t in_flight_bytes() const { return in_flight_bytes_; }
  bool has_lost() const { return lost_ != 0; }
  const Content& content(wire::PacketNumber number) const { return At(number).content; }

  void Add(const Content& content, base::Time now) {
    if (next_ - released_ == ring_.size()) [[unlikely]] {
      Grow();
    }
    new (&At(next_)) Sent{content, now, now, State::kInFlight};
    in_flight_bytes_ += Weight(content);
    ++next_;
  }

  // Whether the packet acknowledges only what was sent.
  bool IsPlausible(const wire::Packet& packet) const;

  Progress Acknowledge(const wire::Packet& packet, base::Time now);

  // The next packet under the cumulative ack, in order and once each; null when there is none.
  const Content* PopAcknowledged() {
    return released_ == acked_ ? nullptr : &At(++released_ - 1).content;
  }

  // Whether an ack has given reason to call FindLosses.
  bool suspects_loss() const { return arrived_sent_ != base::kNever; }
  Losses FindLosses(base::Time now, base::Duration reorder_allowance);

  // These need has_lost(), and outstanding packets, respectively.
  wire::PacketNumber FirstLost();
  wire::PacketNumber NewestUnacknowledged() const;

  bool IsUnacknowledged(wire::PacketNumber number) const {
    return number - acked_ < outstanding() && At(number).state != State::kAcknowledged;
  }

  void MarkResent(wire::PacketNumber number, base::Time now);

  // Frees what an idle peer does not need.
  void Rest() {
    if (released_ == next_) ring_ = std::vector<Sent>();
  }

 private:
  enum class State : uint8_t { kInFlight, kLost, kAcknowledged };

  struct Sent {
    Content content;
    base::Time first_sent;
    base::Time last_sent;
    State state;
  };

  Sent& At(wire::PacketNumber number) { return ring_[number.value() & mask_]; }
  const Sent& At(wire::PacketNumber number) const { return ring_[number.value() & mask_]; }

  void Grow();
  void MarkAcknowledged(wire::PacketNumber number, Progress& progress);
  void NoteArrival(wire::PacketNumber number, base::Time sent, base::Time now);

  std::vector<Sent> ring_;
  uint32_t mask_ = 0;
  wire::PacketNumber released_;
  wire::PacketNumber acked_;
  wire::PacketNumber next_;
  wire::PacketNumber resend_from_;  // No packet before this is lost.
  uint32_t in_flight_bytes_ = 0;
  uint32_t lost_ = 0;

  // The latest transmission known to have arrived, while an earlier one may not have.
  wire::PacketNumber arrived_number_;
  base::Time arrived_sent_ = base::kNever;
  base::Duration arrived_round_trip_{};
};

}  // namespace skua::packet

#endif  // SKUA_PACKET_SEND_WINDOW_H_
