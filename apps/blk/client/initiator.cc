#include "blk/client/initiator.h"

#include <cerrno>

#include "blk/hosting.h"
#include "common/host_port.h"

namespace skua::blk {

absl::StatusOr<std::string> ParseTarget(std::string_view text) {
  const absl::StatusOr<apps::HostPort> parts = apps::HostPort::Parse(text);
  if (!parts.ok()) return parts.status();
  if (!parts->is_wildcard() && parts->port != 0) return parts->ToString();
  return absl::InvalidArgumentError("the target " + parts->ToString() + " needs a host and a port");
}

absl::StatusOr<Initiator> OpenInitiator(const InitiatorOptions& options) {
  const skua_blk_initiator_options given = {
      .size = sizeof given,
      .target = options.target.c_str(),
      .device = options.worker.device.c_str(),
      .log = options.log,
      .peer_timeout_ms = LimitOf(options.worker.settings.peer_timeout),
      .keepalive_ms = LimitOf(options.worker.settings.keepalive),
      .retry_ms = LimitOf(options.retry),
      .flags = SKUA_BLK_FOLLOW_NAME};
  skua_blk_initiator* initiator = nullptr;
  skua_reason reason;
  if (skua_blk_initiator_open(&given, &initiator, &reason) != SKUA_OK) {
    return absl::UnavailableError(reason.text);
  }
  return Initiator(initiator);
}

Answer Answer::Of(const skua_blk_result& result) {
  return {.error = static_cast<int>(result.error),
          .text = result.text,
          .extents = {result.extents, result.extents + result.extent_count},
          .volumes = {result.volumes, result.volumes + result.volume_count}};
}

Answer Answer::OfRefusal(skua_error error) { return {.error = EIO, .text = skua_describe(error)}; }

}  // namespace skua::blk
