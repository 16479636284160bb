// A chained hash table of intrusive links, in which those with equal keys stay in order.
//
// A key is already a hash, and two things may share one, so the caller has the last word on a
// match. The table owns nothing, and only grows.

#ifndef SKUA_MESSAGE_MATCH_CHAIN_TABLE_H_
#define SKUA_MESSAGE_MATCH_CHAIN_TABLE_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "base/intrusive_list.h"
#include "base/invariant.h"
#include "base/likely.h"

namespace skua::message {

template <typename Tag>
struct ChainLink : base::ListNode<ChainLink<Tag>> {
  uint64_t key = 0;
};

// T derives from ChainLink<Tag>.
template <typename T, typename Tag = T>
class ChainTable {
 public:
  bool empty() const { return size_ == 0; }
  size_t size() const { return size_; }

  // After this, one Insert does not allocate.
  void Reserve() {
    if (SKUA_UNLIKELY(size_ >= chains_.size())) Grow();
  }

  void Insert(T& element, uint64_t key) {
    Link& link = element;
    link.key = key;
    chains_[key & mask_].PushBack(link);
    ++size_;
  }

  void Remove(T& element) {
    Chain::Remove(element);
    --size_;
  }

  // The oldest element with this key that `accept` takes.
  template <typename Acceptor>
  T* Find(uint64_t key, Acceptor accept) const {
    if (empty()) return nullptr;
    for (Link& link : chains_[key & mask_]) {
      base::Prefetch(
          static_cast<T&>(link));  // In a deep queue, its cache lines then miss together.
      if (link.key == key && accept(static_cast<T&>(link))) return static_cast<T*>(&link);
    }
    return nullptr;
  }

  void CheckInvariants() const {
    size_t count = 0;
    for (size_t chain = 0; chain < chains_.size() && count < size_; ++chain) {
      for (const Link& link : chains_[chain]) {
        SKUA_INVARIANT((link.key & mask_) == chain);
        ++count;
      }
    }
    SKUA_INVARIANT(count == size_);
  }

 private:
  using Link = ChainLink<Tag>;
  using Chain = base::List<Link>;

  [[gnu::noinline]] void Grow() {
    std::vector<Chain> old =
        std::exchange(chains_, std::vector<Chain>(std::max<size_t>(16, 2 * chains_.size())));
    mask_ = chains_.size() - 1;
    for (Chain& chain : old) {
      while (Link* link = chain.PopFront()) chains_[link->key & mask_].PushBack(*link);
    }
  }

  std::vector<Chain> chains_;
  size_t mask_ = 0;
  size_t size_ = 0;
};

}  // namespace skua::message

#endif  // SKUA_MESSAGE_MATCH_CHAIN_TABLE_H_
