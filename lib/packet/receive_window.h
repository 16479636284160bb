// Which of a peer's packets have arrived, and what the next ack says about them.
//
// In-order traffic touches one number. A bitmap exists only once there has been a gap.

#ifndef SKUA_PACKET_RECEIVE_WINDOW_H_
#define SKUA_PACKET_RECEIVE_WINDOW_H_

#include <array>
#include <cstdint>
#include <memory>

#include "base/clock_time.h"
#include "wire/packet.h"

namespace skua::packet {

class ReceiveWindow {
 public:
  enum class Standing : uint8_t { kFresh, kDuplicate, kBeyondWindow };

  void Start(wire::PacketNumber first) { next_ = end_ = first; }

  // The first packet that has not arrived.
  wire::PacketNumber next() const { return next_; }
  wire::PacketNumber end() const { return end_; }
  bool has_gap() const { return next_ != end_; }

  Standing Classify(wire::PacketNumber number) const {
    if (number == next_) [[likely]] {
      return Standing::kFresh;
    }
    if (number < next_) return Standing::kDuplicate;
    if (number - next_ >= wire::kWindowPackets) return Standing::kBeyondWindow;
    return number < end_ && Test(number) ? Standing::kDuplicate : Standing::kFresh;
  }

  // Records a fresh packet.
  void Add(const wire::Header& header, base::Time now) {
    if (header.number >= end_) {
      newest_arrival_ = header.Has(wire::kResent) ? base::kNever : now;
    }
    if (header.number == next_ && !has_gap()) [[likely]] {
      end_ = ++next_;
    } else {
      AddOutOfOrder(header.number);
    }
  }

  // Notes what the sender should hear of, for any data packet that reaches us.
  void NoteResend(wire::PacketNumber number) {
    echo_ = number;
    has_echo_ = true;
  }
  void NoteDuplicate() { ++totals_.duplicates; }
  void NoteCongestionMark() { ++totals_.congestion_marks; }

  // Fills in the cumulative ack of any packet. Only the first ack that covers the newest packet
  // offers a round-trip sample: a later one has waited for reasons of its own.
  void StampAck(wire::Header& header, base::Time now) {
    header.ack = next_;
    if (newest_arrival_ == base::kNever || (has_gap() && header.type() != wire::PacketType::kAck)) {
      return;
    }
    const int64_t held = (now - newest_arrival_) / wire::kAckDelayUnit;
    header.ack_delay = static_cast<uint16_t>(std::min<int64_t>(held, wire::kNoRoundTripSample - 1));
    newest_arrival_ = base::kNever;
  }

  // Writes the body of an ack packet, adds the echo to its header, and returns the body's size.
  size_t WriteAck(wire::Header& header, std::byte* body);

  // Frees what an idle peer does not need.
  void Rest() {
    if (!has_gap()) arrived_.reset();
  }

 private:
  using Bitmap = std::array<uint64_t, wire::kWindowPackets / 64>;

  uint64_t& Word(wire::PacketNumber number) const {
    return (*arrived_)[number.value() % wire::kWindowPackets / 64];
  }
  static uint64_t Bit(wire::PacketNumber number) { return uint64_t{1} << (number.value() % 64); }
  bool Test(wire::PacketNumber number) const { return (Word(number) & Bit(number)) != 0; }

  void AddOutOfOrder(wire::PacketNumber number);
  wire::PacketNumber SkipRun(wire::PacketNumber from, bool arrived) const;

  wire::PacketNumber next_;
  wire::PacketNumber end_;  // One past the newest.
  base::Time newest_arrival_ = base::kNever;
  std::unique_ptr<Bitmap> arrived_;  // Bits are set only between next_ and end_.
  wire::AckTotals totals_;
  wire::PacketNumber echo_;
  bool has_echo_ = false;
};

}  // namespace skua::packet

#endif  // SKUA_PACKET_RECEIVE_WINDOW_H_
