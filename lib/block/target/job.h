// The state of a target's requests, and of the initiators and volumes that they belong to.
//
// A job waits in the queue of its initiator and volume until that has room. Then it is started: it
// gets a buffer and its payload. It runs at the volume, is answered, and ends when the answer is
// acknowledged. It is on at most one list at a time.

#ifndef SKUA_BLOCK_TARGET_JOB_H_
#define SKUA_BLOCK_TARGET_JOB_H_

#include <skua/blk.h>
#include <skua/types.h>

#include <chrono>
#include <memory>
#include <string>
#include <vector>

#include "absl/container/node_hash_map.h"
#include "base/intrusive_list.h"
#include "block/protocol.h"
#include "block/target/buffer_pool.h"
#include "block/target/io_plan.h"
#include "block/target/shared_state.h"

namespace skua::block {

class Executor;
struct Client;
struct Queue;

struct Job : skua_blk_io, base::ListNode<Job> {
  Executor* executor = nullptr;
  Queue* queue = nullptr;
  Request request;
  Status status = Status::kOk;
  uint64_t epoch = 0;
  Description description;         // The answer to kDescribe.
  bool is_writing = false;         // Its gate counts it.
  bool holds_lock = false;         // It has joined the block lock.
  int error = 0;                   // Of its last I/O.
  uint64_t pending = 0;            // The payload, if it is still at the initiator.
  std::vector<std::byte> payload;  // Or if it came along, and the job had to wait.
  size_t charged_bytes = 0;
  std::chrono::steady_clock::time_point submitted;
  BufferPool::Buffer buffer;
  IoPlan plan;
  BlockLock::Claim claim;
};

struct VolumeCounters {
  uint64_t reads = 0;
  uint64_t read_bytes = 0;
  uint64_t writes = 0;
  uint64_t written_bytes = 0;
  uint64_t flushes = 0;
  uint64_t discards = 0;
  uint64_t extent_queries = 0;
  uint64_t unaligned = 0;
  uint64_t refused = 0;
  uint64_t disk_errors = 0;
  uint64_t disk_time_ns = 0;
};

// A volume, as one shard exports it.
struct Export {
  std::string name;
  skua_blk_export_options options{};  // With its defaults, id and epoch filled in.
  std::shared_ptr<SharedVolume> shared;
  bool is_removed = false;

  size_t jobs = 0;
  size_t held_bytes = 0;
  size_t users = 0;  // Jobs that need the host's callback or memory.
  size_t at_host = 0;
  base::List<Queue> turns;  // Those with a job that is ready.
  VolumeCounters counters;
};

struct HeldUp;

// One initiator's jobs for one volume, or for none.
struct Queue : base::ListNode<Queue>, base::ListNode<HeldUp> {
  Client* client = nullptr;
  std::shared_ptr<Export> volume;
  Gate* gate = nullptr;  // If it has a volume.
  base::List<Job> waiting;
  base::List<Job> ready;
  size_t unanswered = 0;
  size_t started = 0;
  size_t started_bytes = 0;
};

// One attachment of an initiator, on one connection. It stays until its last job has ended.
struct Client : base::ListNode<Client> {
  Requester from;
  std::shared_ptr<Attachment> attachment;
  bool is_current = true;    // New requests from its address are its own.
  bool is_connected = true;  // Its answers can be sent.
  size_t jobs = 0;
  size_t unanswered = 0;
  absl::node_hash_map<const Export*, Queue> queues;
  base::List<Job> unsent;  // Answers that the worker had no room for.
};

}  // namespace skua::block

#endif  // SKUA_BLOCK_TARGET_JOB_H_
