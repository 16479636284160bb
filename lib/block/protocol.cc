#include "block/protocol.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"

namespace skua::block {

const char* Describe(Status status) {
  switch (status) {
    case Status::kOk:
      return "success";
    case Status::kBadVersion:
      return "the target speaks another version of the block protocol";
    case Status::kBadRequest:
      return "the request is malformed";
    case Status::kWrongVolume:
      return "the target now exports another volume, or has lost its RAM in a restart, or has "
             "removed this one; bring back the disk with the identity that it had, or connect anew";
    case Status::kPastEnd:
      return "the request reaches past the end of the volume";
    case Status::kReadOnly:
      return "the volume is exported read-only, to all or to the initiator's key";
    case Status::kNoSpace:
      return "the target's disk is full";
    case Status::kIoError:
      return "the target's disk reported an I/O error";
    case Status::kUnsupported:
      return "the target's disk does not support the request";
    case Status::kTooDeep:
      return "the initiator has more than 1024 requests unanswered";
    case Status::kDenied:
      return "the initiator's key has no right to the volume";
    case Status::kSuperseded:
      return "the initiator has abandoned the request";
  }
  return "the target gave an unknown status";
}

std::string ToString(const Request& request) {
  const auto ranged = [&](const char* what) {
    return absl::StrCat(what, " of ", request.length, " bytes at ", request.offset);
  };
  switch (request.command) {
    case Command::kDescribe:
      return "a request to describe the volume";
    case Command::kRead:
      return ranged("a read");
    case Command::kWrite:
      return ranged("a write");
    case Command::kFlush:
      return "a flush";
    case Command::kDiscard:
      return ranged("a discard");
    case Command::kExtents:
      return ranged("a request for the extents");
    default:
      return absl::StrCat("command ", static_cast<int>(request.command));
  }
}

bool IsVolumeName(std::string_view name) {
  return name.size() < SKUA_BLK_NAME_BYTES && std::ranges::all_of(name, [](char each) {
           return absl::ascii_isalnum(each) ||
                  std::string_view("._-:+@").find(each) != std::string_view::npos;
         });
}

}  // namespace skua::block
