#include "dpdk/memif/relay.h"

#include <linux/sockios.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "absl/strings/str_cat.h"
#include "dpdk/eal.h"
#include "os/system_error.h"

namespace skua::dpdk {
namespace {

constexpr std::chrono::microseconds kAtOnce(1);
constexpr std::chrono::microseconds kShortRetry(200);
constexpr std::chrono::microseconds kLongestRetry(20'000);

constexpr int kQuietTurns = 10;

}  // namespace

absl::StatusOr<std::unique_ptr<Relay>> Relay::Start(Options options) {
  std::unique_ptr<Relay> relay(new Relay(std::move(options)));
  relay->epoll_ = Descriptor(epoll_create1(EPOLL_CLOEXEC));
  if (!relay->epoll_.valid()) return os::SystemError("watch the wire", errno);
  relay->timer_ = Descriptor(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK));
  if (!relay->timer_.valid()) return os::SystemError("create a timer", errno);
  if (relay->options_.is_server) {
    relay->listener_ = ListenAt(relay->options_.socket_path);
    if (!relay->listener_.valid()) {
      return os::SystemError(absl::StrCat("listen at ", relay->options_.socket_path), errno);
    }
  }
  relay->WakeOn(relay->timer_, true);

  const std::lock_guard lock(relay->mutex_);
  rte_intr_handle* interrupt = rte_intr_instance_alloc(RTE_INTR_INSTANCE_F_PRIVATE);
  if (interrupt == nullptr) return DpdkError("allocate an interrupt handle", ENOMEM);
  rte_intr_fd_set(interrupt, relay->epoll_.get());
  rte_intr_type_set(interrupt, RTE_INTR_HANDLE_EXT);
  if (const int result = rte_intr_callback_register(interrupt, OnInterrupt, relay.get());
      result != 0) {
    rte_intr_instance_free(interrupt);
    return DpdkError("join DPDK's interrupt thread", result);
  }
  relay->interrupt_ = interrupt;
  relay->WakeAfter(kAtOnce);
  return relay;
}

Relay::~Relay() {
  if (interrupt_ == nullptr) return;
  std::unique_lock lock(mutex_);
  stop_ = true;
  WakeAfter(kAtOnce);
  stopped_.wait(lock, [this] { return interrupt_ == nullptr; });
}

void Relay::OnInterrupt(void* relay) { static_cast<Relay*>(relay)->Step(); }

// The interrupt thread aborts if a descriptor is closed while it builds its list of them. So the
// relay is let go only from that thread, once it is off the list.
void Relay::OnUnregistered(rte_intr_handle* /*handle*/, void* relay) {
  auto& self = *static_cast<Relay*>(relay);
  const std::lock_guard lock(self.mutex_);
  rte_intr_instance_free(std::exchange(self.interrupt_, nullptr));
  self.stopped_.notify_all();
}

void Relay::Step() {
  const std::lock_guard lock(mutex_);
  uint64_t expirations = 0;
  [[maybe_unused]] const ssize_t ignored = read(timer_.get(), &expirations, sizeof expirations);

  if (state_ == State::kSeeking && !stop_) Seek();
  if (state_ == State::kHandshaking || state_ == State::kSettling || state_ == State::kUp) {
    if (stop_ || !Forward(peer_, port_) || !Forward(port_, peer_)) HangUp();
  }
  if (state_ == State::kSettling) {
    if (options_.port_is_connected()) {
      state_ = State::kUp;
      retry_ = {};
      options_.on_up(doorbell_.get());
    } else {
      WakeAfter(kShortRetry);
    }
  }
  if (state_ == State::kHangingUp && PortHasHungUp()) {
    WakeOn(port_, false);
    port_ = {};
    state_ = State::kSeeking;
    RetryLater();
  }
  if (state_ == State::kSeeking && stop_) {
    rte_intr_callback_unregister_pending(interrupt_, OnInterrupt, this, OnUnregistered);
  }
}

void Relay::Seek() {
  WakeOn(listener_, true);
  peer_ = options_.is_server ? AcceptFrom(listener_) : ConnectTo(options_.socket_path);
  if (!peer_.valid() && options_.is_server && errno == EAGAIN) return;
  WakeOn(listener_, false);
  if (peer_.valid()) port_ = options_.connect_to_port();
  if (!port_.valid()) {
    peer_ = {};
    return RetryLater();
  }
  WakeOn(peer_, true);
  WakeOn(port_, true);
  state_ = State::kHandshaking;
}

bool Relay::Forward(const Descriptor& from, const Descriptor& to) {
  for (;;) {
    ControlMessage message;
    const ReadResult result = ReadMessage(from, message);
    if (result != ReadResult::kMessage) return result == ReadResult::kNothingYet;
    // After the handshake the only message is a farewell, and the driver takes any other for one.
    if (state_ != State::kHandshaking || message.type() == ControlMessage::Type::kDisconnect) {
      return false;
    }
    if (!WriteMessage(to, message)) return false;
    Inspect(message);
  }
}

void Relay::Inspect(ControlMessage& message) {
  if (message.type() == ControlMessage::Type::kAddRegion) {
    region_ = std::move(message.attachment);
  } else if (message.type() == ControlMessage::Type::kAddRing &&
             message.ring_leads_to_server() == options_.is_server) {
    doorbell_ = Doorbell::Create(region_, message.ring_offset(), std::move(message.attachment));
  } else if (message.type() == ControlMessage::Type::kConnected) {
    state_ = State::kSettling;
  }
}

void Relay::HangUp() {
  if (state_ == State::kUp) options_.on_down();
  doorbell_.reset();
  region_ = {};
  WakeOn(peer_, false);
  peer_ = {};
  shutdown(port_.get(), SHUT_WR);
  state_ = State::kHangingUp;
}

bool Relay::PortHasHungUp() {
  for (;;) {
    ControlMessage unwanted;
    const ReadResult result = ReadMessage(port_, unwanted);
    if (result == ReadResult::kMessage) continue;
    // A child of the host may have inherited the port's end and so keep it open. The port is done
    // all the same once it has read all that we sent and has had another turn.
    int unread = 0;
    ioctl(port_.get(), SIOCOUTQ, &unread);
    if (result == ReadResult::kClosed || (unread == 0 && ++quiet_turns_ > kQuietTurns)) break;
    WakeAfter(kShortRetry);
    return false;
  }
  quiet_turns_ = 0;
  return true;
}

void Relay::WakeOn(const Descriptor& descriptor, bool wanted) const {
  if (!descriptor.valid()) return;
  epoll_event event{.events = EPOLLIN};
  epoll_ctl(epoll_.get(), wanted ? EPOLL_CTL_ADD : EPOLL_CTL_DEL, descriptor.get(), &event);
}

void Relay::WakeAfter(std::chrono::microseconds delay) const {
  const itimerspec when{.it_value = {.tv_nsec = std::chrono::nanoseconds(delay).count()}};
  timerfd_settime(timer_.get(), 0, &when, nullptr);
}

void Relay::RetryLater() {
  retry_ = std::clamp(retry_ * 2, kShortRetry, kLongestRetry);
  WakeAfter(retry_);
}

}  // namespace skua::dpdk
