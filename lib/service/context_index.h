// Finds open operations by the program's context, for a cancel.
//
// Most are never canceled, so adding one only links it. A search hashes those that have been added
// since the last. An entry leaves when it is destroyed.

#ifndef SKUA_SERVICE_CONTEXT_INDEX_H_
#define SKUA_SERVICE_CONTEXT_INDEX_H_

#include <unordered_map>

#include "base/intrusive_list.h"

namespace skua::service {

struct ContextTag;

// T derives from base::ListNode<ContextTag>, and has a `context`.
template <typename T>
class ContextIndex {
 public:
  void Add(T& entry) { fresh_.PushBack(entry); }

  // The oldest with this context that `is_wanted`, or null.
  template <typename Predicate>
  T* Find(void* context, Predicate is_wanted) {
    // Contexts whose entries have all gone are swept when they may be the half.
    if (by_context_.size() >= sweep_at_) {
      std::erase_if(by_context_, [](const auto& each) { return each.second.empty(); });
      sweep_at_ = 2 * by_context_.size() + 64;
    }
    while (T* entry = fresh_.front()) {
      List& list = by_context_[entry->context];
      list.PushBack(*fresh_.PopFront());
    }
    const auto found = by_context_.find(context);
    if (found == by_context_.end()) return nullptr;
    for (T& entry : found->second) {
      if (is_wanted(entry)) return &entry;
    }
    return nullptr;
  }

 private:
  using List = base::List<T, ContextTag>;

  List fresh_;
  std::unordered_map<void*, List> by_context_;
  size_t sweep_at_ = 0;
};

}  // namespace skua::service

#endif  // SKUA_SERVICE_CONTEXT_INDEX_H_
