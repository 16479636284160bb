#include "fabric/info/settings.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "fabric/provider.h"

namespace skua::fabric {
namespace {

enum class Form : uint8_t { kNumber, kBytes, kSwitch };

// All are declared as strings, because libfabric reads "10s" as 10 and "ten" as 0.
struct Variable {
  const char* name;
  Form form;
  uint64_t max;
  void (*store)(ProviderSettings&, uint64_t);
  const char* help;
};

constexpr uint64_t kMonthMs = uint64_t{30} * 24 * 3600 * 1000;
using Ms = std::chrono::milliseconds;

constexpr std::array<Variable, 12> kVariables = {{
    {"peer_timeout_ms", Form::kNumber, kMonthMs,
     [](ProviderSettings& to, uint64_t value) { to.worker.peer_timeout = Ms(value); },
     "A peer that owes an answer for this long has failed (default: 10000)"},
    {"idle_timeout_ms", Form::kNumber, kMonthMs,
     [](ProviderSettings& to, uint64_t value) { to.worker.idle_timeout = Ms(value); },
     "The state of a peer that is idle for this long is freed (default: 60000)"},
    {"keepalive_ms", Form::kNumber, kMonthMs,
     [](ProviderSettings& to, uint64_t value) { to.worker.keepalive = Ms(value); },
     "A connection that is silent for this long sends a packet to keep a NAT or a firewall open; "
     "0 is off (default: 15000)"},
    {"linger_ms", Form::kNumber, kMonthMs,
     [](ProviderSettings& to, uint64_t value) { to.worker.linger = Ms(value); },
     "How long a close waits for its last packets to be acknowledged (default: 500)"},
    {"eager_bytes", Form::kBytes, uint64_t{1} << 20U,
     [](ProviderSettings& to, uint64_t value) { to.worker.eager_bytes = value; },
     "Longer messages wait at the sender until the receiver has a buffer "
     "(default: 32KiB, and 64KiB on udp)"},
    {"unexpected_bytes", Form::kBytes, uint64_t{1} << 40U,
     [](ProviderSettings& to, uint64_t value) { to.worker.unexpected_bytes = value; },
     "The most bytes stored for messages that came before their receive (default: 64MiB)"},
    {"unexpected_messages", Form::kNumber, uint64_t{1} << 24U,
     [](ProviderSettings& to, uint64_t value) { to.worker.unexpected_messages = value; },
     "The most messages held that came before their receive (default: 65536)"},
    {"max_peers", Form::kNumber, uint64_t{1} << 24U,
     [](ProviderSettings& to, uint64_t value) { to.worker.max_peers = value; },
     "The most peers of one domain (default: 262144)"},
    {"coalesce", Form::kSwitch, 1,
     [](ProviderSettings& to, uint64_t value) { to.worker.coalesce = value != 0; },
     "Whether small messages to a busy peer share frames (default: 1)"},
    {"progress_core", Form::kNumber, CPU_SETSIZE - 1,
     [](ProviderSettings& to, uint64_t value) { to.progress.processor = value; },
     "The core of the FI_PROGRESS_AUTO thread (default: those of the opening thread)"},
    {"progress_spin_us", Form::kNumber, kMonthMs * 1000,
     [](ProviderSettings& to, uint64_t value) {
       to.progress.spin = std::chrono::microseconds(value);
     },
     "How long that thread polls after the last work, before it sleeps (default: 100)"},
    {"layering", Form::kSwitch, 1, [](ProviderSettings&, uint64_t) {},
     "Whether ofi_rxd and ofi_rxm may be layered over Skua (default: 0)"},
}};

constexpr std::array kLocalRankVariables = {"OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID",
                                            "MV2_COMM_WORLD_LOCAL_RANK", "PALS_LOCAL_RANKID",
                                            "SLURM_LOCALID"};

absl::string_view Lookup(const char* name) {
  char* value = nullptr;
  if (fi_param_get(&Provider(), name, static_cast<void*>(&value)) != 0) return {};
  return absl::StripAsciiWhitespace(value);
}

std::optional<uint64_t> Parse(absl::string_view text, Form form, uint64_t max) {
  if (form == Form::kSwitch) {
    const std::string word = absl::AsciiStrToLower(text);
    if (word == "1" || word == "on" || word == "yes" || word == "true") return 1;
    if (word == "0" || word == "off" || word == "no" || word == "false") return 0;
    return std::nullopt;
  }
  unsigned shift = 0;
  if (form == Form::kBytes) {
    if (absl::ConsumeSuffix(&text, "KiB")) {
      shift = 10;
    } else if (absl::ConsumeSuffix(&text, "MiB")) {
      shift = 20;
    } else if (absl::ConsumeSuffix(&text, "GiB")) {
      shift = 30;
    }
  }
  uint64_t value = 0;
  if (!absl::SimpleAtoi(text, &value) || value > (max >> shift)) return std::nullopt;
  return value << shift;
}

std::string ValidForms(const Variable& variable) {
  if (variable.form == Form::kSwitch) return "1, on, yes or true, or 0, off, no or false";
  return absl::StrCat("a whole number up to ", variable.max,
                      variable.form == Form::kBytes ? ", bare or with KiB, MiB or GiB" : "");
}

// Even with a slip in its spelling, which must not come to mean clear text.
bool MentionsKeyFile(const std::string& device) {
  const std::string letters =
      absl::StrReplaceAll(absl::AsciiStrToLower(device), {{" ", ""}, {"_", ""}, {"-", ""}});
  return absl::StrContains(letters, ",keyfile") || absl::StrContains(letters, "keyfile=");
}

// That of this process's entry in FI_SKUA_DEVICE. Empty for none.
absl::StatusOr<std::string> KeyFileSetting() {
  if (!MentionsKeyFile(DeviceSetting())) return std::string();
  const absl::StatusOr<std::string> device = ChooseDevice();
  if (!device.ok()) return device.status();
  const absl::StatusOr<link::DeviceSpec> spec = link::DeviceSpec::ParseFirstRail(*device);
  if (!spec.ok()) {
    return absl::InvalidArgumentError(absl::StrCat("FI_SKUA_DEVICE: ", spec.status().message()));
  }
  const auto option = spec->options.find(link::DeviceSpec::kKeyFile);
  if (option != spec->options.end()) return option->second;
  return absl::InvalidArgumentError(
      "FI_SKUA_DEVICE seems to name a key file, but not as DEVICE,key_file=PATH");
}

// libfabric passes over a name that no provider has defined, so a slip would go unseen. It is no
// error, since it may be the setting of a later version.
void TellOfUnknownVariables() {
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    absl::string_view name = *entry;
    name = name.substr(0, name.find('='));
    if (!absl::ConsumePrefix(&name, "FI_SKUA_") || name == "DEVICE") continue;
    const auto has_name = [&](const Variable& one) {
      return absl::AsciiStrToUpper(one.name) == name;
    };
    if (std::ranges::any_of(kVariables, has_name)) continue;
    Tell(absl::StrCat("FI_SKUA_", name, " is no setting, and has no effect: ",
                      absl::StrContains(name, "KEY")
                          ? "to encrypt, add ,key_file=PATH to FI_SKUA_DEVICE"
                          : "'fi_info -g skua' lists them"));
  }
}

}  // namespace

void DefineSettings() {
  fi_param_define(&Provider(), "device", FI_PARAM_STRING, "%s",
                  "udp[:IFACE], memif:NAME, xdp:IFACE, packet:IFACE, pci:ADDRESS,ip=CIDR or "
                  "verbs:NAME, with ,key_file=PATH to encrypt; several joined by '+' as rails; or "
                  "a list with ';', one for "
                  "each local rank (default: udp)");
  for (const Variable& variable : kVariables) {
    fi_param_define(&Provider(), variable.name, FI_PARAM_STRING, "%s", variable.help);
  }
}

absl::StatusOr<ProviderSettings> ReadSettings() {
  static constinit std::atomic<bool> has_looked = false;
  if (!has_looked.exchange(true)) TellOfUnknownVariables();
  ProviderSettings settings{.progress = {.eager = true, .spin = std::chrono::microseconds(100)}};
  for (const Variable& variable : kVariables) {
    const absl::string_view text = Lookup(variable.name);
    if (text.empty()) continue;
    const std::string culprit = absl::StrCat("FI_SKUA_", absl::AsciiStrToUpper(variable.name), "=",
                                             text, " is not valid: ");
    const std::optional<uint64_t> value = Parse(text, variable.form, variable.max);
    if (!value) {
      return absl::InvalidArgumentError(absl::StrCat(culprit, "give ", ValidForms(variable)));
    }
    variable.store(settings, *value);
    if (const absl::Status range = worker::CheckSettings(settings.worker); !range.ok()) {
      return absl::InvalidArgumentError(absl::StrCat(culprit, range.message()));
    }
  }
  return settings;
}

Settings SettingsFor(std::string_view device, const ProviderSettings& settings) {
  // Through the kernel a round trip is dear, and a socket holds megabytes. On a NIC,
  // a crowd of such messages would share a switch port unfairly with no grants to pace it.
  constexpr size_t kUdpEagerBytes = size_t{64} << 10U;
  Settings chosen = settings.worker;
  if (device.substr(0, device.find_first_of(":,+")) == "udp" && Lookup("eager_bytes").empty()) {
    chosen.eager_bytes = kUdpEagerBytes;
  }
  return chosen;
}

std::string DeviceSetting() {
  const absl::string_view text = Lookup("device");
  return text.empty() ? "udp" : std::string(text);
}

absl::StatusOr<std::string> ChooseDevice() {
  const std::vector<std::string> devices = absl::StrSplit(DeviceSetting(), ';');
  if (devices.size() == 1) return devices.front();
  const std::string preface = absl::StrCat("FI_SKUA_DEVICE lists ", devices.size(),
                                           " devices, one for each local rank, but ");
  if (std::ranges::any_of(devices, MentionsKeyFile) &&
      !std::ranges::all_of(devices, MentionsKeyFile)) {
    return absl::InvalidArgumentError(preface + "only some have key_file=: add it to each of them");
  }
  for (const char* const name : kLocalRankVariables) {
    const char* const text = std::getenv(name);
    if (text == nullptr) continue;
    size_t rank = 0;
    if (!absl::SimpleAtoi(text, &rank) || rank >= devices.size()) {
      return absl::InvalidArgumentError(
          absl::StrCat(preface, name, " is ", text, ": list more devices, joined by ';'"));
    }
    const absl::string_view device = absl::StripAsciiWhitespace(devices[rank]);
    if (device.empty()) {
      return absl::InvalidArgumentError(absl::StrCat(preface, "entry ", rank, " is empty"));
    }
    return std::string(device);
  }
  return absl::InvalidArgumentError(absl::StrCat(preface, "the rank is unknown: set one of ",
                                                 absl::StrJoin(kLocalRankVariables, ", ")));
}

std::vector<std::string> UnassignedDevices() {
  std::vector<std::string> devices = absl::StrSplit(DeviceSetting(), ';', absl::SkipWhitespace());
  const auto is_set = [](const char* name) { return std::getenv(name) != nullptr; };
  if (devices.size() < 2 || std::ranges::any_of(kLocalRankVariables, is_set)) return {};
  for (std::string& device : devices) absl::StripAsciiWhitespace(&device);
  std::erase_if(devices,
                [](const auto& device) { return !link::DeviceSpec::ParseFirstRail(device).ok(); });
  return devices;
}

absl::StatusOr<std::string> DeviceNameOf(const fi_domain_attr& domain) {
  if (domain.name == nullptr || domain.name == DeviceSetting()) return ChooseDevice();
  const absl::StatusOr<link::DeviceSpec> spec = link::DeviceSpec::ParseFirstRail(domain.name);
  if (!spec.ok()) return spec.status();
  if (spec->options.contains(link::DeviceSpec::kKeyFile)) return std::string(domain.name);
  const absl::StatusOr<std::string> path = KeyFileSetting();
  if (!path.ok()) return path.status();
  if (path->empty()) return std::string(domain.name);
  return absl::StrCat(*domain.name != '\0' ? domain.name : "udp", ",", link::DeviceSpec::kKeyFile,
                      "=", *path);
}

link::DeviceSpec DeviceOf(const fi_domain_attr& domain) {
  const std::string name =
      DeviceNameOf(domain).value_or(domain.name != nullptr ? domain.name : DeviceSetting());
  return link::DeviceSpec::ParseFirstRail(name).value_or(link::DeviceSpec());
}

bool LayeringAllowed() { return Parse(Lookup("layering"), Form::kSwitch, 1) == 1; }

}  // namespace skua::fabric
