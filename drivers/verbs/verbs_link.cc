// The link on an unreliable-datagram queue pair: verbs:DEVICE[,OPTION=VALUE...].
//
// Data never enters the kernel. Notices, device events and completion notifications do, and one
// epoll descriptor gathers them: it is what the owner sleeps on, and a polling owner looks at it
// once a millisecond.

#include <sys/epoll.h>

#include <algorithm>
#include <thread>
#include <utility>

#include "absl/strings/str_cat.h"
#include "link/driver.h"
#include "os/descriptor.h"
#include "verbs/device.h"
#include "verbs/frame.h"
#include "verbs/neighbours.h"
#include "verbs/ports.h"
#include "verbs/queue_pair.h"
#include "verbs/receive_queue.h"
#include "verbs/send_queue.h"

namespace skua::verbs {
namespace {

using std::chrono::microseconds;
using std::chrono::milliseconds;

// Epoll's numbers for what is not a port.
constexpr uint64_t kDeviceEvents = 1U << 16U;
constexpr uint64_t kNotifications = 2U << 16U;

class VerbsLink final : public link::Link {
 public:
  VerbsLink(Device device, QueuePair pair, os::Descriptor epoll,
            const link::Environment& environment)
      : environment_(environment),
        device_(std::move(device)),
        pair_(std::move(pair)),
        epoll_(std::move(epoll)),
        ports_(epoll_.get(), device_, environment_, troubles_),
        sends_(device_, pair_, environment.counters),
        arrivals_(device_, pair_, environment),
        neighbours_(device_, pair_.get()->qp_num, ports_, sends_, environment.hosts, troubles_) {}

  ~VerbsLink() override;

  absl::Status Start();

  const link::Properties& properties() const override { return properties_; }
  absl::StatusOr<Address> Bind(Address wanted) override { return ports_.Bind(wanted); }
  absl::StatusOr<Address> BindShard(Address wanted, const link::Share& share) override {
    return ports_.Bind(wanted, &share);
  }
  void Unbind(uint16_t port) override { ports_.Unbind(port); }
  size_t Receive(base::Time now, std::span<link::Incoming> frames) override;
  size_t Allocate(std::span<link::Buffer> buffers) override { return sends_.Allocate(buffers); }
  void Send(base::Time now, std::span<const link::Outgoing> frames) override;
  size_t TakeTroubles(std::span<link::Trouble> troubles) override {
    return troubles_.Take(troubles);
  }
  Address SourceFor(uint16_t port, Address destination) override;
  bool HasCarrier() override { return device_.up() && !broken(); }
  link::Sleep PrepareSleep(base::Time now) override;
  void DeregisterMemory(base::Bytes memory) override { sends_.Deregister(memory); }
  std::shared_ptr<void> PinMemory(base::Bytes memory) override { return sends_.Pin(memory); }

  void Free(std::span<const link::Buffer> buffers) override {
    for (const link::Buffer& buffer : buffers) sends_.Free(buffer);
  }

  absl::Status RegisterMemory(base::Bytes memory) override {
    if (!sends_.Register(memory) && !std::exchange(said_copied_, true)) {
      Log(LogLevel::kWarning,
          "sends from a region are copied: the device cannot lock its pages; raise ulimit -l");
    }
    return absl::OkStatus();
  }

 private:
  bool broken() const {
    return halted_ || sends_.failure() != IBV_WC_SUCCESS || arrivals_.failure() != IBV_WC_SUCCESS;
  }
  void KeepHouse(base::Time now);
  void HandleDeviceEvents();
  void Restart(base::Time now);
  void Log(LogLevel level, const std::string& text) const {
    environment_.log(level, absl::StrCat("verbs:", device_.name(), ": ", text));
  }

  const link::Environment environment_;
  Device device_;
  QueuePair pair_;
  os::Descriptor epoll_;
  link::TroubleQueue troubles_;
  Ports ports_;
  SendQueue sends_;
  ReceiveQueue arrivals_;
  Neighbours neighbours_;
  link::Properties properties_;
  base::Time next_housekeeping_;
  base::Time next_restart_;
  bool said_copied_ = false;
  bool halted_ = false;  // The queue pair needs a restart.
  bool dead_ = false;    // No restart can help.
};

VerbsLink::~VerbsLink() {
  // The last frames, often a farewell, may have asked for no completion. Give them time to leave.
  if (!sends_.idle()) std::this_thread::sleep_for(microseconds(100));
  pair_.Stop();
  sends_.Clear();
}

absl::Status VerbsLink::Start() {
  for (const auto& [descriptor, number] : {std::pair(device_.context()->async_fd, kDeviceEvents),
                                           std::pair(pair_.descriptor(), kNotifications)}) {
    epoll_event event{.events = EPOLLIN, .data = {.u64 = number}};
    if (epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, descriptor, &event) != 0) {
      return os::SystemError("watch the device", errno);
    }
  }
  link::Buffer first{};
  if (sends_.Allocate({&first, 1}) == 0)
    return Failure(errno != 0 ? errno : ENOMEM, "register buffers");
  sends_.Free(first);
  const size_t mtu = device_.mtu();
  properties_ = {.address = device_.hosts().front().name,
                 .max_datagram_bytes = FrameLimit(mtu) - sizeof(Header),
                 // The rest of the queue is for small frames, and for buffers not yet posted again.
                 .receive_capacity_bytes = arrivals_.depth() / 4 * mtu,
                 .marks = device_.marks()};
  // Soft-RoCE is the kernel's work, and queues as a socket does.
  constexpr uint32_t kSoftwareVendor = 0xffffff;
  if (device_.limits().vendor_id == kSoftwareVendor)
    properties_.delay_allowance = microseconds(300);
  if (mtu < FrameLimit(mtu)) {
    Log(LogLevel::kWarning,
        absl::StrCat("large datagrams are copied and sent in halves: the port's MTU is ", mtu,
                     "; on RoCE, raise the interface's to 4200 or more"));
  }
  if (const base::IpHost& best = device_.hosts().front().host; best.scope() != 0) {
    Log(LogLevel::kWarning,
        absl::StrCat("its best address is the link-local ", best.ToString(),
                     ", whose scope means nothing to other hosts; give the interface another"));
  }
  return arrivals_.Fill();
}

size_t VerbsLink::Receive(base::Time now, std::span<link::Incoming> frames) {
  if (now >= next_housekeeping_) [[unlikely]] {
    KeepHouse(now);
  }
  if (sends_.awaits_completion()) sends_.Reap();
  if (broken()) [[unlikely]] {
    Restart(now);
    return 0;
  }
  arrivals_.Poll(frames.size());
  size_t count = 0;
  while (count < frames.size()) {
    const std::optional<ReceiveQueue::Arrival> arrival = arrivals_.Next();
    if (!arrival) break;
    if (!ports_.IsBound(arrival->frame.port)) [[unlikely]] {
      environment_.counters.Add(base::Count::kDropNoPort);
      continue;
    }
    const Address asked =
        neighbours_.NoteArrival(arrival->frame.source, arrival->source_queue_pair);
    link::Incoming& frame = frames[count++] = arrival->frame;
    if (frame.host.empty()) frame.host = asked;
  }
  return count;
}

void VerbsLink::Send(base::Time now, std::span<const link::Outgoing> frames) {
  if (!device_.up() || broken()) [[unlikely]] {
    const auto kind = absl::IsNotFound(device_.fault()) ? link::Trouble::Kind::kNoOwnAddress
                                                        : link::Trouble::Kind::kLinkDown;
    for (const link::Outgoing& frame : frames) {
      troubles_.Add({frame.destination, frame.source_port, kind});
      sends_.Drop(frame, base::Count::kDropLinkDown);
    }
    return;
  }
  for (const link::Outgoing& frame : frames) neighbours_.Send(now, frame);
  sends_.Flush();
}

Address VerbsLink::SourceFor(uint16_t port, Address destination) {
  const Address bound = ports_.HostOf(port);
  if (!bound.empty()) return bound.is_ipv6() == destination.is_ipv6() ? bound : Address();
  const std::optional<base::IpHost> host = environment_.hosts.Find(destination);
  const OwnHost* own = host ? device_.SourceFor(*host) : nullptr;
  return own != nullptr ? own->name : Address();
}

link::Sleep VerbsLink::PrepareSleep(base::Time now) {
  next_housekeeping_ = {};
  if (dead_) return {epoll_.get()};
  if (broken()) return {epoll_.get(), std::max(next_restart_ - now, base::Duration())};
  const bool armed = pair_.Arm();
  // An arrival from before the arming gives no notification.
  if (arrivals_.Peek()) return {epoll_.get(), {}};
  if (!armed || sends_.awaits_completion()) return {epoll_.get(), microseconds(50)};
  return {epoll_.get(), neighbours_.has_waiting() ? milliseconds(20) : base::Duration::max()};
}

void VerbsLink::KeepHouse(base::Time now) {
  std::array<epoll_event, 32> events;
  const int count = std::max(epoll_wait(epoll_.get(), events.data(), events.size(), 0), 0);
  for (const epoll_event& event : std::span(events).first(count)) {
    if (event.data.u64 == kDeviceEvents) {
      HandleDeviceEvents();
    } else if (event.data.u64 == kNotifications) {
      pair_.ClearNotifications();
    } else if (const auto heard = ports_.Read(event.data.u64, (event.events & EPOLLERR) != 0);
               heard && !broken()) {
      neighbours_.NoteNotice(now, *heard);
    }
  }
  for (const Heard& answer : ports_.TakeAnswers()) {
    if (!broken()) neighbours_.NoteNotice(now, answer);
  }
  neighbours_.Retry(now);
  sends_.Flush();
  // Where one notice came, more may wait.
  next_housekeeping_ = now + (count != 0                  ? microseconds(0)
                              : neighbours_.has_waiting() ? microseconds(20)
                                                          : milliseconds(1));
}

void VerbsLink::HandleDeviceEvents() {
  const bool was_up = device_.up();
  const Device::Events events = device_.ReadEvents();
  if (events.port_changed) {
    neighbours_.ForgetPaths();
    if (const absl::Status followed = ports_.FollowHosts(); !followed.ok()) {
      Log(LogLevel::kWarning, absl::StrCat("a new address is not served: ", followed.message()));
    }
  }
  halted_ |= events.queue_pair_failed;
  if (events.fatal) {
    Log(LogLevel::kError, "the device has failed; close it and open it again");
    // The descriptors of a removed device stay readable.
    epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, device_.context()->async_fd, nullptr);
    epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, pair_.descriptor(), nullptr);
    sends_.Flush();
    pair_.Stop();
    sends_.Clear();
    halted_ = dead_ = true;
  } else if (was_up != device_.up()) {
    Log(was_up ? LogLevel::kWarning : LogLevel::kInfo,
        absl::StrCat("port ", device_.port(), was_up ? " is down: " : " is up",
                     device_.fault().message()));
  }
}

void VerbsLink::Restart(base::Time now) {
  if (dead_ || now < next_restart_) return;
  next_restart_ = now + milliseconds(100);
  const ibv_wc_status cause =
      sends_.failure() != IBV_WC_SUCCESS ? sends_.failure() : arrivals_.failure();
  pair_.Stop();
  sends_.Clear();
  absl::Status status = pair_.Start();
  if (status.ok()) status = arrivals_.Fill();
  halted_ = !status.ok();
  Log(LogLevel::kWarning,
      absl::StrCat("the queue pair failed (",
                   cause == IBV_WC_SUCCESS ? "fatal event" : ibv_wc_status_str(cause), ")",
                   halted_ ? "; " : " and was restarted", status.message()));
}

absl::StatusOr<std::unique_ptr<link::Link>> Open(const link::DeviceSpec& spec,
                                                 const link::Environment& environment) {
  absl::StatusOr<Device> device = Device::Open(spec, environment.hosts.table());
  if (!device.ok()) return device.status();
  absl::StatusOr<QueuePair> pair = QueuePair::Create(*device);
  if (!pair.ok()) return pair.status();
  os::Descriptor epoll(epoll_create1(EPOLL_CLOEXEC));
  if (!epoll.valid()) return os::SystemError("create an epoll descriptor", errno);
  auto opened = std::make_unique<VerbsLink>(*std::move(device), *std::move(pair), std::move(epoll),
                                            environment);
  if (absl::Status started = opened->Start(); !started.ok()) return started;
  return opened;
}

}  // namespace
}  // namespace skua::verbs

SKUA_DRIVER_ENTRY skua_verbs_driver() {
  static constexpr skua::link::Driver kDriver = {SKUA_VERSION, skua::verbs::Open};
  return &kDriver;
}
