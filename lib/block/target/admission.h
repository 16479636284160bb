// Decides whether a request is sound, and whether there is room to start it.

#ifndef SKUA_BLOCK_TARGET_ADMISSION_H_
#define SKUA_BLOCK_TARGET_ADMISSION_H_

#include <string>

#include "block/target/job.h"

namespace skua::block {

// Looks only at the request itself.
Status CheckForm(const Request& request, const ActiveMessage& message);

// `volume` may be null. `rights` are the sender's.
Status CheckAgainst(const Request& request, const Export* volume, unsigned rights);

// For the target's log.
std::string NameOf(KeyId key);
std::string CauseOf(Status refusal, const Request& request, const Export* volume, KeyId key);

// `held_bytes` are those of the whole shard.
bool HasRoom(const Queue& queue, size_t bytes, size_t held_bytes);

}  // namespace skua::block

#endif  // SKUA_BLOCK_TARGET_ADMISSION_H_
