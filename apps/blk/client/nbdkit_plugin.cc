// nbdkit-skua-plugin.so: makes a skua-blk target an NBD export, for ordinary tools.

#define NBDKIT_API_VERSION 2
#include <nbdkit-plugin.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <exception>
#include <string>

#include "blk/client/gateway.h"
#include "blk/client/plugin_parameters.h"
#include "common/device.h"
#include "common/keys.h"

#define THREAD_MODEL NBDKIT_THREAD_MODEL_PARALLEL

namespace skua::blk {
namespace {

static_assert(SKUA_BLK_EXTENT_HOLE == NBDKIT_EXTENT_HOLE &&
              SKUA_BLK_EXTENT_ZERO == NBDKIT_EXTENT_ZERO);

struct Plugin {
  PluginParameters parameters;
  std::unique_ptr<Gateway> gateway;
};

// Never destroyed: nbdkit may exit while its threads are still in a call.
Plugin& plugin = *new Plugin;

// One NBD client. It stays with the volume that it found, whatever the target exports later.
struct Connection {
  skua_blk_volume_info info;
  skua_blk_volume* volume = nullptr;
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

// Only these three mean to an NBD client what they mean here.
int Check(const Answer& answer) {
  if (answer.error == 0) return 0;
  const bool is_known = answer.error == ENOSPC || answer.error == EROFS || answer.error == EINVAL;
  return Fail(is_known ? answer.error : EIO,
              "target " + plugin.parameters.initiator.target + ": " + answer.text);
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

int Configure(const char* key, const char* value) {
  return Guard([&] { return Check(plugin.parameters.Set(key, value)); });
}

int CheckConfiguration() {
  return Guard([] { return Check(plugin.parameters.Complete()); });
}

// A request that waits for the right key would otherwise say why only when it gives up.
void Log(void* /*user*/, skua_log_level level, const char* line) {
  const bool matters =
      level != SKUA_LOG_INFO && (apps::IsNewsOfKeys(line) || apps::IsAboutLinks(line));
  (matters ? nbdkit_error : nbdkit_debug)("%s", line);
}

// Neither a thread nor DPDK survives the fork by which nbdkit goes into the background.
int StartAfterFork() {
  return Guard([] {
    plugin.parameters.initiator.log = Log;
    auto gateway = Gateway::Open(plugin.parameters.initiator);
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
  if (status == 0) return 0;
  return Fail(EINVAL, "cannot start on the device " + plugin.parameters.initiator.worker.device);
}

int ListExports(int /*read_only*/, int /*is_tls*/, nbdkit_exports* exports) {
  return Guard([&] {
    if (const auto& only = plugin.parameters.volume) {
      return nbdkit_add_export(exports, only->c_str(), nullptr);
    }
    const Answer answer = plugin.gateway->List();
    for (const skua_blk_volume_info& volume : answer.volumes) {
      if (nbdkit_add_export(exports, volume.name, nullptr) != 0) return -1;
    }
    return Check(answer);
  });
}

// Where no volume has a name, a client may give any, as it may to most NBD servers.
Answer FindVolume(const std::string& export_name) {
  if (const auto& only = plugin.parameters.volume) {
    if (export_name.empty() || export_name == *only) return plugin.gateway->Describe(*only);
    return {.error = ENOENT,
            .text = "the export '" + export_name + "' is refused, since volume=" + *only +
                    " is the only one"};
  }
  Answer named = plugin.gateway->Describe(export_name);
  if (named.error != ENOENT || export_name.empty()) return named;
  Answer all = plugin.gateway->List();
  return all.volumes.size() == 1 && all.volumes[0].name[0] == '\0' ? all : named;
}

void* Connect(int /*read_only*/) {
  std::unique_ptr<Connection> connection;
  const int result = Guard([&] {
    const char* const export_name = nbdkit_export_name();
    const Answer found = FindVolume(export_name != nullptr ? export_name : "");
    if (found.error != 0) return Check(found);
    connection = std::make_unique<Connection>(Connection{found.volumes.at(0)});
    const skua_error error = plugin.gateway->OpenVolume(connection->info, &connection->volume);
    return error == SKUA_OK ? 0 : Check(Answer::OfRefusal(error));
  });
  return result == 0 ? connection.release() : nullptr;
}

void Disconnect(void* handle) {
  const std::unique_ptr<Connection> connection(&ConnectionOf(handle));
  plugin.gateway->CloseVolume(connection->volume);
}

// Any range works. The largest is nbdkit's own limit.
int BlockSize(void* handle, uint32_t* minimum, uint32_t* preferred, uint32_t* maximum) {
  *minimum = 1;
  *preferred = std::max<uint64_t>(4096, ConnectionOf(handle).info.block_bytes);
  *maximum = 64 << 20;
  return 0;
}

Answer Submit(void* handle, uint64_t operation, uint32_t count, uint64_t offset, uint32_t flags,
              void* data = nullptr) {
  const iovec buffer = {data, count};
  return plugin.gateway->Submit(ConnectionOf(handle).volume,
                                {.operation = operation,
                                 .flags = (flags & NBDKIT_FLAG_FUA) != 0 ? SKUA_BLK_FUA : 0,
                                 .offset = offset,
                                 .length = count,
                                 .buffers = &buffer,
                                 .buffer_count = data != nullptr ? 1U : 0U});
}

int Read(void* handle, void* data, uint32_t count, uint64_t offset, uint32_t /*flags*/) {
  return Guard([&] { return Check(Submit(handle, SKUA_BLK_READ, count, offset, 0, data)); });
}

int Write(void* handle, const void* data, uint32_t count, uint64_t offset, uint32_t flags) {
  return Guard([&] {
    return Check(Submit(handle, SKUA_BLK_WRITE, count, offset, flags, const_cast<void*>(data)));
  });
}

// A trim is only advice.
int Trim(void* handle, uint32_t count, uint64_t offset, uint32_t flags) {
  return Guard([&] {
    const Answer answer = Submit(handle, SKUA_BLK_DISCARD, count, offset, flags);
    return answer.error == EOPNOTSUPP ? 0 : Check(answer);
  });
}

// It discards or refuses, and so is always fast. After a refusal nbdkit writes the zeros itself,
// unless the client asked for a fast zero.
int Zero(void* handle, uint32_t count, uint64_t offset, uint32_t flags) {
  return Guard([&] {
    if ((flags & NBDKIT_FLAG_MAY_TRIM) != 0) {
      const Answer answer = Submit(handle, SKUA_BLK_DISCARD, count, offset, flags);
      if (answer.error != EOPNOTSUPP) return Check(answer);
    }
    nbdkit_set_error(EOPNOTSUPP);
    return -1;
  });
}

int Flush(void* handle, uint32_t /*flags*/) {
  return Guard([&] { return Check(Submit(handle, SKUA_BLK_FLUSH, 0, 0, 0)); });
}

// The answer may cover less than the range, and the client then asks for the rest.
int Extents(void* handle, uint32_t count, uint64_t offset, uint32_t flags,
            nbdkit_extents* extents) {
  return Guard([&] {
    const Answer answer = Submit(handle, SKUA_BLK_EXTENTS, count, offset, 0);
    for (const skua_blk_extent& extent : answer.extents) {
      if ((flags & NBDKIT_FLAG_REQ_ONE) != 0 && extent.flags != answer.extents[0].flags) break;
      if (nbdkit_add_extent(extents, offset, extent.length, extent.flags) != 0) return -1;
      offset += extent.length;
    }
    return Check(answer);
  });
}

nbdkit_plugin Declare() {
  nbdkit_plugin table = {};
  table.name = "skua";
  table.longname = "Skua block initiator";
  table.version = SKUA_VERSION;
  table.magic_config_key = "target";
  table.config_help = PluginParameters::Help();
  table.config = Configure;
  table.config_complete = CheckConfiguration;
  table.get_ready = Rehearse;
  table.after_fork = StartAfterFork;
  table.cleanup = CleanUp;
  table.list_exports = ListExports;
  table.open = Connect;
  table.close = Disconnect;
  table.get_size = [](void* handle) {
    return static_cast<int64_t>(ConnectionOf(handle).info.size_bytes);
  };
  table.block_size = BlockSize;
  table.can_write = [](void* handle) {
    return (ConnectionOf(handle).info.flags & SKUA_BLK_READ_ONLY) != 0 ? 0 : 1;
  };
  table.can_fast_zero = [](void*) { return 1; };
  table.can_fua = [](void*) { return NBDKIT_FUA_NATIVE; };
  table.can_multi_conn = [](void*) { return 1; };
  table.pread = Read;
  table.pwrite = Write;
  table.trim = Trim;
  table.zero = Zero;
  table.flush = Flush;
  table.extents = Extents;
  return table;
}

nbdkit_plugin declaration = Declare();

}  // namespace
}  // namespace skua::blk

#pragma GCC visibility push(default)
NBDKIT_REGISTER_PLUGIN(skua::blk::declaration)
#pragma GCC visibility pop
