#include "spdk/bdev/remote.h"

#include <bit>

#include "spdk/reactor.h"

namespace skua::spdk {
namespace {

// In Skua's options, a plain zero is the default.
uint64_t Limit(std::optional<uint32_t> given) { return given == 0 ? SKUA_ZERO : given.value_or(0); }

}  // namespace

Remote Remote::Read(Parameters& parameters) {
  Remote remote = {.name = parameters.Required("name"),
                   .target = parameters.Required("target"),
                   .volume = parameters.Text("volume"),
                   .device = parameters.Text("device"),
                   .block_size = parameters.Number("block_size"),
                   .peer_timeout_ms = parameters.Number("peer_timeout_ms"),
                   .retry_ms = parameters.Number("retry_ms"),
                   .keepalive_ms = parameters.Number("keepalive_ms")};
  if (const uint32_t size = remote.block_size.value_or(512);
      !std::has_single_bit(size) || size < 512 || size > 65536) {
    parameters.Refuse("block_size", "must be a power of two from 512 to 65536");
  }
  if (remote.peer_timeout_ms == 0) parameters.Refuse("peer_timeout_ms", "must be above zero");
  return remote;
}

void Remote::Write(spdk_json_write_ctx* json) const {
  WriteGiven(json, "name", name);
  WriteGiven(json, "target", target);
  WriteGiven(json, "volume", volume);
  WriteGiven(json, "device", device);
  WriteGiven(json, "block_size", block_size);
  WriteGiven(json, "peer_timeout_ms", peer_timeout_ms);
  WriteGiven(json, "retry_ms", retry_ms);
  WriteGiven(json, "keepalive_ms", keepalive_ms);
}

absl::StatusOr<Initiator> Remote::Open() const {
  const skua_blk_initiator_options options = {
      .size = sizeof options,
      .target = target.c_str(),
      .device = device.empty() ? nullptr : device.c_str(),
      .log = LogForLibrary,
      .log_user = const_cast<std::string*>(&name),
      .peer_timeout_ms = peer_timeout_ms.value_or(0),
      .keepalive_ms = Limit(keepalive_ms),
      .retry_ms = Limit(retry_ms),
      .flags = SKUA_BLK_FOLLOW_NAME,  // So that a look-up never blocks the reactor.
  };
  skua_blk_initiator* initiator = nullptr;
  skua_reason reason;
  if (skua_blk_initiator_open(&options, &initiator, &reason) != SKUA_OK) {
    return absl::FailedPreconditionError(reason.text);
  }
  return Initiator(initiator);
}

}  // namespace skua::spdk
