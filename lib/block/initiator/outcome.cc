#include "block/initiator/outcome.h"

#include <cerrno>

namespace skua::block {
namespace {

int ErrnoOf(Error error) {
  switch (error) {
    case Error::kUnauthenticated:
      return EACCES;
    case Error::kUnknownHandler:
    case Error::kTruncated:
    case Error::kProtocol:
      return EPROTO;
    default:
      return ETIMEDOUT;
  }
}

int ErrnoOf(Status status) {
  switch (status) {
    case Status::kBadVersion:
    case Status::kBadRequest:
      return EPROTO;
    case Status::kWrongVolume:
      return ESTALE;
    case Status::kPastEnd:
      return EINVAL;
    case Status::kReadOnly:
      return EROFS;
    case Status::kNoSpace:
      return ENOSPC;
    case Status::kUnsupported:
      return EOPNOTSUPP;
    case Status::kDenied:
      return EACCES;
    default:
      return EIO;
  }
}

}  // namespace

Outcome FailureOf(const Call& call, uint64_t volume_flags) {
  const std::string what =
      (call.lists ? "a request to list the volumes" : ToString(call.request)) + " failed: ";
  if (call.error != Error::kNone) return {ErrnoOf(call.error), what + call.cause};
  if (call.status == Status::kWrongVolume && call.request.command == Command::kDescribe) {
    return {ENOENT, "the target has no default volume; name one"};
  }
  if (call.status == Status::kWrongVolume && (volume_flags & SKUA_BLK_UNIDENTIFIED) != 0) {
    return {ESTALE,
            what +
                "the target has removed the volume, or has restarted; it cannot identify this "
                "disk, so after a restart it counts as another volume; to vouch for a disk, give "
                "it an identity at the target, as skua-blk serve --identity does"};
  }
  return {ErrnoOf(call.status), what + Describe(call.status)};
}

}  // namespace skua::block
