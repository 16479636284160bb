// The neighbours' Ethernet addresses, and when to ask for one.
//
// Requests for a silent neighbour back off from a millisecond to a quarter of a second. An address
// that has grown old is asked for again but stays in use meanwhile: a neighbour that polls for its
// frames may be away for minutes, and has not moved for that. Not thread-safe.

#ifndef SKUA_NET_NEIGHBOUR_TABLE_H_
#define SKUA_NET_NEIGHBOUR_TABLE_H_

#include <chrono>
#include <cstddef>
#include <optional>

#include "base/clock_time.h"
#include "base/hash_table.h"
#include "net/interface.h"
#include "net/neighbour_frames.h"

namespace skua::net {

class NeighbourTable {
 public:
  static constexpr base::Duration kFreshFor = std::chrono::seconds(30);

  struct Answer {
    std::optional<Mac> mac;
    bool ask;  // The caller is to send a request now.
  };

  explicit NeighbourTable(size_t max_neighbours = size_t{1} << 17U)
      : max_neighbours_(max_neighbours) {}

  Answer Find(const IpHost& neighbour, base::Time now);

  // Updates the sender if it is known, and adds it if it is addressing us (RFC 826).
  void Learn(const Interface& interface, const NeighbourMessage& message, base::Time now);

  size_t size() const { return neighbours_.size(); }

 private:
  static constexpr base::Duration kFirstRetry = std::chrono::milliseconds(1);
  static constexpr base::Duration kLastRetry = std::chrono::milliseconds(256);

  struct Neighbour {
    std::optional<Mac> mac;
    base::Time ask_at = base::Time::min();
    base::Duration retry = kFirstRetry;
  };

  Neighbour& FindOrAdd(const IpHost& host);

  size_t max_neighbours_;
  base::HashMap<IpHost, Neighbour> neighbours_;
};

}  // namespace skua::net

#endif  // SKUA_NET_NEIGHBOUR_TABLE_H_
