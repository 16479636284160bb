#include "block/target/fence.h"

#include <utility>

namespace skua::block {

bool Attachment::ForgetIdlePredecessors() {
  std::erase_if(predecessors_, [](const auto& each) { return each->writes_ == 0; });
  return predecessors_.empty();
}

// Another initiator at the address of one that has ended is most likely its next process.
std::shared_ptr<Attachment> Fence::Attach(const Origin& origin) {
  auto made = std::make_shared<Attachment>(origin);
  const std::lock_guard lock(mutex_);
  std::erase_if(attachments_, [&](const std::weak_ptr<Attachment>& each) {
    std::shared_ptr<Attachment> other = each.lock();
    if (other == nullptr) return true;
    const Origin& theirs = other->origin_;
    const bool is_same = origin.initiator != 0 && origin.initiator == theirs.initiator;
    if (is_same && theirs.generation > origin.generation) {
      made->Supersede();
    } else if (is_same || (origin.address == theirs.address &&
                           (origin.initiator == 0 || other->is_superseded()))) {
      other->Supersede();
      if (other->writes_ != 0) made->predecessors_.push_back(std::move(other));
    }
    return false;
  });
  attachments_.push_back(made);
  return made;
}

}  // namespace skua::block
