#include "worker/core.h"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/random.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <new>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "base/best_effort.h"
#include "inspect/stats_query.h"
#include "message/device.h"
#include "os/system_error.h"
#include "worker/departure.h"
#include "worker/driver_table.h"

namespace skua::worker {
namespace {

// The same call has given the worker its secret. Only a filter on system calls could fail it now,
// and then nothing may go on.
void DrawRandom(base::MutableBytes bytes) {
  if (getentropy(bytes.data(), bytes.size()) != 0) throw std::bad_alloc();
}

}  // namespace

absl::Status CheckSettings(const Settings& settings) {
  struct Range {
    const char* name;
    int64_t value;
    int64_t least;
    int64_t most;
  };
  constexpr int64_t kMonthMs = int64_t{30} * 24 * 3600 * 1000;
  const auto size = [](size_t value) {
    return static_cast<int64_t>(std::min<size_t>(value, INT64_MAX));
  };
  const std::array<Range, 8> ranges = {{
      {"peer_timeout (ms)", settings.peer_timeout.count(), 1, kMonthMs},
      {"idle_timeout (ms)", settings.idle_timeout.count(), 1, kMonthMs},
      {"keepalive (ms)", settings.keepalive.count(), 0, kMonthMs},
      {"linger (ms)", settings.linger.count(), 0, kMonthMs},
      {"eager_bytes", size(settings.eager_bytes), 0, int64_t{1} << 20},
      {"unexpected_bytes", size(settings.unexpected_bytes), 0, int64_t{1} << 40},
      {"unexpected_messages", size(settings.unexpected_messages), 1, int64_t{1} << 24},
      {"max_peers", size(settings.max_peers), 1, int64_t{1} << 24},
  }};
  for (const Range& range : ranges) {
    if (range.value >= range.least && range.value <= range.most) continue;
    return absl::InvalidArgumentError(absl::StrCat("the setting ", range.name, " is ", range.value,
                                                   "; it must be from ", range.least, " to ",
                                                   range.most));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<Core>> Core::Open(std::string_view device, const Settings& settings,
                                                 LogHook log) {
  if (absl::Status status = CheckSettings(settings); !status.ok()) return status;
  base::Secret secret;
  if (getentropy(secret.data(), sizeof secret) != 0) {
    return absl::ErrnoToStatus(errno, "cannot get random bytes");
  }
  const int descriptor = epoll_create1(EPOLL_CLOEXEC);
  if (descriptor < 0) return os::SystemError("create an epoll descriptor", errno);
  absl::Cleanup undo = [descriptor] { close(descriptor); };
  if (!log) log = [](LogLevel, std::string_view) {};
  std::unique_ptr<Core> core(new Core(device, settings, std::move(log), secret, descriptor));
  std::move(undo).Cancel();
  const auto first = core->FindDevice(device.empty() ? "udp" : device);
  if (!first.ok()) return first.status();
  core->first_links_ = {&(*first)->link()};
  for (message::Device* rail : (*first)->further_rails())
    core->first_links_.push_back(&rail->link());
  core->engine_.Flush(core->Now());  // Sets the engine's time.
  return core;
}

Core::Core(std::string_view device, const Settings& settings, LogHook log,
           const base::Secret& secret, int descriptor)
    : log_(std::move(log)),
      publisher_(device, descriptor, hosts_),
      guarded_log_([this](LogLevel level, std::string_view text) { engine_.Log(level, text); }),
      environment_{publisher_.counters(), guarded_log_, hosts_, inspect::OwnStatistics},
      descriptor_(descriptor),
      opener_(getpid()),
      local_host_(OpenLocalHost(descriptor, guarded_log_)),
      engine_({.settings = settings,
               .secret = secret,
               .clock = [this] { return Now(); },
               .keys = {.draw_random = DrawRandom, .clock = [this] { return Now(); }},
               .local_host = local_host_.get()},
              {publisher_.counters(), log_, hosts_}),
      random_({base::KeyedHash(secret, {0, 0}), base::KeyedHash(secret, {0, 1})}) {}

Core::~Core() { close(descriptor_); }

absl::Status Core::WakeOn(int other) const {
  epoll_event event = {.events = EPOLLIN};
  if (epoll_ctl(descriptor_, EPOLL_CTL_ADD, other, &event) == 0) return absl::OkStatus();
  return absl::ErrnoToStatus(errno, "cannot watch a descriptor");
}

bool Core::is_inherited() const { return getpid() != opener_; }

message::Device* Core::KnownDevice(std::string_view device) const {
  for (const auto& [name, known] : devices_) {
    if (device.empty() || name == device) return known;
  }
  return nullptr;
}

absl::StatusOr<message::Device*> Core::FindDevice(std::string_view device) {
  if (message::Device* const known = KnownDevice(device)) return known;
  absl::StatusOr<std::shared_ptr<KeyFile>> keys = KeyFile::Of(device, log_);
  if (!keys.ok()) return keys.status();
  auto rails = OpenRails(device, environment_);
  if (!rails.ok()) return rails.status();
  return Attach(device, *rails, *std::move(keys),
                TakesNeighbours(device) ? HostIdOfThisThread() : 0);
}

absl::StatusOr<message::Device*> Core::FindDeviceForDatagrams(std::string_view device) {
  absl::StatusOr<message::Device*> found = FindDevice(device);
  if (found.ok() && KeysOf(**found) != nullptr) return RefuseDatagrams();
  return found;
}

absl::Status RefuseDatagrams() {
  return absl::FailedPreconditionError(
      "a datagram endpoint sends clear text, so it cannot have a key: use a reliable endpoint, or "
      "a device without key_file=");
}

absl::StatusOr<message::Device*> Core::AddDevice(std::string_view name,
                                                 std::unique_ptr<link::Link> link) {
  const message::Device& first = *KnownDevice({});
  return Attach(name, {&link, 1}, keys_.FileOf(first), first.host_id());
}

absl::StatusOr<message::Device*> Core::Attach(std::string_view name,
                                              std::span<std::unique_ptr<link::Link>> rails,
                                              std::shared_ptr<KeyFile> keys, uint64_t host_id) {
  for (const std::unique_ptr<link::Link>& link : rails) {
    const int interrupt = link->PrepareSleep(Now()).descriptor;
    if (interrupt < 0) continue;
    if (absl::Status watched = WakeOn(interrupt); !watched.ok()) return watched;
  }
  message::Device& added = engine_.AddDevice(std::move(rails.front()), host_id);
  for (std::unique_ptr<link::Link>& link : rails.subspan(1)) {
    publisher_.Add(engine_.AddRail(added, std::move(link)));
  }
  if (keys != nullptr) keys_.Add(added, std::move(keys), Now());
  publisher_.Add(added);
  return devices_.emplace_back(name, &added).second;
}

absl::StatusOr<std::unique_ptr<message::Endpoint>> Core::OpenEndpoint(Address wanted,
                                                                      std::string_view device,
                                                                      const link::Share* share,
                                                                      crypto::SharedKeyring keys) {
  if (hosts_.ShardOf(wanted)) {
    return absl::InvalidArgumentError("cannot bind " + hosts_.Format(wanted) +
                                      ": give HOST:PORT, and the index in the options");
  }
  const absl::StatusOr<message::Device*> found = FindDevice(device);
  if (!found.ok()) return found.status();
  if (keys == nullptr) keys = KeysOf(**found);
  auto endpoint = message::Endpoint::Open(engine_, **found, wanted, share, std::move(keys));
  if (endpoint.ok()) publisher_.Add(**endpoint);
  return endpoint;
}

std::shared_ptr<void> Core::PinMemory(base::Bytes memory) const {
  if (first_links_.size() == 1) return first_links_.front()->PinMemory(memory);
  auto pins = std::make_shared<std::vector<std::shared_ptr<void>>>();
  for (link::Link* link : first_links_) pins->push_back(link->PinMemory(memory));
  return pins;
}

void Core::CloseEndpoint(std::unique_ptr<message::Endpoint> endpoint) {
  CloseEndpoint(std::move(endpoint), [this](base::Duration patience) {
    if (Poll() == 0 && patience > base::Duration::zero()) Sleep(patience);
  });
}

void Core::CloseEndpoint(std::unique_ptr<message::Endpoint> endpoint, Pause pause) {
  const base::Time deadline = Now() + engine_.settings().linger;
  Flush();
  base::BestEffort([&] {
    for (Departure departure(*endpoint, deadline); !engine_.stopped();) {
      const Departure::Next next = departure.Step(Now());
      Flush();
      if (next == Departure::Next::kOver) break;
      pause(next == Departure::Next::kWait ? deadline - Now() : base::Duration::zero());
    }
  });
  endpoint.reset();
  WaitForDevices(pause);
}

void Core::Release(std::span<message::CompletionTarget> targets, Pause pause) {
  Flush();  // A send that only waits for its batch is not to be cancelled.
  engine_.Release(targets);
  Kick();
  WaitForDevices(pause);
}

void Core::WaitForDevices(Pause pause) {
  engine_.MarkDraining();
  while (engine_.is_marked_draining()) pause(base::Duration::zero());
}

base::Duration Core::PrepareSleep() {
  publisher_.PrepareSleep(engine_);
  Flush();
  const base::Time now = Now();
  const base::Time deadline = engine_.NextDeadline();
  if (deadline <= now || !engine_.PrepareSleep()) return base::Duration::zero();
  base::Duration longest = deadline == base::kNever ? base::Duration::max() : deadline - now;
  for (const auto& [name, device] : devices_) {
    longest = std::min(longest, device->link().PrepareSleep(now).at_most);
    for (message::Device* rail : device->further_rails()) {
      longest = std::min(longest, rail->link().PrepareSleep(now).at_most);
    }
  }
  return longest;
}

void Core::Sleep(base::Duration timeout) {
  timeout = std::min(timeout, PrepareSleep());
  if (timeout <= base::Duration::zero()) return;
  const auto seconds = std::chrono::floor<std::chrono::seconds>(timeout);
  const timespec wait = {seconds.count(), (timeout - seconds).count()};
  pollfd watched = {.fd = descriptor_, .events = POLLIN};
  ppoll(&watched, 1, &wait, nullptr);  // A signal ends the sleep early, which is harmless.
}

}  // namespace skua::worker
