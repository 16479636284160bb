#include "link/device_spec.h"

#include <arpa/inet.h>

#include <algorithm>
#include <array>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace skua::link {
namespace {

constexpr std::array<std::string_view, 8> kKinds = {"udp", "memif", "packet", "xdp",
                                                    "pci", "dpdk",  "verbs",  "ethdev"};

absl::Status BadDevice(std::string_view text, const std::string& cause) {
  return absl::InvalidArgumentError(
      absl::StrCat("device \"", std::string(text), "\": ", cause,
                   "; valid forms are udp, udp:IFACE, memif:NAME, packet:IFACE, xdp:IFACE, "
                   "pci:ADDRESS,ip=A.B.C.D/PREFIX, dpdk:NAME,ip=A.B.C.D/PREFIX and verbs:NAME, "
                   "each with optional ,key=value"));
}

// Splits at the first `separator` and trims both halves.
std::pair<std::string, std::string> SplitOnce(const std::string& text, char separator) {
  std::pair<std::string, std::string> halves = absl::StrSplit(text, absl::MaxSplits(separator, 1));
  absl::StripAsciiWhitespace(&halves.first);
  absl::StripAsciiWhitespace(&halves.second);
  return halves;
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
  DeviceSpec spec;
  std::tie(spec.kind, spec.name) = SplitOnce(fields.front(), ':');
  if (std::find(kKinds.begin(), kKinds.end(), spec.kind) == kKinds.end()) {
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

absl::Status DeviceSpec::CheckOptions(std::initializer_list<std::string_view> known) const {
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
    if (known.size() == 0) message += " none of its own";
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

std::optional<uint32_t> ParseHost(const std::string& text) {
  in_addr address{};
  if (inet_pton(AF_INET, text.c_str(), &address) != 1) return std::nullopt;
  return ntohl(address.s_addr);
}

}  // namespace skua::link
