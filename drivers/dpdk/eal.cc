#include "dpdk/eal.h"

#include <fcntl.h>
#include <glob.h>
#include <pthread.h>
#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_lcore.h>
#include <rte_log.h>
#include <sched.h>
#include <sys/resource.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "os/system_error.h"

namespace skua::dpdk {
namespace {

// Enough for the EAL and a whole first device. Its interrupt thread aborts the process if it finds
// none when a device joins it.
constexpr size_t kFirstOpenDescriptors = 32;

struct EalState {
  std::optional<absl::Status> own_start;  // Empty until we have tried.
  bool own_has_hugepages = false;
  std::string telemetry_name;
  std::string options;

  std::mutex log_mutex;
  std::string log;
};

EalState& Eal() {
  static auto* const state = new EalState;
  return *state;
}

ssize_t AppendToEalLog(void* /*cookie*/, const char* text, size_t size) {
  constexpr size_t kMaxLogBytes = 600;
  const std::lock_guard lock(Eal().log_mutex);
  // The first complaint is the cause, and the rest its consequences.
  if (Eal().log.size() < kMaxLogBytes) Eal().log.append(text, size);
  return static_cast<ssize_t>(size);
}

std::string TakeEalLog() {
  const std::lock_guard lock(Eal().log_mutex);
  return std::exchange(Eal().log, "");
}

// One lcore, on every CPU that the caller may use. The EAL's control threads inherit that set.
std::string LcoreArgument() {
  cpu_set_t allowed;
  CPU_ZERO(&allowed);
  sched_getaffinity(0, sizeof allowed, &allowed);
  std::vector<int> cpus;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &allowed)) cpus.push_back(cpu);
  }
  return absl::StrCat("--lcores=0@(", absl::StrJoin(cpus, ","), ")");
}

struct EalLaunch {
  std::vector<std::string> arguments;
  int error = 0;
};

void* RunEalInit(void* context) {
  auto& launch = *static_cast<EalLaunch*>(context);
  std::vector<char*> pointers;
  for (std::string& argument : launch.arguments) pointers.push_back(argument.data());
  pointers.push_back(nullptr);
  if (rte_eal_init(static_cast<int>(launch.arguments.size()), pointers.data()) < 0) {
    launch.error = rte_errno;
  }
  return nullptr;
}

bool HasDriver(const char* name) {
  glob_t found{};
  const bool has = glob(absl::StrCat(RTE_EAL_PMD_PATH "/librte_", name, ".so*").c_str(), 0, nullptr,
                        &found) == 0;
  globfree(&found);
  return has;
}

absl::Status StartEal(const std::vector<std::string>& nic_arguments) {
  if (FILE* stream = fopencookie(nullptr, "w", {.write = AppendToEalLog})) {
    rte_openlog_stream(stream);
  }
  // The EAL names the process to syslog after its first argument.
  EalLaunch launch{
      .arguments = {program_invocation_short_name, LcoreArgument(), "--log-level=error"}};
  launch.arguments.push_back(
      Eal().telemetry_name.empty() ? "--no-telemetry" : "--file-prefix=" + Eal().telemetry_name);
  std::vector<std::string>& words = launch.arguments;
  if (nic_arguments.empty()) {
    words.insert(words.end(), {"--no-huge", "--no-pci", "--no-shconf"});
  } else {
    words.emplace_back("--in-memory");
    words.insert(words.end(), nic_arguments.begin(), nic_arguments.end());
  }
  // On Hyper-V this driver otherwise adds itself, and takes every interface that has no route.
  if (HasDriver("net_vdev_netvsc")) words.emplace_back("--vdev=net_vdev_netvsc,ignore=1");
  for (const auto word : absl::StrSplit(Eal().options, ' ', absl::SkipEmpty())) {
    words.push_back(WithCommas(std::string(word)));
  }

  const SignalsBlocked blocked;
  pthread_t thread{};
  const int error = pthread_create(&thread, nullptr, RunEalInit, &launch);
  if (error != 0) return os::SystemError("start a thread for DPDK", error);
  pthread_join(thread, nullptr);
  return launch.error == 0 ? absl::OkStatus() : DpdkError("start DPDK", launch.error);
}

absl::Status CheckEalOptions(const std::string& options) {
  const std::string lower = absl::AsciiStrToLower(options);
  for (const auto word : absl::StrSplit(lower, absl::ByAnyChar(" ="))) {
    if (word == "-h" || word == "--help") {
      return absl::InvalidArgumentError(
          "eal= cannot ask for help, which would end the process; see DPDK's guide to the EAL");
    }
    if (word == "secondary" && absl::StrContains(lower, "--proc")) {
      return absl::InvalidArgumentError(
          "Skua cannot start DPDK as a secondary process; leave out --proc-type");
    }
  }
  return absl::OkStatus();
}

}  // namespace

bool EalIsRunning() { return rte_lcore_count() > 0; }

absl::Status EnsureEal(const std::vector<std::string>& nic_arguments) {
  EalState& eal = Eal();
  TakeEalLog();
  if (!eal.own_start) {
    if (EalIsRunning()) return absl::OkStatus();  // The host's.
    if (absl::Status status = RequireDescriptors("start DPDK", kFirstOpenDescriptors);
        !status.ok()) {
      return status;
    }
    eal.own_has_hugepages = !nic_arguments.empty();
    eal.own_start = StartEal(nic_arguments);
  }
  if (eal.own_start->ok() && !nic_arguments.empty() && !eal.own_has_hugepages) {
    return absl::FailedPreconditionError(
        "DPDK was started without hugepages for an earlier device; open the pci device first");
  }
  return *eal.own_start;
}

absl::Status TakeEalOptions(link::DeviceSpec& spec) {
  const auto take = [&spec](const char* key) {
    const auto option = spec.options.extract(key);
    return option ? option.mapped() : "";
  };
  const std::string name = take("telemetry");
  const std::string options = take("eal");
  constexpr size_t kLongestName = 32;
  const auto is_plain = [](char c) { return absl::ascii_isalnum(c) || c == '-' || c == '_'; };
  if (name.size() > kLongestName || !std::ranges::all_of(name, is_plain)) {
    return absl::InvalidArgumentError("telemetry= takes up to 32 letters, digits, - and _");
  }
  if (!options.empty() && !options.starts_with('-')) {
    return absl::InvalidArgumentError("eal= takes DPDK's own options, as in eal=--iova-mode=pa");
  }
  if (absl::Status status = CheckEalOptions(options); !status.ok()) return status;
  EalState& eal = Eal();
  if (!eal.own_start) eal.telemetry_name = name;
  if (!EalIsRunning()) eal.options = options;
  const char* late = !name.empty() && name != eal.telemetry_name  ? "telemetry"
                     : !options.empty() && options != eal.options ? "eal"
                                                                  : nullptr;
  if (late == nullptr) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat("DPDK has started already; give ", late,
                                                    "= with the first device that is opened"));
}

std::string WithCommas(const std::string& value) {
  return absl::StrReplaceAll(value, {{"|", ","}});
}

bool EalHasLogged(std::string_view words) {
  const std::lock_guard lock(Eal().log_mutex);
  return Eal().log.find(words) != std::string::npos;
}

SignalsBlocked::SignalsBlocked() {
  sigset_t blocked;
  sigfillset(&blocked);
  for (const int fault : {SIGBUS, SIGSEGV, SIGFPE, SIGILL}) sigdelset(&blocked, fault);
  pthread_sigmask(SIG_BLOCK, &blocked, &saved_);
}

SignalsBlocked::~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &saved_, nullptr); }

absl::Status RequireDescriptors(const std::string& action, size_t count) {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return absl::OkStatus();
  // Opening them for a trial could starve another thread.
  for (auto number = static_cast<int>(std::min<rlim_t>(limit.rlim_cur, INT_MAX)); count > 0;) {
    if (--number < 0) return os::SystemError(action, EMFILE);
    if (fcntl(number, F_GETFD) < 0) --count;
  }
  return absl::OkStatus();
}

absl::Status DpdkError(const std::string& action, int error) {
  const std::string log =
      absl::StrJoin(absl::StrSplit(TakeEalLog(), '\n', absl::SkipEmpty()), "; ");
  if (absl::StrContains(log, "Too many open files")) {
    error = absl::StrContains(log, "files in system") ? ENFILE : EMFILE;
  }
  absl::Status status = error == 0 ? absl::InternalError("cannot " + action)
                                   : os::SystemError(action, std::abs(error));
  if (log.empty()) return status;
  return {status.code(), absl::StrCat(status.message(), " (DPDK says: ", log, ")")};
}

}  // namespace skua::dpdk
