#include "block/target/fence.h"

namespace skua::block {

bool Gate::ForgetIdlePredecessors() {
  std::erase_if(predecessors_, [](const auto& each) { return each->writes_ == 0; });
  return predecessors_.empty();
}

// Another initiator at the address of one that has ended is most likely its next process.
std::shared_ptr<Attachment> Fence::Attach(const Origin& origin) {
  auto made = std::make_shared<Attachment>(origin);
  const std::lock_guard lock(mutex_);
  std::erase_if(attachments_, [&](const std::weak_ptr<Attachment>& each) {
    const std::shared_ptr<Attachment> other = each.lock();
    if (other == nullptr) return true;
    const Origin& theirs = other->origin_;
    const bool is_same = origin.initiator != 0 && origin.initiator == theirs.initiator;
    if (is_same && theirs.generation > origin.generation) {
      made->Supersede();
    } else if (is_same || (origin.address == theirs.address &&
                           (origin.initiator == 0 || other->is_superseded()))) {
      other->Supersede();
      for (const auto& [volume, gate] : other->gates_) {
        if (gate.writes_ != 0) made->GateTo(volume).predecessors_.emplace_back(other, &gate);
      }
    }
    return false;
  });
  attachments_.push_back(made);
  return made;
}

Gate& Fence::GateOf(Attachment& attachment, uint64_t volume) {
  const std::lock_guard lock(mutex_);
  return attachment.GateTo(volume);
}

}  // namespace skua::block
