// Where Skua's diagnostics go. The library prints nothing by itself.

#ifndef SKUA_LOG_H_
#define SKUA_LOG_H_

#include <cstdint>
#include <functional>
#include <string_view>

namespace skua {

enum class LogLevel : uint8_t { kError, kWarning, kInfo };

// Called on the thread that runs the worker, never on the path of a healthy message.
using LogHook = std::function<void(LogLevel, std::string_view)>;

}  // namespace skua

#endif  // SKUA_LOG_H_
