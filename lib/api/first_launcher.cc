// Launch, by the symbol that the first release gave it. That name holds Abseil's version, so the
// compiler has to spell it. This file therefore sees no header of ours, and is compiled apart.

#include <functional>
#include <string_view>

#include "absl/status/status.h"

#pragma GCC visibility push(default)

namespace skua {

struct Lcore;
struct WorkerOptions;

namespace first {

struct OpenOptions;

[[gnu::visibility("hidden")]] absl::Status Launch(
    const OpenOptions& options, std::string_view cores,
    const std::function<absl::Status(const Lcore&)>& body);

}  // namespace first

absl::Status Launch(const WorkerOptions& options, std::string_view cores,
                    const std::function<absl::Status(const Lcore&)>& body) {
  return first::Launch(reinterpret_cast<const first::OpenOptions&>(options), cores, body);
}

}  // namespace skua

#pragma GCC visibility pop
