#include "fabric/domain/worker.h"

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <mutex>
#include <vector>

#include "fabric/info/settings.h"
#include "fabric/provider.h"
#include "os/process_local.h"

namespace skua::fabric {
namespace {

// The open workers of this process. Never destroyed, as threads may use it during exit.
class Roll {
 public:
  static Roll& Get() {
    static constinit os::ProcessLocal<Roll> roll;
    return roll.Get();
  }

  void Add(worker::SharedCore& core) {
    static constinit std::atomic<bool> flushes_at_exit = false;  // A child inherits the handler.
    if (!flushes_at_exit.exchange(true)) std::atexit(FlushAtExit);
    const std::lock_guard lock(mutex_);
    cores_.push_back(&core);
  }

  void Remove(worker::SharedCore& core) {
    const std::lock_guard lock(mutex_);
    std::erase(cores_, &core);
    for (const base::CountInfo& info : base::CountTable()) {
      closed_.Add(info.count, core.core().counters()[info.count]);
    }
  }

  uint64_t Total(base::Count count) {
    const std::lock_guard lock(mutex_);
    uint64_t total = closed_[count];
    for (worker::SharedCore* core : cores_) total += core->core().counters()[count];
    return total;
  }

 private:
  // A program that exits without closing still sends the messages and acknowledgements held back.
  static void FlushAtExit() {
    Roll& roll = Get();
    const std::lock_guard lock(roll.mutex_);
    for (worker::SharedCore* core : roll.cores_) {
      const std::unique_lock free(*core, std::try_to_lock);
      if (free) core->core().Flush();
    }
  }

  std::mutex mutex_;
  std::vector<worker::SharedCore*> cores_;
  base::Counters closed_;
};

}  // namespace

absl::Status Worker::Open(const fi_domain_attr& attributes) {
  const absl::StatusOr<ProviderSettings> settings = ReadSettings();
  if (!settings.ok()) return settings.status();
  const bool from_setting = attributes.name == nullptr || attributes.name == DeviceSetting();
  const absl::StatusOr<std::string> device =
      from_setting ? ChooseDevice() : std::string(attributes.name);
  if (!device.ok()) return device.status();
  auto core = worker::Core::Open(*device, SettingsFor(*device, *settings), Log);
  if (!core.ok()) return core.status();
  Roll& roll = Roll::Get();
  roll.Add(shared_.emplace(*std::move(core)));

  const bool automatic = attributes.data_progress == FI_PROGRESS_AUTO;
  auto progress_thread = worker::ProgressThread::Start(
      *shared_, automatic ? settings->progress : worker::ProgressThreadOptions());
  if (!progress_thread.ok()) return progress_thread.status();
  progress_thread_ = *std::move(progress_thread);
  return absl::OkStatus();
}

Worker::~Worker() {
  progress_thread_.reset();
  if (shared_) Roll::Get().Remove(*shared_);
}

}  // namespace skua::fabric

// For programs that hold no libfabric handle, as under MPI: see fi_skua(7).
extern "C" [[gnu::visibility("default")]] uint64_t skua_fabric_counter(const char* name) {
  for (const skua::base::CountInfo& info : skua::base::CountTable()) {
    if (name != nullptr && info.name == name) return skua::fabric::Roll::Get().Total(info.count);
  }
  return UINT64_MAX;
}
