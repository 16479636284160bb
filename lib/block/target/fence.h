// Keeps a write that its initiator has abandoned from landing after a later one.
//
// An initiator's requests belong to an attachment. It makes a new one when it reconnects or gives
// up a write, perhaps from another address and on another shard, while the old connection still
// seems alive. The new one supersedes the old, which may begin no further write. On each volume
// it starts nothing until the writes that were begun there have ended. Only making an attachment or
// a gate takes a lock.

#ifndef SKUA_BLOCK_TARGET_FENCE_H_
#define SKUA_BLOCK_TARGET_FENCE_H_

#include <skua/address.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

namespace skua::block {

struct Origin {
  Address address;
  uint64_t initiator = 0;  // If zero, the address stands for it.
  uint64_t generation = 0;
};

// One attachment's way to one volume. Its functions are for that attachment's thread.
class alignas(64) Gate {
 public:
  explicit Gate(const std::atomic<bool>& is_superseded) : is_superseded_(is_superseded) {}

  // Whether the attachments that this one has superseded are done here.
  bool IsClear() { return predecessors_.empty() || ForgetIdlePredecessors(); }

  // We count and then read the flag, and a successor does the opposite, so one sees the other.
  bool BeginWrite() {
    ++writes_;
    if (!is_superseded_) return true;
    EndWrite();
    return false;
  }
  void EndWrite() { --writes_; }

 private:
  friend class Fence;

  bool ForgetIdlePredecessors();

  const std::atomic<bool>& is_superseded_;
  std::atomic<size_t> writes_ = 0;
  std::vector<std::shared_ptr<const Gate>> predecessors_;
};

class Attachment {
 public:
  explicit Attachment(const Origin& origin) : origin_(origin) {}

  const Origin& origin() const { return origin_; }
  bool is_superseded() const { return is_superseded_; }
  void Supersede() { is_superseded_ = true; }

 private:
  friend class Fence;

  Gate& GateTo(uint64_t volume) { return gates_.try_emplace(volume, is_superseded_).first->second; }

  const Origin origin_;
  std::atomic<bool> is_superseded_ = false;
  std::map<uint64_t, Gate> gates_;
};

// One for all the shards of a target.
class Fence {
 public:
  std::shared_ptr<Attachment> Attach(const Origin& origin);

  // It lasts as long as the attachment.
  Gate& GateOf(Attachment& attachment, uint64_t volume);

 private:
  std::mutex mutex_;
  std::vector<std::weak_ptr<Attachment>> attachments_;
};

}  // namespace skua::block

#endif  // SKUA_BLOCK_TARGET_FENCE_H_
