// Skua's errors in libfabric's terms.

#ifndef SKUA_FABRIC_ERRORS_H_
#define SKUA_FABRIC_ERRORS_H_

#include <skua/types.h>
#include <sys/types.h>

#include <array>
#include <cstddef>
#include <string_view>

#include "absl/status/status.h"
#include "base/bytes.h"

namespace skua::fabric {

// Positive FI_E* codes.
int ErrorCode(Error error);
int ErrorCode(const absl::Status& status);

// What a call that starts an operation returns.
inline ssize_t ReturnCode(Error error) { return error == Error::kNone ? 0 : -ErrorCode(error); }

// The last error that was read from a queue: the storage of its err_data, and its cause in words.
// The provider's error number is a skua::Error. The queue's lock guards it.
class LastError {
 public:
  static constexpr size_t kMaxDataBytes = 256;

  // Fills the err_data of an error entry with `data`, or with `cause` if the peer was not reached:
  // a copy in the reader's buffer if it gave one, or else a pointer to ours. Readers written for
  // versions before 1.5 have no size field.
  void Give(uint32_t api_version, int provider_error, std::string_view cause, base::Bytes data,
            void*& pointer, size_t* size);

  // fi_cq_strerror and fi_eq_strerror. With no `data` to go by, it assumes the last error.
  const char* Describe(int provider_error, const void* data, char* buffer, size_t size) const;

 private:
  int provider_error_ = 0;
  std::array<char, 512> cause_{};
  alignas(8) std::array<std::byte, kMaxDataBytes> data_{};
};

}  // namespace skua::fabric

#endif  // SKUA_FABRIC_ERRORS_H_
