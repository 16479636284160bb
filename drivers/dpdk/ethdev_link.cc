#include "dpdk/ethdev_link.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "dpdk/bindings.h"
#include "dpdk/control_plane.h"
#include "dpdk/fork.h"
#include "dpdk/kernel_ports.h"
#include "dpdk/receiver.h"
#include "dpdk/sender.h"

namespace skua::dpdk {
namespace {

constexpr base::Duration kChorePeriod = std::chrono::milliseconds(1);

// Switches forget a listener after 260 seconds.
constexpr base::Duration kGroupReportPeriod = std::chrono::seconds(60);

// A link's place on its device: a seat, and the right to use its queues.
class Membership {
 public:
  Membership(std::shared_ptr<Device> device, Seat seat)
      : device_(std::move(device)), seat_(seat), queues_(device_->Assign(seat)) {
    for (const int interrupt : queues_.interrupts) handoff().Watch(interrupt);
  }
  Membership(const Membership&) = delete;
  Membership& operator=(const Membership&) = delete;
  ~Membership() {
    for (const int interrupt : queues_.interrupts) handoff().Unwatch(interrupt);
    for (Queue* queue : queues_.polled) queue->Leave(seat_);
    device_->demux().Leave(seat_);
  }

  const Assignment& queues() const { return queues_; }

 private:
  HandoffRing& handoff() const { return device_->demux().handoff(seat_); }

  std::shared_ptr<Device> device_;
  Seat seat_;
  Assignment queues_;
};

class EthdevLink final : public link::Link {
 public:
  EthdevLink(std::shared_ptr<Device> device, Seat seat, size_t paths,
             const link::Environment& environment);
  ~EthdevLink() override;

  const link::Properties& properties() const override { return properties_; }

  absl::StatusOr<Address> Bind(Address wanted) override { return BindAs(wanted, nullptr); }
  absl::StatusOr<Address> BindShard(Address wanted, const link::Share& share) override {
    return BindAs(wanted, &share);
  }
  void Unbind(uint16_t port) override;

  size_t Receive(base::Time now, std::span<link::Incoming> frames) override {
    if (handoff_.wants_attention(now) || in_forked_child ||
        !parts_->receiver.BeginPlainPoll(frames.size())) [[unlikely]] {
      return AttendAndReceive(now, frames);
    }
    return parts_->receiver.FinishPlainPoll(now, frames);
  }

  size_t Allocate(std::span<link::Buffer> buffers) override {
    return in_forked_child ? 0 : parts_->sender.Allocate(buffers);
  }

  void Free(std::span<const link::Buffer> buffers) override {
    if (!in_forked_child) parts_->sender.Free(buffers);
  }

  void Send(base::Time now, std::span<const link::Outgoing> frames) override {
    if (!in_forked_child) parts_->sender.Send(now, frames);
  }

  absl::Status RegisterMemory(base::Bytes memory) override {
    if (ZeroCopy* lender = zero_copy()) lender->Register(memory);
    return absl::OkStatus();
  }

  void DeregisterMemory(base::Bytes memory) override {
    if (ZeroCopy* lender = zero_copy()) lender->Deregister(memory);
  }

  std::shared_ptr<void> PinMemory(base::Bytes memory) override {
    const ZeroCopy* lender = zero_copy();
    return lender != nullptr ? lender->Pin(memory) : nullptr;
  }

  Address SourceFor(uint16_t port, Address destination) override {
    return in_forked_child ? Address() : parts_->sender.router().SourceFor(port, destination);
  }

  uint16_t SourcePortFor(const link::Outgoing& frame) override {
    return in_forked_child ? frame.source_port : parts_->sender.SourcePortFor(frame);
  }

  size_t TakeTroubles(std::span<link::Trouble> troubles) override;
  bool HasCarrier() override;
  link::Sleep PrepareSleep(base::Time now) override;

 private:
  // All that a forked child must not destroy.
  struct Parts {
    Parts(const std::shared_ptr<Device>& device, Seat seat, const link::Environment& environment)
        : membership(device, seat),
          kernel(device->traits().kernel_interface == 0
                     ? nullptr
                     : std::make_unique<KernelPorts>(*device, seat, troubles, environment)),
          bindings(*device, seat, kernel.get(), environment),
          control(*device, bindings.interface(), environment.counters),
          receiver(*device, seat, membership.queues(), bindings, control, troubles, environment),
          sender(*device, seat, *membership.queues().home, bindings, control, kernel.get(),
                 troubles, environment) {}

    Membership membership;
    link::TroubleQueue troubles;
    std::unique_ptr<KernelPorts> kernel;
    Bindings bindings;
    ControlPlane control;
    Receiver receiver;
    Sender sender;
  };

  ZeroCopy* zero_copy() const { return in_forked_child ? nullptr : parts_->sender.zero_copy(); }

  void ReportLosses();
  absl::StatusOr<Address> BindAs(Address wanted, const link::Share* share);
  void FollowBindings();
  void TellNeighbours(base::Time now);
  size_t AttendAndReceive(base::Time now, std::span<link::Incoming> frames);
  void DoChores(base::Time now);
  void FinishSending(base::Time now);
  void PollNeglectedQueues(base::Time now);
  void EndSleep();

  std::unique_ptr<Parts> parts_;
  base::Time chores_at_ = base::Time::min();

  Device& device_;
  Seat seat_;
  HandoffRing& handoff_;
  link::Environment environment_;
  link::Properties properties_;
  uint32_t epoch_;  // Of the bindings, as the receiver and the sender know them.
  base::Time report_groups_at_;
  size_t next_watched_ = 0;
  bool asleep_ = false;
};

EthdevLink::EthdevLink(std::shared_ptr<Device> device, Seat seat, size_t paths,
                       const link::Environment& environment)
    : parts_(std::make_unique<Parts>(device, seat, environment)),
      device_(*device),
      seat_(seat),
      handoff_(device->demux().handoff(seat)),
      environment_(environment),
      properties_{.address = parts_->bindings.Preferred(false),
                  .max_datagram_bytes = device->traits().packet_room() - net::kIpv4AndUdpBytes,
                  .receive_capacity_bytes = device->traits().receive_capacity_bytes,
                  .delay_allowance = device->traits().delay_allowance,
                  .marks = device->traits().interface.marks,
                  .places_hellos = true,
                  .paths = paths},
      epoch_(parts_->bindings.epoch()),
      report_groups_at_(device->traits().owns_address && device->traits().interface.HasFamily(true)
                            ? base::Time::min()
                            : base::Time::max()) {
  device_.Report(environment_);
}

EthdevLink::~EthdevLink() {
  if (in_forked_child) {
    [[maybe_unused]] static Parts* volatile abandoned;
    abandoned = parts_.release();
    return;
  }
  EndSleep();
  if (parts_->bindings.has_ports()) ReportLosses();
}

absl::StatusOr<Address> EthdevLink::BindAs(Address wanted, const link::Share* share) {
  if (in_forked_child)
    return absl::FailedPreconditionError("the link belongs to the parent process");
  absl::StatusOr<Address> bound = parts_->bindings.Bind(wanted, share);
  FollowBindings();
  return bound;
}

void EthdevLink::Unbind(uint16_t port) {
  if (!in_forked_child && parts_->bindings.Unbind(port)) ReportLosses();
}

// So that the counters then hold all that a port's traffic lost here.
void EthdevLink::ReportLosses() {
  device_.CollectMissed();
  device_.Report(environment_);
}

void EthdevLink::FollowBindings() {
  parts_->bindings.Follow();
  if (std::exchange(epoch_, parts_->bindings.epoch()) == parts_->bindings.epoch()) return;
  parts_->receiver.Reassess();
  parts_->sender.Reassess();
}

size_t EthdevLink::TakeTroubles(std::span<link::Trouble> troubles) {
  if (in_forked_child) return 0;
  // They may have waited for long, and an outage that is over explains no silence.
  const auto is_over = [this](const link::Trouble& trouble) {
    return trouble.kind == link::Trouble::Kind::kLinkDown && HasCarrier();
  };
  size_t count = 0;
  while (count < troubles.size() && parts_->troubles.Take(troubles.subspan(count, 1)) == 1) {
    if (!is_over(troubles[count])) ++count;
  }
  return count;
}

[[gnu::noinline]] size_t EthdevLink::AttendAndReceive(base::Time now,
                                                      std::span<link::Incoming> frames) {
  if (in_forked_child) return 0;
  if (now >= chores_at_) DoChores(now);
  base::Time next = chores_at_;
  if (parts_->kernel != nullptr) {
    parts_->kernel->Poll(now);
    next = std::min(next, parts_->kernel->poll_at());
  }
  const size_t count = parts_->receiver.Receive(now, frames);
  if (parts_->sender.has_work()) {
    FinishSending(now);
  } else if (next > now && parts_->membership.queues().polled.size() == 1) {
    handoff_.RestUntil(next);
  }
  return count;
}

void EthdevLink::DoChores(base::Time now) {
  chores_at_ = now + kChorePeriod;
  EndSleep();
  device_.Report(environment_);
  parts_->membership.queues().home->NoteTended(now);
  for (Queue* queue : parts_->membership.queues().polled) {
    if (queue->keeper() == seat_) queue->NoteTended(now);
  }
  FollowBindings();
  if (device_.traits().owns_address) TellNeighbours(now);
  PollNeglectedQueues(now);
}

void EthdevLink::TellNeighbours(base::Time now) {
  const bool announces = device_.TakeAnnouncement();
  if (!announces && now < report_groups_at_) return;
  if (now >= report_groups_at_) report_groups_at_ = now + kGroupReportPeriod;
  Queue& home = *parts_->membership.queues().home;
  const Queue::Guard guard(home, seat_);
  announces ? parts_->control.Announce(home, now) : parts_->control.ReportGroups(home, now);
}

void EthdevLink::FinishSending(base::Time now) {
  if (parts_->sender.is_waiting()) PollNeglectedQueues(now);
  parts_->sender.FinishWork(now);
}

// The first, which gets ARP, and one other in turn.
void EthdevLink::PollNeglectedQueues(base::Time now) {
  const auto has_frames = [&](Queue& queue) {
    if (!queue.is_neglected(now)) return false;
    const Queue::Guard guard(queue, Seat::kNobody);
    if (queue.has_backlog()) queue.RetryBacklog(now, environment_.counters);
    return parts_->receiver.Drain(queue, now);
  };
  const std::vector<Queue*>& watched = parts_->membership.queues().watched;
  if (watched.empty()) return;
  if (has_frames(*watched.front())) chores_at_ = now;
  if (next_watched_ != 0 && has_frames(*watched[next_watched_])) {
    chores_at_ = now;
  } else {
    next_watched_ = (next_watched_ + 1) % watched.size();
  }
}

bool EthdevLink::HasCarrier() {
  if (in_forked_child) return false;
  return std::ranges::all_of(parts_->membership.queues().polled, [this](Queue* queue) {
    const Queue::Guard guard(*queue, seat_);
    return queue->up();
  });
}

link::Sleep EthdevLink::PrepareSleep(base::Time now) {
  if (in_forked_child) return {};
  handoff_.BeginSleep();
  base::Duration at_most = base::Duration::max();
  for (Queue* queue : parts_->membership.queues().polled) {
    const Queue::Guard guard(*queue, seat_);
    if (!asleep_) queue->AddSleepers(1);
    // Every link is woken when a queue resumes.
    if (!queue->suspended()) at_most = std::min(at_most, device_.Arm(*queue));
    // What came before the interrupt was armed raises none.
    if (parts_->receiver.Drain(*queue, now)) at_most = {};
    at_most = std::min(at_most, queue->BacklogPatience());
  }
  if (report_groups_at_ != base::Time::max()) at_most = std::min(at_most, kGroupReportPeriod);
  if (!handoff_.empty() || parts_->bindings.is_behind()) at_most = {};
  asleep_ = true;
  chores_at_ = base::Time::min();
  handoff_.Alert();
  return {handoff_.descriptor(), std::min(at_most, parts_->sender.Patience(now))};
}

void EthdevLink::EndSleep() {
  if (!std::exchange(asleep_, false)) return;
  handoff_.EndSleep();
  if (parts_->kernel != nullptr) parts_->kernel->PollSoon();
  for (Queue* queue : parts_->membership.queues().polled) {
    const Queue::Guard guard(*queue, seat_);
    queue->AddSleepers(-1);
    if (queue->sleepers() == 0 && !queue->suspended()) device_.Disarm(*queue);
  }
}

}  // namespace

absl::StatusOr<std::unique_ptr<link::Link>> OpenEthdevLink(std::shared_ptr<Device> device,
                                                           size_t paths,
                                                           const link::Environment& environment) {
  const absl::StatusOr<Seat> seat = device->demux().Join();
  if (!seat.ok()) return seat.status();
  return std::make_unique<EthdevLink>(std::move(device), *seat, paths, environment);
}

}  // namespace skua::dpdk
