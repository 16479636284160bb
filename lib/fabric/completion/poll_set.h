// fid_poll: asks which of a domain's queues and counters have something to read.

#ifndef SKUA_FABRIC_COMPLETION_POLL_SET_H_
#define SKUA_FABRIC_COMPLETION_POLL_SET_H_

#include <mutex>
#include <vector>

#include "fabric/domain/domain.h"

namespace skua::fabric {

// A completion queue or a counter; null for anything else.
Waitable* AsDomainWaitable(fid_t handle);

class PollSet : public fid_poll, public Object {
 public:
  using Fid = fid_poll;

  explicit PollSet(Domain& domain);

  int Poll(void** contexts, int count);
  int Add(fid_t handle, uint64_t flags);
  int Remove(fid_t handle, uint64_t flags);

 private:
  struct Member {
    fid_t handle;
    Waitable* waitable;
    Use<Object> use;
  };

  Use<Domain> domain_;
  std::mutex mutex_;  // Taken before the domain's lock.
  std::vector<Member> members_;
  size_t next_ = 0;
};

}  // namespace skua::fabric

#endif  // SKUA_FABRIC_COMPLETION_POLL_SET_H_
