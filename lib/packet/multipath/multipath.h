// What a connection that has several rails, or sprays, has in place of one path's books.
//
// Its packets still have one sequence of numbers and one send window. This records the rail and the
// entropy of each, credits acks and marks to those, and judges losses: by order within a route, and
// across routes by how long the slowest takes.

#ifndef SKUA_PACKET_MULTIPATH_MULTIPATH_H_
#define SKUA_PACKET_MULTIPATH_MULTIPATH_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "base/bytes.h"
#include "base/clock_time.h"
#include "base/ring.h"
#include "packet/multipath/rail.h"
#include "packet/multipath/rail_set.h"
#include "packet/recovery/send_window.h"
#include "wire/packet.h"

namespace skua::packet {

class Multipath {
 public:
  // Nothing is outstanding. With `has_rails` the peer has further ones too.
  Multipath(Path& first, SendWindow& window, bool has_rails, bool may_spray);

  bool has_rails() const { return has_rails_; }
  // For an initiator: it has heard the acceptor's further addresses.
  bool is_joined() const { return is_joined_; }
  void NoteJoined() { is_joined_ = true; }
  RailSet& rails() { return rails_; }
  const RailSet& rails() const { return rails_; }

  // These two follow RailSet::Choose, and return the packet's entropy. The first is for the packet
  // that the window has just taken, and the second may choose another rail.
  uint8_t OnSent(bool unordered, base::Time now);
  uint8_t OnResent(wire::PacketNumber number, bool is_probe, base::Time now);

  void OnHeard(base::Time now);
  // Comes before the window takes the packet's ack, which is plausible.
  void OnAck(const wire::Packet& packet, base::Bytes marks, base::Time now);
  void OnDuplicates(uint32_t packets, base::Time now) { last_loser_->OnFalseLosses(packets, now); }
  void OnAnswer(Rail& rail, base::Time sent, base::Time now);

  // Doubts the rails that have gone silent, and has the window mark what is lost.
  void Review(base::Time now);
  // When that is next needed; and when a rail is to be probed.
  base::Time NextReview() const;
  base::Time NextProbe() const;
  // Whether to probe this rail now. If a probe is `wanted`, traffic does not stand in for one.
  bool TakeProbe(Rail& rail, bool wanted, base::Time now);
  void Doubt(Rail& rail, base::Time now);

  void Rest();
  std::vector<PathStatus> Describe() const;
  void CheckInvariants() const;

 private:
  Rail& RailOf(const Trip& trip) const { return *rails_.Find(trip.rail); }
  void Credit(Trip& trip, base::Time now);
  void AskOthers(base::Time now);
  void FindLosses(base::Time now);

  RailSet rails_;
  SendWindow& window_;
  base::Ring<Trip> trips_;  // Indexed by packet number.
  Rail* last_loser_;
  uint64_t recent_ = 0;  // Those that have left it since it last grew.
  uint64_t last_order_ = 0;
  // A trip before the first, or sent before the second, has been overtaken.
  uint64_t arrived_order_ = 0;
  base::Time answered_probe_;
  base::Time heard_;
  base::Time awake_;  // When the peer was first heard after its last silence.
  base::Time loss_check_ = base::kNever;
  const bool has_rails_;
  bool is_joined_ = false;
};

}  // namespace skua::packet

#endif  // SKUA_PACKET_MULTIPATH_MULTIPATH_H_
