// What the programs know of keys: their ids, and which messages are about them.

#ifndef SKUA_APPS_COMMON_KEYS_H_
#define SKUA_APPS_COMMON_KEYS_H_

#include <cstdint>
#include <string>
#include <string_view>

namespace skua::apps {

// 16 hex digits, as in the library's messages.
std::string FormatKeyId(uint64_t id);

// For a line of the library's log, or the cause of a failure. libfabric passes on only the words.
bool IsAboutKeys(std::string_view text);

// The same, unless that line has just been seen: each core and each retry repeats it. Thread-safe.
bool IsNewsOfKeys(std::string_view line);

// For a client, which reports the failure of a peer in its own words.
inline bool IsNewsOfKeyFile(std::string_view line) {
  return !line.starts_with("peer ") && IsNewsOfKeys(line);
}

}  // namespace skua::apps

#endif  // SKUA_APPS_COMMON_KEYS_H_
