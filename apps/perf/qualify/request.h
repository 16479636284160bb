// What the connecting host asks of the listening one, besides all that `skua-perf serve` does.
//
// A request travels as a hello of a version that no responder knows, so a plain server refuses it
// at once. A listener answers with a welcome, or with a refusal that has the cause.

#ifndef SKUA_APPS_PERF_QUALIFY_REQUEST_H_
#define SKUA_APPS_PERF_QUALIFY_REQUEST_H_

#include <chrono>
#include <cstdint>
#include <string>

#include "perf/protocol.h"

namespace skua::perf::qualify {

inline constexpr uint64_t kMostWorkers = 16;

// The ports that follow the listener's own: one for echoes, and one for each further worker.
inline constexpr uint64_t kFurtherPorts = kMostWorkers;

// Neither host sleeps for longer, so a wake-up that never comes shows as about this much delay.
inline constexpr std::chrono::milliseconds kLongestSleep(500);

// How long a late echo is held.
inline constexpr std::chrono::milliseconds kEchoHold(10);

enum class Echo : uint8_t {
  kAtOnce,
  kLate,      // So that the sender is asleep when it arrives.
  kFromSleep  // The listener sleeps between arrivals.
};

struct Request {
  enum class Kind : uint8_t {
    kBegin,     // Forgets any earlier qualification. Answered by a Side.
    kDescribe,  // Answered by a Side.
    kEcho,      // Sends the asker's datagrams back as the argument says. Answered by the port.
    kWorkers,   // Has that many workers in all. Answered by the port of each.
    kRest,      // Undoes those two. Answered by the frames received, and those handed over.
    kEnd,
  };

  static constexpr uint64_t kVersion = 0x7175'616c'0000'0001;

  std::string Encode() const {
    return Writer().Number(kVersion).Number(static_cast<uint64_t>(kind)).Number(argument).Take();
  }

  [[nodiscard]] bool Decode(Bytes payload) {
    Reader reader(payload);
    const bool is_ours = reader.Number() == kVersion;
    const uint64_t number = reader.Number();
    kind = static_cast<Kind>(number);
    argument = reader.Number();
    return is_ours && reader.ok() && number <= static_cast<uint64_t>(Kind::kEnd);
  }

  Kind kind = Kind::kDescribe;
  uint64_t argument = 0;
};

}  // namespace skua::perf::qualify

#endif  // SKUA_APPS_PERF_QUALIFY_REQUEST_H_
