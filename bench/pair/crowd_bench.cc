// The memory that many processes on one host take once each has talked with every other. Shared
// pages and the kernel's memory are the growth of /proc/meminfo, since a process need not map what
// it keeps alive. So other work on the host disturbs those two.

#include <unistd.h>

#include <cstdlib>
#include <fstream>
#include <initializer_list>
#include <string>

#include "bench/pair/crowd.h"
#include "bench/pair/session.h"
#include "common/units.h"

namespace skua::bench {
namespace {

// The sum of the named lines of a file of /proc that counts in KiB.
double ReadMebibytes(const std::string& path, std::initializer_list<std::string_view> names) {
  std::ifstream file(path);
  if (!file) Die("cannot read " + path);
  double kibibytes = 0;
  for (std::string line; std::getline(file, line);) {
    for (const std::string_view name : names) {
      if (line.starts_with(name)) kibibytes += std::strtod(&line[name.size()], nullptr);
    }
  }
  return kibibytes / 1024;
}

double SharedMebibytes() { return ReadMebibytes("/proc/meminfo", {"Shmem:"}); }

double KernelMebibytes() {
  return ReadMebibytes("/proc/meminfo", {"Slab:", "KernelStack:", "PageTables:", "Percpu:"});
}

double HeapMebibytes(pid_t process) {
  return ReadMebibytes("/proc/" + std::to_string(process) + "/smaps_rollup", {"Pss_Anon:"});
}

void RunCrowdBench(std::span<char* const> arguments) {
  apps::CommandLine line("crowd-bench", "[OPTION...]",
                         "The memory of processes on one host that all talk with each other.",
                         "  crowd-bench --ranks 256 --messages 64 --size 1K\n");
  FabricOptions options;
  size_t ranks = 256;
  size_t messages = 1;
  size_t size = 64;
  line.Add("provider", "NAME", "skua, unless told", apps::Into(options.provider));
  line.Add("ranks", "N", "The processes (256)", apps::Into(ranks, apps::ParseCount));
  line.Add("messages", "N", "From each to each other (1)", apps::Into(messages, apps::ParseCount));
  line.Add("size", "SIZE", "Of a message (64)", apps::Into(size, apps::ParseSize));
  if (const auto exit_status = line.Parse(arguments)) std::exit(*exit_status);

  const auto talk = [&](Crowd& crowd, FabricPort& port) {
    crowd.TalkAllToAll(port, messages, size);
  };
  const double shared_before = SharedMebibytes();
  const double kernel_before = KernelMebibytes();
  Crowd crowd(ranks, options, talk);
  FabricPort port(options);
  talk(crowd, port);

  const double shared = SharedMebibytes() - shared_before;
  const double kernel = KernelMebibytes() - kernel_before;
  double heap = HeapMebibytes(getpid());
  for (const pid_t child : crowd.children()) heap += HeapMebibytes(child);
  const double total = shared + heap + kernel;
  const double pairs = static_cast<double>(ranks * (ranks - 1)) / 2;
  PrintFigures("memory", {{"shared_mib", shared},
                          {"heap_mib", heap},
                          {"kernel_mib", kernel},
                          {"total_mib", total},
                          {"pair_kib", total * 1024 / pairs}});
}

}  // namespace
}  // namespace skua::bench

int main(int count, char** words) { skua::bench::RunCrowdBench({words + 1, words + count}); }
