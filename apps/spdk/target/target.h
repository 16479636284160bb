// A target: its shards, its volumes, and the commands that change them. It belongs to the
// application thread. A command visits each shard in turn, and commands run one at a time.
//
// An initiator takes "no such volume" as final. So a target answers nothing until it has been
// started, and every volume that waits for its bdev has it.

#ifndef SKUA_APPS_SPDK_TARGET_TARGET_H_
#define SKUA_APPS_SPDK_TARGET_TARGET_H_

#include <spdk/bdev_module.h>

#include <cstdint>
#include <deque>
#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "spdk/json_rpc.h"
#include "spdk/reactor.h"
#include "spdk/target/export.h"
#include "spdk/target/shard.h"
#include "spdk/target/target_options.h"

namespace skua::spdk {

class Target {
 public:
  using Done = Shard::Done;

  Target(TargetOptions options, spdk_bdev_module* claimant);

  // Open is the first command, and Close the last, also if Open has failed. Only the `done` of
  // Close may destroy the target.
  void Open(Done done);
  void Add(VolumeOptions options, bool wait, Done done);
  void Remove(std::string volume, Done done);
  void Start(Done done);
  void Close(Done done);

  const std::string& name() const { return options_.name; }
  bool is_closing() const { return is_closing_; }
  bool is_open() const { return !address_.empty() && !is_closing_; }

  void Describe(spdk_json_write_ctx* json) const;
  void Save(spdk_json_write_ctx* json) const;

 private:
  struct Entry {
    VolumeOptions options;
    std::unique_ptr<Export> exported;  // Null while it waits for its bdev.
    std::string obstacle;              // Why it waits.
    bool is_removed = false;           // Its bdev is going.
  };
  using Command = std::function<void(const Done&)>;

  void Enqueue(Command command, Done done);
  void RunNext();
  void OnShards(const Shard::Step& step, const Done& done, size_t first = 0);
  void WindDownShards(const std::function<bool(Shard&)>& is_done, const Done& done);

  Entry* Find(const std::string& volume);
  void Attach(Entry& entry, const Done& done);
  void Detach(Entry& entry, const Done& done);
  void Drop(Entry& entry, const Done& done);
  void BdevRemoved(const std::string& volume);
  bool RetryWaiting();
  void Wait(Entry& entry, const absl::Status& obstacle);
  void ServeIfReady(const Done& done);

  const TargetOptions options_;
  spdk_bdev_module* const claimant_;
  std::deque<Shard> shards_;
  std::list<Entry> entries_;
  std::deque<std::pair<Command, Done>> commands_;  // The first is running.
  std::string address_;
  bool is_started_ = false;
  bool is_serving_ = false;
  bool is_closing_ = false;
  Poller<&Target::RetryWaiting> poller_;
};

}  // namespace skua::spdk

#endif  // SKUA_APPS_SPDK_TARGET_TARGET_H_
