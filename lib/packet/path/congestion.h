// A peer's congestion window. It follows one of three laws, and under each a congestion mark cuts
// it. So does a loss, but only if a queue or the sheer rate of loss says that the cause was
// congestion. There is at most one such cut in a round trip, and one for losses that all prove
// false is undone. A window smaller than a packet spaces the packets out.
//
// Steering, in the manner of Swift (SIGCOMM 2020), is the usual law. The target is the minimum
// round trip plus an allowance for queueing. Under it the window doubles while the queue is nearly
// empty, and then grows by a frame each round trip. Over it the window shrinks in proportion to the
// excess, down to a floor. Below the floor only losses and marks cut it, as they do TCP's.
//
// Sharing follows an overflow or a mark, which shows how deep the queue is. It has no floor, and
// brings the windows of any number of senders together. On a link whose ends are software it is
// used only in a crowd.
//
// Contending is for a queue that a rival keeps full; see Rivalry. The window does not yield to
// delay, but never fills the queue itself, so contenders do not take each other for rivals.

#ifndef SKUA_PACKET_PATH_CONGESTION_H_
#define SKUA_PACKET_PATH_CONGESTION_H_

#include <chrono>
#include <cstdint>

#include "base/clock_time.h"
#include "base/counters.h"
#include "base/likely.h"
#include "link/link.h"
#include "packet/path/rivalry.h"
#include "packet/path/round_trip.h"

namespace skua::packet {

struct QueueLevel;

class Congestion {
 public:
  // What the controller reads but does not own.
  struct Conditions {
    const RoundTrip& round_trip;
    const link::Properties& link;
    base::Counters& counters;
    uint32_t frame_bytes;
    base::Time now;
  };

  uint32_t window_bytes() const { return window_bytes_; }

  // The earliest time for the next packet, if a pause follows the last one.
  base::Time paced_until() const { return paced_until_; }

  bool Admits(uint32_t in_flight_bytes, base::Time now) {
    if (SKUA_LIKELY(in_flight_bytes < window_bytes_ && now >= paced_until_)) return true;
    was_limited_ = true;
    return false;
  }

  // Whether a pause follows a packet of this size. Without one a window is rounded up to whole
  // packets, which among small windows is unfair.
  bool Paces(uint32_t bytes) const {
    return (law_ == Law::kShare ? kPacedPackets : 1) * bytes > window_bytes_;
  }

  void OnSent(uint32_t bytes, const RoundTrip& round_trip, base::Time now) {
    if (SKUA_LIKELY(!Paces(bytes))) return;
    const base::Duration delay = overflowed_ ? base::Duration(delay_ns_) : round_trip.smoothed();
    paced_until_ = now + delay * bytes / window_bytes_;
  }

  // An ack with no more delay than the link allows would change nothing.
  bool is_settled() const { return !was_limited_ && recent_lost_ == 0 && !overflowed_; }

  // `delay` is the round trip less the ack's hold, or zero if the ack gave no sample.
  void OnAcknowledged(const Conditions& path, uint32_t bytes, uint32_t packets,
                      base::Duration delay);

  // A packet has arrived after one that was sent later.
  void OnLatePacket() { reordering_rounds_ = kReorderingRounds; }

  void OnLost(const Conditions& path, uint32_t packets, base::Time newest_sent);
  // Takes a quarter off the queue that it steers to.
  void KeepQueueShort(bool keeps) { keeps_queue_short_ = keeps; }
  bool keeps_queue_short() const { return keeps_queue_short_; }

  // For a new path.
  void Restart() {
    const bool keeps = keeps_queue_short_;
    *this = {};
    keeps_queue_short_ = keeps;
  }

  void OnCongestionMark(const Conditions& path);

  // In place of OnAcknowledged, for a caller that has a law of its own for marks. Losses still cut.
  void Follow(const Conditions& path, uint32_t bytes, uint32_t packets, base::Duration delay,
              double window_bytes);
  bool has_overflowed() const { return overflowed_; }
  // The ends of such a link are software. Their delay varies by more than a shallow queue holds,
  // and they sleep too coarsely to pace well.
  static bool IsSoftware(const link::Properties& link) {
    return link.delay_allowance > std::chrono::microseconds(100);
  }

  // Returns whether any loss was waiting to be proved false.
  bool OnFalseLosses(const Conditions& path, uint32_t packets);

  void CheckInvariants() const;

 private:
  enum class Law : uint8_t { kSteer, kShare, kContend };

  static constexpr uint32_t kFirstWindowBytes = 64U << 10U;
  static constexpr uint32_t kMinWindowBytes = 256;
  static constexpr uint32_t kMaxWindowBytes = 64U << 20U;
  static constexpr uint32_t kPacedPackets = 4;
  static constexpr uint8_t kReorderingRounds = 8;

  // `rounds` is the part of a round trip that an ack stands for.
  void ChooseLaw(const Conditions& path);
  void Steer(const Conditions& path, uint32_t bytes);
  void Share(const Conditions& path, uint32_t bytes, double rounds);
  void Contend(const Conditions& path, double rounds);

  void EndRound(const Conditions& path);
  int EvidenceOfFullQueue(const Conditions& path) const;
  int EvidenceOfRisingQueue(const Conditions& path) const;

  double Frames(const Conditions& path) const;
  base::Duration Queueing(const Conditions& path) const;
  base::Duration Jitter(const Conditions& path) const;
  QueueLevel Level(const Conditions& path, base::Duration queueing) const;

  double GrowthWithoutMarks(const Conditions& path) const;
  void Repace(const Conditions& path, uint32_t bytes, base::Duration delay);
  void Resize(double bytes);
  bool MayCut(const Conditions& path) const;
  void Cut(const Conditions& path, double factor, uint32_t floor_bytes);

  void AgeLosses(const Conditions& path, uint32_t packets);
  bool LossesExceed(uint32_t one_in) const { return recent_lost_ * one_in > recent_packets_; }
  bool IsOverflow(const Conditions& path) const;
  void OnOverflow(const Conditions& path, bool cut);
  void NoteOverflow(const Conditions& path);
  bool IsCalm(const Conditions& path) const;
  void ForgetOverflow();

  uint32_t window_bytes_ = kFirstWindowBytes;
  uint32_t window_before_loss_ = 0;  // Zero if the last cut was not for a loss.
  base::Time paced_until_;
  base::Time last_cut_;
  uint32_t round_bytes_ = 0;  // Acknowledged in this round. A window's worth ends it.
  uint32_t delay_ns_ = 0;     // The latest round trip.
  uint32_t peak_ns_ =
      0;  // After an overflow, that of the full queue. Before, that of the last round.
  uint16_t unproven_losses_ = 0;
  uint16_t recent_lost_ = 0;  // These two give the rate of loss, and decay together.
  uint16_t recent_packets_ = 0;
  Rivalry rivalry_;
  uint8_t overflow_epoch_ = 0;
  uint8_t reordering_rounds_ = 0;  // Until the last packet that came late is forgotten.
  Law law_ = Law::kSteer;
  bool overflowed_ : 1 = false;
  bool was_limited_ : 1 = false;
  bool keeps_queue_short_ : 1 = false;
};

}  // namespace skua::packet

#endif  // SKUA_PACKET_PATH_CONGESTION_H_
