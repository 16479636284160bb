// Where a program's results and complaints go.

#ifndef SKUA_APPS_COMMON_OUTPUT_H_
#define SKUA_APPS_COMMON_OUTPUT_H_

#include <cerrno>
#include <string>
#include <string_view>

#include "absl/status/status.h"

namespace skua::apps {

// Prints a line on standard error, after the program's name.
void Say(std::string_view line);

// Says what has failed, if anything, and gives the status to exit with.
int Conclude(const absl::Status& status);

// "cannot VERB PATH: cause"
absl::Status FileError(const char* verb, const std::string& path, int error = errno);

// So that a long run does not end with nowhere to go. Changes nothing. An empty path is OK.
absl::Status CheckWritable(const std::string& path);
absl::Status WriteFile(const std::string& path, const std::string& text);

}  // namespace skua::apps

#endif  // SKUA_APPS_COMMON_OUTPUT_H_
