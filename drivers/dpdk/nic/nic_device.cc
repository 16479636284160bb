#include "dpdk/nic/nic_device.h"

#include <rte_ethdev.h>
#include <rte_lcore.h>
#include <rte_timer.h>

#include <array>
#include <chrono>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "dpdk/nic/control_thread.h"
#include "dpdk/nic/dma_map.h"
#include "dpdk/nic/interrupts.h"
#include "dpdk/nic/removal_watch.h"
#include "dpdk/wired_device.h"

namespace skua::dpdk {
namespace {

constexpr std::chrono::seconds kStatisticsPeriod(1);
constexpr std::chrono::milliseconds kFirstResetRetry(100);
constexpr std::chrono::milliseconds kLastResetRetry(3200);

constexpr std::array kEvents = {RTE_ETH_EVENT_INTR_LSC,         RTE_ETH_EVENT_INTR_RESET,
                                RTE_ETH_EVENT_INTR_RMV,         RTE_ETH_EVENT_ERR_RECOVERING,
                                RTE_ETH_EVENT_RECOVERY_SUCCESS, RTE_ETH_EVENT_RECOVERY_FAILED};

class NicDevice final : public WiredDevice {
 public:
  ~NicDevice() override;

  absl::Status Open(const link::DeviceSpec& spec, const ProbeFunction& probe);

  Assignment Assign(Seat seat) override;
  absl::Status Reserve(const base::IpHost& host, uint16_t udp_port, Seat seat) override;

  void Unreserve(const base::IpHost& host, uint16_t udp_port) override {
    const std::unique_lock lock = LockSteering();
    if (steering_) steering_->Remove(host, udp_port);
  }

  void Redirect(const base::IpHost& host, uint16_t udp_port, Seat seat) override {
    Unreserve(host, udp_port);
    Reserve(host, udp_port, seat).IgnoreError();  // It cannot fail.
  }

  bool Spread(const base::IpHost& host, uint16_t udp_port, std::span<const Seat> seats) override;

  bool Suits(uint16_t udp_port, Seat seat) override {
    const std::lock_guard lock(control_mutex_);
    return !steering_ || steering_->Suits(udp_port, HomeOf(seat).index());
  }

  bool MapMemory(base::Bytes pages) override {
    const std::lock_guard lock(control_mutex_);
    return dma_.Add(*port().info().device, pages);
  }

  void UnmapMemory(base::Bytes pages) override {
    const std::lock_guard lock(control_mutex_);
    dma_.Remove(*port().info().device, pages);
  }

  base::Duration Arm(Queue& queue) override {
    return interrupts_ ? interrupts_->Arm(queue.index()) : kSleepWithoutInterrupt;
  }

  void Disarm(Queue& queue) override {
    if (interrupts_) interrupts_->Disarm(queue.index());
  }

  void AbandonTransmits() override;
  void CollectMissed() override;

 private:
  // The queues are suspended in every state but the first.
  enum class State : uint8_t {
    kRunning,
    kRecovering,  // The driver is restarting the port by itself, and must not be called.
    kRecovered,
    kNeedsReset,
    kGone,
  };

  // On any thread.
  static int OnEvent(uint16_t port_id, rte_eth_event_type event, void* context, void* result);
  void Enter(State state);
  std::unique_lock<std::mutex> LockSteering();
  bool AreStatisticsNewerThan(base::Duration age) const {
    return std::chrono::steady_clock::now() < statistics_read_at_.load() + age;
  }

  // On the control thread.
  absl::Status Start(const link::DeviceSpec& spec, const ProbeFunction& probe);
  base::Duration Watch();
  base::Duration LookAtRunningPort();
  void ReadMissed();
  void WarnIfOthersAreSpread();
  base::Duration TryReset();
  void PrepareInterrupts();
  void Resume(State from);

  const Profile* profile_ = nullptr;
  std::optional<Interrupts> interrupts_;
  bool runs_timers_ = false;
  bool said_speed_ = false;
  bool spread_others_ = false;
  std::unique_ptr<ControlThread> thread_;
  std::optional<RemovalWatch> removal_;

  // Held for any call on the port that is not on one queue: ethdev leaves that locking to us. An
  // event does not take it, since a driver may raise one from within such a call.
  std::mutex control_mutex_;
  std::unique_ptr<Steering> steering_;
  DmaMap dma_;
  base::Duration reset_retry_ = kFirstResetRetry;

  std::atomic<std::chrono::steady_clock::time_point> statistics_read_at_{};

  std::mutex state_mutex_;  // For changing it. Taken before the lock of any queue.
  std::atomic<State> state_ = State::kRunning;
  std::atomic<bool> asked_for_reset_ = false;  // Since the last one.
};

NicDevice::~NicDevice() {
  if (profile_ == nullptr) return;
  // A recovery that is under way would use the port after it is closed. Its driver bounds it.
  while (state_ == State::kRecovering) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  removal_.reset();
  for (const rte_eth_event_type event : kEvents) {
    while (rte_eth_dev_callback_unregister(port().id(), event, OnEvent, this) == -EAGAIN) {
      std::this_thread::yield();
    }
  }
  thread_->Run([this] {
    thread_->SetRound(nullptr);
    set_port(nullptr);
    if (runs_timers_) rte_thread_unregister();
  });
}

absl::Status NicDevice::Open(const link::DeviceSpec& spec, const ProbeFunction& probe) {
  absl::StatusOr<std::unique_ptr<ControlThread>> thread = ControlThread::Start();
  if (!thread.ok()) return thread.status();
  thread_ = *std::move(thread);
  absl::Status status;
  thread_->Run([&] { status = Start(spec, probe); });
  return status;
}

absl::Status NicDevice::Start(const link::DeviceSpec& spec, const ProbeFunction& probe) {
  absl::StatusOr<StartedNic> nic = StartNic(spec, probe);
  if (!nic.ok()) return nic.status();
  set_port(std::move(nic->port));
  mutable_traits() = nic->traits;
  profile_ = nic->profile;
  steering_ = std::move(nic->steering);
  set_kernel(std::move(nic->kernel));
  runs_timers_ = nic->runs_timers;
  if (nic->interrupts) interrupts_.emplace(port().id(), port().queues().size());
  Say(LogLevel::kInfo, nic->summary);
  PrepareInterrupts();
  for (const std::string& fallback : nic->fallbacks) Say(LogLevel::kWarning, fallback);
  for (const rte_eth_event_type event : kEvents) {
    rte_eth_dev_callback_register(port().id(), event, OnEvent, this);
  }
  removal_.emplace(rte_dev_name(port().info().device),
                   [this] { OnEvent(port().id(), RTE_ETH_EVENT_INTR_RMV, this, nullptr); });
  thread_->SetRound([this] { return Watch(); });
  return absl::OkStatus();
}

void NicDevice::PrepareInterrupts() {
  if (!interrupts_) return;
  if (!interrupts_->Connect()) {
    SayOnce(
        "a sleeping worker wakes by a timer: the queues have no interrupts of their own; give "
        "interrupts=0, or if the NIC is on PCI, bind it to vfio-pci");
  }
  if (!profile_->disarms_after_start) return;
  for (const auto& queue : port().queues())
    rte_eth_dev_rx_intr_disable(port().id(), queue->index());
}

Assignment NicDevice::Assign(Seat seat) {
  Assignment assignment{.home = &HomeOf(seat), .polled = {&HomeOf(seat)}};
  if (!steering_) {
    assignment = WiredDevice::Assign(seat);
  } else {
    for (const auto& queue : port().queues()) {
      if (queue.get() != assignment.home) assignment.watched.push_back(queue.get());
    }
    if (static_cast<size_t>(seat) > port().queues().size()) {
      SayOnce(
          "there are more workers than queue pairs, so some take turns at a lock; raise queues=");
    }
  }
  if (!interrupts_) return assignment;
  for (const Queue* queue : assignment.polled) {
    assignment.interrupts.push_back(interrupts_->descriptor(queue->index()));
  }
  return assignment;
}

std::unique_lock<std::mutex> NicDevice::LockSteering() {
  std::unique_lock lock(control_mutex_);
  if (steering_ && state_ != State::kRunning) steering_->Lose();
  return lock;
}

absl::Status NicDevice::Reserve(const base::IpHost& host, uint16_t udp_port, Seat seat) {
  const std::unique_lock lock = LockSteering();
  if (steering_ && !steering_->Add(host, udp_port, HomeOf(seat).index())) {
    SayOnce(
        "the NIC cannot lead a port to its worker's queue, so its frames take a detour; bind "
        "fewer ports, or give workers ports that are close together");
  }
  return absl::OkStatus();
}

bool NicDevice::Spread(const base::IpHost& host, uint16_t udp_port, std::span<const Seat> seats) {
  const std::unique_lock lock = LockSteering();
  if (!steering_ || port().queues().size() == 1) return false;
  std::vector<uint16_t> queues;
  for (const Seat seat : seats) queues.push_back(HomeOf(seat).index());
  if (std::ranges::max(queues) >= profile_->spread_queues ||
      !steering_->Spread(host, udp_port, queues)) {
    SayOnce(
        "the NIC cannot spread a port over its shards' queues, so one shard receives for all; "
        "for a higher rate, give each worker its own port");
    return false;
  }
  return true;
}

// Only at the second look in a row, since a shared port is spread a moment after it is reserved.
void NicDevice::WarnIfOthersAreSpread() {
  const bool spreads_others = steering_ && steering_->SpreadsOthers();
  if (!std::exchange(spread_others_, spreads_others) || !spreads_others) return;
  SayOnce(
      "the NIC's RSS is spreading a port over shards, so the frames of other ports take a detour; "
      "put busy ones on another NIC");
}

int NicDevice::OnEvent(uint16_t /*port_id*/, rte_eth_event_type event, void* context,
                       void* /*result*/) {
  auto& self = *static_cast<NicDevice*>(context);
  if (event == RTE_ETH_EVENT_INTR_RESET) {
    self.asked_for_reset_ = true;
    self.Enter(State::kNeedsReset);
  }
  if (event == RTE_ETH_EVENT_ERR_RECOVERING) self.Enter(State::kRecovering);
  if (event == RTE_ETH_EVENT_RECOVERY_SUCCESS) self.Enter(State::kRecovered);
  if (event == RTE_ETH_EVENT_INTR_RMV || event == RTE_ETH_EVENT_RECOVERY_FAILED) {
    self.Enter(State::kGone);
  }
  self.thread_->Wake();
  return 0;
}

// No worker is inside the driver or its pools once this returns.
void NicDevice::Enter(State state) {
  const std::lock_guard lock(state_mutex_);
  if (state_ == State::kGone || state_ == state) return;
  for (const auto& queue : port().queues()) SetQueueSuspended(*queue, true);
  const State before = state_.exchange(state);
  if (state == State::kGone) {
    Say(LogLevel::kError, "the NIC has failed or was removed; close the device and open it again");
  } else if (before == State::kRunning) {
    Say(LogLevel::kWarning, "the NIC is being restarted; traffic pauses");
  }
}

// Does nothing if another event has come since the state was `from`.
void NicDevice::Resume(State from) {
  PrepareInterrupts();
  if (steering_ && !steering_->Restore()) {
    Say(LogLevel::kWarning,
        "the NIC no longer steers every port, so frames take a detour; open the device again");
    StopKeeping();
  }
  const std::lock_guard lock(state_mutex_);
  if (from == State::kNeedsReset && asked_for_reset_) return;
  if (!state_.compare_exchange_strong(from, State::kRunning)) return;
  for (const auto& queue : port().queues()) SetQueueSuspended(*queue, false);
  Say(LogLevel::kInfo, "the NIC runs again");
}

base::Duration NicDevice::Watch() {
  const std::unique_lock lock = LockSteering();
  switch (state_) {
    case State::kRunning:
      return LookAtRunningPort();
    case State::kNeedsReset:
      return TryReset();
    case State::kRecovered:
      Resume(State::kRecovered);
      return {};
    case State::kGone:
      port().Stop();  // Frees what the rings hold.
      break;
    case State::kRecovering:
      break;
  }
  return std::chrono::hours(1);
}

void NicDevice::ReadMissed() {
  if (rte_eth_stats counts{}; rte_eth_stats_get(port().id(), &counts) == 0) {
    ReportMissed(counts.imissed);
  }
  statistics_read_at_ = std::chrono::steady_clock::now();
}

// A reading may be a message to the firmware, and thousands of ports may close in a row.
void NicDevice::CollectMissed() {
  if (AreStatisticsNewerThan(std::chrono::milliseconds(10))) return;
  thread_->Run([this] {
    const std::lock_guard lock(control_mutex_);
    if (state_ == State::kRunning) ReadMissed();
  });
}

base::Duration NicDevice::LookAtRunningPort() {
  if (runs_timers_) rte_timer_manage();
  if (state_ != State::kRunning) return {};
  if (!AreStatisticsNewerThan(kStatisticsPeriod)) ReadMissed();
  WarnIfOthersAreSpread();
  if (!profile_->reports_carrier) return ReportCarrier(true);
  const std::optional<uint32_t> speed = port().LinkSpeed();
  if (speed.value_or(0) != 0 && !std::exchange(said_speed_, true)) {
    Say(LogLevel::kInfo, absl::StrCat("the link runs at ", *speed, " Mbit/s"));
  }
  return ReportCarrier(speed.has_value());
}

// A virtual function's reset fails for as long as its parent is away.
base::Duration NicDevice::TryReset() {
  absl::Status status = port().Reset();
  asked_for_reset_ = false;  // Not sooner: a driver may report the reset that it makes itself.
  if (status.ok()) status = port().Start();
  if (status.ok()) {
    reset_retry_ = kFirstResetRetry;
    Resume(State::kNeedsReset);
    return {};
  }
  if (reset_retry_ == kFirstResetRetry) {
    Say(LogLevel::kError, absl::StrCat(status.message(), "; Skua keeps trying"));
  }
  return std::exchange(reset_retry_, std::min<base::Duration>(2 * reset_retry_, kLastResetRetry));
}

void NicDevice::AbandonTransmits() {
  thread_->Run([this] {
    const std::lock_guard lock(control_mutex_);
    const bool was_running = state_ == State::kRunning;
    if (was_running) Enter(State::kNeedsReset);
    for (const auto& queue : port().queues()) {
      const Queue::Guard guard(*queue, Seat::kNobody);
      queue->DropBacklog();
    }
    if (state_ == State::kRecovering || state_ == State::kRecovered) return;
    port().Stop();  // Frees what the rings hold.
    if (steering_) steering_->Lose();
    if (was_running && port().Start().ok()) Resume(State::kNeedsReset);
  });
}

}  // namespace

absl::StatusOr<std::unique_ptr<Device>> OpenNic(const link::DeviceSpec& spec,
                                                const ProbeFunction& probe) {
  auto device = std::make_unique<NicDevice>();
  if (absl::Status status = device->Open(spec, probe); !status.ok()) return status;
  return device;
}

}  // namespace skua::dpdk
