// Which volume a bdev stands for, and how to reach it: the parameters of bdev_skua_create.

#ifndef SKUA_APPS_SPDK_BDEV_REMOTE_H_
#define SKUA_APPS_SPDK_BDEV_REMOTE_H_

#include <skua/blk.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "spdk/json_rpc.h"

namespace skua::spdk {

struct CloseInitiator {
  void operator()(skua_blk_initiator* initiator) const { skua_blk_initiator_close(initiator); }
};
using Initiator = std::unique_ptr<skua_blk_initiator, CloseInitiator>;

struct Remote {
  static Remote Read(Parameters& parameters);
  void Write(spdk_json_write_ctx* json) const;

  // The initiator logs under `name`, so this object must outlive it.
  absl::StatusOr<Initiator> Open() const;

  std::string name;  // Of the bdev.
  std::string target;
  std::string volume;
  std::string device;
  std::optional<uint32_t> block_size;
  std::optional<uint32_t> peer_timeout_ms;
  std::optional<uint32_t> retry_ms;
  std::optional<uint32_t> keepalive_ms;
};

}  // namespace skua::spdk

#endif  // SKUA_APPS_SPDK_BDEV_REMOTE_H_
