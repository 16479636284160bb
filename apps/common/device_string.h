// What the programs need to know of a device string. The library judges whether it is valid.

#ifndef SKUA_APPS_COMMON_DEVICE_STRING_H_
#define SKUA_APPS_COMMON_DEVICE_STRING_H_

#include <string_view>
#include <vector>

namespace skua::apps {

// Every result is a part of the string that was given.

// Never empty.
std::vector<std::string_view> RailsOf(std::string_view device);

// These three are of the first rail, or of the first that has the option. Empty for none.
std::string_view KindOf(std::string_view device);
std::string_view DeviceNameOf(std::string_view device);
std::string_view OptionOf(std::string_view device, std::string_view key);

inline std::string_view KeyFileOf(std::string_view device) { return OptionOf(device, "key_file"); }

}  // namespace skua::apps

#endif  // SKUA_APPS_COMMON_DEVICE_STRING_H_
