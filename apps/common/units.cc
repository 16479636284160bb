#include "common/units.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <initializer_list>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace skua::apps {
namespace {

struct Unit {
  std::string_view name;
  double scale;
};

// The scale of a unit that people use in more than one sense.
constexpr double kAmbiguous = 0;

constexpr double kKibi = 1024;
constexpr double kMebi = kKibi * kKibi;
constexpr double kGibi = kKibi * kMebi;
constexpr double kTebi = kKibi * kGibi;

absl::Status BadQuantity(std::string_view text, const char* fault, const char* advice) {
  return absl::InvalidArgumentError(
      absl::StrCat("'", std::string(text), "' ", fault, ": ", advice));
}

// A unit matches exactly, or else in lower case.
absl::StatusOr<double> ParseQuantity(std::string_view text, std::initializer_list<Unit> units,
                                     const char* advice) {
  double number = 0;
  while (text.starts_with(' ')) text.remove_prefix(1);
  const char* const end = text.data() + text.size();
  const auto [rest, error] = std::from_chars(text.data(), end, number);
  if (error != std::errc() || !std::isfinite(number)) {
    return BadQuantity(text, "is not a number", advice);
  }
  if (std::signbit(number)) return BadQuantity(text, "is negative", advice);

  std::string name(rest, end);
  absl::StripAsciiWhitespace(&name);
  for (const std::string& spelling : {name, absl::AsciiStrToLower(name)}) {
    for (const Unit& unit : units) {
      if (unit.name != spelling) continue;
      if (unit.scale == kAmbiguous && number != 0) return BadQuantity(text, "is ambiguous", advice);
      if (number * unit.scale >= 0x1p62) return BadQuantity(text, "is too large", advice);
      return number * unit.scale;
    }
  }
  return BadQuantity(text, "has an unknown unit", advice);
}

absl::StatusOr<uint64_t> Whole(const absl::StatusOr<double>& value, std::string_view text,
                               const char* advice) {
  if (!value.ok()) return value.status();
  if (std::abs(*value - std::round(*value)) > 1e-6) {
    return BadQuantity(text, "is not a whole number", advice);
  }
  return static_cast<uint64_t>(std::round(*value));
}

// Three significant digits, in the largest unit that fits.
std::string FormatScaled(double value, std::initializer_list<Unit> units) {
  const Unit* unit = units.begin();
  while (unit + 1 != units.end() && value >= unit[1].scale * 0.9995) ++unit;
  const double scaled = value / unit->scale;
  return absl::StrCat(
      scaled >= 999.5 ? absl::StrFormat("%.0f", scaled) : absl::StrFormat("%.3g", scaled),
      std::string(unit->name));
}

}  // namespace

absl::StatusOr<uint64_t> ParseSize(std::string_view text) {
  const char* advice = "write bytes as 64, 4k, 4KiB or 1.5M, where k is 1024";
  const std::initializer_list<Unit> units = {
      {"", 1},        {"b", 1},           {"k", kKibi}, {"ki", kKibi},
      {"kib", kKibi}, {"kb", kAmbiguous}, {"m", kMebi}, {"mi", kMebi},
      {"mib", kMebi}, {"mb", kAmbiguous}, {"g", kGibi}, {"gi", kGibi},
      {"gib", kGibi}, {"gb", kAmbiguous}, {"t", kTebi}, {"ti", kTebi},
      {"tib", kTebi}, {"tb", kAmbiguous}};
  return Whole(ParseQuantity(text, units, advice), text, advice);
}

absl::StatusOr<double> ParseRate(std::string_view text) {
  if (text.ends_with("/s")) text.remove_suffix(2);
  const std::initializer_list<Unit> units = {{"", 1},           {"k", 1e3},   {"M", 1e6},
                                             {"m", kAmbiguous}, {"g", 1e9},   {"pps", 1},
                                             {"kpps", 1e3},     {"mpps", 1e6}};
  return ParseQuantity(text, units, "write a rate as 500, 20k or 1.5M, where k is 1000");
}

absl::StatusOr<double> ParseBitRate(std::string_view text) {
  const char* advice = "write bits a second as 100Mbps or 2.5Gbps";
  if (text.find('B') != std::string_view::npos) return BadQuantity(text, "is ambiguous", advice);
  std::string_view prefixed = text;
  for (const std::string_view unit : {"bps", "bit/s", "bits/s", "b/s", "bit"}) {
    if (!text.ends_with(unit)) continue;
    prefixed.remove_suffix(unit.size());
    break;
  }
  // With no unit at all it might be the megabits that ethtool prints.
  const double bare = prefixed.size() == text.size() ? kAmbiguous : 1;
  return ParseQuantity(prefixed, {{"", bare}, {"k", 1e3}, {"m", 1e6}, {"g", 1e9}, {"t", 1e12}},
                       advice);
}

absl::StatusOr<double> ParseShare(std::string_view text) {
  const char* advice = "write a share as 0, 0.1% or 10ppm";
  absl::StatusOr<double> share =
      ParseQuantity(text, {{"", kAmbiguous}, {"%", 0.01}, {"ppm", 1e-6}}, advice);
  if (share.ok() && *share > 1) return BadQuantity(text, "is over 100%", advice);
  return share;
}

absl::StatusOr<uint64_t> ParseCount(std::string_view text) {
  const char* advice = "write a count as 8, 10k or 1M, where k is 1000";
  const std::initializer_list<Unit> units = {
      {"", 1}, {"k", 1e3}, {"M", 1e6}, {"m", kAmbiguous}, {"g", 1e9}};
  return Whole(ParseQuantity(text, units, advice), text, advice);
}

absl::StatusOr<std::chrono::nanoseconds> ParseDuration(std::string_view text) {
  const std::initializer_list<Unit> units = {
      {"", kAmbiguous}, {"m", kAmbiguous}, {"ns", 1},     {"us", 1e3}, {"\u00b5s", 1e3},
      {"\u03bcs", 1e3}, {"usec", 1e3},     {"msec", 1e6}, {"ms", 1e6}, {"s", 1e9},
      {"sec", 1e9},     {"min", 60e9},     {"h", 3600e9}};
  const auto value = ParseQuantity(text, units, "write a time as 10us, 100ms, 2s or 5min");
  if (!value.ok()) return value.status();
  return std::chrono::nanoseconds(std::llround(*value));
}

std::string FormatSize(uint64_t bytes) {
  return FormatScaled(static_cast<double>(bytes),
                      {{" B", 1}, {" KiB", kKibi}, {" MiB", kMebi}, {" GiB", kGibi}});
}

std::string FormatCount(double count) {
  return FormatScaled(count, {{"", 1}, {" k", 1e3}, {" M", 1e6}, {" G", 1e9}});
}

std::string FormatRate(double per_second) { return FormatCount(per_second) + "/s"; }

std::string FormatBitRate(double bits_per_second) {
  return FormatScaled(bits_per_second,
                      {{" bit/s", 1}, {" kbit/s", 1e3}, {" Mbit/s", 1e6}, {" Gbit/s", 1e9}});
}

std::string FormatShare(double share) {
  // Neither a lone loss nor a lone arrival is rounded away, or hidden in an exponent.
  const double percent = share * 100;
  const double least = std::min(percent, percent < 100 ? (100 - percent) * 100 : 100.0);
  const int decimals = least > 1e-12 ? 2 - static_cast<int>(std::floor(std::log10(least))) : 0;
  std::string text = absl::StrFormat("%.*f", std::max(decimals, 1), percent);
  text.erase(text.find_last_not_of('0') + 1);
  if (text.ends_with('.')) text.pop_back();
  return text + "%";
}

std::string FormatBandwidth(double bytes_per_second) {
  return FormatScaled(bytes_per_second,
                      {{" B/s", 1}, {" kB/s", 1e3}, {" MB/s", 1e6}, {" GB/s", 1e9}});
}

std::string FormatDuration(double nanoseconds) {
  return FormatScaled(nanoseconds, {{" ns", 1}, {" us", 1e3}, {" ms", 1e6}, {" s", 1e9}});
}

}  // namespace skua::apps
