// skua-blk serve.

#include <poll.h>
#include <sys/resource.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <string>

#include "absl/strings/str_cat.h"
#include "blk/commands.h"
#include "blk/hosting.h"
#include "blk/serve/server.h"
#include "common/device.h"
#include "common/device_string.h"
#include "common/host_port.h"
#include "common/interrupt.h"
#include "common/keys.h"
#include "common/output.h"
#include "common/units.h"

namespace skua::blk::serve {
namespace {

constexpr int kRefreshEveryMs = 250;

struct ServeOptions {
  WorkerOptions worker;
  std::optional<Address> listen;
  std::vector<VolumeOptions> volumes;
  std::string cores;
  std::optional<std::string> access;
  std::chrono::nanoseconds spin = std::chrono::microseconds(200);
  std::chrono::nanoseconds stop_timeout = std::chrono::seconds(30);
};

// The library has its own words for a lost peer.
void Log(void* /*user*/, skua_log_level level, const char* text) {
  const std::string_view line = text;
  if (apps::IsNewsOfKeys(line) || apps::IsAboutLinks(line) ||
      (level != SKUA_LOG_INFO && !line.starts_with("peer "))) {
    apps::Say(line);
  }
}

void PrepareProcess() {
  // A write past the file size limit, or to a log that nobody reads, is an error and not our end.
  std::signal(SIGXFSZ, SIG_IGN);
  std::signal(SIGPIPE, SIG_IGN);
  // Each core has a descriptor for each volume.
  if (rlimit files = {}; getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
  }
}

absl::StatusOr<std::unique_ptr<AccessFile>> OpenAccess(const ServeOptions& options) {
  if (!options.access) return nullptr;
  std::vector<std::string> names;
  for (const VolumeOptions& volume : options.volumes) names.push_back(volume.name);
  return AccessFile::Open(*options.access, std::move(names),
                          std::string(apps::KeyFileOf(options.worker.device)));
}

std::string DescribeKeys(const ServeOptions& options) {
  const std::string key_file(apps::KeyFileOf(options.worker.device));
  if (key_file.empty()) {
    return "Keys are off: traffic is in clear, and whoever reaches the target has every volume\n";
  }
  return absl::StrCat(
      "Keys are on, from ", key_file,
      options.access ? ", with the rules of " + *options.access : ", and each has every volume",
      "\n");
}

void Announce(const ServeOptions& options, skua_address address, std::span<const Volume> volumes) {
  std::array<char, SKUA_ADDRESS_TEXT_BYTES> where{};
  skua_address_format(address, where.data(), where.size());
  const auto asked = apps::HostPort::Parse(options.listen->ToString());
  std::string text = apps::DescribeListener(
      absl::StrCat(where.data(), " with ",
                   volumes.size() == 1 ? volumes.front().Describe()
                                       : absl::StrCat(volumes.size(), " volumes")),
      asked.ok() && asked->is_wildcard());
  for (const Volume& volume : volumes) {
    const std::string& name = volume.options.name;
    if (name.empty() && volumes.size() == 1) break;
    absl::StrAppend(&text, "Volume ", name.empty() ? "with no name" : name, ": ", volume.Describe(),
                    volume.is_default ? ", the default\n" : "\n");
  }
  text += DescribeKeys(options);
  std::fputs(text.c_str(), stdout);
  std::fflush(stdout);
}

absl::Status Export(const ServeOptions& options) {
  PrepareProcess();
  const absl::StatusOr<std::unique_ptr<AccessFile>> access = OpenAccess(options);
  if (!access.ok()) return access.status();
  const absl::StatusOr<std::vector<Volume>> volumes = OpenVolumes(options.volumes);
  if (!volumes.ok()) return volumes.status();

  pollfd interrupt = {apps::CatchInterrupts(), POLLIN};
  const std::string listen = options.listen->ToString();
  Server server({.target = {.size = sizeof(skua_blk_target_options),
                            .listen = listen.c_str(),
                            .device = options.worker.device.c_str(),
                            .log = Log,
                            .peer_timeout_ms = LimitOf(options.worker.settings.peer_timeout),
                            .keepalive_ms = LimitOf(options.worker.settings.keepalive)},
                 .volumes = *volumes,
                 .access = access->get(),
                 .spin = options.spin});
  const absl::StatusOr<skua_address> address = server.Start(options.cores);
  if (!address.ok()) {
    UndoChanges(*volumes);
    return address.status();
  }
  Announce(options, *address, *volumes);
  while (!apps::IsInterrupted() && !server.has_ended()) {
    poll(&interrupt, 1, kRefreshEveryMs);
    if (*access != nullptr) (*access)->Refresh();
  }
  absl::Status status = server.Stop(options.stop_timeout);
  if (server.is_stuck()) std::_Exit(apps::Conclude(status));
  return status;
}

void AddOptions(apps::CommandLine& line, ServeOptions& options, VolumeFlags& volumes) {
  line.Add("listen", "HOST:PORT",
           "Where initiators connect. No host means every address of the device,\n"
           "or of its first rail",
           apps::Into(options.listen, ResolveAddress));
  volumes.AddTo(line);
  line.Add("access", "FILE",
           "Which keys may use which volumes, in lines of the form\n"
           "KEY-ID read|write VOLUME..., where * is every key or volume.\n"
           "All else is refused. Edits take effect within a second",
           [&options](std::string_view path) {
             options.access = path;
             return absl::OkStatus();
           });
  line.Add("cores", "LIST",
           "Serve on each of these cores, such as 2 or 0-3,8\n"
           "(default one thread that is not pinned)",
           apps::Into(options.cores));
  AddWorkerOptions(line, options.worker);
  line.Add("spin", "TIME", "How long to poll for more work before sleeping (default 200us)",
           apps::Into(options.spin, apps::ParseDuration));
  line.Add("stop-timeout", "TIME",
           "How long a stop waits for running requests, and then for the\n"
           "last flushes (default 30s)",
           apps::Into(options.stop_timeout, apps::ParseDuration));
  line.RefuseRepeats(/*last_wins=*/{"listen", "file", "device", "peer-timeout", "spin"});
}

}  // namespace
}  // namespace skua::blk::serve

int skua::blk::Serve(std::span<char* const> arguments) {
  apps::CommandLine line(
      "skua-blk serve",
      "--listen HOST:PORT {--volume NAME=PATH... | --file PATH | --ram SIZE} [OPTION...]",
      "Exports volumes until SIGTERM or Ctrl-C, and then flushes them. Anyone who can reach the\n"
      "port can use them, unless the device has a key_file=. NAME= may be left out for the only\n"
      "volume, and for the one with no name. A second --listen, --file, --device, --peer-timeout,\n"
      "--spin, or plain --ram or --size replaces the first, with a warning.",
      "  skua-blk serve --listen 127.0.0.1:7000 --file disk.img --size 1G\n"
      "  skua-blk serve --listen :7000 --volume db=/dev/nvme0n1 --direct --cores 2-3\n"
      "  skua-blk serve --listen :7000 --volume a=a.img --size a=10G --ram scratch=1G\n"
      "  skua-blk serve --listen :7000 --device xdp:eth1 --file /dev/nvme0n1 --read-only\n"
      "  skua-blk serve --listen :7000 --device memif:disk --ram 256M\n");
  serve::ServeOptions options;
  serve::VolumeFlags flags;
  serve::AddOptions(line, options, flags);
  if (const auto exit_status = line.Parse(arguments)) return *exit_status;
  absl::StatusOr<std::vector<serve::VolumeOptions>> volumes = flags.Resolve();
  std::string mistake(volumes.status().message());
  if (!options.listen)
    mistake.insert(
        0, volumes.ok() ? "--listen HOST:PORT is needed" : "--listen HOST:PORT is needed; also, ");
  if (!mistake.empty()) return line.Reject(mistake);
  options.volumes = *std::move(volumes);
  if (options.access && apps::KeyFileOf(options.worker.device).empty()) {
    return line.Reject("--access tells initiators apart by key, so add ,key_file=PATH to --device");
  }
  if (options.stop_timeout.count() == 0)
    return line.Reject("--stop-timeout must be more than zero");
  return apps::Conclude(serve::Export(options));
}
