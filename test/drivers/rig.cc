#include "drivers/rig.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <iterator>
#include <optional>
#include <sstream>

#include "drivers/links.h"
#include "drivers/reflector.h"
#include "os/descriptor.h"
#include "os/routes.h"
#include "sim/network.h"
#include "worker/driver_table.h"

namespace skua::test {
namespace {

FarEnd Describe(Reflector& reflector) {
  return {reflector.addresses(), reflector.link().properties().max_datagram_bytes};
}

class SimRig final : public Rig {
 public:
  explicit SimRig(const sim::LinkOptions& options) : options_(options) {}

  absl::StatusOr<FarEnd> StartFarEnd() override {
    reflector_.emplace(network_.OpenLink(owner_.environment(), options_));
    if (absl::Status bound = reflector_->Bind(); !bound.ok()) return bound;
    options_.host = 0x0a000064;
    return Describe(*reflector_);
  }

  absl::StatusOr<std::unique_ptr<link::Link>> OpenNearEnd(
      const link::Environment& environment) override {
    return network_.OpenLink(environment, options_);
  }

  base::Time Now() override { return network_.now(); }

  bool Wait(int /*descriptor*/, base::Duration limit) override {
    network_.AdvanceTo(std::min(network_.next_event(), Now() + limit));
    reflector_->Poll(Now());
    return false;
  }

 private:
  sim::LinkOptions options_;
  sim::Network network_{1};
  Owner owner_;
  std::optional<Reflector> reflector_;
};

class DeviceRig final : public Rig {
 public:
  DeviceRig(std::string near, std::string far, const char* far_prefix)
      : near_(std::move(near)), far_(std::move(far)), far_prefix_(far_prefix) {}

  ~DeviceRig() override {
    if (child_ == 0) return;
    channel_ = {};
    int status = 0;
    waitpid(child_, &status, 0);
    EXPECT_EQ(status, 0) << "the far end did not end cleanly";
  }

  absl::StatusOr<FarEnd> StartFarEnd() override {
    if (far_prefix_ != nullptr) return Spawn();
    auto link = worker::OpenLink(far_, owner_.environment());
    if (!link.ok()) return link.status();
    reflector_.emplace(*std::move(link));
    if (absl::Status bound = reflector_->Bind(); !bound.ok()) return bound;
    return Describe(*reflector_);
  }

  absl::StatusOr<std::unique_ptr<link::Link>> OpenNearEnd(
      const link::Environment& environment) override {
    return worker::OpenLink(near_, environment);
  }

  base::Time Now() override { return RealTime(); }

  bool Wait(int descriptor, base::Duration limit) override {
    if (reflector_ && reflector_->Poll(Now())) limit = {};
    const timespec timeout{
        .tv_nsec = std::min<base::Duration>(limit, std::chrono::milliseconds(1)).count()};
    pollfd watched{descriptor, POLLIN};
    return ppoll(&watched, 1, &timeout, nullptr) > 0;
  }

 private:
  absl::StatusOr<FarEnd> Spawn() {
    std::array<int, 2> ends{};
    socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data());
    channel_ = os::Descriptor(ends[0]);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    const std::string program =
        std::filesystem::read_symlink("/proc/self/exe").replace_filename("link-reflector");
    const std::string script =
        std::string("exec ") + far_prefix_ + R"( ${SKUA_EMULATOR:+"$SKUA_EMULATOR"} "$0" "$1")";
    const std::array<const char*, 6> arguments = {"sh", "-c", script.c_str(), program.c_str(),
                                                  far_.c_str()};
    posix_spawn(&child_, "/bin/sh", &actions, nullptr, const_cast<char**>(arguments.data()),
                environ);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    return ReadGreeting();
  }

  absl::StatusOr<FarEnd> ReadGreeting() {
    std::string line;
    for (char next = 0; read(channel_.get(), &next, 1) == 1;) {
      line += next;
      if (next != '\n') continue;
      std::istringstream fields(std::exchange(line, {}));
      std::string word;
      uint32_t host = 0;
      uint16_t first = 0;
      uint16_t second = 0;
      size_t bytes = 0;
      if (fields >> word >> host >> first >> second >> bytes && word == "ready") {
        return FarEnd{{Address::FromIpv4(host, first), Address::FromIpv4(host, second)}, bytes};
      }
    }
    return absl::UnavailableError("link-reflector did not start");
  }

  const std::string near_;
  const std::string far_;
  const char* const far_prefix_;
  Owner owner_;
  std::optional<Reflector> reflector_;
  os::Descriptor channel_;
  pid_t child_ = 0;
};

RigFactory OnDevice(std::string name, const std::string& near, const std::string& far,
                    const char* far_prefix = nullptr) {
  return {std::move(name), [=] { return std::make_unique<DeviceRig>(near, far, far_prefix); }};
}

RigFactory OnSim(std::string name, const sim::LinkOptions& options) {
  return {std::move(name), [=] { return std::make_unique<SimRig>(options); }};
}

std::vector<std::string> WordsOf(const char* variable) {
  const char* value = secure_getenv(variable);
  std::istringstream words(value != nullptr ? value : "");
  return {std::istream_iterator<std::string>(words), {}};
}

RigFactory OnLoopback(std::string name, const std::string& near, const std::string& far,
                      const char* far_prefix = nullptr) {
  RigFactory factory = OnDevice(std::move(name), near, far, far_prefix);
  if (os::ChooseOwnAddress(os::Family::kIpv6, "lo").ok()) {
    factory.near_hosts = factory.far_hosts = {"::1"};
  }
  factory.reports_troubles = true;
  return factory;
}

}  // namespace

std::vector<RigFactory> SelectedRigs() {
  if (const char* near = secure_getenv("SKUA_TEST_NEAR")) {
    const char* far = secure_getenv("SKUA_TEST_FAR");
    RigFactory device = OnDevice("device", near, far != nullptr ? far : near,
                                 secure_getenv("SKUA_TEST_FAR_PREFIX"));
    device.near_hosts = WordsOf("SKUA_TEST_NEAR_HOSTS");
    device.far_hosts = WordsOf("SKUA_TEST_FAR_HOSTS");
    device.reports_troubles = !WordsOf("SKUA_TEST_TROUBLES").empty();
    return {device};
  }
  return {OnSim("sim", {}),
          OnSim("sim_nic", {.max_datagram_bytes = 4068,
                            .bits_per_second = 10'000'000'000,
                            .hold_time = std::chrono::microseconds(30)}),
          OnLoopback("udp", "udp:lo", "udp:lo"),
          OnLoopback("udp_two_processes", "udp:lo,mtu=1500", "udp:lo,mtu=1500", ""),
          OnLoopback("fault", "udp:lo,delay=20us,reorder=10%,duplicate=10%", "udp:lo")};
}

}  // namespace skua::test
