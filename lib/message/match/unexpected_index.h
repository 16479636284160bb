// The unexpected messages of one queue, arranged so that no operation's cost depends on their
// number.
//
// The newest are only on a list, and a receive that matches the oldest of those needs nothing more.
// All older ones are also in a hash table for each mask that has been searched with. The first
// search with a new mask makes its table, in one pass; but masks that differ only in tag bits on
// which all messages agree share a table. Beyond kMaxMasks masks a search walks the list, and when
// that has cost more than new tables would, the old ones are dropped.

#ifndef SKUA_MESSAGE_MATCH_UNEXPECTED_INDEX_H_
#define SKUA_MESSAGE_MATCH_UNEXPECTED_INDEX_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "base/indexed_pool.h"
#include "message/match/chain_table.h"
#include "message/match/pattern.h"
#include "message/match/unexpected.h"

namespace skua::message {

using MaskLinkPool = base::IndexedPool<MaskLink>;

class UnexpectedIndex {
 public:
  explicit UnexpectedIndex(MaskLinkPool& links) : links_(links) {}

  // Claimed messages aside.
  bool empty() const { return size_ == 0; }

  // If this throws, `message` is in the index all the same.
  void Insert(Unexpected& message);
  void Remove(Unexpected& message);

  // The oldest that matches.
  Unexpected* Find(const Pattern& pattern);

  // Hides the message from Find.
  void Claim(Unexpected& message, void* context);
  Unexpected* FindClaimed(void* context) const;

  // Claimed ones too. `visit` may remove the message that it is given.
  template <typename Visitor>
  void ForEach(Visitor visit) {
    for (const List* list : {&indexed_, &fresh_, &claimed_}) {
      for (Unexpected& message : *list) visit(message);
    }
  }

  void CheckInvariants() const;

 private:
  using List = base::List<Unexpected>;

  struct Table {
    Mask mask;
    ChainTable<MaskLink> links;
  };

  // The tag bits that are set in some indexed messages and clear in others.
  uint64_t varying_bits() const { return ever_set_ & ever_clear_; }

  Unexpected* FindIndexed(const Pattern& pattern);
  Unexpected* Walk(const Pattern& pattern);
  const Table* FindOrMakeTable(const Mask& mask);
  void IndexOldestFresh();
  void Link(Unexpected& message, size_t table);
  void Unlink(Unexpected& message);
  void DropTables();

  size_t size_ = 0;
  size_t fresh_count_ = 0;
  List fresh_;
  List indexed_;
  std::vector<Table> tables_;
  uint64_t ever_set_ = 0;  // These two start again when no message is indexed.
  uint64_t ever_clear_ = 0;
  size_t walked_ = 0;
  List claimed_;
  ChainTable<Unexpected, ClaimTag> by_claim_;
  MaskLinkPool& links_;
};

}  // namespace skua::message

#endif  // SKUA_MESSAGE_MATCH_UNEXPECTED_INDEX_H_
