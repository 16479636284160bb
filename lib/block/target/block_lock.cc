#include "block/target/block_lock.h"

#include <algorithm>

namespace skua::block {
namespace {

bool Conflict(const BlockLock::Claim& one, const BlockLock::Claim& other) {
  return (one.is_partial || other.is_partial) && one.begin < other.end && other.begin < one.end;
}

}  // namespace

// A whole write counts itself and reads `partials_`, and a partial one does the opposite.
void BlockLock::Join(Claim& claim, size_t shard) {
  if (!claim.is_partial && partials_ == 0) {
    ++unlisted_[shard].value;
    if (partials_ == 0) return;
    --unlisted_[shard].value;
  }
  const std::lock_guard lock(mutex_);
  if (claim.is_partial) ++partials_;
  size_t blockers = 0;
  for (const Claim& earlier : listed_) blockers += Conflict(earlier, claim) ? 1 : 0;
  claim.blockers = blockers;
  claim.is_listed = true;
  listed_.PushBack(claim);
}

bool BlockLock::IsGranted(const Claim& claim) const {
  const auto is_zero = [](const Count& count) { return count.value == 0; };
  return claim.blockers == 0 && (!claim.is_partial || std::ranges::all_of(unlisted_, is_zero));
}

void BlockLock::Leave(Claim& claim, size_t shard) {
  if (!claim.is_listed) {
    --unlisted_[shard].value;
    return;
  }
  const std::lock_guard lock(mutex_);
  for (Claim* later = listed_.After(claim); later != nullptr; later = listed_.After(*later)) {
    if (Conflict(claim, *later)) --later->blockers;
  }
  base::List<Claim>::Remove(claim);
  claim.is_listed = false;
  if (claim.is_partial) --partials_;
}

}  // namespace skua::block
