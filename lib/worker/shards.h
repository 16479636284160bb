// Endpoints of several workers that share one address.
//
// The driver lets each shard's link send from the port, and leads arrivals to the right one as far
// as it can. What lands on another is handed over through the workers' RelayLinks. Only a packet
// that names none of its endpoint's connections is looked at for that, so one that was led well
// touches nothing that shards share.

#ifndef SKUA_WORKER_SHARDS_H_
#define SKUA_WORKER_SHARDS_H_

#include <skua/address.h>
#include <skua/types.h>

#include <memory>
#include <string_view>

#include "absl/status/statusor.h"
#include "message/endpoint.h"
#include "worker/core.h"

namespace skua::worker {

// Core::OpenEndpoint for a shard, which leaves the others when it is destroyed.
absl::StatusOr<std::unique_ptr<message::Endpoint>> OpenShard(Core& core, Address wanted,
                                                             std::string_view device, Shard shard,
                                                             crypto::SharedKeyring keys = nullptr);

}  // namespace skua::worker

#endif  // SKUA_WORKER_SHARDS_H_
