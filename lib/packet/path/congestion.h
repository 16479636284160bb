// A peer's congestion window, steered by delay in the manner of Swift (SIGCOMM 2020).
//
// The target is the minimum round trip plus an allowance for queueing. Under it the window grows:
// doubling while the queue is nearly empty, and then by a frame each round trip. Over it the window
// shrinks in proportion to the excess. A congestion mark cuts it too, and so does a loss, but only
// if a queue or the sheer rate of loss says that the cause was congestion. There is at most one cut
// in a round trip, and a cut for losses that all prove false is undone. A window smaller than a
// packet spaces the packets out.
//
// A queue that overflows or marks is shallower than the allowance assumed, so for a while the
// target is a part of the delay seen then. Marks or a high rate of loss also show that the path is
// crowded with other senders. Only then may delay shrink the window to less than a few frames.

#ifndef SKUA_PACKET_PATH_CONGESTION_H_
#define SKUA_PACKET_PATH_CONGESTION_H_

#include <cstdint>

#include "base/clock_time.h"
#include "base/counters.h"
#include "base/likely.h"
#include "link/link.h"
#include "packet/path/round_trip.h"

namespace skua::packet {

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

  // The earliest time for the next packet, if the window is smaller than the last one was.
  base::Time paced_until() const { return paced_until_; }

  bool Admits(uint32_t in_flight_bytes, base::Time now) {
    if (SKUA_LIKELY(in_flight_bytes < window_bytes_ && now >= paced_until_)) return true;
    was_limited_ = true;
    return false;
  }

  void OnSent(uint32_t bytes, const RoundTrip& round_trip, base::Time now) {
    if (SKUA_UNLIKELY(bytes > window_bytes_)) {
      paced_until_ = now + round_trip.smoothed() * bytes / window_bytes_;
    }
  }

  // An ack with no more delay than the link allows would change nothing.
  bool is_settled() const { return !was_limited_ && recent_lost_ == 0 && !overflowed(); }

  // `delay` is the round trip less the ack's hold, or zero if the ack gave no sample.
  void OnAcknowledged(const Conditions& path, uint32_t bytes, uint32_t packets,
                      base::Duration delay);

  void OnLost(const Conditions& path, uint32_t packets, base::Time newest_sent);
  void OnCongestionMark(const Conditions& path);

  // A probe is due. With one packet in flight, that is the only sign of a loss.
  void OnSilence(const Conditions& path);

  // Returns whether any loss was waiting to be proved false.
  bool OnFalseLosses(const Conditions& path, uint32_t packets);

  void CheckInvariants() const;

 private:
  static constexpr uint32_t kFirstWindowBytes = 64U << 10U;
  static constexpr uint32_t kMinWindowBytes = 256;
  static constexpr uint32_t kMaxWindowBytes = 64U << 20U;

  void Grow(const Conditions& path, uint32_t bytes, bool quickly);
  void Cut(const Conditions& path, double factor, uint32_t floor_bytes);
  bool MayCut(const Conditions& path) const;
  base::Duration QueueTarget(const Conditions& path) const;
  bool overflowed() const { return overflow_queue_ns_ != 0; }
  void NoteOverflow(const Conditions& path, bool crowded);
  void ForgetOverflow();

  uint32_t window_bytes_ = kFirstWindowBytes;
  uint32_t window_before_loss_ = 0;  // Zero if there is no cut to undo.
  base::Time paced_until_;
  base::Time last_cut_;
  uint32_t acked_since_limited_ = 0;
  uint32_t overflow_queue_ns_ = 0;  // The delay at which the queue last overflowed or marked.
  uint16_t unproven_losses_ = 0;
  uint16_t recent_lost_ = 0;  // These two give the rate of loss, and decay together.
  uint16_t recent_packets_ = 0;
  uint8_t overflow_epoch_ = 0;
  bool crowded_ : 1 = false;
  bool was_limited_ : 1 = false;
};

}  // namespace skua::packet

#endif  // SKUA_PACKET_PATH_CONGESTION_H_
