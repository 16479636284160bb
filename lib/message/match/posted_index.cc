#include "message/match/posted_index.h"

#include <algorithm>

#include "absl/cleanup/cleanup.h"
#include "base/invariant.h"

namespace skua::message {

void PostedIndex::MakeRoom() {
  if (fresh_.size() == kMaxUnindexed) IndexOldestFresh();
  fresh_.Reserve();
}

void PostedIndex::Insert(Posted& posted) {
  while (!fresh_.empty()) IndexOldestFresh();
  Index(posted);
}

Posted& PostedIndex::IndexOldestFresh() {
  const PlainReceive& fresh = fresh_.front();
  Posted& posted = pool_.Create();
  absl::Cleanup undo = [&] { pool_.Destroy(posted); };
  posted.pattern = fresh.pattern;
  posted.context = fresh.context;
  posted.buffers = Segments({fresh.buffer, fresh.size});
  posted.quiet = fresh.quiet;
  Index(posted);
  std::move(undo).Cancel();
  fresh_.Pop();
  return posted;
}

uint8_t PostedIndex::ChooseTable(const Mask& mask) {
  auto table = std::ranges::find(tables_, mask, &Table::mask);
  if (table == tables_.end()) {
    table = std::ranges::find_if(tables_, [](const Table& old) { return old.receives.empty(); });
    if (table == tables_.end() && tables_.size() == kMaxMasks) return kUnhashed;
    if (table == tables_.end()) table = tables_.emplace(table);
    table->mask = mask;
  }
  table->receives.Reserve();
  return static_cast<uint8_t>(table - tables_.begin());
}

void PostedIndex::Index(Posted& posted) {
  const Mask mask = Mask::Of(posted.pattern);
  by_context_.Reserve();
  posted.table = ChooseTable(mask);
  if (posted.table == kUnhashed) {
    unhashed_.PushBack(posted);
  } else {
    tables_[posted.table].receives.Insert(posted,
                                          mask.KeyOf(posted.pattern.tag, posted.pattern.source));
  }
  by_context_.Insert(posted, KeyOf(posted.context));
  in_order_.PushBack(posted);
  posted.order = next_order_++;
  posted.listed = true;
}

void PostedIndex::Remove(Posted& posted) {
  if (posted.table == kUnhashed) {
    base::List<ChainLink<MaskTag>>::Remove(posted);
  } else {
    tables_[posted.table].receives.Remove(posted);
  }
  by_context_.Remove(posted);
  base::List<Posted>::Remove(posted);
  posted.listed = false;
}

Posted* PostedIndex::FindIndexed(const Label& label) const {
  const auto matches = [&](const Posted& posted) { return posted.pattern.Matches(label); };
  Posted* oldest = in_order_.front();
  if (oldest == nullptr || matches(*oldest)) return oldest;
  oldest = nullptr;
  for (const Table& table : tables_) {
    if (table.mask.tagged != label.tagged) continue;
    Posted* found = table.receives.Find(table.mask.KeyOf(label.tag, label.source), matches);
    if (found != nullptr && (oldest == nullptr || found->order < oldest->order)) oldest = found;
  }
  for (ChainLink<MaskTag>& link : unhashed_) {
    auto& posted = static_cast<Posted&>(link);
    if (oldest != nullptr && posted.order > oldest->order) break;
    if (matches(posted)) return &posted;
  }
  return oldest;
}

// Indexes those that it passes, so no later search sees them again.
bool PostedIndex::SkipToFreshMatch(const Label& label) {
  while (!fresh_.empty() && !fresh_.front().pattern.Matches(label)) IndexOldestFresh();
  return !fresh_.empty();
}

[[gnu::noinline]] const PlainReceive* PostedIndex::SearchAndTakePlain(Address source, uint64_t tag,
                                                                      bool tagged, size_t bytes) {
  const Label label = {source, tag, tagged};
  Posted* posted = FindIndexed(label);
  if (posted == nullptr) return SkipToFreshMatch(label) ? TakeOldestFresh(bytes) : nullptr;
  if (posted->is_multi() || !posted->buffers.is_contiguous() || bytes > posted->buffers.size()) {
    return nullptr;
  }
  taken_.context = posted->context;
  taken_.buffer = posted->buffers.first();
  taken_.quiet = posted->quiet;
  Remove(*posted);
  pool_.Destroy(*posted);
  return &taken_;
}

Posted* PostedIndex::Find(const Label& label) {
  if (Posted* posted = FindIndexed(label)) return posted;
  return SkipToFreshMatch(label) ? &IndexOldestFresh() : nullptr;
}

Posted* PostedIndex::FindByContext(void* context) {
  const auto is_it = [context](const Posted& posted) { return posted.context == context; };
  if (Posted* posted = by_context_.Find(KeyOf(context), is_it)) return posted;
  while (!fresh_.empty()) {
    if (Posted& posted = IndexOldestFresh(); is_it(posted)) return &posted;
  }
  return nullptr;
}

void PostedIndex::CheckInvariants() const {
  SKUA_INVARIANT(fresh_.size() <= kMaxUnindexed && tables_.size() <= kMaxMasks);
  by_context_.CheckInvariants();
  size_t hashed = 0;
  for (const Table& table : tables_) {
    table.receives.CheckInvariants();
    hashed += table.receives.size();
  }
  SKUA_INVARIANT(hashed + unhashed_.Count() == by_context_.size());
  SKUA_INVARIANT(in_order_.Count() == by_context_.size());
  for (const Posted& posted : in_order_) {
    const Posted* next = in_order_.After(posted);
    SKUA_INVARIANT(posted.listed && (next == nullptr || posted.order < next->order));
    SKUA_INVARIANT(posted.table == kUnhashed ||
                   tables_[posted.table].mask == Mask::Of(posted.pattern));
  }
}

}  // namespace skua::message
