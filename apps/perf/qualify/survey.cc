#include "perf/qualify/survey.h"

#include <ifaddrs.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <thread>

#include "absl/strings/str_cat.h"
#include "common/device_string.h"
#include "info/checks.h"
#include "perf/ethtool.h"
#include "perf/names.h"

namespace skua::perf::qualify {
namespace {

// The rest of the first line that starts with `key`, without the marks around it.
std::string ValueIn(const std::string& file, const std::string& key) {
  std::ifstream stream(file);
  for (std::string line; std::getline(stream, line);) {
    const size_t first = line.find_first_not_of(" \t:=\"", key.size());
    if (!line.starts_with(key) || first == std::string::npos) continue;
    return line.substr(first, line.find_last_not_of(" \"") + 1 - first);
  }
  return "";
}

void AddFact(Side& side, const char* name, const std::string& value) {
  if (!value.empty()) side.facts.emplace_back(name, value);
}

bool BearsOn(const Side& side, const info::Finding& finding) {
  const bool takes_nic = side.is_kind("pci") || side.is_kind("dpdk");
  if (finding.subject == "socket buffers") return side.is_kind("udp");
  if (finding.verdict != info::Verdict::kProblem) return false;
  return takes_nic || (side.is_kind("verbs") && finding.subject != "hugepages");
}

std::string InterfaceOf(Address own, const Side& side) {
  if (side.is_kind("memif")) return "";
  if (side.is_kind("xdp") || side.is_kind("packet"))
    return std::string(apps::DeviceNameOf(side.device));
  ifaddrs* list = nullptr;
  if (getifaddrs(&list) != 0) return "";
  const std::string wanted = perf::NameOf(own.WithPort(0));
  std::string name;
  for (const ifaddrs* entry = list; entry != nullptr; entry = entry->ifa_next) {
    if (entry->ifa_addr == nullptr ||
        entry->ifa_addr->sa_family != (own.is_ipv6() ? AF_INET6 : AF_INET))
      continue;
    // An address may have a label, as in eth0:1.
    const std::string label = entry->ifa_name;
    if (std::memcmp(entry->ifa_addr, wanted.data(), wanted.size()) == 0)
      name = label.substr(0, label.find(':'));
  }
  freeifaddrs(list);
  return name;
}

}  // namespace

void SurveyMachine(Side& side) {
  utsname system{};
  uname(&system);
  AddFact(side, "skua_version", SKUA_VERSION);
  AddFact(side, "host", system.nodename);
  AddFact(side, "system", ValueIn("/etc/os-release", "PRETTY_NAME"));
  AddFact(side, "kernel", absl::StrCat(system.release, " ", system.machine));
  AddFact(side, "cpu", ValueIn("/proc/cpuinfo", "model name"));
  AddFact(side, "cpus", absl::StrCat(std::thread::hardware_concurrency()));
  AddFact(side, "governor", ValueIn("/sys/devices/system/cpu/cpu0/cpufreq/scaling_governor", ""));
  AddFact(side, "page_bytes", absl::StrCat(sysconf(_SC_PAGESIZE)));
  const info::Machine machine = info::Machine::Survey();
  AddFact(side, "virtual_machine", machine.is_virtual ? "yes" : "no");
  for (const info::Finding& finding : info::CheckMachine(machine)) {
    std::string name = finding.subject;
    std::ranges::replace(name, ' ', '_');
    side.facts.emplace_back(name, finding.text);
    if (finding.verdict != info::Verdict::kOk && BearsOn(side, finding)) {
      side.advice.push_back({finding.subject + ": " + finding.text, finding.cure});
    }
  }
}

absl::StatusOr<Address> FindSource(Address peer) {
  const std::string name = perf::NameOf(peer);
  sockaddr_in6 own = {};
  socklen_t length = sizeof own;
  const int probe = socket(peer.is_ipv6() ? AF_INET6 : AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  if (probe < 0) return absl::ErrnoToStatus(errno, "cannot open a socket");
  const bool found =
      connect(probe, reinterpret_cast<const sockaddr*>(name.data()), name.size()) == 0 &&
      getsockname(probe, reinterpret_cast<sockaddr*>(&own), &length) == 0;
  close(probe);
  if (!found) return absl::NotFoundError("there is no route");
  return AddressOfName({reinterpret_cast<const char*>(&own), length});
}

void SurveyInterface(Address own, Side& side) {
  if (side.is_kind("verbs")) {
    const std::string folder =
        "/sys/class/infiniband/" + std::string(apps::DeviceNameOf(side.device));
    AddFact(side, "rdma_driver", ValueIn(folder + "/device/uevent", "DRIVER"));
    AddFact(side, "rdma_firmware", ValueIn(folder + "/fw_ver", ""));
    AddFact(side, "rdma_board", ValueIn(folder + "/board_id", ""));
  }
  const std::string interface = InterfaceOf(own, side);
  if (interface.empty()) return;
  AddFact(side, "interface", interface);
  if (const std::optional<ethtool_drvinfo> driver = DriverOf(interface)) {
    AddFact(side, "driver", driver->driver);
    AddFact(side, "driver_version", driver->version);
    AddFact(side, "firmware", driver->fw_version);
    AddFact(side, "bus", driver->bus_info);
  }
  if (const std::optional<int32_t> speed = MegabitsOf(interface)) {
    AddFact(side, "speed", absl::StrCat(*speed, " Mbit/s"));
  }
}

}  // namespace skua::perf::qualify
