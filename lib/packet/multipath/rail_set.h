// The rails of a connection, and the choice among them for each packet.
//
// Only the rails in the best state are used. A small packet takes the one with the shortest round
// trip. Bulk data takes whichever would deliver it first, so each carries what it can, and their
// queues stay equally long. One that is far slower than the quickest only stands by. A resend takes
// another rail than the last time.

#ifndef SKUA_PACKET_MULTIPATH_RAIL_SET_H_
#define SKUA_PACKET_MULTIPATH_RAIL_SET_H_

#include <skua/address.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "base/clock_time.h"
#include "packet/multipath/rail.h"
#include "wire/rail.h"

namespace skua::packet {

class RailSet {
 public:
  RailSet(Path& first, bool may_spray);

  const std::vector<std::unique_ptr<Rail>>& all() const { return rails_; }
  // By the number of our own rail. Null if that leads nowhere.
  Rail* Find(size_t index) const { return by_index_[index]; }
  // The peer's end of a further rail is at `remote`. Null if its host cannot be held.
  Rail* Lead(size_t index, Address remote, size_t max_frame_bytes, base::Time now);
  bool IsAnyUp() const { return BestState() == RailHealth::State::kUp; }

  // False if no link has a buffer. Otherwise chosen() has one, and admits() says whether its window
  // has room.
  bool Choose(base::Time now);
  // Follows that. A probe needs no room.
  void ChooseOtherThan(const Rail& last, bool is_probe, base::Time now);
  Rail& chosen() const { return *chosen_; }
  bool admits() const { return admits_; }
  // The earliest end of a pause that keeps a rail from sending.
  base::Time PacedUntil(base::Time now) const;
  void OnSent(size_t body_bytes);

  Rail& Quickest();
  // Of those that have something in flight, if any has.
  const Rail& Slowest() const;
  // Where an ack goes: back on the rail of the latest data, which is then known to be tested in
  // both directions. Null if no link has a buffer.
  Rail* ForAck();
  void OnAckLost(base::Time now);
  void NoteData(size_t index) { latest_data_ = static_cast<uint8_t>(index); }

 private:
  RailHealth::State BestState() const;
  bool IsFarSlower(const Rail& rail) const;
  static bool HasBuffer(const Rail& rail) { return rail.path().egress().outbox().Reserve(); }

  std::vector<std::unique_ptr<Rail>> rails_;
  std::array<Rail*, wire::kMaxRails> by_index_{};
  Rail* chosen_;
  Rail* quickest_;
  const bool may_spray_;
  bool admits_ = false;
  bool is_bulk_ = false;  // The last frame was full.
  uint8_t latest_data_ = 0;
  uint8_t probes_ = 0;
};

}  // namespace skua::packet

#endif  // SKUA_PACKET_MULTIPATH_RAIL_SET_H_
