// Which of a peer's packets have arrived, and what the next ack says about them.
//
// In-order traffic touches one number. A bitmap exists only once there has been a gap.

#ifndef SKUA_PACKET_RECOVERY_RECEIVE_WINDOW_H_
#define SKUA_PACKET_RECOVERY_RECEIVE_WINDOW_H_

#include <array>
#include <cstdint>
#include <memory>
#include <utility>

#include "base/clock_time.h"
#include "base/likely.h"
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
    if (number < next_) return Standing::kDuplicate;
    if (number - next_ >= wire::kWindowPackets) return Standing::kBeyondWindow;
    return number < end_ && Test(number) ? Standing::kDuplicate : Standing::kFresh;
  }

  // Records a fresh packet.
  void Add(const wire::Header& header, base::Time now);

  // The same for the first transmission of next(), when there is no gap.
  void AddNext(base::Time now) {
    end_ = next_ = next_ + 1;
    newest_arrival_ = now;
  }

  // Notes what the sender should hear of, for any data packet that reaches us.
  void NoteResend(wire::PacketNumber number) {
    echo_ = number;
    has_echo_ = true;
  }
  bool has_echo() const { return has_echo_; }
  void NoteDuplicate() { ++totals_.duplicates; }
  void NoteCongestionMark() { ++totals_.congestion_marks; }

  // The `ack_delay` for a packet that acknowledges all that has arrived. Only the first to cover
  // the newest packet offers a round-trip sample: a later one has waited for reasons of its own.
  uint16_t TakeAckDelay(base::Time now) {
    // With kNever the difference is negative, and so as large as can be.
    const uint64_t held = static_cast<uint64_t>((now - newest_arrival_).count()) /
                          static_cast<uint64_t>(wire::kAckDelayUnit.count());
    const bool is_sample = std::exchange(newest_arrival_, base::kNever) != base::kNever;
    if (SKUA_LIKELY(held < wire::kNoRoundTripSample)) return static_cast<uint16_t>(held);
    return is_sample ? wire::kNoRoundTripSample - 1 : wire::kNoRoundTripSample;
  }

  // Writes the body of an ack packet, adds the echo to its header, and returns the body's size.
  size_t WriteAck(wire::Header& header, std::byte* body);

  // Frees what an idle peer does not need.
  void Rest() {
    if (!has_gap()) arrived_.reset();
  }

  void CheckInvariants() const;

 private:
  using Bitmap = std::array<uint64_t, wire::kWindowPackets / 64>;

  uint64_t& Word(wire::PacketNumber number) const {
    return (*arrived_)[number.value() % wire::kWindowPackets / 64];
  }
  static uint64_t Bit(wire::PacketNumber number) { return uint64_t{1} << (number.value() % 64); }
  bool Test(wire::PacketNumber number) const { return (Word(number) & Bit(number)) != 0; }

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

#endif  // SKUA_PACKET_RECOVERY_RECEIVE_WINDOW_H_
