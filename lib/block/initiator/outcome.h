// What a host is told of a request: an errno value, and the cause in words.

#ifndef SKUA_BLOCK_INITIATOR_OUTCOME_H_
#define SKUA_BLOCK_INITIATOR_OUTCOME_H_

#include <string>

#include "block/initiator/session.h"

namespace skua::block {

struct Outcome {
  int error = 0;
  std::string text;
};

// Of a call that has failed. `volume_flags` are those that its volume was described with.
Outcome FailureOf(const Call& call, uint64_t volume_flags = 0);

}  // namespace skua::block

#endif  // SKUA_BLOCK_INITIATOR_OUTCOME_H_
