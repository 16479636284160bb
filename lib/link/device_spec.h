// The device string, KIND[:NAME][,key=value...], split into its parts. Several, joined by '+', are
// the rails of one device.

#ifndef SKUA_LINK_DEVICE_SPEC_H_
#define SKUA_LINK_DEVICE_SPEC_H_

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace skua::link {

struct DeviceSpec {
  // Options of every kind, which are the worker's and not the driver's.
  static constexpr const char* kKeyFile = "key_file";
  static constexpr const char* kLocal = "local";

  // Of every kind that sends through switches.
  static constexpr const char* kPaths = "paths";

  // Checks the syntax, the kind, and that a kind which needs a name has one. An error names the
  // cause and lists the valid forms. The empty string means "udp".
  static absl::StatusOr<DeviceSpec> Parse(std::string_view text);

  // The same for a string that may have several rails. The result is never empty. If any of them
  // names a key file, all have it.
  static absl::StatusOr<std::vector<DeviceSpec>> ParseRails(std::string_view text);

  // The first of those, which has the device's address and its key file.
  static absl::StatusOr<DeviceSpec> ParseFirstRail(std::string_view text);

  // Fails, naming the stranger and listing the rest, if any option is not given here. An entry
  // such as "arg.KEY" stands for all that start with "arg.". `shared` are further ones, which
  // several drivers take.
  absl::Status CheckOptions(std::initializer_list<std::string_view> own,
                            std::span<const std::string_view> shared = {}) const;

  // Leaves `value` alone if the option is absent, and fails unless it is a number in the range.
  absl::Status ReadNumber(const std::string& key, uint32_t least, uint32_t most,
                          uint32_t& value) const;

  std::string ToString() const;

  std::string kind;
  std::string name;
  std::map<std::string, std::string, std::less<>> options;
};

// Whether it is all hex digits, and so many that no message should quote it.
bool LooksLikeKey(std::string_view text);

}  // namespace skua::link

#endif  // SKUA_LINK_DEVICE_SPEC_H_
