#include "block/target/admission.h"

#include "absl/strings/str_cat.h"

namespace skua::block {
namespace {

// What one queue may have started. One request is always allowed, whatever the others hold.
constexpr size_t kMostStarted = 256;
constexpr size_t kMostStartedBytes = size_t{8} << 20U;

// Beyond this in all, only the volumes that hold less than one queue may are given more.
constexpr size_t kMostHeldBytes = size_t{256} << 20U;

}  // namespace

Status CheckForm(const Request& request, const ActiveMessage& message) {
  if (request.version != kVersion) return Status::kBadVersion;
  if (request.command > Command::kExtents) return Status::kUnsupported;
  const bool is_sound = message.arguments.size() >= kRequiredWords &&
                        request.length <= MostBytesOf(request.command) &&
                        request.flags <= (request.changes_volume() ? kDurable : 0) &&
                        message.length == (request.command == Command::kWrite ? request.length : 0);
  return is_sound ? Status::kOk : Status::kBadRequest;
}

Status CheckAgainst(const Request& request, const Export* volume, unsigned rights) {
  if (volume == nullptr) return Status::kWrongVolume;
  if ((rights & SKUA_ACCESS_READ) == 0) return Status::kDenied;
  if (request.command == Command::kDescribe) return Status::kOk;
  if (request.changes_volume() && (rights & SKUA_ACCESS_WRITE) == 0) return Status::kReadOnly;
  if (request.command == Command::kExtents && (volume->options.flags & SKUA_BLK_HAS_EXTENTS) == 0) {
    return Status::kUnsupported;
  }
  const uint64_t size = volume->options.size_bytes;
  const bool is_inside = request.offset <= size && request.length <= size - request.offset;
  return is_inside ? Status::kOk : Status::kPastEnd;
}

std::string NameOf(KeyId key) {
  return key == 0 ? "one with no key" : absl::StrCat("the key ", absl::Hex(key, absl::kZeroPad16));
}

std::string CauseOf(Status refusal, const Request& request, const Export* volume, KeyId key) {
  if (refusal == Status::kDenied) return NameOf(key) + " may not read the volume";
  if (refusal == Status::kReadOnly && (volume->options.flags & SKUA_BLK_READ_ONLY) == 0) {
    return NameOf(key) + " may not write to the volume";
  }
  if (refusal != Status::kWrongVolume) return Describe(refusal);
  return request.command == Command::kDescribe
             ? "there is no default volume"
             : "it is for a volume that is not here, or has another identity now";
}

bool HasRoom(const Queue& queue, size_t bytes, size_t held_bytes) {
  if (queue.started == 0) return true;
  if (queue.started >= kMostStarted || queue.started_bytes + bytes > kMostStartedBytes)
    return false;
  return bytes == 0 || held_bytes < kMostHeldBytes || queue.volume->held_bytes < kMostStartedBytes;
}

}  // namespace skua::block
