#include "info/text.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"

namespace skua::info {
namespace {

std::string ValidUtf8(const std::string& text) { return Json::parse(Render(Json(text))); }

}  // namespace

std::string Printable(const std::string& text) {
  std::string printable = ValidUtf8(text);
  std::ranges::replace_if(printable, absl::ascii_iscntrl, '?');
  return printable;
}

std::string LabelValue(const std::string& text) {
  return '"' +
         absl::StrReplaceAll(ValidUtf8(text), {{"\\", "\\\\"}, {"\"", "\\\""}, {"\n", "\\n"}}) +
         '"';
}

std::string Render(const Table& table) {
  std::vector<size_t> widths;
  for (const auto& row : table) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string text;
  for (const auto& row : table) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      line += "  " + Printable(row[i]) + std::string(widths[i] - row[i].size(), ' ');
    }
    absl::StripTrailingAsciiWhitespace(&line);
    text += line + '\n';
  }
  return text;
}

std::string Render(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n';
}

}  // namespace skua::info
