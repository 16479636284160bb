// Decides when a connection's packets may be sent, and which to send again.
//
// It joins the send window to the path's round trip and congestion window, and builds no frame.
// When the last packets get no ack it asks for tail-loss probes, at intervals that double: the
// newest packet and the oldest by turns. A probe judges nothing lost by itself; the ack that it
// draws does. That ack also tells whether the probe was needed, which Patience learns from.

#ifndef SKUA_PACKET_RECOVERY_LOSS_RECOVERY_H_
#define SKUA_PACKET_RECOVERY_LOSS_RECOVERY_H_

#include <cstdint>
#include <optional>

#include "absl/functional/function_ref.h"
#include "packet/path/path.h"
#include "packet/patience.h"
#include "packet/recovery/send_window.h"

namespace skua::packet {

// Is given the content of each packet that a cumulative ack has passed, once and in order.
using Releaser = absl::FunctionRef<void(const Content&)>;

class LossRecovery {
 public:
  SendWindow& window() { return window_; }
  const SendWindow& window() const { return window_; }
  uint32_t resends() const { return resends_; }

  void Start(wire::PacketNumber first) {
    window_.Start(first);
    patience_ = Patience(first.value(), 0);
  }

  // Nothing is lost, overtaken, suspected or being probed for.
  bool is_calm() const {
    return probes_ == 0 && !probe_wanted_ && window_.is_all_in_flight() && !window_.suspects_loss();
  }

  bool Admits(Path& path, base::Time now) const {
    return path.congestion().Admits(window_.in_flight_bytes(), now);
  }

  void OnSent(const Content& content, uint16_t size, base::Time now) {
    quiet_since_ = now;
    window_.Add(content, size, now);
  }

  // For a packet whose ack is plausible. Returns whether it acknowledged anything new.
  bool OnAck(const wire::Packet& packet, Path& path, base::Time now, Releaser release);

  // The same for a connection with several paths, whose Multipath does the rest. `slowest` times
  // the probes. `duplicates` are those that no probe explains.
  bool OnAckOfPaths(const wire::Packet& packet, Path& slowest, uint32_t& duplicates, base::Time now,
                    Releaser release);
  // The part of OnAck which applies when all is calm, and the ack is cumulative and has news. If
  // the first says no, call the second, which returns whether the congestion window may have
  // changed. Then advance the window.
  //
  // While no queue shows and the window limits nothing, only the probe timer needs the round trip,
  // and one packet in eight gives a sample.
  bool OnCalmAck(wire::PacketNumber ack, const Path& path, base::Time now) {
    quiet_since_ = now;
    return (ack.value() ^ window_.oldest().value()) < kPacketsPerSample &&
           path.IsUneventful(now - window_.FirstSent(window_.oldest()));
  }
  bool MeasureCalmAck(wire::PacketNumber ack, uint16_t ack_delay, Path& path, base::Time now);

  // Whether an ack with these totals reports no mark or duplicate.
  bool HasSeen(const wire::AckTotals& totals) const {
    return totals.congestion_marks == totals_.congestion_marks &&
           totals.duplicates == totals_.duplicates;
  }

  bool has_resend() const { return probe_wanted_ || window_.has_lost(); }

  // The packet to resend now, if any. It stays the same until OnResent.
  std::optional<wire::PacketNumber> NextResend(absl::FunctionRef<bool()> admits);
  bool is_probing() const { return probe_wanted_; }
  void OnResent(wire::PacketNumber number, Path& path, base::Time now);

  // Probes that have gone unanswered. The handshake and the farewell back off in the same way.
  unsigned probes() const { return probes_; }
  base::Time quiet_since() const { return quiet_since_; }
  base::Time ProbeTime(const Path& path, base::Duration longest_wait) const;
  void OnProbeTime(uint32_t connection, Path& path, base::Time now);
  void RestartProbeClock(base::Time now) {
    quiet_since_ = now;
    ForgetProbes();
  }
  // A probe with the oldest packet, which there must be, without waiting for its time.
  void ProbeOldest() {
    probes_ += probes_ % 2;
    probe_wanted_ = true;
  }
  void ForgetProbes() { probes_ = 0; }

  base::Time loss_check() const { return loss_check_; }
  void CheckForLoss(Path& path, base::Time now);

  void CheckInvariants() const;

 private:
  static constexpr uint32_t kPacketsPerSample = 8;

  static bool OnProgress(const SendWindow::Progress& progress, uint16_t ack_delay,
                         base::Duration echoed, Path& path, base::Time now);
  void JudgeProbes(const SendWindow::Progress& progress, uint16_t ack_delay, base::Time waited_from,
                   Path& path, base::Time now);
  base::Duration ExtraProbeDelay(const Path& path) const;
  void OnTotals(const wire::AckTotals& totals, Path& path, base::Time now);
  uint32_t TakeDuplicates(const wire::AckTotals& totals);

  base::Time quiet_since_;  // The last transmission, or the last ack that had news.
  SendWindow window_;
  base::Time loss_check_ = base::kNever;
  wire::AckTotals totals_;
  uint32_t resends_ = 0;
  Patience patience_;
  uint8_t probes_ = 0;
  uint8_t probe_copies_ = 0;  // Duplicates that probes may yet account for.
  bool probe_wanted_ = false;
};

}  // namespace skua::packet

#endif  // SKUA_PACKET_RECOVERY_LOSS_RECOVERY_H_
