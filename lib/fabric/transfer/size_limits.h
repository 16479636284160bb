// The longest transfer of each kind, which FI_OPT_MAX_MSG_SIZE and its kin read and lower.

#ifndef SKUA_FABRIC_TRANSFER_SIZE_LIMITS_H_
#define SKUA_FABRIC_TRANSFER_SIZE_LIMITS_H_

#include <rdma/fabric.h>
#include <skua/types.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "fabric/new_names.h"
#include "message/request.h"

namespace skua::fabric {

class SizeLimits {
 public:
  // Those of a reliable endpoint.
  SizeLimits()
      : most_{kMaxMessageBytes, kMaxMessageBytes, kMaxMessageBytes, kMaxAtomicBytes,
              kMaxInjectBytes,  kMaxInjectBytes,  kMaxInjectBytes,  kMaxAtomicBytes} {}

  // Those of a datagram endpoint. A message's prefix does not count.
  SizeLimits(size_t datagram_bytes, size_t prefix_bytes)
      : most_{datagram_bytes, 0, 0, 0, datagram_bytes, 0, 0, 0}, prefix_bytes_(prefix_bytes) {}

  static bool IsOption(int name) { return name >= kOptionMaxMessageSize && IndexOf(name) < kCount; }

  size_t Get(int name) const { return limits_[IndexOf(name)]; }

  // False if it is more than the endpoint can do.
  bool Set(int name, size_t bytes) {
    if (bytes > most_[IndexOf(name)]) return false;
    limits_[IndexOf(name)] = bytes;
    return true;
  }

  // If not, the engine's own checks are enough.
  bool is_lowered() const { return limits_ != most_; }

  bool Admits(const Completion& description, message::Buffers buffers, uint64_t flags) const {
    size_t kind = 3;
    if (description.operation == Operation::kSend) kind = description.tagged ? 1 : 0;
    const bool reads = description.operation == Operation::kRead;
    if (reads || description.operation == Operation::kWrite) kind = 2;
    size_t room = limits_[kind];
    if ((flags & FI_INJECT) != 0 && !reads) room = std::min(room, limits_[kCount / 2 + kind]);
    room += prefix_bytes_;
    for (const iovec& buffer : buffers) {
      if (buffer.iov_len > room) return false;
      room -= buffer.iov_len;
    }
    return true;
  }

 private:
  static constexpr size_t kCount = 8;

  static size_t IndexOf(int name) { return static_cast<size_t>(name - kOptionMaxMessageSize); }

  std::array<size_t, kCount> most_;  // In the order of the options.
  std::array<size_t, kCount> limits_ = most_;
  size_t prefix_bytes_ = 0;
};

}  // namespace skua::fabric

#endif  // SKUA_FABRIC_TRANSFER_SIZE_LIMITS_H_
