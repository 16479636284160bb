// Skua's errors in libfabric's terms.

#ifndef SKUA_FABRIC_ERRORS_H_
#define SKUA_FABRIC_ERRORS_H_

#include <skua/types.h>
#include <sys/types.h>

#include <cstddef>
#include <span>

#include "absl/status/status.h"

namespace skua::fabric {

// Positive FI_E* codes.
int ErrorCode(Error error);
int ErrorCode(const absl::Status& status);

// What a call that starts an operation returns.
inline ssize_t ReturnCode(Error error) { return error == Error::kNone ? 0 : -ErrorCode(error); }

// fi_cq_strerror and fi_eq_strerror. The provider's error number is a skua::Error.
const char* DescribeError(int provider_error, char* buffer, size_t size);

// Fills the err_data of an error entry: a copy in the reader's buffer if it gave one, or else a
// pointer to `data`. Readers written for versions before 1.5 have no size field.
void GiveErrorData(uint32_t api_version, std::span<std::byte> data, void*& pointer, size_t* size);

}  // namespace skua::fabric

#endif  // SKUA_FABRIC_ERRORS_H_
