#include "common/output.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>

namespace skua::apps {

void Say(std::string_view line) {
  std::fflush(stdout);
  std::fprintf(stderr, "%s: %s\n", program_invocation_short_name, std::string(line).c_str());
}

int Conclude(const absl::Status& status) {
  if (!status.ok()) Say(std::string(status.message()));
  return status.ok() ? 0 : 1;
}

absl::Status FileError(const char* verb, const std::string& path, int error) {
  return absl::ErrnoToStatus(error, std::string("cannot ") + verb + " " + path);
}

absl::Status CheckWritable(const std::string& path) {
  if (path.empty()) return absl::OkStatus();
  if (path == "-") return absl::InvalidArgumentError("'-' is no file; give a name, or /dev/stdout");
  struct stat facts = {};
  const bool exists = stat(path.c_str(), &facts) == 0;
  if (exists && S_ISDIR(facts.st_mode)) return FileError("write", path, EISDIR);
  const std::string folder = path.substr(0, path.rfind('/') + 1) + ".";
  if (access((exists ? path : folder).c_str(), W_OK) != 0) return FileError("write", path);
  return absl::OkStatus();
}

absl::Status WriteFile(const std::string& path, const std::string& text) {
  std::FILE* file = std::fopen(path.c_str(), "we");
  if (file == nullptr) return FileError("write", path);
  const bool written = std::fwrite(text.data(), 1, text.size(), file) == text.size();
  return std::fclose(file) == 0 && written ? absl::OkStatus() : FileError("write", path);
}

}  // namespace skua::apps
