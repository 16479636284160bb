// One buffer to a list of peers, with one completion. Each member is an operation of its own.
//
// A member may overdraw its peer's queue, so that the quickest members set the pace and a slow one
// delays nobody. Those that are still under way at a quorum go on, from a copy of the buffer.

#ifndef SKUA_SERVICE_GROUPS_H_
#define SKUA_SERVICE_GROUPS_H_

#include <skua/calls.h>

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "base/indexed_pool.h"
#include "service/caller.h"

namespace skua::service {

class Groups {
 public:
  // Requests that may wait for one member, of up to 1 KiB or longer. Beyond that, its outcome is
  // kAgain.
  static constexpr size_t kMostQueued = 65'536;
  static constexpr size_t kMostQueuedLong = 4096;

  // Of the copies. With none, the members that are left at a quorum are canceled.
  static constexpr size_t kMostCopiedBytes = size_t{256} << 20U;

  Groups(Reactor& reactor, message::Endpoint& endpoint, Caller& caller)
      : reactor_(reactor), endpoint_(endpoint), caller_(caller) {}
  Groups(const Groups&) = delete;
  Groups& operator=(const Groups&) = delete;
  ~Groups();

  // `each` has the request, and the handler or the tag.
  Error Start(std::span<const Address> peers, Order each, const GroupOptions& options,
              base::Time now);
  bool Cancel(void* context);

  // The members are about to be canceled.
  void OnClosing();

  size_t size() const { return groups_.in_use(); }

 private:
  struct Member {
    uint64_t call = 0;
    size_t answer_bytes = 0;
    Error outcome = Error::kInProgress;
  };

  struct Group final : Listener, base::ListNode<ContextTag> {
    Group(Groups& owner, const GroupOptions& given)
        : groups(owner), context(given.context), options(given) {}
    void OnOutcome(const Completion& outcome) override;

    Groups& groups;
    void* const context;
    const GroupOptions options;
    std::vector<Member> members;
    std::unique_ptr<std::byte[]> copy;
    size_t bytes = 0;
    size_t successes = 0;
    size_t open = 0;
    bool borrows = false;  // The members read the program's buffer.
    bool busy = false;     // Its members are being withdrawn.
    bool was_canceled = false;
    bool reported = false;
  };

  Error Check(std::span<const Address> peers, const GroupOptions& options) const;
  void WithdrawMembers(Group& group);
  void Report(Group& group);
  void Review(Group& group);
  void Destroy(Group& group);

  Reactor& reactor_;
  message::Endpoint& endpoint_;
  Caller& caller_;
  ContextIndex<Group> by_context_;
  base::IndexedPool<Group> groups_;
  size_t copied_bytes_ = 0;
};

}  // namespace skua::service

#endif  // SKUA_SERVICE_GROUPS_H_
