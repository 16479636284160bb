// Packets that are arriving in pieces, for all connections of a worker.
//
// The pieces of one packet leave back to back, so one that waits long has lost a piece. Its sender
// will send it again, and the oldest is given up when there is need of room.

#ifndef SKUA_PACKET_REASSEMBLY_H_
#define SKUA_PACKET_REASSEMBLY_H_

#include <bitset>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <tuple>
#include <vector>

#include "base/clock_time.h"
#include "base/counters.h"
#include "base/intrusive_list.h"
#include "wire/piece.h"

namespace skua::packet {

class Reassembly {
 public:
  static constexpr size_t kMostBytes = size_t{16} << 20U;

  struct Whole {
    std::vector<std::byte> bytes;
    bool congestion_mark = false;  // On any piece.
  };

  // Takes a valid piece. Returns its packet, not yet opened, if that was the last one missing.
  std::optional<Whole> Add(const wire::Packet& piece, bool congestion_mark,
                           base::Counters& counters, base::Time now);

  // Gives up those that have waited for a second.
  void Expire(base::Counters& counters, base::Time now);

  size_t bytes() const { return bytes_; }

 private:
  // The connection, the packet's first bytes, its length and the number of its pieces.
  using Key = std::tuple<uint32_t, uint32_t, uint16_t, uint8_t>;

  struct Partial : base::ListNode<Partial> {
    Key key;
    base::Time begun;
    std::bitset<wire::Piece::kMost> arrived;
    Whole whole;
  };

  static size_t CostOf(const Key& key) { return std::get<uint16_t>(key) + sizeof(Partial); }
  void Remove(const Partial& partial);

  base::List<Partial> by_age_;
  std::map<Key, Partial> partials_;
  size_t bytes_ = 0;
};

}  // namespace skua::packet

#endif  // SKUA_PACKET_REASSEMBLY_H_
