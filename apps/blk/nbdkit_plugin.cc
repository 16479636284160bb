// nbdkit-skua-plugin.so: makes a skua-blk target an NBD export, for ordinary tools.

#define NBDKIT_API_VERSION 2
#include <nbdkit-plugin.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <exception>
#include <filesystem>
#include <string>
#include <vector>

#include "blk/gateway.h"
#include "common/device.h"
#include "common/keys.h"
#include "common/units.h"

#define THREAD_MODEL NBDKIT_THREAD_MODEL_PARALLEL

namespace skua::blk {
namespace {

struct Plugin {
  WorkerOptions worker = {.device = apps::DefaultDevice()};
  std::optional<TargetName> target;
  std::chrono::nanoseconds patience = std::chrono::seconds(60);
  std::unique_ptr<Gateway> gateway;
};

// Never destroyed: nbdkit may exit while its threads are still in a call.
Plugin& plugin = *new Plugin;

// One NBD client. It stays with the volume that it found, whatever the target exports later.
struct Connection {
  Description volume;
  std::atomic<uint64_t> losses = 0;  // Those that it has been told of, or that came before it.
};

Connection& ConnectionOf(void* handle) { return *static_cast<Connection*>(handle); }

int Fail(int error, std::string_view text) {
  nbdkit_error("%.*s", static_cast<int>(text.size()), text.data());
  nbdkit_set_error(error);
  return -1;
}

int Check(const absl::Status& status) {
  return status.ok() ? 0 : Fail(EINVAL, std::string(status.message()));
}

int Check(const Call& call) {
  if (call.ok()) return 0;
  const int error = call.status == Status::kNoSpace    ? ENOSPC
                    : call.status == Status::kReadOnly ? EROFS
                    : call.status == Status::kPastEnd  ? EINVAL
                                                       : EIO;
  return Fail(error, "target " + plugin.target->text + ": " + DescribeFailure(call));
}

// No exception may reach nbdkit, which is C.
template <typename Body>
int Guard(Body body) {
  try {
    return body();
  } catch (const std::exception& exception) {
    return Fail(ENOMEM, exception.what());
  }
}

// A bare number is seconds, as in nbdkit's own parameters.
absl::StatusOr<std::chrono::nanoseconds> ParseTime(const std::string& text) {
  const bool bare = !text.empty() && text.find_first_not_of("0123456789.") == std::string::npos;
  return apps::ParseDuration(bare ? text + "s" : text);
}

absl::Status SetParameter(const std::string& key, const std::string& value) {
  if (key == "target") {
    const absl::StatusOr<TargetName> target = TargetName::Parse(value);
    if (target.ok()) plugin.target = *target;
    return target.status();
  }
  if (key == "device") {
    plugin.worker.device = value;
    return absl::OkStatus();
  }
  if (key != "timeout" && key != "retry" && key != "keepalive") {
    return absl::InvalidArgumentError("unknown parameter '" + key +
                                      "'; there are target, device, timeout, retry and keepalive");
  }
  const auto time = ParseTime(value);
  if (!time.ok()) return time.status();
  const auto rounded = std::chrono::ceil<std::chrono::milliseconds>(*time);
  if (key == "retry") plugin.patience = *time;
  if (key == "timeout") plugin.worker.settings.peer_timeout = rounded;
  if (key == "keepalive") plugin.worker.settings.keepalive = rounded;
  return absl::OkStatus();
}

int Configure(const char* key, const char* value) {
  return Guard([&] { return Check(SetParameter(key, value)); });
}

// nbdkit leaves its folder when it goes into the background.
void MakeKeyFileAbsolute(std::string& device) {
  const std::string_view path = apps::KeyFileOf(device);
  if (path.empty() || path.starts_with('/') || path.starts_with("~/")) return;
  device.insert(path.data() - device.data(), std::filesystem::current_path() / "");
}

int CheckConfiguration() {
  return Guard([] {
    MakeKeyFileAbsolute(plugin.worker.device);
    return plugin.target ? 0 : Fail(EINVAL, "target=HOST:PORT is needed");
  });
}

// A request that waits for the right key would otherwise say why only when it gives up.
void Log(LogLevel level, std::string_view line) {
  const bool is_news = level != LogLevel::kInfo && apps::IsNewsOfKeys(line);
  (is_news ? nbdkit_error : nbdkit_debug)("%.*s", static_cast<int>(line.size()), line.data());
}

// Neither a thread nor DPDK survives the fork by which nbdkit goes into the background.
int StartAfterFork() {
  return Guard([] {
    plugin.worker.log = Log;
    auto gateway = Gateway::Open(plugin.worker, *plugin.target);
    if (!gateway.ok()) return Check(gateway.status());
    plugin.gateway = *std::move(gateway);
    return 0;
  });
}

void CleanUp() { plugin.gateway.reset(); }

// After that fork nobody hears of a failure, and --run waits for ever. So a child tries first.
int Rehearse() {
  const pid_t child = fork();
  if (child == 0) {
    const int result = StartAfterFork();
    CleanUp();
    _exit(result == 0 ? 0 : 1);
  }
  int status = 0;
  while (child > 0 && waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
  return status == 0 ? 0 : Fail(EINVAL, "cannot start on the device " + plugin.worker.device);
}

void* Connect(int /*read_only*/) {
  std::unique_ptr<Connection> connection;
  const int result = Guard([&] {
    connection = std::make_unique<Connection>();
    Call call = {.data = &connection->volume};
    plugin.gateway->Run({&call, 1});
    connection->losses = call.losses;
    return Check(call);
  });
  return result == 0 ? connection.release() : nullptr;
}

// Cuts a range into requests that the protocol allows, and runs them side by side.
std::vector<Call> RunRange(void* handle, Command command, void* data, uint32_t count,
                           uint64_t offset, uint32_t flags) {
  const uint64_t most = command == Command::kDiscard ? kMaxDiscardBytes : kMaxTransferBytes;
  std::vector<Call> calls;
  for (uint64_t done = 0; done < count; done += most) {
    calls.push_back({.request = {.command = command,
                                 .flags = (flags & NBDKIT_FLAG_FUA) != 0 ? kDurable : uint16_t{0},
                                 .length = static_cast<uint32_t>(std::min(most, count - done)),
                                 .volume = ConnectionOf(handle).volume.volume,
                                 .offset = offset + done},
                     .data = data == nullptr ? nullptr : static_cast<std::byte*>(data) + done,
                     .patience = plugin.patience});
  }
  plugin.gateway->Run(calls);
  return calls;
}

// Gives nbdkit's result, which is `if_unsupported` for a discard that the disk cannot do.
int Transfer(void* handle, Command command, void* data, uint32_t count, uint64_t offset,
             uint32_t flags, int if_unsupported = -1) {
  return Guard([&] {
    for (const Call& call : RunRange(handle, command, data, count, offset, flags)) {
      if (command == Command::kDiscard && call.status == Status::kUnsupported) {
        nbdkit_set_error(EOPNOTSUPP);
        return if_unsupported;
      }
      if (!call.ok()) return Check(call);
    }
    return 0;
  });
}

int Read(void* handle, void* data, uint32_t count, uint64_t offset, uint32_t /*flags*/) {
  return Transfer(handle, Command::kRead, data, count, offset, 0);
}

int Write(void* handle, const void* data, uint32_t count, uint64_t offset, uint32_t flags) {
  return Transfer(handle, Command::kWrite, const_cast<void*>(data), count, offset, flags);
}

// A trim is only advice.
int Trim(void* handle, uint32_t count, uint64_t offset, uint32_t flags) {
  return Transfer(handle, Command::kDiscard, nullptr, count, offset, flags, /*if_unsupported=*/0);
}

// On EOPNOTSUPP nbdkit writes the zeros itself.
int Zero(void* handle, uint32_t count, uint64_t offset, uint32_t flags) {
  if ((flags & NBDKIT_FLAG_MAY_TRIM) != 0) {
    return Transfer(handle, Command::kDiscard, nullptr, count, offset, flags);
  }
  nbdkit_set_error(EOPNOTSUPP);
  return -1;
}

int Flush(void* handle, uint32_t /*flags*/) {
  return Guard([&] {
    Connection& connection = ConnectionOf(handle);
    Call call = {.request = {.command = Command::kFlush, .volume = connection.volume.volume},
                 .patience = plugin.patience};
    plugin.gateway->Run({&call, 1});
    if (!call.ok() || connection.losses.exchange(call.losses) >= call.losses) return Check(call);
    return Fail(EIO, "the target's machine restarted, and writes since the last flush may be lost");
  });
}

nbdkit_plugin Declare() {
  nbdkit_plugin table = {};
  table.name = "skua";
  table.longname = "Skua block initiator";
  table.version = SKUA_VERSION;
  table.magic_config_key = "target";
  table.config_help =
      "target=HOST:PORT  (required) Where skua-blk serve listens. A name is looked up for\n"
      "                  each reconnection. An IPv6 address goes in brackets.\n"
      "device=STRING     Such as xdp:eth1 (default FI_SKUA_DEVICE, or else udp).\n"
      "                  Add ,key_file=PATH to encrypt and authenticate.\n"
      "timeout=TIME      How long the target may be silent (default 10s).\n"
      "retry=TIME        How long to go on reconnecting after that (default 60s).\n"
      "keepalive=TIME    How often to refresh a NAT or a firewall when idle (default 15s).\n"
      "Example:\n"
      "  nbdkit -U - skua target=127.0.0.1:7000 --run 'nbdcopy --flush data.img \"$uri\"'";
  table.config = Configure;
  table.config_complete = CheckConfiguration;
  table.get_ready = Rehearse;
  table.after_fork = StartAfterFork;
  table.cleanup = CleanUp;
  table.open = Connect;
  table.close = [](void* handle) { delete &ConnectionOf(handle); };
  table.get_size = [](void* handle) {
    return static_cast<int64_t>(ConnectionOf(handle).volume.size_bytes);
  };
  table.can_write = [](void* handle) { return ConnectionOf(handle).volume.read_only() ? 0 : 1; };
  table.can_fua = [](void*) { return NBDKIT_FUA_NATIVE; };
  table.can_multi_conn = [](void*) { return 1; };
  table.pread = Read;
  table.pwrite = Write;
  table.trim = Trim;
  table.zero = Zero;
  table.flush = Flush;
  return table;
}

nbdkit_plugin declaration = Declare();

}  // namespace
}  // namespace skua::blk

#pragma GCC visibility push(default)
NBDKIT_REGISTER_PLUGIN(skua::blk::declaration)
#pragma GCC visibility pop
