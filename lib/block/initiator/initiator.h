// An initiator as its host sees it: a worker, a session on it, and the tasks that are under way.

#ifndef SKUA_BLOCK_INITIATOR_INITIATOR_H_
#define SKUA_BLOCK_INITIATOR_INITIATOR_H_

#include <list>
#include <memory>
#include <optional>
#include <string>

#include "block/initiator/inquiry.h"
#include "block/initiator/transfer.h"

namespace skua::block {

class Initiator {
 public:
  Initiator(Worker worker, Endpoint endpoint, TargetName target, Clock::duration peer_timeout,
            Clock::duration patience);

  // Cancels what is open. Nothing may be started from then on.
  void Close();
  bool is_closed() const { return !session_; }

  size_t Poll();
  int descriptor() const { return worker_.descriptor(); }
  std::chrono::nanoseconds PrepareSleep();

  Session& session() { return *session_; }
  Address target() const { return session_ ? session_->target() : Address(); }

  void Inquire(std::optional<std::string> name, skua_blk_callback done, void* user);
  void Submit(OpenVolume& volume, const skua_blk_request& request);

 private:
  size_t ReportFinished();

  Worker worker_;
  const Clock::duration patience_;
  std::list<Inquiry> inquiries_;
  std::list<Transfer> transfers_;
  base::List<Task> spare_transfers_;
  base::List<Task> running_;
  base::List<Task> finished_;
  std::unique_ptr<Session> session_;  // Goes before the tasks, whose calls it holds.
};

}  // namespace skua::block

#endif  // SKUA_BLOCK_INITIATOR_INITIATOR_H_
