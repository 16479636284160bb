// Chooses the entropy of each packet on one rail, and so its path through the fabric.
//
// Bulk data goes in runs, which are single packets unless the link sends trains. The first packet
// of a run is a scout. If that comes back unmarked and prompt, its entropy is used for one more
// run. Otherwise the next run tries another. So each path gets traffic as fast as it delivers it.
//
// An entropy that loses packets is left out for a while, which doubles until one arrives. Ordered
// packets keep to one entropy, and move when that loses or stays congested.
//
// If several lose packets and none but the real port delivers one, a firewall or a NAT *blocks*
// them. Then all goes from the real port, but for a scout ever more rarely, until that times out
// too.

#ifndef SKUA_PACKET_MULTIPATH_SPRAYER_H_
#define SKUA_PACKET_MULTIPATH_SPRAYER_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "base/clock_time.h"
#include "base/ring.h"

namespace skua::packet {

class Sprayer {
 public:
  struct Pick {
    uint8_t entropy = 0;
    bool is_scout = false;
  };

  // With one path, every entropy is zero.
  Sprayer(size_t paths, size_t run_bytes) : run_bytes_(run_bytes), paths_(paths) {}

  size_t paths() const { return paths_; }
  bool is_blocked() const {
    return unanswered_ >= kSignsOfBlock && real_port_doubts_ < kMostDoubts;
  }
  uint8_t ordered() const { return ordered_; }
  Pick ForBulk(size_t bytes, size_t window_bytes, base::Time now);
  uint8_t ForResend(uint8_t last, bool is_probe, base::Time now);
  // Nothing tells whether an ack has arrived, so they take all in turn, and the real port between.
  uint8_t ForAck(base::Time now);
  bool IsLeftOut(uint8_t entropy, base::Time now) const {
    return entropy < bans_.size() && now < bans_[entropy].until;
  }

  void OnArrived(Pick pick, bool marked, bool late, base::Time now);
  void OnLost(uint8_t entropy, base::Duration round_trip, base::Time now);

  // The peer has resent what we had acknowledged.
  void OnAckLost(base::Time now);

  // Frees what an idle peer does not need.
  void Rest();

 private:
  static constexpr uint8_t kSignsOfBlock = 4;
  static constexpr uint8_t kMostDoubts = 2;

  struct Ban {
    base::Time until;
    uint8_t losses = 0;  // Since one last arrived.
    uint8_t skips = 0;   // Turns of exploring that it has yet to miss.
  };

  uint8_t Explore(base::Time now);
  void DoubtRealPort() { real_port_doubts_ += real_port_doubts_ < kMostDoubts ? 1 : 0; }
  uint8_t OtherThan(uint8_t last, base::Time now);

  base::Ring<uint8_t> proven_;
  std::vector<Ban> bans_;  // Empty until a path has done badly.
  const size_t run_bytes_;
  const size_t paths_;
  size_t left_of_run_ = 0;
  base::Time next_scout_;   // While it is blocked.
  uint8_t unanswered_ = 0;  // Bans of sprayed ports since one of them last delivered.
  uint8_t run_ = 0;
  uint8_t runs_ = 0;
  uint8_t acks_ = 0;
  uint8_t guesses_ = 0;
  uint8_t explored_ = 0;
  uint8_t ordered_ = 0;
  uint8_t ordered_congestion_ = 0;  // Packets in a row.
  uint8_t real_port_doubts_ = 0;    // Timeouts since it last delivered.
  std::optional<uint8_t> last_good_ = 0;
};

}  // namespace skua::packet

#endif  // SKUA_PACKET_MULTIPATH_SPRAYER_H_
