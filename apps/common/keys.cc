#include "common/keys.h"

#include <chrono>
#include <mutex>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"

namespace skua::apps {
namespace {

std::string_view Trim(std::string_view text) {
  const absl::string_view rest = absl::StripAsciiWhitespace({text.data(), text.size()});
  return {rest.data(), rest.size()};
}

// A path may hold a '+', unless another rail follows it.
std::string_view BeforeNextRail(std::string_view path) {
  for (size_t plus = path.find('+'); plus != std::string_view::npos;
       plus = path.find('+', plus + 1)) {
    const std::string_view next = Trim(path.substr(plus + 1));
    for (const char* kind :
         {"udp:", "memif:", "packet:", "xdp:", "pci:", "dpdk:", "verbs:", "ethdev:"}) {
      if (next.starts_with(kind)) return path.substr(0, plus);
    }
  }
  return path;
}

}  // namespace

std::string_view KeyFileOf(std::string_view device) {
  for (size_t comma = 0; (comma = device.find(',')) != std::string_view::npos;) {
    device.remove_prefix(comma + 1);
    const std::string_view option = device.substr(0, device.find(','));
    const size_t equals = option.find('=');
    if (equals != std::string_view::npos && Trim(option.substr(0, equals)) == "key_file") {
      return Trim(BeforeNextRail(option.substr(equals + 1)));
    }
  }
  return {};
}

std::string FormatKeyId(uint64_t id) { return absl::StrCat(absl::Hex(id, absl::kZeroPad16)); }

bool IsAboutKeys(std::string_view text) { return text.find(" key") != std::string_view::npos; }

bool IsNewsOfKeys(std::string_view line) {
  if (!IsAboutKeys(line)) return false;
  struct Last {
    std::mutex mutex;
    std::string line;
    std::chrono::steady_clock::time_point until;
  };
  static Last& last = *new Last;  // A worker may still log while the program exits.
  const std::lock_guard lock(last.mutex);
  const auto now = std::chrono::steady_clock::now();
  if (line == last.line && now < last.until) return false;
  last.line = line;
  last.until = now + std::chrono::seconds(10);
  return true;
}

}  // namespace skua::apps
