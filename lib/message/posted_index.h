// Posted receives, arranged so that finding the oldest match does not depend on their number.
//
// Exact tags are hashed together with the source, if one is named. Receives that ignore some bits
// are on a list, oldest first.

#ifndef SKUA_MESSAGE_POSTED_INDEX_H_
#define SKUA_MESSAGE_POSTED_INDEX_H_

#include <cstddef>

#include "message/inbound.h"
#include "message/tag_table.h"

namespace skua::message {

class PostedIndex {
 public:
  size_t size() const { return exact_.size() + masked_count_; }

  void Insert(Posted& posted) {
    if (posted.pattern.ignore != 0) {
      masked_.PushBack(posted);
      ++masked_count_;
    } else {
      exact_.Insert(posted);
      directed_count_ += posted.pattern.source.empty() ? 0 : 1;
    }
  }

  void Remove(Posted& posted) {
    if (posted.pattern.ignore != 0) {
      Chain::Remove(posted);
      --masked_count_;
    } else {
      exact_.Remove(posted);
      directed_count_ -= posted.pattern.source.empty() ? 0 : 1;
    }
  }

  Posted* Find(const Envelope& envelope) {
    Posted* oldest = nullptr;
    if (exact_.size() != directed_count_) oldest = FindExact(envelope, Address(), oldest);
    if (directed_count_ != 0) oldest = FindExact(envelope, envelope.source, oldest);
    return masked_count_ == 0 ? oldest : FindOlder(masked_, envelope, oldest);
  }

  // `visit` may remove the receive that it is given. The order is not that of posting.
  template <typename Visitor>
  void ForEach(Visitor visit) {
    for (Posted& posted : masked_) visit(posted);
    for (Chain& chain : exact_.chains()) {
      for (Posted& posted : chain) visit(posted);
    }
  }

 private:
  using Chain = TagTable<Posted>::Chain;

  Posted* FindExact(const Envelope& envelope, Address source, Posted* oldest) {
    return FindOlder(exact_.ChainFor(MatchKey(envelope.tagged, envelope.tag, source)), envelope,
                     oldest);
  }

  // A chain is in posting order, so its first match is its oldest.
  static Posted* FindOlder(const Chain& chain, const Envelope& envelope, Posted* oldest) {
    for (Posted* posted = chain.front(); posted != nullptr; posted = chain.After(*posted)) {
      if (oldest != nullptr && posted->order >= oldest->order) break;
      if (Matches(posted->pattern, envelope)) return posted;
    }
    return oldest;
  }

  TagTable<Posted> exact_;
  Chain masked_;
  size_t masked_count_ = 0;
  size_t directed_count_ = 0;
};

}  // namespace skua::message

#endif  // SKUA_MESSAGE_POSTED_INDEX_H_
