#include "perf/report/json_file.h"

#include <cstdio>

#include "common/output.h"

namespace skua::perf {
namespace {

constexpr size_t kMostFileBytes = size_t{16} << 20U;
constexpr size_t kMostLevels = 32;
constexpr size_t kMostFields = 1000;
constexpr size_t kMostValues = 1'000'000;

// Judged from the punctuation alone, before anything is built. Null if it is within the limits.
const char* FindExcess(const std::string& text) {
  size_t fields[kMostLevels + 1] = {};
  size_t level = 0;
  size_t values = 0;
  bool quoted = false;
  for (const char *at = text.data(), *end = at + text.size(); at < end; ++at) {
    if (*at == '"') {
      quoted = !quoted;
    } else if (quoted) {
      if (*at == '\\') ++at;
    } else if (*at == '[' || *at == '{') {
      if (level == kMostLevels) return "it is nested more than 32 levels deep";
      fields[++level] = 0;
      ++values;
    } else if (*at == ']' || *at == '}') {
      if (level > 0) --level;
    } else if (*at == ':' && ++fields[level] > kMostFields) {
      return "an object in it has more than 1000 fields";
    } else if (*at == ',' && ++values > kMostValues) {
      return "it has more than a million values";
    }
  }
  return nullptr;
}

}  // namespace

absl::StatusOr<Json> ReadJsonFile(const std::string& path) {
  std::FILE* file = std::fopen(path.c_str(), "re");
  if (file == nullptr) return apps::FileError("read", path);
  std::string text(kMostFileBytes + 1, '\0');
  text.resize(std::fread(text.data(), 1, text.size(), file));
  const int error = std::ferror(file) != 0 ? errno : 0;
  std::fclose(file);
  if (error != 0) return apps::FileError("read", path, error);
  const char* fault = text.size() > kMostFileBytes ? "it is larger than 16 MiB" : FindExcess(text);
  if (fault == nullptr) {
    Json json = Json::parse(text, nullptr, false);
    if (!json.is_discarded()) return json;
    fault = "it is cut short, or is not JSON in UTF-8";
  }
  return absl::InvalidArgumentError(path + " is not a result: " + fault);
}

}  // namespace skua::perf
