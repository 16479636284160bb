#include "fabric/domain/worker.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <mutex>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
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

  void Add(Worker& worker) {
    static constinit std::atomic<bool> flushes_at_exit = false;  // A child inherits the handler.
    if (!flushes_at_exit.exchange(true)) std::atexit(FlushAtExit);
    const std::lock_guard lock(mutex_);
    workers_.push_back(&worker);
  }

  void Remove(Worker& worker) {
    const std::lock_guard lock(mutex_);
    std::erase(workers_, &worker);
    for (const base::CountInfo& info : base::CountTable()) {
      closed_.Add(info.count, worker.shared().core().counters()[info.count]);
    }
  }

  uint64_t Total(base::Count count) {
    const std::lock_guard lock(mutex_);
    uint64_t total = closed_[count];
    for (Worker* worker : workers_) total += worker->shared().core().counters()[count];
    return total;
  }

  // The list is the oldest first, and needs the mutex. Some of its workers may be closing.
  std::mutex& mutex() { return mutex_; }
  const std::vector<Worker*>& workers() const { return workers_; }

 private:
  // A program that exits without closing still sends the messages and acknowledgements held back.
  static void FlushAtExit() {
    Roll& roll = Get();
    const std::lock_guard lock(roll.mutex_);
    for (Worker* worker : roll.workers_) {
      const std::unique_lock free(worker->shared(), std::try_to_lock);
      if (free) worker->shared().core().Flush();
    }
  }

  std::mutex mutex_;
  std::vector<Worker*> workers_;
  base::Counters closed_;
};

std::string SkuaVariables() {
  std::string all;
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    if (std::string_view(*entry).starts_with("FI_SKUA_")) all.append(*entry).push_back('\n');
  }
  return all;
}

std::string SourceOf(const fi_info& info) {
  if (info.src_addr == nullptr) return {};
  return {static_cast<const char*>(info.src_addr), info.src_addrlen};
}

}  // namespace

struct Worker::Plan {
  bool Suits(const Worker& worker) const {
    return worker.device_ == device && worker.variables_ == variables;
  }

  std::string device;
  std::string variables;
  ProviderSettings settings;
};

absl::StatusOr<Worker::Plan> Worker::PlanFor(const fi_info& info) {
  const absl::StatusOr<ProviderSettings> settings = ReadSettings();
  if (!settings.ok()) return settings.status();
  const absl::StatusOr<std::string> device = DeviceNameOf(*info.domain_attr);
  if (!device.ok()) return device.status();
  return Plan{*device, SkuaVariables(), *settings};
}

Worker::Opened Worker::ForDomain(const fid_fabric& fabric, const fi_info& info) {
  const absl::StatusOr<Plan> plan = PlanFor(info);
  if (!plan.ok()) return plan.status();
  Tenant tenant{.connects = info.ep_attr != nullptr && info.ep_attr->type == FI_EP_MSG,
                .source = SourceOf(info)};
  const auto options = info.domain_attr->data_progress == FI_PROGRESS_AUTO
                           ? plan->settings.progress
                           : worker::ProgressThreadOptions();
  std::shared_ptr<Worker> vacant;
  if (tenant.connects) {
    const std::lock_guard lock(Roll::Get().mutex());
    for (Worker* worker : Roll::Get().workers()) {
      // A program may open a fabric, too, from the description in a request.
      const bool related = worker->fabric_ == &fabric || info.handle != nullptr;
      if (worker->tenant_ || !related || !plan->Suits(*worker)) continue;
      vacant = worker->weak_from_this().lock();
      if (vacant == nullptr) continue;
      worker->tenant_ = tenant;
      break;
    }
  }
  if (vacant == nullptr) return Open(fabric, *plan, std::move(tenant), options);
  absl::Cleanup undo = [&vacant] { vacant->Vacate(); };
  if (const absl::Status status = vacant->StartProgressThread(options); !status.ok()) return status;
  std::move(undo).Cancel();
  return vacant;
}

// Which domain will accept is a guess. The best is one that has the listener's address in its
// description, and then the one with the fewest listeners.
Worker::Opened Worker::ForListener(const fid_fabric& fabric, const fi_info& info) {
  const absl::StatusOr<Plan> plan = PlanFor(info);
  if (!plan.ok()) return plan.status();
  const std::string source = SourceOf(info);
  const auto rank = [&source](Worker& worker) {
    return std::tuple(worker.tenant_.has_value(),
                      worker.tenant_ && worker.tenant_->source == source,
                      -worker.weak_from_this().use_count());
  };
  {
    const std::lock_guard lock(Roll::Get().mutex());
    Worker* best = nullptr;
    for (Worker* worker : Roll::Get().workers()) {
      if (worker->fabric_ != &fabric || (worker->tenant_ && !worker->tenant_->connects) ||
          !plan->Suits(*worker) || worker->weak_from_this().expired()) {
        continue;
      }
      if (best == nullptr || rank(*worker) > rank(*best)) best = worker;
    }
    if (auto found = best != nullptr ? best->weak_from_this().lock() : nullptr) return found;
  }
  return Open(fabric, *plan, std::nullopt, {});
}

Worker::Opened Worker::NewForListener(const fid_fabric& fabric, const fi_info& info) {
  const absl::StatusOr<Plan> plan = PlanFor(info);
  if (!plan.ok()) return plan.status();
  return Open(fabric, *plan, std::nullopt, {});
}

Worker::Opened Worker::Open(const fid_fabric& fabric, const Plan& plan,
                            std::optional<Tenant> tenant,
                            const worker::ProgressThreadOptions& options) {
  auto core =
      worker::Core::Open(plan.device, SettingsFor(plan.device, plan.settings), LogForWorker);
  if (!core.ok()) return core.status();
  Roll& roll = Roll::Get();
  std::shared_ptr<Worker> opened(new Worker(fabric, plan, std::move(tenant), *std::move(core)));
  if (const absl::Status status = opened->StartProgressThread(options); !status.ok()) return status;
  roll.Add(*opened);
  return opened;
}

Worker::Worker(const fid_fabric& fabric, const Plan& plan, std::optional<Tenant> tenant,
               std::unique_ptr<worker::Core> core)
    : shared_(std::move(core)),
      fabric_(&fabric),
      device_(plan.device),
      variables_(plan.variables),
      tenant_(std::move(tenant)) {}

Worker::~Worker() {
  progress_thread_.reset();
  Roll::Get().Remove(*this);
}

void Worker::Vacate() {
  const std::lock_guard lock(Roll::Get().mutex());
  tenant_.reset();
}

// In place of the one that runs, if any.
absl::Status Worker::StartProgressThread(const worker::ProgressThreadOptions& options) {
  auto thread = worker::ProgressThread::Start(shared_, options);
  if (!thread.ok()) return thread.status();
  {
    const std::lock_guard lock(shared_);
    std::swap(progress_thread_, *thread);
  }
  if (*thread == nullptr) return absl::OkStatus();
  thread->reset();
  progress_thread_->TakeOver();  // The old one's end may have cost it a wake-up.
  return absl::OkStatus();
}

}  // namespace skua::fabric

// For programs that hold no libfabric handle, as under MPI: see fi_skua(7).
extern "C" [[gnu::visibility("default")]] uint64_t skua_fabric_counter(const char* name) {
  for (const skua::base::CountInfo& info : skua::base::CountTable()) {
    if (name != nullptr && info.name == name) return skua::fabric::Roll::Get().Total(info.count);
  }
  return UINT64_MAX;
}
