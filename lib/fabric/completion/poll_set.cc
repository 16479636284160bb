#include "fabric/completion/poll_set.h"

#include <algorithm>

#include "fabric/completion/completion_queue.h"
#include "fabric/completion/counter.h"

namespace skua::fabric {
namespace {

fi_ops_poll poll_ops = {.size = sizeof(fi_ops_poll),
                        .poll = kEntry<&PollSet::Poll>,
                        .poll_add = kEntry<&PollSet::Add>,
                        .poll_del = kEntry<&PollSet::Remove>};

}  // namespace

PollSet::PollSet(Domain& domain)
    : fid_poll{.fid = MakeFid<PollSet>(FI_CLASS_POLL, nullptr), .ops = &poll_ops},
      domain_(&domain) {}

// Starts where the last call stopped, so that a short array starves nobody.
int PollSet::Poll(void** contexts, int count) {
  {
    const std::lock_guard lock(domain_->shared());
    domain_->shared().Poll();
  }
  const std::lock_guard lock(mutex_);
  int found = 0;
  for (size_t tried = 0; tried < members_.size() && found < count; ++tried) {
    const Member& member = members_[next_++ % members_.size()];
    if (member.waitable->TakeNews()) contexts[found++] = member.handle->context;
  }
  return found;
}

int PollSet::Add(fid_t handle, uint64_t flags) {
  if (flags != 0) return -FI_EBADFLAGS;
  Waitable* const waitable = AsDomainWaitable(handle);
  if (waitable == nullptr || &waitable->monitor() != &domain_->shared()) return -FI_EINVAL;
  Object* object = As<CompletionQueue>(handle);
  if (object == nullptr) object = As<Counter>(handle);
  const std::lock_guard lock(mutex_);
  if (std::ranges::count(members_, handle, &Member::handle) != 0) return -FI_EALREADY;
  members_.push_back({handle, waitable, Use(object)});
  return 0;
}

int PollSet::Remove(fid_t handle, uint64_t flags) {
  if (flags != 0) return -FI_EBADFLAGS;
  const std::lock_guard lock(mutex_);
  const auto member = std::ranges::find(members_, handle, &Member::handle);
  if (member == members_.end()) return -FI_EINVAL;
  members_.erase(member);
  return 0;
}

Waitable* AsDomainWaitable(fid_t handle) {
  if (auto* const queue = As<CompletionQueue>(handle)) return queue;
  return As<Counter>(handle);
}

}  // namespace skua::fabric
