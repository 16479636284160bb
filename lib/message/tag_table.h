// A chained hash table of intrusive elements, in which those with equal keys stay in order.
//
// The caller walks a chain itself, since a match takes more than an equal key. The table only
// grows.

#ifndef SKUA_MESSAGE_TAG_TABLE_H_
#define SKUA_MESSAGE_TAG_TABLE_H_

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "base/intrusive_list.h"
#include "message/inbound.h"

namespace skua::message {

// T has `uint64_t key() const`.
template <typename T>
class TagTable {
 public:
  using Chain = base::List<T, BucketTag>;

  size_t size() const { return size_; }
  std::vector<Chain>& chains() { return chains_; }

  // Keys come in runs, and a guessed branch is quicker than the hash.
  Chain& ChainFor(uint64_t key) {
    if (key != recent_key_) Locate(key);
    return *recent_chain_;
  }

  void Insert(T& element) {
    if (++size_ > capacity_) [[unlikely]] {
      Grow();
    }
    ChainFor(element.key()).PushBack(element);
  }

  void Remove(T& element) {
    Chain::Remove(element);
    --size_;
  }

 private:
  static constexpr unsigned kFirstBits = 6;

  void Locate(uint64_t key) {
    recent_key_ = key;
    recent_chain_ = &chains_[(key * 0x9e3779b97f4a7c15U) >> shift_];
  }

  [[gnu::noinline]] void Grow() {
    std::vector<Chain> old = std::exchange(chains_, std::vector<Chain>(2 * capacity_));
    capacity_ *= 2;
    --shift_;
    Locate(recent_key_);
    for (Chain& chain : old) {
      while (T* element = chain.PopFront()) ChainFor(element->key()).PushBack(*element);
    }
  }

  size_t capacity_ = size_t{1} << kFirstBits;
  std::vector<Chain> chains_ = std::vector<Chain>(capacity_);
  uint64_t recent_key_ = 0;
  Chain* recent_chain_ = chains_.data();
  unsigned shift_ = 64 - kFirstBits;
  size_t size_ = 0;
};

}  // namespace skua::message

#endif  // SKUA_MESSAGE_TAG_TABLE_H_
