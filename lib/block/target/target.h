// One shard of a target: serves its volumes to any number of initiators, on the thread that polls.
//
// A request waits in the queue of its initiator and volume until that has room, and a long write's
// payload stays at the initiator until then. So an initiator that stops reading, or floods, or
// vanishes, holds a bounded share and delays nobody else. The same goes for a volume that is stuck.

#ifndef SKUA_BLOCK_TARGET_TARGET_H_
#define SKUA_BLOCK_TARGET_TARGET_H_

#include <skua/worker.h>

#include <array>
#include <chrono>
#include <memory>
#include <optional>
#include <string>

#include "block/target/buffer_line.h"
#include "block/target/catalog.h"
#include "block/target/executor.h"
#include "block/target/roster.h"

namespace skua::block {

// The settings that a target's worker needs.
Settings TargetSettings();

class Target {
 public:
  Target(Worker worker, Endpoint endpoint, std::shared_ptr<SharedState> shared, size_t shard,
         SlabSource slabs, LogHook log);
  Target(const Target&) = delete;
  Target& operator=(const Target&) = delete;
  ~Target();  // Only after Stop has returned true.

  Address address() const { return address_; }
  const std::shared_ptr<SharedState>& shared() const { return shared_; }
  const Catalog& catalog() const { return catalog_; }

  absl::Status Add(const skua_blk_export_options& options) {
    return catalog_.Add(*shared_, options);
  }

  // kAgain while it is in use, and kNoMessage if there is none.
  Error Remove(std::string_view name);

  // Starts nothing more. True once what was running has ended, and its answers have had their time.
  bool Stop();

  // Never blocks, unless a volume does. Returns zero if there was nothing to do.
  size_t Poll();
  int descriptor() const { return worker_.descriptor(); }
  std::chrono::nanoseconds PrepareSleep();

 private:
  void OnRequest(const ActiveMessage& message);
  void RefuseAsTooDeep(const ActiveMessage& message, const Request& request);
  void OnList(const IncomingCall& call);
  void OnPeer(const PeerEvent& event);
  void OnCompletion(const Completion& completion);
  void AwaitStray(bool tagged);

  bool TryStart(Job& job, std::span<const std::byte> payload);
  size_t StartWaiting(Queue& queue);
  void Execute(Job& job);
  void OnExecuted(Job& job);
  bool TryAnswer(Job& job);
  bool IsWaiting() const { return !congested_.empty() || !held_up_.empty() || !buffers_.empty(); }
  size_t Retry();
  void End(Job& job);

  bool MayComplain();
  void Complain(Address initiator, const Export* volume, const Request& request,
                const std::string& cause);

  Worker worker_;
  const std::shared_ptr<SharedState> shared_;
  const LogHook log_;
  const Address address_;
  Catalog catalog_;
  BufferLine buffers_;
  Executor executor_;
  Roster roster_;
  base::List<Job> finished_;           // Ended at the next poll, so that no call re-enters another.
  base::List<Client> congested_;       // Those with unsent answers.
  base::List<Queue, HeldUp> held_up_;  // By the fence.
  size_t held_bytes_ = 0;
  std::array<Completion, 64> completions_;
  std::chrono::steady_clock::time_point complained_;
  std::optional<std::chrono::steady_clock::time_point> closes_at_;
  std::unique_ptr<Endpoint> endpoint_;
};

}  // namespace skua::block

#endif  // SKUA_BLOCK_TARGET_TARGET_H_
