#include "common/keys.h"

#include <chrono>
#include <mutex>

#include "absl/strings/str_cat.h"

namespace skua::apps {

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
