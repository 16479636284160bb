#include "link/device_spec.h"

#include <algorithm>
#include <array>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "wire/rail.h"

namespace skua::link {
namespace {

constexpr std::array<std::string_view, 8> kKinds = {"udp", "memif", "packet", "xdp",
                                                    "pci", "dpdk",  "verbs",  "ethdev"};

absl::Status BadDevice(std::string_view text, const std::string& cause) {
  return absl::InvalidArgumentError(
      absl::StrCat("device \"", std::string(text), "\": ", cause,
                   "; valid forms are udp, udp:IFACE, memif:NAME, packet:IFACE, xdp:IFACE, "
                   "pci:ADDRESS,ip=A.B.C.D/PREFIX, dpdk:NAME,ip=A.B.C.D/PREFIX and verbs:NAME, "
                   "each with optional ,key=value; + joins several as rails"));
}

// Splits at the first `separator` and trims both halves.
std::pair<std::string, std::string> SplitOnce(const std::string& text, char separator) {
  std::pair<std::string, std::string> halves = absl::StrSplit(text, absl::MaxSplits(separator, 1));
  absl::StripAsciiWhitespace(&halves.first);
  absl::StripAsciiWhitespace(&halves.second);
  return halves;
}

bool IsKind(std::string_view word) { return std::ranges::count(kKinds, word) != 0; }

// Whether a '+' begins another rail. Names and values may hold one, and a path may hold anything.
bool JoinsRails(std::string_view before, std::string_view after) {
  const std::string next(after.substr(0, after.find_first_of(",+")));
  const std::string kind = SplitOnce(next, ':').first;
  const bool has_name = next.find(':') != std::string::npos;
  const std::string key = SplitOnce(std::string(before.substr(before.rfind(',') + 1)), '=').first;
  if (key == DeviceSpec::kKeyFile || key == "dir" || key == "eal" || key.starts_with("arg.")) {
    return has_name && IsKind(kind);
  }
  return before.empty() || has_name || kind.empty() || IsKind(kind);
}

// Whether a ';' begins another device.
bool IsList(std::string_view text) {
  for (size_t at = 0; (at = text.find(';')) != std::string_view::npos;) {
    text.remove_prefix(at + 1);
    if (IsKind(SplitOnce(std::string(text.substr(0, text.find_first_of(",;"))), ':').first))
      return true;
  }
  return false;
}

std::vector<std::string> SplitRails(std::string_view text) {
  std::vector<std::string> rails(1);
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '+' && JoinsRails(rails.back(), text.substr(at + 1))) {
      rails.emplace_back();
    } else {
      rails.back() += text[at];
    }
  }
  return rails;
}

absl::Status BadRails(std::string_view text, const std::string& cause) {
  return absl::InvalidArgumentError(absl::StrCat("device \"", std::string(text), "\": ", cause));
}

// Gives every rail the key file that any of them names. False if they name different ones.
bool ShareKeyFile(std::vector<DeviceSpec>& rails) {
  std::string path;
  for (const DeviceSpec& rail : rails) {
    const auto option = rail.options.find(DeviceSpec::kKeyFile);
    if (option == rail.options.end()) continue;
    if (!path.empty() && path != option->second) return false;
    path = option->second;
  }
  if (path.empty()) return true;
  for (DeviceSpec& rail : rails) rail.options[DeviceSpec::kKeyFile] = path;
  return true;
}

}  // namespace

absl::StatusOr<DeviceSpec> DeviceSpec::Parse(std::string_view text) {
  const std::vector<std::string> fields =
      absl::StrSplit(std::string(text.empty() ? "udp" : text), ',');
  for (const std::string& field : fields) {
    if (!LooksLikeKey(SplitOnce(field, '=').second) && !LooksLikeKey(field)) continue;
    return absl::InvalidArgumentError(
        "a device holds what looks like a key; key_file= takes the path of a file, and not a key");
  }
  if (IsList(text)) {
    return BadRails(text,
                    "a list with ';' has a device for each local rank, and only the libfabric "
                    "provider takes one; give one device, or join rails with +");
  }
  DeviceSpec spec;
  std::tie(spec.kind, spec.name) = SplitOnce(fields.front(), ':');
  if (!IsKind(spec.kind)) {
    return BadDevice(text, absl::StrCat("unknown kind \"", spec.kind, "\""));
  }
  if (spec.name.empty() && (spec.kind != "udp" || fields.front().find(':') != std::string::npos)) {
    return BadDevice(text, absl::StrCat("a name must follow \"", spec.kind, ":\""));
  }
  for (size_t i = 1; i < fields.size(); ++i) {
    const auto [key, value] = SplitOnce(fields[i], '=');
    if (key.empty() || value.empty()) {
      return BadDevice(text, absl::StrCat("option \"", fields[i], "\" is not key=value"));
    }
    if (!spec.options.emplace(key, value).second) {
      return BadDevice(text, absl::StrCat("option \"", key, "\" is given twice"));
    }
  }
  return spec;
}

absl::StatusOr<std::vector<DeviceSpec>> DeviceSpec::ParseRails(std::string_view text) {
  const std::vector<std::string> parts = SplitRails(text);
  std::vector<DeviceSpec> rails;
  // No error quotes the whole string before each part is known to hold no key.
  for (const std::string& part : parts) {
    if (parts.size() > 1 && absl::StripAsciiWhitespace(part).empty()) continue;
    absl::StatusOr<DeviceSpec> rail = Parse(part);
    if (!rail.ok()) return rail.status();
    rails.push_back(*std::move(rail));
  }
  if (rails.size() != parts.size()) {
    return BadRails(text,
                    "a rail is empty; write a device on each side of +, as in udp:eth0+udp:eth1");
  }
  if (rails.size() > wire::kMaxRails) {
    return BadRails(text,
                    absl::StrCat("it has ", rails.size(), " rails; the most is ", wire::kMaxRails));
  }
  for (auto rail = rails.begin(); rail != rails.end(); ++rail) {
    const auto is_same = [&](const DeviceSpec& other) {
      return other.kind == rail->kind && other.name == rail->name;
    };
    if (std::none_of(rails.begin(), rail, is_same)) continue;
    return BadRails(text, absl::StrCat(DeviceSpec{rail->kind, rail->name}.ToString(),
                                       " is given twice; each rail needs a device of its own"));
  }
  if (!ShareKeyFile(rails)) {
    return BadRails(text,
                    "its rails name different key files; give one key_file=, which serves all");
  }
  return rails;
}

absl::StatusOr<DeviceSpec> DeviceSpec::ParseFirstRail(std::string_view text) {
  absl::StatusOr<std::vector<DeviceSpec>> rails = ParseRails(text);
  if (!rails.ok()) return rails.status();
  return std::move(rails->front());
}

absl::Status DeviceSpec::CheckOptions(std::initializer_list<std::string_view> own,
                                      std::span<const std::string_view> shared) const {
  std::vector<std::string_view> known(own);
  known.insert(known.end(), shared.begin(), shared.end());
  for (const auto& [key, value] : options) {
    const auto matches = [&key = key](std::string_view option) {
      const size_t dot = option.find('.');
      return dot == std::string_view::npos
                 ? key == option
                 : key.size() > dot + 1 && key.starts_with(option.substr(0, dot + 1));
    };
    if (std::ranges::any_of(known, matches)) continue;
    std::string message =
        absl::StrCat("device \"", ToString(), "\": unknown option \"", key, "\"; ", kind, " takes");
    for (const std::string_view option : known) message.append(" ").append(option).append("=");
    if (known.empty()) message += " none of its own";
    message +=
        ", and every kind takes loss= reorder= duplicate= corrupt= delay= seed= key_file= "
        "local=";
    return absl::InvalidArgumentError(message);
  }
  return absl::OkStatus();
}

absl::Status DeviceSpec::ReadNumber(const std::string& key, uint32_t least, uint32_t most,
                                    uint32_t& value) const {
  const auto option = options.find(key);
  if (option == options.end()) return absl::OkStatus();
  if (absl::SimpleAtoi(option->second, &value) && value >= least && value <= most) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(
      absl::StrCat(key, "=", option->second, " is not a number from ", least, " to ", most));
}

std::string DeviceSpec::ToString() const {
  std::string text = name.empty() ? kind : absl::StrCat(kind, ":", name);
  for (const auto& [key, value] : options) absl::StrAppend(&text, ",", key, "=", value);
  return text;
}

bool LooksLikeKey(std::string_view text) {
  if (text.starts_with("0x") || text.starts_with("0X")) text.remove_prefix(2);
  return text.size() >= 48 && std::ranges::all_of(text, absl::ascii_isxdigit);
}

}  // namespace skua::link
