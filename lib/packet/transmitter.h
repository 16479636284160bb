// Decides when a peer's packets may be sent, and which to send again.
//
// It joins the send window, the round-trip estimate and the congestion window, and builds no frame.
// When the last packets get no ack it asks for probes, at intervals that double: the newest packet
// and the oldest by turns. A probe judges nothing lost by itself; the ack that it draws does.

#ifndef SKUA_PACKET_TRANSMITTER_H_
#define SKUA_PACKET_TRANSMITTER_H_

#include <cstdint>
#include <optional>

#include "base/counters.h"
#include "link/link.h"
#include "packet/congestion.h"
#include "packet/frame_size.h"
#include "packet/round_trip.h"
#include "packet/send_window.h"

namespace skua::packet {

class Transmitter {
 public:
  // What every peer of a port has in common, lent for one call.
  struct Setting {
    const link::Properties& link;
    base::Counters& counters;
    base::Time now;
  };

  SendWindow& window() { return window_; }
  const SendWindow& window() const { return window_; }
  RoundTrip& round_trip() { return round_trip_; }
  const RoundTrip& round_trip() const { return round_trip_; }
  FrameSize& frame_size() { return frame_size_; }
  const FrameSize& frame_size() const { return frame_size_; }
  const Congestion& congestion() const { return congestion_; }
  uint32_t resends() const { return resends_; }

  bool Admits(base::Time now) { return congestion_.Admits(window_.in_flight_bytes(), now); }

  // Whether an ack that came late would leave the sender idle.
  bool IsNearlyBlockedAfter(uint32_t more_bytes) const {
    return 2 * (window_.in_flight_bytes() + more_bytes) > congestion_.window_bytes();
  }

  void OnSent(const Content& content, base::Time now) {
    congestion_.OnSent(SendWindow::Weight(content), round_trip_, now);
    quiet_since_ = now;
    window_.Add(content, now);
  }

  // For a packet whose ack is plausible. Returns whether it acknowledged anything new.
  bool OnAck(const wire::Packet& packet, const Setting& setting);

  bool has_resend() const { return probe_wanted_ || window_.has_lost(); }

  // The packet to resend now, if any. It stays the same until OnResent.
  std::optional<wire::PacketNumber> NextResend(base::Time now);
  void OnResent(wire::PacketNumber number, const Setting& setting);

  // Probes that have gone unanswered. The handshake and the farewell back off in the same way.
  unsigned probes() const { return probes_; }
  base::Time ProbeTime(base::Duration longest_wait) const;
  void OnProbeTime(const Setting& setting);
  void RestartProbeClock(base::Time now) {
    quiet_since_ = now;
    probes_ = 0;
  }

  base::Time loss_check() const { return loss_check_; }
  void CheckForLoss(const Setting& setting);

 private:
  Congestion::Path PathFor(const Setting& setting) const {
    return {round_trip_, setting.link, setting.counters, frame_size_.bytes(), setting.now};
  }
  void OnTotals(const wire::AckTotals& totals, const Setting& setting);
  void OnFalseLosses(uint32_t packets, const Setting& setting);

  SendWindow window_;
  Congestion congestion_;
  FrameSize frame_size_;
  base::Time quiet_since_;  // The last transmission, or the last ack that had news.
  base::Time loss_check_ = base::kNever;
  RoundTrip round_trip_;
  wire::AckTotals totals_;
  uint32_t resends_ = 0;
  uint8_t probes_ = 0;
  uint8_t reorder_steps_ = 1;
  bool probe_wanted_ = false;
};

}  // namespace skua::packet

#endif  // SKUA_PACKET_TRANSMITTER_H_
