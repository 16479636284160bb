#include "fault/faults.h"

#include <optional>
#include <string>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/time/time.h"

namespace skua::fault {
namespace {

std::optional<std::string> TakeOption(link::DeviceSpec& spec, const char* key) {
  auto node = spec.options.extract(key);
  return node.empty() ? std::nullopt : std::optional(std::move(node.mapped()));
}

// A bare 1 could mean 1% or all, so a fraction must be below it.
bool ParseProbability(std::string text, double& probability) {
  const bool percent = text.ends_with('%');
  if (percent) text.pop_back();
  if (!absl::SimpleAtod(text, &probability)) return false;
  if (percent) probability /= 100;
  return probability >= 0 && (percent ? probability <= 1 : probability < 1);
}

}  // namespace

absl::StatusOr<Faults> Faults::Extract(link::DeviceSpec& spec) {
  Faults faults;
  for (const auto& [key, probability] :
       {std::pair("loss", &faults.loss), std::pair("reorder", &faults.reorder),
        std::pair("duplicate", &faults.duplicate), std::pair("corrupt", &faults.corrupt)}) {
    const std::optional<std::string> text = TakeOption(spec, key);
    if (text && !ParseProbability(*text, *probability)) {
      return absl::InvalidArgumentError(
          absl::StrCat(key, "=", *text,
                       " is neither a percentage from 0% to 100% nor a fraction below 1; write ",
                       key, "=2% or ", key, "=0.02"));
    }
  }
  if (const std::optional<std::string> text = TakeOption(spec, "delay")) {
    absl::Duration delay;
    if (!absl::ParseDuration(*text, &delay) || delay < absl::ZeroDuration() ||
        delay > absl::Seconds(10)) {
      return absl::InvalidArgumentError(absl::StrCat(
          "delay=", *text, " is not a time with a unit, of at most 10s; write delay=100us or 2ms"));
    }
    faults.delay = absl::ToChronoNanoseconds(delay);
  }
  if (const std::optional<std::string> text = TakeOption(spec, "seed");
      text && !absl::SimpleAtoi(*text, &faults.seed)) {
    return absl::InvalidArgumentError(absl::StrCat("seed=", *text, " is not a whole number"));
  }
  return faults;
}

}  // namespace skua::fault
