// One rail of a connection: a path, what is in flight on it, and whether it works. A sprayed rail
// has a route for each entropy, and only a route keeps its packets in order.

#ifndef SKUA_PACKET_MULTIPATH_RAIL_H_
#define SKUA_PACKET_MULTIPATH_RAIL_H_

#include <skua/address.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "base/clock_time.h"
#include "packet/multipath/rail_health.h"
#include "packet/multipath/rail_window.h"
#include "packet/multipath/sprayer.h"
#include "packet/path/path.h"
#include "wire/packet.h"

namespace skua::packet {

// The latest transmission of a packet.
struct Trip {
  enum class State : uint8_t { kInFlight, kLost, kOver };

  base::Time sent;
  uint64_t order;  // Among all of its connection's.
  wire::PacketNumber number;
  uint32_t weight;
  uint32_t ahead;  // The bytes in flight on its rail, with its own.
  Sprayer::Pick pick;
  int8_t priority;
  uint8_t rail;
  State state;
  bool is_resend;
  bool is_marked;
  bool is_echoed;  // The peer has said that a resend of it has arrived.
};

// Of a rail, or of one of its routes.
struct PathStatus {
  size_t rail = 0;
  std::optional<uint8_t> entropy;
  Address local;
  Address remote;
  bool in_use = false;
  base::Duration round_trip{};
  size_t window_bytes = 0;  // Of its rail.
  size_t frame_bytes = 0;
  uint64_t bytes_sent = 0;  // A route counts since its connection last rested.
  uint64_t packets_lost = 0;
};

class Rail {
 public:
  // The first of a connection, and any other.
  Rail(Path& path, bool may_spray);
  Rail(size_t index, std::unique_ptr<Path> path, bool may_spray);
  Rail(const Rail&) = delete;
  Rail& operator=(const Rail&) = delete;
  ~Rail();

  uint8_t index() const { return index_; }
  Path& path() const { return path_; }
  Sprayer& sprayer() { return sprayer_; }
  RailHealth& health() { return health_; }
  RailHealth::State state() const { return health_.state(); }
  uint32_t in_flight_bytes() const { return in_flight_bytes_; }

  bool Admits(base::Time now) const { return path_.congestion().Admits(in_flight_bytes_, now); }
  // When one more frame would be acknowledged, from now.
  base::Duration ExpectedDelay() const;
  // After which anything on it is overdue.
  base::Duration Timeout() const;
  // When it will have been silent for that long. kNever if nothing is in flight.
  base::Time SilenceDeadline() const {
    return in_flight_bytes_ != 0 ? waiting_since_ + Timeout() : base::kNever;
  }
  base::Time last_progress() const { return last_progress_; }

  // Each trip begins, and then arrives, is lost or is given up for a resend.
  void Begin(Trip& trip, base::Time now);
  void OnArrived(const Trip& trip, base::Time now);
  void OnLost(const Trip& trip, base::Time now);
  void GiveUp(const Trip& trip) { in_flight_bytes_ -= trip.weight; }
  void OnMark() { ++news_.marks; }
  void OnFalseLosses(uint32_t packets, base::Time now);
  // These two follow an ack, and a search for losses.
  void SettleNews(base::Time now);
  void SettleLosses(base::Time now);

  // When a trip that a later one has overtaken is lost. The peer has been heard from since `awake`.
  base::Time Deadline(const Trip& trip, base::Time awake) const;

  // False for a challenge of the peer's that is no later than one before.
  bool NoteChallenge(uint64_t time) {
    return std::exchange(latest_challenge_, std::max(latest_challenge_, time)) < time;
  }
  // For the answer to a probe that left at `sent`.
  void OnAnswer(base::Time sent, bool needed, base::Time now);
  // Whether the health's is_failing() has changed, and no other peer's rail on this link fails in
  // the same way.
  bool TakeNewsForLog();

  void Rest();
  void Describe(std::vector<PathStatus>& all, base::Time now) const;

 private:
  struct Route {
    uint64_t arrived_order = 0;  // Of the latest trip known to have arrived.
    int8_t arrived_priority = 0;
    base::Time arrived;
    base::Duration round_trip{};
    uint64_t bytes_sent = 0;
    uint64_t packets_lost = 0;
  };

  bool is_sprayed() const { return sprayer_.paths() > 1; }
  bool IsLarge(const Trip& trip) const;

  const std::unique_ptr<Path> own_path_;
  Path& path_;
  Sprayer sprayer_;
  RailHealth health_;
  std::vector<Route> routes_;  // Empty at rest.
  RailWindow window_;
  RailNews news_;
  base::Time waiting_since_;
  base::Time last_progress_;
  base::Duration slowest_{};  // Of recent round trips.
  double nanoseconds_per_byte_ = 0;
  base::Time newest_lost_;
  uint64_t latest_challenge_ = 0;
  uint64_t bytes_sent_ = 0;
  uint64_t packets_lost_ = 0;
  uint32_t newly_lost_ = 0;
  uint32_t in_flight_bytes_ = 0;
  const uint8_t index_;
  // The times that it has lost large packets and answered a probe, since it last delivered one.
  uint8_t size_strikes_ = 0;
  bool has_lost_large_ = false;
  size_t* failing_count_ = nullptr;  // The one of its link that counts it.
};

}  // namespace skua::packet

#endif  // SKUA_PACKET_MULTIPATH_RAIL_H_
