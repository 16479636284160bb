// Something that a host has asked for, carried out as calls of a session.

#ifndef SKUA_BLOCK_INITIATOR_TASK_H_
#define SKUA_BLOCK_INITIATOR_TASK_H_

#include <skua/blk.h>

#include "base/intrusive_list.h"
#include "block/initiator/outcome.h"
#include "block/initiator/session.h"

namespace skua::block {

class Task;

struct Part : Call {
  Task* task = nullptr;
};

class Task : public base::ListNode<Task> {
 public:
  virtual ~Task() = default;

  // Returns true when the task has its outcome, and no call is open.
  virtual bool OnEnded(Part& part) = 0;

  // For when the session has gone.
  virtual void Cancel() = 0;

  // Runs the host's callback.
  virtual void Report() = 0;
};

}  // namespace skua::block

#endif  // SKUA_BLOCK_INITIATOR_TASK_H_
