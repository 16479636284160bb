#include "worker/driver_table.h"

#include <dlfcn.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "fault/fault_link.h"
#include "link/driver.h"
#include "local/host.h"
#include "os/routes.h"
#include "os/system_error.h"
#include "udp/udp_link.h"

// Null unless the program has linked the driver in.
SKUA_DRIVER_ENTRY skua_dpdk_driver() __attribute__((weak));
SKUA_DRIVER_ENTRY skua_verbs_driver() __attribute__((weak));

namespace skua::worker {
namespace {

using DriverEntry = const link::Driver* (*)();

// Unlike dladdr, this gives an absolute path with no symbolic link, for programs too.
std::filesystem::path OwnBinary() {
  const auto here = reinterpret_cast<uintptr_t>(&OwnBinary);
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    uintptr_t begin = 0;
    uintptr_t end = 0;
    char dash = 0;
    std::istringstream(line) >> std::hex >> begin >> dash >> end;
    const size_t path = line.find('/');
    if (begin <= here && here < end && path != std::string::npos) return line.substr(path);
  }
  return {};
}

// Empty if the module is nowhere.
std::filesystem::path FindModule(const std::string& module, const std::string& file) {
  const std::filesystem::path binary = OwnBinary();
  const std::filesystem::path folder = binary.parent_path();
  // Installed: from the library, from the provider, and from a program.
  std::vector<std::filesystem::path> places = {folder / "skua", folder.parent_path() / "skua",
                                               folder.parent_path() / SKUA_MODULE_SUBDIR};
  std::filesystem::path root = folder;
  for (int depth = 0; depth < 4; ++depth, root = root.parent_path()) {
    places.push_back(root / "drivers" / module);
  }
  struct stat own {};
  if (stat(folder.c_str(), &own) == 0) {
    for (const std::filesystem::path& place : places) {
      // The search can reach a shared folder such as /tmp, where anyone could have left a file.
      struct stat found {};
      if (stat((place / file).c_str(), &found) == 0 &&
          (found.st_uid == own.st_uid || found.st_uid == 0)) {
        return place / file;
      }
    }
  }
  const std::filesystem::path installed = std::filesystem::path(SKUA_MODULE_DIR) / file;
  return access(installed.c_str(), F_OK) == 0 ? installed : std::filesystem::path();
}

// It has no lock, which a forked child could inherit held: dlopen makes threads take turns.
struct Module {
  const char* name;
  const char* package;
  std::atomic<DriverEntry> entry = nullptr;
  std::atomic<pid_t> loader = 0;  // The process that is loading it.
};

constinit Module verbs_module{"verbs", "libibverbs-dev"};
constinit Module dpdk_module{"dpdk", "libdpdk-dev"};

absl::StatusOr<DriverEntry> LoadModule(Module& module) {
  if (const DriverEntry loaded = module.entry) return loaded;
  // The dynamic loader would give a child the module as it was at the fork, half relocated.
  if (pid_t loader = 0;
      !module.loader.compare_exchange_strong(loader, getpid()) && loader != getpid()) {
    return absl::FailedPreconditionError(
        "this process was forked while its parent was loading the driver; open the device after "
        "exec, or fork before or after the parent's first open");
  }
  const absl::Cleanup done = [&] { module.loader = 0; };

  const std::string file = absl::StrCat("libskua-", module.name, ".so");
  const std::filesystem::path path = FindModule(module.name, file);
  if (path.empty() && !std::ifstream("/proc/self/maps") && (errno == EMFILE || errno == ENFILE)) {
    return os::SystemError("look for " + file, errno);
  }
  if (path.empty()) {
    return absl::NotFoundError(
        absl::StrCat("the driver module ", file, " is neither in " SKUA_MODULE_DIR " nor near ",
                     OwnBinary().string(), "; install ", module.package, " and build Skua again"));
  }
  void* handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
  void* entry = handle == nullptr
                    ? nullptr
                    : dlsym(handle, absl::StrCat("skua_", module.name, "_driver").c_str());
  if (entry == nullptr) {
    // NOLINTNEXTLINE(concurrency-mt-unsafe): glibc keeps this message per thread.
    return absl::FailedPreconditionError(absl::StrCat("cannot load ", file, ": ", dlerror()));
  }
  return module.entry = reinterpret_cast<DriverEntry>(entry);
}

absl::StatusOr<DriverEntry> FindDriver(const std::string& kind) {
  if (kind == "verbs") {
    if (skua_verbs_driver != nullptr) return skua_verbs_driver;
    return LoadModule(verbs_module);
  }
  if (skua_dpdk_driver != nullptr) return skua_dpdk_driver;
  return LoadModule(dpdk_module);
}

absl::StatusOr<std::unique_ptr<link::Link>> OpenDriver(const link::DeviceSpec& spec,
                                                       const link::Environment& environment) {
  if (spec.kind == "udp") return udp::Open(spec, environment);
  const absl::StatusOr<DriverEntry> entry = FindDriver(spec.kind);
  if (!entry.ok()) return entry.status();
  const link::Driver& driver = *(*entry)();
  if (std::string_view(driver.version) != SKUA_VERSION) {
    return absl::FailedPreconditionError(absl::StrCat("its driver is from Skua ", driver.version,
                                                      " and this is Skua " SKUA_VERSION
                                                      "; install both from one build"));
  }
  return driver.open(spec, environment);
}

absl::Status QuoteDevice(const std::string& device, const absl::Status& status) {
  if (absl::StartsWith(status.message(), "device \"")) return status;
  return {status.code(), absl::StrCat("device \"", device, "\": ", status.message())};
}

absl::StatusOr<bool> WantsNeighbours(const link::DeviceSpec& spec) {
  const auto option = spec.options.find(link::DeviceSpec::kLocal);
  if (option == spec.options.end()) return true;
  const std::string& value = option->second;
  if (bool on = false; absl::SimpleAtob(value, &on)) return on;
  if (absl::EqualsIgnoreCase(value, "on")) return true;
  if (absl::EqualsIgnoreCase(value, "off")) return false;
  return absl::InvalidArgumentError(absl::StrCat(
      "local=", value, " is not a switch; write local=0 to turn shared memory off, or local=1"));
}

bool AllowsNeighbours(link::DeviceSpec spec) {
  if (spec.kind == "memif") return false;
  if (spec.kind == "udp" && (spec.name == "lo" || spec.name.starts_with("lo:"))) return false;
  const size_t options = spec.options.size();
  const bool has_faults = !fault::Faults::Extract(spec).ok() || spec.options.size() != options;
  return !has_faults && WantsNeighbours(spec).value_or(false);
}

absl::Status CheckCanSpray(const link::DeviceSpec& spec) {
  if (!spec.options.contains(link::DeviceSpec::kPaths)) return absl::OkStatus();
  if (spec.kind == "memif") {
    return absl::InvalidArgumentError("memif is one wire and crosses no switch: leave out paths=");
  }
  if (spec.kind == "verbs") {
    return absl::InvalidArgumentError(
        "on verbs the NIC chooses the source port, so it cannot spray: leave out paths=");
  }
  return absl::OkStatus();
}

absl::Status CheckCanLend(const link::DeviceSpec& spec) {
  const auto option = spec.options.find("zero_copy");
  if (option == spec.options.end() || option->second != "1" ||
      !spec.options.contains(link::DeviceSpec::kKeyFile)) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(
      "encrypting a packet copies it, so the NIC cannot read it in place: leave out zero_copy=1");
}

// Whether it has failed to open because its port or interface is down, or has no address.
bool IsOut(const link::DeviceSpec& spec, const absl::Status& failure) {
  if (spec.kind == "verbs") return absl::IsUnavailable(failure);
  return (spec.kind == "udp" || spec.kind == "packet" || spec.kind == "xdp") &&
         absl::IsFailedPrecondition(failure) &&
         absl::IsFailedPrecondition(os::ChooseOwnAddress(os::Family::kAny, spec.name).status());
}

absl::StatusOr<std::unique_ptr<link::Link>> OpenRail(link::DeviceSpec spec,
                                                     const link::Environment& environment) {
  const std::string whole = spec.ToString();
  absl::Status usable = WantsNeighbours(spec).status();
  usable.Update(CheckCanSpray(spec));
  usable.Update(CheckCanLend(spec));
  if (!usable.ok()) return QuoteDevice(whole, usable);
  spec.options.erase(link::DeviceSpec::kKeyFile);
  spec.options.erase(link::DeviceSpec::kLocal);
  const absl::StatusOr<fault::Faults> faults = fault::Faults::Extract(spec);
  if (!faults.ok()) return QuoteDevice(whole, faults.status());
  absl::StatusOr<std::unique_ptr<link::Link>> opened = OpenDriver(spec, environment);
  if (!opened.ok()) return QuoteDevice(whole, opened.status());
  return fault::Wrap(*std::move(opened), *faults, environment.counters);
}

}  // namespace

bool TakesNeighbours(std::string_view device) {
  const auto rails = link::DeviceSpec::ParseRails(device);
  return rails.ok() && std::ranges::all_of(*rails, AllowsNeighbours);
}

absl::StatusOr<std::unique_ptr<link::Link>> OpenLink(std::string_view device,
                                                     const link::Environment& environment) {
  absl::StatusOr<link::DeviceSpec> spec = link::DeviceSpec::Parse(device);
  if (!spec.ok()) return spec.status();
  return OpenRail(*std::move(spec), environment);
}

absl::StatusOr<std::vector<std::unique_ptr<link::Link>>> OpenRails(
    std::string_view device, const link::Environment& environment) {
  const auto rails = link::DeviceSpec::ParseRails(device);
  if (!rails.ok()) return rails.status();
  std::vector<std::unique_ptr<link::Link>> links;
  for (const link::DeviceSpec& rail : *rails) {
    absl::StatusOr<std::unique_ptr<link::Link>> opened = OpenRail(rail, environment);
    // A host with one dead NIC must still start. The first has the address that peers know.
    if (!links.empty() && IsOut(rail, opened.status())) {
      environment.log(LogLevel::kWarning,
                      absl::StrCat("doing without a rail: ", opened.status().message()));
      continue;
    }
    if (!opened.ok()) return opened.status();
    links.push_back(*std::move(opened));
  }
  return links;
}

std::unique_ptr<link::LocalHost> OpenLocalHost(int descriptor, const LogHook& log) {
  return local::OpenHost(descriptor, log);
}

uint64_t HostIdOfThisThread() { return local::HostIdOfThisThread(); }

absl::Status LoadDriver(std::string_view kind) {
  const auto spec = link::DeviceSpec::Parse(std::string(kind) + ":any");
  if (!spec.ok() || spec->kind == "udp") return spec.status();
  return FindDriver(spec->kind).status();
}

}  // namespace skua::worker
