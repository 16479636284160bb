// Output that stays well-formed whatever the names in it hold.

#ifndef SKUA_APPS_INFO_TEXT_H_
#define SKUA_APPS_INFO_TEXT_H_

#include <array>
#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

namespace skua::info {

enum class Format : uint8_t { kTable, kJson, kPrometheus };
inline constexpr std::array kFormatNames = {"table", "json", "prometheus"};

using Json = nlohmann::ordered_json;
using Table = std::vector<std::vector<std::string>>;

// Valid UTF-8 with no control character.
std::string Printable(const std::string& text);

// The value of a Prometheus label, with its quotes.
std::string LabelValue(const std::string& text);

// Aligned columns, indented by two spaces.
std::string Render(const Table& table);

// One line.
std::string Render(const Json& json);

}  // namespace skua::info

#endif  // SKUA_APPS_INFO_TEXT_H_
