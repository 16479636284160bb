// The initiators that one shard knows, and their jobs. It owns both.

#ifndef SKUA_BLOCK_TARGET_ROSTER_H_
#define SKUA_BLOCK_TARGET_ROSTER_H_

#include <algorithm>
#include <deque>
#include <list>
#include <memory>
#include <optional>

#include "absl/container/flat_hash_map.h"
#include "block/target/job.h"

namespace skua::block {

class Roster {
 public:
  explicit Roster(Fence& fence) : fence_(fence) {}
  Roster(const Roster&) = delete;
  Roster& operator=(const Roster&) = delete;
  ~Roster();

  // It counts as unanswered, and is on no list. Null if its initiator has too many.
  Job* NewJob(const Requester& from, const Request& request, const std::shared_ptr<Export>& volume);
  void Release(Job& job);
  bool is_idle() const { return std::ranges::none_of(clients_, &Client::jobs); }

  // Drops the waiting jobs of that address. Returns how many it had in all, if it was known.
  std::optional<size_t> Disconnect(Address peer);
  void DropAllWaiting();

  // Each may destroy queues, and the first its client too.
  void ForgetIfIdle(Queue& queue);
  void ForgetIdleQueues(const Export& removed);

 private:
  Client* ClientFor(const Requester& from, const Request& request);
  void Retire(Client& client, bool is_connected);
  void DropWaiting(Client& client);
  void ForgetIfIdle(Client& client);

  Fence& fence_;
  std::deque<Job> jobs_;
  base::List<Job> spare_;
  std::list<Client> clients_;
  absl::flat_hash_map<Address, Client*> current_;
};

}  // namespace skua::block

#endif  // SKUA_BLOCK_TARGET_ROSTER_H_
