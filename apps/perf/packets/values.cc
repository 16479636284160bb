#include "perf/packets/values.h"

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "common/device_string.h"
#include "common/units.h"
#include "perf/ethtool.h"
#include "perf/frame_sizes.h"

namespace skua::perf {

absl::StatusOr<uint64_t> ParseFrameSize(std::string_view text) {
  absl::StatusOr<uint64_t> size = apps::ParseSize(text);
  if (!size.ok() && (text.find('-', 1) != text.npos || text.find("..") != text.npos)) {
    return absl::InvalidArgumentError(
        absl::StrCat("'", std::string(text), "' is a range: list the sizes, as in 64,512,1518"));
  }
  if (!size.ok() || (*size >= kShortestFrameBytes && *size <= kLongestFrameBytes)) return size;
  return absl::OutOfRangeError(absl::StrCat("a frame has from ", kShortestFrameBytes, " to ",
                                            kLongestFrameBytes,
                                            " bytes, with its headers and its FCS"));
}

absl::StatusOr<FrameRate> ParseFrameRate(std::string_view text) {
  using Unit = FrameRate::Unit;
  std::string word(absl::StripAsciiWhitespace(std::string(text)));
  if (absl::AsciiStrToLower(word) == "max") return FrameRate();
  const Unit unit = word.ends_with('%')                             ? Unit::kShareOfLine
                    : word.find_first_of("bB") != std::string::npos ? Unit::kBits
                                                                    : Unit::kFrames;
  const absl::StatusOr<double> value =
      unit == Unit::kShareOfLine ? apps::ParseShare(word)
      : unit == Unit::kBits      ? apps::ParseBitRate(word)
                                 : apps::ParseRate(absl::StrReplaceAll(word, {{"fps", "pps"}}));
  if (!value.ok()) {
    return absl::InvalidArgumentError(
        absl::StrCat(value.status().message(), unit == Unit::kFrames ? "; or 10Gbps, or 50%" : ""));
  }
  if (*value == 0) return absl::OutOfRangeError("a rate must not be zero");
  if (unit == Unit::kFrames && *value >= 1e9) {
    return absl::OutOfRangeError(absl::StrCat(
        "'", word, "' counts frames; for bits a second, write it as ", *value / 1e9, "Gbps"));
  }
  return FrameRate{*value, unit};
}

absl::StatusOr<PortRange> ParsePorts(std::string_view text) {
  const std::vector<std::string> ends =
      absl::StrSplit(absl::StrReplaceAll(std::string(text), {{"..", "-"}}), '-');
  uint32_t first = 0;
  uint32_t last = 0;
  if (ends.size() > 2 || !absl::SimpleAtoi(ends.front(), &first) ||
      !absl::SimpleAtoi(ends.back(), &last) || first == 0 || first > last || last > UINT16_MAX) {
    return absl::InvalidArgumentError(absl::StrCat(
        "'", std::string(text), "' is not a port from 1 to 65535, or a range such as 5000-5063"));
  }
  if (last - first >= PortRange::kMostPorts) {
    return absl::OutOfRangeError(
        absl::StrCat("a range has at most ", PortRange::kMostPorts, " ports"));
  }
  return PortRange{static_cast<uint16_t>(first), last - first + 1};
}

std::optional<double> FindLineRate(const std::string& device) {
  const std::string_view kind = apps::KindOf(device);
  if (kind != "udp" && kind != "xdp" && kind != "packet") return std::nullopt;
  const std::string_view name = apps::DeviceNameOf(device);
  const std::optional<int32_t> megabits = MegabitsOf(name.substr(0, name.find(':')));
  return megabits ? std::optional(*megabits * 1e6) : std::nullopt;
}

}  // namespace skua::perf
