// What a packet generator and its reflector say before and after each trial, over the reliable
// transport. They say nothing during one, so the wire then carries test frames alone.

#ifndef SKUA_APPS_PERF_PACKETS_CONTROL_H_
#define SKUA_APPS_PERF_PACKETS_CONTROL_H_

#include <string>

#include "perf/packets/checker.h"
#include "perf/packets/ports.h"

namespace skua::perf {

// Answered by the first of the reflector's ports, as one number.
struct TrialStart {
  std::string Encode() const;
  bool Decode(Bytes payload);

  uint64_t key = 0;
  uint64_t flows = 1;
  PortRange ports;
  uint64_t longest_frame_bytes = 0;
  bool echo_all = true;     // Or else only the sampled frames.
  uint64_t lifetime_s = 0;  // Of the session, from now.
};

// Answered by a TrialReport, once the frames have stopped coming.
struct TrialStop {
  std::string Encode() const;
  bool Decode(Bytes payload);

  uint64_t sent = 0;
  int64_t last_sent_ns = 0;
  int64_t wait_ns = 0;
};

struct TrialReport {
  std::string Encode() const;
  bool Decode(Bytes payload);

  Reception reception;
  uint64_t unreflected = 0;  // For lack of a buffer.
  LinkDrops drops;           // Of the reflector's worker, whoever's frames they were.
};

}  // namespace skua::perf

#endif  // SKUA_APPS_PERF_PACKETS_CONTROL_H_
