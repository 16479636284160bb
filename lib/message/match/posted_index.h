// The posted receives of one queue, arranged so that no operation's cost depends on their number.
//
// The newest wait in a ring, 64 bytes each, and a message that matches the oldest of those needs
// nothing more. All older ones are in a hash table for their mask, and in one by context. So a
// search costs a look-up for each mask in use. Receives beyond kMaxMasks masks share a list.

#ifndef SKUA_MESSAGE_MATCH_POSTED_INDEX_H_
#define SKUA_MESSAGE_MATCH_POSTED_INDEX_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "base/indexed_pool.h"
#include "base/likely.h"
#include "base/ring.h"
#include "message/match/chain_table.h"
#include "message/match/pattern.h"
#include "message/segments.h"

namespace skua::message {

// A receive of one message into one buffer.
struct alignas(64) PlainReceive {
  Pattern pattern;
  void* context;
  std::byte* buffer;
  size_t size;
  bool quiet;
};

static_assert(sizeof(PlainReceive) == 64);

struct MaskTag;
struct ContextTag;

// Any receive.
struct Posted : ChainLink<MaskTag>, ChainLink<ContextTag>, base::ListNode<Posted> {
  bool is_multi() const { return multi_min_bytes != 0; }

  Pattern pattern;
  void* context = nullptr;
  Segments buffers;
  uint64_t order = 0;

  // For a multi-receive buffer, which outlives its place in the queue while it has writers.
  size_t multi_min_bytes = 0;
  size_t used = 0;
  uint32_t writers = 0;

  uint8_t table = 0;
  bool quiet = false;
  bool listed = false;
};

using PostedPool = base::IndexedPool<Posted>;

class PostedIndex {
 public:
  explicit PostedIndex(PostedPool& pool) : pool_(pool) {}

  size_t size() const { return fresh_.size() + by_context_.size(); }
  size_t unindexed() const { return fresh_.size(); }

  void Prefetch() const {
    if (by_context_.empty() && !fresh_.empty()) __builtin_prefetch(&fresh_.front());
  }

  // Push needs room.
  bool has_room() const { return !fresh_.full(); }
  void MakeRoom();
  PlainReceive& Push() { return fresh_.Push(); }

  // `posted` is from the pool, and is the newest. If this throws, it has not been inserted.
  void Insert(Posted& posted);
  void Remove(Posted& posted);

  // Takes out the oldest receive that matches, if that is plain and holds `bytes`. The result is
  // valid until the next call.
  const PlainReceive* TakePlain(const Label& label, size_t bytes) {
    if (SKUA_UNLIKELY(!by_context_.empty() || fresh_.empty() ||
                      !fresh_.front().pattern.Matches(label))) {
      return SearchAndTakePlain(label.source, label.tag, label.tagged, bytes);
    }
    return TakeOldestFresh(bytes);
  }

  // The oldest that matches, and the oldest with this context. They stay in the index.
  Posted* Find(const Label& label);
  Posted* FindByContext(void* context);

  // Oldest first. `end` must remove the Posted that it is given; the others are removed here.
  template <typename Ender, typename PlainEnder>
  void EndAll(Ender end, PlainEnder end_plain) {
    while (Posted* posted = in_order_.front()) end(*posted);
    while (!fresh_.empty()) end_plain(*TakeOldestFresh(0));
  }

  void CheckInvariants() const;

 private:
  static constexpr uint8_t kUnhashed = UINT8_MAX;

  struct Table {
    Mask mask;
    ChainTable<Posted, MaskTag> receives;
  };

  static uint64_t KeyOf(const void* context) {
    return base::Scramble(reinterpret_cast<uintptr_t>(context));
  }

  const PlainReceive* TakeOldestFresh(size_t bytes) {
    const PlainReceive& oldest = fresh_.front();
    if (SKUA_UNLIKELY(bytes > oldest.size)) return nullptr;
    fresh_.Pop();
    return &oldest;
  }

  const PlainReceive* SearchAndTakePlain(Address source, uint64_t tag, bool tagged, size_t bytes);
  Posted* FindIndexed(const Label& label) const;
  bool SkipToFreshMatch(const Label& label);
  Posted& IndexOldestFresh();
  void Index(Posted& posted);
  uint8_t ChooseTable(const Mask& mask);

  base::Ring<PlainReceive> fresh_;
  ChainTable<Posted, ContextTag> by_context_;  // Has every indexed receive, as does `in_order_`.
  base::List<Posted> in_order_;
  std::vector<Table> tables_;
  base::List<ChainLink<MaskTag>> unhashed_;
  uint64_t next_order_ = 0;
  PostedPool& pool_;
  PlainReceive taken_{};
};

}  // namespace skua::message

#endif  // SKUA_MESSAGE_MATCH_POSTED_INDEX_H_
