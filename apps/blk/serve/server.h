// Runs a shard on each core, and stops them. The thread that owns it does no I/O, so it can give up
// on a disk that is stuck.

#ifndef SKUA_APPS_BLK_SERVE_SERVER_H_
#define SKUA_APPS_BLK_SERVE_SERVER_H_

#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "absl/status/statusor.h"
#include "blk/serve/shard.h"

namespace skua::blk::serve {

class Server {
 public:
  // What the options point to must outlive the server.
  explicit Server(const ShardOptions& options) : options_(options) {}

  // Only after Stop, and not while it is stuck: then the process can only end.
  ~Server();

  // Returns once all listen. `cores` is as for skua::Launch.
  absl::StatusOr<skua_address> Start(const std::string& cores);

  // True if a core has failed, or all have ended.
  bool has_ended() const;

  // Answers what runs, and then flushes every volume. It waits up to `patience` for each of the
  // two.
  absl::Status Stop(std::chrono::nanoseconds patience);
  bool is_stuck() const { return is_stuck_; }

 private:
  absl::Status RunCore(size_t index, size_t count);
  absl::StatusOr<std::unique_ptr<Shard>> OpenInTurn(size_t index, size_t count);
  void Flush(const Volume& volume);
  void Fail(const std::string& cause);

  const ShardOptions options_;
  std::vector<std::thread> threads_;
  bool is_stuck_ = false;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<Shard*> shards_;  // Null once it has ended.
  skua_address address_ = 0;    // Set when all are open.
  bool cores_ended_ = false;
  std::vector<const Volume*> unflushed_;
  std::vector<std::string> failures_;
};

}  // namespace skua::blk::serve

#endif  // SKUA_APPS_BLK_SERVE_SERVER_H_
