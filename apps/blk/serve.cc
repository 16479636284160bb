// skua-blk serve.

#include <malloc.h>

#include <csignal>
#include <cstdio>
#include <fstream>
#include <random>
#include <string>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "blk/commands.h"
#include "blk/idler.h"
#include "blk/target.h"
#include "common/host_port.h"
#include "common/interrupt.h"
#include "common/keys.h"
#include "common/output.h"
#include "common/units.h"

namespace skua::blk {
namespace {

struct ServeOptions {
  WorkerOptions worker = {.settings = TargetSettings()};
  std::optional<Address> listen;
  FileOptions file;
  std::optional<uint64_t> ram_bytes;
  std::chrono::nanoseconds spin = kDefaultSpin;
};

// Unflushed writes are in the page cache, which outlives this process but not this boot.
uint64_t CacheEpoch() {
  std::string boot;
  std::getline(std::ifstream("/proc/sys/kernel/random/boot_id"), boot);
  uint64_t epoch = 0;
  const bool known = absl::SimpleHexAtoi(boot.substr(boot.rfind('-') + 1), &epoch);
  return known ? epoch : std::random_device()();
}

absl::StatusOr<std::unique_ptr<Volume>> OpenVolume(const ServeOptions& options) {
  if (options.ram_bytes) return OpenRam(*options.ram_bytes, options.file.read_only);
  auto volume = OpenFile(options.file);
  if (!absl::IsUnimplemented(volume.status())) return volume;
  apps::Say(std::string(volume.status().message()) + "; serving one request at a time");
  FileOptions blocking = options.file;
  blocking.use_io_uring = false;
  return OpenFile(blocking);
}

absl::Status RunTarget(const ServeOptions& options, Worker& worker, Volume& volume) {
  const int interrupt = apps::CatchInterrupts();
  const auto target =
      Target::Open(worker, volume,
                   {.listen = *options.listen,
                    .epoch = CacheEpoch(),
                    .log = [](LogLevel, std::string_view line) { apps::Say(line); }});
  if (!target.ok()) return target.status();
  const std::string what = absl::StrCat((*target)->address().ToString(), " with ",
                                        apps::FormatSize(volume.description().size_bytes), " of ",
                                        options.ram_bytes ? "RAM" : options.file.path,
                                        options.file.read_only ? ", read-only" : "");
  const auto asked = apps::HostPort::Parse(options.listen->ToString());
  std::fputs(apps::DescribeListener(what, asked.ok() && asked->is_wildcard()).c_str(), stdout);
  std::fflush(stdout);
  Idler idler(worker, options.spin, volume.descriptor(), interrupt);
  while (!apps::IsInterrupted()) {
    if (idler.IsDrowsy((*target)->Step())) idler.Sleep();
  }
  return absl::OkStatus();
}

absl::Status Export(ServeOptions& options) {
  // A write past the file size limit, or to a log that nobody reads, is an error and not our end.
  std::signal(SIGXFSZ, SIG_IGN);
  std::signal(SIGPIPE, SIG_IGN);
  // Buffers come and go with requests. Keep them on the heap, and the heap in the process.
  mallopt(M_MMAP_THRESHOLD, 2 * kMaxTransferBytes);
  mallopt(M_TRIM_THRESHOLD, 32 * kMaxTransferBytes);

  // The target has its own words for a lost peer.
  options.worker.log = [](LogLevel level, std::string_view line) {
    if (apps::IsNewsOfKeys(line) || (level != LogLevel::kInfo && !line.starts_with("peer ")))
      apps::Say(line);
  };
  absl::StatusOr<Worker> worker = Worker::Open(options.worker);
  if (!worker.ok()) return worker.status();
  const auto volume = OpenVolume(options);
  return volume.ok() ? RunTarget(options, *worker, **volume) : volume.status();
}

}  // namespace

int Serve(std::span<char* const> arguments) {
  ServeOptions options;
  apps::CommandLine line(
      "skua-blk serve", "--listen HOST:PORT {--file PATH | --ram SIZE} [OPTION...]",
      "Exports one volume until it is interrupted. Anyone who can reach the port can use it,\n"
      "unless the device has a key_file=.",
      "  skua-blk serve --listen 127.0.0.1:7000 --file disk.img --size 1G\n"
      "  skua-blk serve --listen :7000 --device xdp:eth1 --file /dev/nvme0n1 --read-only\n"
      "  skua-blk serve --listen :7000 --device memif:disk --ram 256M\n");
  line.Add("listen", "HOST:PORT",
           "Where initiators connect. No host means every address of the device",
           apps::Into(options.listen, ResolveAddress));
  line.Add("file", "PATH", "Export this file or block device", apps::Into(options.file.path));
  line.Add("size", "SIZE", "Create the file, or extend it, to this size",
           apps::Into(options.file.size_bytes, apps::ParseSize));
  line.Add("ram", "SIZE", "Export this much memory, which is lost at exit",
           apps::Into(options.ram_bytes, apps::ParseSize));
  line.AddSwitch("read-only", "Refuse writes and discards", options.file.read_only);
  AddWorkerOptions(line, options.worker);
  line.Add("spin", "TIME", "How long to poll for more work before sleeping (default 200us)",
           apps::Into(options.spin, apps::ParseDuration));
  if (const auto exit_status = line.Parse(arguments)) return *exit_status;
  if (!options.listen) return line.Reject("--listen HOST:PORT is needed");
  if (options.file.path.empty() != options.ram_bytes.has_value()) {
    return line.Reject("exactly one of --file PATH and --ram SIZE is needed");
  }
  if (options.ram_bytes && options.file.size_bytes) return line.Reject("--size goes with --file");
  if (options.ram_bytes == 0U || options.file.size_bytes == 0U) {
    return line.Reject("the size must be more than zero");
  }
  return apps::Conclude(Export(options));
}

}  // namespace skua::blk
