// What has gone wrong with one peer, for its statistics and for the diagnosis of its silence. Most
// connections never need one.

#ifndef SKUA_PACKET_MISHAPS_H_
#define SKUA_PACKET_MISHAPS_H_

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>

#include "base/clock_time.h"
#include "base/counters.h"
#include "link/trouble.h"
#include "wire/packet.h"

namespace skua::packet {

// The reasons to drop a packet that are counted for its peer, as well as for the worker.
inline constexpr std::array kPeerDrops = {base::Count::kDropChecksum, base::Count::kDropDuplicate,
                                          base::Count::kDropBeyondWindow, base::Count::kDropBadAck,
                                          base::Count::kDropReorderFull};
using PeerDrops = std::array<uint32_t, kPeerDrops.size()>;

class Mishaps {
 public:
  // What a connection waits for. A trouble explains only the wait that it came in.
  struct Wait {
    uint8_t state = 0;
    wire::PacketNumber oldest;

    bool operator==(const Wait&) const = default;
  };

  const PeerDrops& drops() const { return drops_; }
  void CountDrop(base::Count reason) {
    for (size_t i = 0; i < kPeerDrops.size(); ++i) drops_[i] += kPeerDrops[i] == reason ? 1 : 0;
  }

  uint32_t moves() const { return moves_; }
  void CountMove() { ++moves_; }

  void NoteTrouble(const link::Trouble& trouble, Wait wait, base::Time now) {
    trouble_ = trouble;
    troubled_ = now;
    troubled_wait_ = wait;
  }
  link::Trouble TroubleOf(Wait wait, base::Time now) const {
    // A host repeats this about once a second. Routers soon stop repeating theirs.
    constexpr base::Duration kRefusalLasts = std::chrono::seconds(3);
    const bool has_lapsed =
        trouble_.kind == link::Trouble::Kind::kNoListener && now - troubled_ >= kRefusalLasts;
    return wait == troubled_wait_ && !has_lapsed ? trouble_ : link::Trouble();
  }

 private:
  PeerDrops drops_{};
  uint32_t moves_ = 0;
  link::Trouble trouble_;
  base::Time troubled_;
  Wait troubled_wait_;
};

}  // namespace skua::packet

#endif  // SKUA_PACKET_MISHAPS_H_
