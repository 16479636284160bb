#include "blk/client/plugin_parameters.h"

#include <filesystem>

#include "common/device_string.h"
#include "common/units.h"

namespace skua::blk {
namespace {

// A bare number is seconds, as in nbdkit's own parameters.
absl::Status SetTime(std::chrono::milliseconds& setting, const std::string& text) {
  const bool bare = !text.empty() && text.find_first_not_of("0123456789.") == std::string::npos;
  const auto time = apps::ParseDuration(bare ? text + "s" : text);
  if (time.ok()) setting = std::chrono::ceil<std::chrono::milliseconds>(*time);
  return time.status();
}

// nbdkit leaves its folder when it goes into the background.
void MakeKeyFileAbsolute(std::string& device) {
  const std::string given = device;
  size_t inserted = 0;
  for (const std::string_view rail : apps::RailsOf(given)) {
    const std::string_view path = apps::KeyFileOf(rail);
    if (path.empty() || path.starts_with('/') || path.starts_with("~/")) continue;
    const std::string folder = std::filesystem::current_path() / "";
    device.insert(path.data() - given.data() + inserted, folder);
    inserted += folder.size();
  }
}

}  // namespace

const char* PluginParameters::Help() {
  return "target=HOST:PORT  (required) Where skua-blk serve listens. A name is looked up for\n"
         "                  each reconnection. An IPv6 address goes in brackets.\n"
         "volume=NAME       Export only this volume. Without it, the export name picks one.\n"
         "device=STRING     Such as xdp:eth1 (default FI_SKUA_DEVICE, or else udp).\n"
         "                  Add ,key_file=PATH to encrypt and authenticate.\n"
         "timeout=TIME      How long the target may be silent (default 10s).\n"
         "retry=TIME        How long to go on reconnecting after that (default 60s).\n"
         "keepalive=TIME    How often to refresh a NAT or a firewall when idle (default 15s).\n"
         "Example:\n"
         "  nbdkit -U - skua target=127.0.0.1:7000 --run 'nbdcopy --flush data.img \"$uri\"'";
}

absl::Status PluginParameters::Set(const std::string& key, const std::string& value) {
  given.insert(key);
  if (given.count(key) == 2) {
    // Scripts may rely on overriding these.
    const bool last_wins = key == "target" || key == "device" || key == "timeout" || key == "retry";
    if (!last_wins) return absl::InvalidArgumentError(key + "= is given twice; keep one");
    apps::WarnOfRepeat(key + "=");
  }
  if (key == "retry") return SetTime(initiator.retry, value);
  if (key == "timeout") return SetTime(initiator.worker.settings.peer_timeout, value);
  if (key == "keepalive") return SetTime(initiator.worker.settings.keepalive, value);
  if (key == "target") {
    const absl::StatusOr<std::string> target = ParseTarget(value);
    if (!target.ok()) return target.status();
    initiator.target = *target;
  } else if (key == "volume") {
    volume = value;
  } else if (key == "device") {
    initiator.worker.device = value;
  } else {
    return absl::InvalidArgumentError(
        "unknown parameter '" + key +
        "'; there are target, volume, device, timeout, retry and keepalive");
  }
  return absl::OkStatus();
}

absl::Status PluginParameters::Complete() {
  if (initiator.target.empty()) return absl::InvalidArgumentError("target=HOST:PORT is needed");
  MakeKeyFileAbsolute(initiator.worker.device);
  return absl::OkStatus();
}

}  // namespace skua::blk
