#include "blk/serve/server.h"

#include <skua/launcher.h>

#include <system_error>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/units.h"

namespace skua::blk::serve {

Server::~Server() {
  for (std::thread& thread : threads_) thread.join();
}

absl::StatusOr<skua_address> Server::Start(const std::string& cores) {
  threads_.emplace_back([this, cores] {
    // The launcher only places the threads. The library opens workers of its own.
    const auto placed = [this](const Lcore& core) {
      { const Worker unused = std::move(core.worker); }
      return RunCore(core.index, core.count);
    };
    const absl::Status status =
        cores.empty() ? RunCore(0, 1) : Launch({.device = "udp:lo"}, cores, placed);
    const std::lock_guard lock(mutex_);
    if (!status.ok() && failures_.empty()) Fail(std::string(status.message()));
    cores_ended_ = true;
    changed_.notify_all();
  });
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return address_ != 0 || cores_ended_; });
  if (address_ == 0) return absl::UnavailableError(failures_.front());
  return address_;
}

// The mutex is held.
void Server::Fail(const std::string& cause) {
  failures_.push_back(cause);
  changed_.notify_all();
}

// No shard runs or closes until all have opened, or one could not.
absl::StatusOr<std::unique_ptr<Shard>> Server::OpenInTurn(size_t index, size_t count) {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return shards_.size() == index || !failures_.empty(); });
  if (!failures_.empty()) return absl::CancelledError();
  ShardOptions options = options_;
  options.target.shard_index = index;
  options.target.shard_count = count;
  if (index != 0) {
    options.target.listen = nullptr;
    options.target.first = shards_.front()->target();
  }
  absl::StatusOr<std::unique_ptr<Shard>> shard = Shard::Open(options);
  if (!shard.ok()) {
    Fail(std::string(shard.status().message()));
    return shard;
  }
  shards_.push_back(shard->get());
  if (shards_.size() == count) address_ = skua_blk_target_address(shards_.front()->target());
  changed_.notify_all();
  changed_.wait(lock, [this] { return address_ != 0 || !failures_.empty(); });
  if (address_ != 0) return shard;
  shards_[index] = nullptr;
  return absl::CancelledError();
}

absl::Status Server::RunCore(size_t index, size_t count) {
  absl::StatusOr<std::unique_ptr<Shard>> shard = OpenInTurn(index, count);
  if (!shard.ok()) return shard.status();
  absl::Status status = (*shard)->Run();
  const std::lock_guard lock(mutex_);
  shards_[index] = nullptr;
  if (!status.ok()) {
    (void)shard->release();
    Fail(std::string(status.message()));
  }
  return status;
}

bool Server::has_ended() const {
  const std::lock_guard lock(mutex_);
  return cores_ended_ || !failures_.empty();
}

void Server::Flush(const Volume& volume) {
  const int error = volume.file->Flush();
  const std::lock_guard lock(mutex_);
  if (error != 0) {
    Fail(absl::StrCat("cannot flush ", volume.options.Label(),
                      ", so writes may be lost: ", std::generic_category().message(error)));
  }
  std::erase(unflushed_, &volume);
  changed_.notify_all();
}

absl::Status Server::Stop(std::chrono::nanoseconds patience) {
  patience = std::min<std::chrono::nanoseconds>(patience, std::chrono::days(365));
  const std::string after = " after " + apps::FormatDuration(static_cast<double>(patience.count()));
  std::unique_lock lock(mutex_);
  for (Shard* shard : shards_) {
    if (shard != nullptr) shard->Stop();
  }
  changed_.wait_for(lock, patience, [this] { return cores_ended_; });

  // Each on its own thread, so that one which is stuck does not keep the others from their flush.
  for (const Volume& volume : options_.volumes) {
    if (!volume.file) continue;
    if (volume.file->running() != 0) {
      Fail(absl::StrCat(volume.options.Label(), " is stuck: it still has requests", after));
    }
    if (volume.options.read_only) continue;
    try {
      threads_.emplace_back([this, &volume] { Flush(volume); });
      unflushed_.push_back(&volume);
    } catch (const std::system_error&) {
      lock.unlock();
      Flush(volume);
      lock.lock();
    }
  }
  changed_.wait_for(lock, patience, [this] { return unflushed_.empty(); });
  for (const Volume* volume : unflushed_) {
    Fail(absl::StrCat(volume->options.Label(), " is stuck: its flush has not ended", after));
  }
  is_stuck_ = !cores_ended_ || !unflushed_.empty();
  if (is_stuck_ && failures_.empty()) Fail("a core has not stopped" + after);
  return failures_.empty() ? absl::OkStatus() : absl::DataLossError(absl::StrJoin(failures_, "; "));
}

}  // namespace skua::blk::serve
