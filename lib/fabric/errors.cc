#include "fabric/errors.h"

#include <rdma/fabric.h>

#include <algorithm>
#include <cstdio>

#include "base/bytes.h"

namespace skua::fabric {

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
      return FI_EADDRINUSE;
    case absl::StatusCode::kPermissionDenied:
      return FI_EACCES;
    case absl::StatusCode::kResourceExhausted:
      return FI_ENOMEM;
    case absl::StatusCode::kNotFound:
    case absl::StatusCode::kUnavailable:
    case absl::StatusCode::kUnimplemented:
    case absl::StatusCode::kFailedPrecondition:
      return FI_ENODEV;
    default:
      return FI_EIO;
  }
}

const char* DescribeError(int provider_error, char* buffer, size_t size) {
  const char* const text =
      provider_error == 0 ? "no further detail" : Describe(static_cast<Error>(provider_error));
  if (buffer == nullptr || size == 0) return text;
  std::snprintf(buffer, size, "%s", text);
  return buffer;
}

void GiveErrorData(uint32_t api_version, std::span<std::byte> data, void*& pointer, size_t* size) {
  const bool has_size = api_version >= FI_VERSION(1, 5);
  if (has_size && *size != 0 && pointer != nullptr) {
    *size = std::min(*size, data.size());
    base::Copy(static_cast<std::byte*>(pointer), data.data(), *size);
    return;
  }
  pointer = data.empty() ? nullptr : data.data();
  if (has_size) *size = data.size();
}

}  // namespace skua::fabric
