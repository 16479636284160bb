#include "message/match/unexpected_index.h"

#include <utility>

#include "absl/cleanup/cleanup.h"
#include "base/invariant.h"

namespace skua::message {
namespace {

using Place = Unexpected::Place;

uint64_t ClaimKey(const void* context) {
  return base::Scramble(reinterpret_cast<uintptr_t>(context));
}

}  // namespace

void UnexpectedIndex::Insert(Unexpected& message) {
  message.place = Place::kFresh;
  fresh_.PushBack(message);
  ++size_;
  if (++fresh_count_ > kMaxUnindexed) IndexOldestFresh();
}

void UnexpectedIndex::Remove(Unexpected& message) {
  List::Remove(message);
  switch (std::exchange(message.place, Place::kNowhere)) {
    case Place::kFresh:
      --fresh_count_;
      --size_;
      break;
    case Place::kIndexed:
      Unlink(message);
      --size_;
      if (indexed_.empty()) ever_set_ = ever_clear_ = 0;
      break;
    case Place::kClaimed:
      by_claim_.Remove(message);
      break;
    case Place::kNowhere:
      break;
  }
}

void UnexpectedIndex::Link(Unexpected& message, size_t table) {
  const Label& label = message.envelope.label;
  auto& [mask, links] = tables_[table];
  if (mask.tagged != label.tagged) return;
  links.Reserve();
  MaskLink& link = message.links == nullptr ? message.first_link : links_.Create();
  link.message = &message;
  link.table = table;
  link.next = std::exchange(message.links, &link);
  links.Insert(link, mask.KeyOf(label.tag, label.source));
}

void UnexpectedIndex::Unlink(Unexpected& message) {
  while (MaskLink* link = message.links) {
    message.links = link->next;
    tables_[link->table].links.Remove(*link);
    if (link != &message.first_link) links_.Destroy(*link);
  }
}

// No table is better than one that memory ran out in the middle of.
void UnexpectedIndex::DropTables() {
  for (Unexpected& message : indexed_) Unlink(message);
  tables_.clear();
  walked_ = 0;
}

void UnexpectedIndex::IndexOldestFresh() {
  // A queue that has grown deep unsearched is ready for the commonest search.
  if (tables_.empty() && indexed_.empty() && fresh_count_ > kMaxUnindexed) {
    tables_.push_back({Mask::Of({.tagged = true})});
  }
  Unexpected& message = *fresh_.PopFront();
  --fresh_count_;
  message.place = Place::kIndexed;
  indexed_.PushBack(message);
  if (const Label& label = message.envelope.label; label.tagged) {
    ever_set_ |= label.tag;
    ever_clear_ |= ~label.tag;
  }
  absl::Cleanup undo = [this] { DropTables(); };
  for (size_t table = 0; table < tables_.size(); ++table) Link(message, table);
  std::move(undo).Cancel();
}

const UnexpectedIndex::Table* UnexpectedIndex::FindOrMakeTable(const Mask& mask) {
  for (const Table& table : tables_) {
    if (table.mask.tagged == mask.tagged && table.mask.directed == mask.directed &&
        ((table.mask.tag_bits ^ mask.tag_bits) & varying_bits()) == 0) {
      return &table;
    }
  }
  if (tables_.size() == kMaxMasks) {
    if (walked_ < kMaxMasks * size_) return nullptr;
    DropTables();
  }
  tables_.push_back({mask});
  absl::Cleanup undo = [this] { DropTables(); };
  for (Unexpected& message : indexed_) Link(message, tables_.size() - 1);
  std::move(undo).Cancel();
  return &tables_.back();
}

Unexpected* UnexpectedIndex::Walk(const Pattern& pattern) {
  for (Unexpected& message : indexed_) {
    ++walked_;
    if (pattern.Matches(message.envelope.label)) return &message;
  }
  return nullptr;
}

Unexpected* UnexpectedIndex::FindIndexed(const Pattern& pattern) {
  Unexpected* oldest = indexed_.front();
  if (oldest == nullptr || pattern.Matches(oldest->envelope.label)) return oldest;
  // Where all tags agree, they all match or none does. Elsewhere the table and the pattern agree.
  uint64_t tag = 0;
  if (pattern.tagged) {
    if (((pattern.tag ^ ever_set_) & ~pattern.ignore & ~varying_bits()) != 0) return nullptr;
    tag = (pattern.tag & varying_bits()) | (ever_set_ & ~varying_bits());
  }
  const Table* table = FindOrMakeTable(Mask::Of(pattern));
  if (table == nullptr) return Walk(pattern);
  const MaskLink* link =
      table->links.Find(table->mask.KeyOf(tag, pattern.source), [&](const MaskLink& candidate) {
        base::Prefetch(*candidate.message);
        return pattern.Matches(candidate.message->envelope.label);
      });
  return link != nullptr ? link->message : nullptr;
}

// Indexes those that it passes, so no later search sees them again.
Unexpected* UnexpectedIndex::Find(const Pattern& pattern) {
  if (Unexpected* message = FindIndexed(pattern)) return message;
  while (!fresh_.empty() && !pattern.Matches(fresh_.front()->envelope.label)) IndexOldestFresh();
  return fresh_.front();
}

void UnexpectedIndex::Claim(Unexpected& message, void* context) {
  by_claim_.Reserve();
  Remove(message);
  message.place = Place::kClaimed;
  message.claim = context;
  claimed_.PushBack(message);
  by_claim_.Insert(message, ClaimKey(context));
}

Unexpected* UnexpectedIndex::FindClaimed(void* context) const {
  return by_claim_.Find(ClaimKey(context),
                        [context](const Unexpected& message) { return message.claim == context; });
}

void UnexpectedIndex::CheckInvariants() const {
  SKUA_INVARIANT(fresh_.Count() == fresh_count_ && indexed_.Count() + fresh_count_ == size_);
  SKUA_INVARIANT(claimed_.Count() == by_claim_.size() && tables_.size() <= kMaxMasks);
  by_claim_.CheckInvariants();
  size_t tagged = 0;
  for (const Unexpected& message : indexed_) {
    const Label& label = message.envelope.label;
    SKUA_INVARIANT(message.place == Place::kIndexed);
    SKUA_INVARIANT(!label.tagged || ((label.tag & ~ever_set_) | (~label.tag & ~ever_clear_)) == 0);
    tagged += label.tagged ? 1 : 0;
  }
  for (const auto& [mask, links] : tables_) {
    links.CheckInvariants();
    SKUA_INVARIANT(links.size() == (mask.tagged ? tagged : size_ - fresh_count_ - tagged));
  }
}

}  // namespace skua::message
