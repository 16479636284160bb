// Serves one volume to any number of initiators, on the thread that calls Step.
//
// A request waits in its initiator's own queue until that initiator has room, and a long write's
// payload stays at the initiator until then. So one that stops reading, or floods, or vanishes,
// holds a bounded share and delays nobody else.

#ifndef SKUA_APPS_BLK_TARGET_H_
#define SKUA_APPS_BLK_TARGET_H_

#include <skua/worker.h>

#include <array>
#include <chrono>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "blk/volume.h"

namespace skua::blk {

struct TargetOptions {
  Address listen;
  uint64_t epoch = 0;  // Must change whenever unflushed writes may have been lost.
  LogHook log;
};

// The settings that a target's worker needs.
Settings TargetSettings();

class Target {
 public:
  // The worker, which is the target's alone, and the volume must outlive it.
  static absl::StatusOr<std::unique_ptr<Target>> Open(Worker& worker, Volume& volume,
                                                      TargetOptions options);
  Target(const Target&) = delete;
  Target& operator=(const Target&) = delete;
  ~Target();

  Address address() const { return endpoint_->address(); }

  // Never blocks, unless the volume does. Returns zero if there was nothing to do.
  size_t Step();

  // The requests that are held, in any state, and their buffers.
  size_t held_requests() const { return jobs_.size() - spare_.size(); }
  size_t held_bytes() const { return held_bytes_; }

 private:
  struct Client;

  // One request, from its arrival until its answer is acknowledged.
  struct Job : Io {
    Client* client = nullptr;
    uint64_t generation = 0;   // The client's, when it arrived.
    uint64_t pending = 0;      // The payload, if it is still at the initiator.
    size_t charged_bytes = 0;  // Of the client's started_bytes.
    Status status = Status::kOk;
    std::unique_ptr<std::byte[]> buffer;
  };

  struct Client {
    Address address;
    bool connected = false;
    uint64_t generation = 0;  // Counts its lost connections.
    std::deque<Job*> waiting;
    size_t started = 0;
    size_t executing = 0;  // Started and not yet answered.
    size_t orphans = 0;    // Executing for a connection that has ended.
    size_t started_bytes = 0;
  };

  Target(Worker& worker, Volume& volume, TargetOptions options, Endpoint endpoint);

  void OnRequest(const ActiveMessage& message);
  void OnPeer(const PeerEvent& event);
  void OnCompletion(const Completion& completion);
  void AwaitStray(bool tagged);

  Status Check(const Request& request, const ActiveMessage& message) const;
  bool HasRoom(const Client& client, const Job& job) const;
  void StartWaiting(Client& client);
  void Start(Job& job, std::span<const std::byte> payload);
  void Execute(Job& job);
  void EndExecution(Job& job);
  void Answer(Job& job);
  void End(Job& job);

  Job& NewJob();
  void Allocate(Job& job);
  void Release(Job& job);
  void Complain(const Client& client, const Request& request, const std::string& cause);

  Worker& worker_;
  Volume& volume_;
  TargetOptions options_;
  std::deque<Job> jobs_;
  std::vector<Job*> spare_;
  std::vector<Job*> unsent_;    // Answers that the worker had no room for.
  std::vector<Job*> finished_;  // Ended at the next Step, so that no call re-enters another.
  std::vector<Io*> reaped_;
  std::array<Completion, 32> completions_;
  std::unordered_map<uint64_t, Client> clients_;
  size_t held_bytes_ = 0;
  size_t in_volume_ = 0;
  std::chrono::steady_clock::time_point complained_;
  bool closing_ = false;
  std::optional<Endpoint> endpoint_;
};

}  // namespace skua::blk

#endif  // SKUA_APPS_BLK_TARGET_H_
