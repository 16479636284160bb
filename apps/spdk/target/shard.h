// One core's part of a target: an SPDK thread, with a skua_blk_target that it polls. The
// application thread makes and destroys it and calls Run. Every other method is for use within Run.

#ifndef SKUA_APPS_SPDK_TARGET_SHARD_H_
#define SKUA_APPS_SPDK_TARGET_SHARD_H_

#include <skua/blk.h>
#include <spdk/thread.h>

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "spdk/reactor.h"
#include "spdk/target/export.h"
#include "spdk/target/volume.h"

namespace skua::spdk {

class Shard {
 public:
  // Gives nothing if it has to be called again after a poll.
  using Step = std::function<std::optional<absl::Status>(Shard&)>;
  using Done = std::function<void(absl::Status)>;

  // Takes over the thread, and ends it. By then the shard must be closed.
  explicit Shard(spdk_thread* thread) : thread_(thread) {}
  Shard(const Shard&) = delete;
  Shard& operator=(const Shard&) = delete;
  ~Shard();

  // Runs `step` on the shard's thread, and then `done` on the application thread.
  void Run(const Step& step, const Done& done);

  // Requests wait in the link until Start.
  absl::Status Open(skua_blk_target_options options);
  void Start();
  absl::Status Add(Export& exported);

  // These do nothing if there is nothing to undo, and return false while I/O is open.
  bool Remove(const std::string& volume);
  bool Close();

  // Does not change between Open and Close, so other shards may read it.
  const skua_blk_target* target() const { return target_; }

 private:
  bool Poll();

  spdk_thread* const thread_;
  skua_blk_target* target_ = nullptr;
  bool has_failed_ = false;
  std::map<std::string, Volume> volumes_;
  std::optional<Poller<&Shard::Poll>> poller_;
};

}  // namespace skua::spdk

#endif  // SKUA_APPS_SPDK_TARGET_SHARD_H_
