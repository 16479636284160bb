// How a C API reads sized structs, and explains why it cannot open what they ask for.

#ifndef SKUA_API_C_OPTIONS_H_
#define SKUA_API_C_OPTIONS_H_

#include <skua/skua.h>

#include <algorithm>
#include <cstring>
#include <exception>
#include <string_view>
#include <type_traits>
#include <utility>

#include "absl/status/status.h"

namespace skua::c {

// Leaves the default for a zero.
template <typename Setting>
void Override(Setting& setting, uint64_t value) {
  if (value != 0) setting = Setting(value == SKUA_ZERO ? 0 : std::min<uint64_t>(value, INT64_MAX));
}

// Options of another version. They are returned, so that those of this one need never be in memory.
template <typename Options>
[[gnu::noinline]] std::pair<skua_error, Options> ReadOtherOptions(const Options* theirs,
                                                                  size_t size) {
  constexpr size_t kMostBytes = 4096;
  Options ours{};
  if (size == 0 || size > kMostBytes || size % sizeof size != 0)
    return {SKUA_ERROR_INVALID_ARGUMENT, ours};
  const auto* bytes = reinterpret_cast<const unsigned char*>(theirs);
  const size_t known = std::min(size, sizeof ours);
  std::memcpy(&ours, bytes, known);
  const bool asks_for_more =
      std::any_of(bytes + known, bytes + size, [](auto b) { return b != 0; });
  return {asks_for_more ? SKUA_ERROR_UNSUPPORTED : SKUA_OK, ours};
}

// Copies the fields that both sides know into `ours`, which must be zeroed.
template <typename Options>
skua_error ReadOptions(const Options* theirs, Options& ours) {
  static_assert(std::has_unique_object_representations_v<Options>,
                "a later field could land in padding, which callers do not clear");
  if (theirs == nullptr) return SKUA_OK;
  size_t size = 0;
  std::memcpy(&size, theirs, sizeof size);
  if (size == sizeof ours) [[likely]] {
    ours = *theirs;
    return SKUA_OK;
  }
  const auto [error, other] = ReadOtherOptions(theirs, size);
  ours = other;
  return error;
}

inline skua_error Explain(skua_error error, std::string_view text, skua_reason* reason) {
  if (reason != nullptr) reason->text[text.copy(reason->text, sizeof reason->text - 1)] = '\0';
  return error;
}

inline skua_error Explain(const absl::Status& status, skua_reason* reason) {
  return Explain(absl::IsInvalidArgument(status) ? SKUA_ERROR_INVALID_ARGUMENT : SKUA_ERROR_SYSTEM,
                 {status.message().data(), status.message().size()}, reason);
}

inline skua_error ExplainOptions(skua_error error, skua_reason* reason) {
  return Explain(error,
                 error == SKUA_ERROR_UNSUPPORTED
                     ? "an option or flag is set that Skua " SKUA_VERSION " does not know"
                     : "the options' size field is wrong; set it to sizeof the struct",
                 reason);
}

// A failed open unwinds completely, so an exception in one is an ordinary failure.
template <typename Result, typename Call>
skua_error Create(Result* result, skua_reason* reason, Call call) noexcept {
  if (result == nullptr) {
    return Explain(SKUA_ERROR_INVALID_ARGUMENT, "the pointer for the result is null", reason);
  }
  *result = {};
  try {
    return call();
  } catch (const std::exception& exception) {
    return Explain(SKUA_ERROR_SYSTEM, exception.what(), reason);
  } catch (...) {
    return Explain(SKUA_ERROR_SYSTEM, "a callback threw an exception", reason);
  }
}

}  // namespace skua::c

#endif  // SKUA_API_C_OPTIONS_H_
