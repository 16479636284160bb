// What a message is matched by, and what a receive asks for.

#ifndef SKUA_MESSAGE_MATCH_PATTERN_H_
#define SKUA_MESSAGE_MATCH_PATTERN_H_

#include <skua/address.h>

#include <cstddef>
#include <cstdint>

#include "base/host_table.h"
#include "base/pointer_table.h"

namespace skua::message {

// The most masks that one queue keeps an index for. MPI uses about six.
inline constexpr size_t kMaxMasks = 12;

// The most receives, or stored messages, that wait outside the indexes. Matching in order never
// needs those, so an entry is hashed only when a search passes it or this many have come after it.
inline constexpr size_t kMaxUnindexed = 1024;

struct Label {
  Address source;
  uint64_t tag = 0;  // Zero if it has none.
  bool tagged = false;
};

struct Pattern {
  bool Matches(const Label& label) const {
    return ((tag ^ label.tag) & ~ignore) == 0 && tagged == label.tagged &&
           (source.empty() || source == label.source ||
            base::WithAlias(source, 0) == base::WithAlias(label.source, 0));
  }

  uint64_t tag = 0;  // These two are zero unless it is tagged.
  uint64_t ignore = 0;
  Address source;  // Empty matches any. A peer matches under any of its aliases.
  bool tagged = false;
};

// The parts of a label that a pattern looks at. All labels that match one pattern have the same key
// under its mask, so a hash table for each mask finds them.
struct Mask {
  static Mask Of(const Pattern& pattern) {
    return {~pattern.ignore, !pattern.source.empty(), pattern.tagged};
  }

  uint64_t KeyOf(uint64_t tag, Address source) const {
    return base::Scramble((tag & tag_bits) +
                          (directed ? base::WithAlias(source, 0).key() * 0xc2b2ae3d27d4eb4fU : 0));
  }

  bool operator==(const Mask&) const = default;

  uint64_t tag_bits = 0;
  bool directed = false;
  bool tagged = false;
};

}  // namespace skua::message

#endif  // SKUA_MESSAGE_MATCH_PATTERN_H_
