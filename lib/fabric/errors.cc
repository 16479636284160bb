#include "fabric/errors.h"

#include <rdma/fabric.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "absl/strings/match.h"

namespace skua::fabric {
namespace {

// Other errors leave the reader's buffer alone. A refused connection has the rejecter's data there.
bool HasCauseAsData(int provider_error) {
  const auto error = static_cast<Error>(provider_error);
  return error == Error::kPeerTimeout || error == Error::kPathMtu ||
         error == Error::kUnauthenticated;
}

// A status keeps its errno only as the system's words for it.
bool StemsFrom(const absl::Status& status, int error) {
  return absl::StrContains(status.message(), std::strerror(error));
}

}  // namespace

int ErrorCode(Error error) {
  switch (error) {
    case Error::kNone:
      return FI_SUCCESS;
    case Error::kAgain:
      return FI_EAGAIN;
    case Error::kInvalidArgument:
    case Error::kTooManySegments:
      return FI_EINVAL;
    case Error::kTooLarge:
    case Error::kPathMtu:
      return FI_EMSGSIZE;
    case Error::kTooManyPeers:
    case Error::kNoSpace:
      return FI_ENOSPC;
    case Error::kTruncated:
      return FI_ETRUNC;
    case Error::kCanceled:
      return FI_ECANCELED;
    case Error::kNoMessage:
      return FI_ENOMSG;
    case Error::kUnknownHandler:
    case Error::kUnknownChannel:
      return FI_ECONNREFUSED;
    case Error::kBadKey:
    case Error::kRevoked:
    case Error::kUnauthenticated:
      return FI_EKEYREJECTED;
    case Error::kOutOfRange:
    case Error::kAccessDenied:
      return FI_EACCES;
    case Error::kAborted:
      return FI_ECONNABORTED;
    case Error::kPeerTimeout:
      return FI_ETIMEDOUT;
    case Error::kPeerReset:
      return FI_ECONNRESET;
    case Error::kPeerClosed:
      return FI_ESHUTDOWN;
    case Error::kDeadline:  // These six are only for the native APIs.
    case Error::kCallFailed:
    case Error::kOverloaded:
    case Error::kPeerTooOld:
    case Error::kNoQuorum:
    case Error::kInProgress:
    case Error::kNoSuchShard:
    case Error::kProtocol:
      return FI_EIO;
  }
  return FI_EOTHER;
}

int ErrorCode(const absl::Status& status) {
  switch (status.code()) {
    case absl::StatusCode::kOk:
      return FI_SUCCESS;
    case absl::StatusCode::kInvalidArgument:
    case absl::StatusCode::kOutOfRange:
      return FI_EINVAL;
    case absl::StatusCode::kAlreadyExists:
      return StemsFrom(status, EADDRNOTAVAIL) ? FI_EADDRNOTAVAIL : FI_EADDRINUSE;
    case absl::StatusCode::kPermissionDenied:
      return FI_EACCES;
    case absl::StatusCode::kUnauthenticated:
      return FI_EKEYREJECTED;
    case absl::StatusCode::kResourceExhausted:
      return StemsFrom(status, EMFILE) || StemsFrom(status, ENFILE) ? FI_EMFILE : FI_ENOMEM;
    case absl::StatusCode::kNotFound:
    case absl::StatusCode::kUnavailable:
    case absl::StatusCode::kUnimplemented:
    case absl::StatusCode::kFailedPrecondition:
      return FI_ENODEV;
    default:
      return FI_EIO;
  }
}

void LastError::Give(uint32_t api_version, int provider_error, std::string_view cause,
                     base::Bytes data, void*& pointer, size_t* size) {
  provider_error_ = provider_error;
  const size_t length = cause.copy(cause_.data(), cause_.size() - 1);
  cause_[length] = '\0';
  const bool is_text = HasCauseAsData(provider_error);
  if (is_text) data = std::as_bytes(std::span(cause_).first(length + 1));

  // An entry that is used again still points to our buffer, with the size of the last data.
  const bool has_size = api_version >= FI_VERSION(1, 5);
  const bool lent = has_size && *size != 0 && pointer != nullptr && pointer != data_.data();
  std::byte* const room = lent ? static_cast<std::byte*>(pointer) : data_.data();
  const size_t given = std::min({data.size(), kMaxDataBytes, lent ? *size : SIZE_MAX});
  base::Copy(room, data.data(), given);
  if (is_text) room[given - 1] = std::byte{0};
  if (!lent) pointer = given == 0 ? nullptr : room;
  if (has_size) *size = given;
}

const char* LastError::Describe(int provider_error, const void* data, char* buffer,
                                size_t size) const {
  const char* text = HasCauseAsData(provider_error) ? static_cast<const char*>(data) : nullptr;
  const size_t length = text == nullptr ? 0 : strnlen(text, kMaxDataBytes);
  // The reader's buffer may have held only the start of it.
  if (provider_error == provider_error_ && cause_[0] != '\0' &&
      (length == 0 || std::strncmp(text, cause_.data(), length) == 0)) {
    text = cause_.data();
  } else if (length == 0 || length == kMaxDataBytes) {
    text = provider_error == 0 ? "no further detail"
                               : skua::Describe(static_cast<Error>(provider_error));
  }
  if (buffer == nullptr || size == 0) return text;
  const size_t copied = strnlen(text, size - 1);
  std::memmove(buffer, text, copied);
  buffer[copied] = '\0';
  return buffer;
}

}  // namespace skua::fabric
