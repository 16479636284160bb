// The flags that each kind of transfer takes. Any other is refused, so none is silently dropped.

#ifndef SKUA_FABRIC_INFO_FLAGS_H_
#define SKUA_FABRIC_INFO_FLAGS_H_

#include <rdma/fabric.h>

#include <cstdint>

namespace skua::fabric {

constexpr bool Within(uint64_t bits, uint64_t allowed) { return (bits & ~allowed) == 0; }

// Programs add these to say what the call says already. They ask for nothing.
inline constexpr uint64_t kDescriptiveFlags =
    FI_MSG | FI_RMA | FI_TAGGED | FI_ATOMIC | FI_SEND | FI_RECV | FI_READ | FI_WRITE;

inline constexpr uint64_t kCompletionLevels =
    FI_INJECT_COMPLETE | FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE;

inline constexpr uint64_t kTransmitFlags = kDescriptiveFlags | kCompletionLevels | FI_COMPLETION |
                                           FI_INJECT | FI_MORE | FI_FENCE | FI_TRIGGER |
                                           FI_REMOTE_CQ_DATA;

// A receive meets every level. MPI libraries give it FI_REMOTE_CQ_DATA to say that they expect
// some.
inline constexpr uint64_t kReceiveFlags = (kTransmitFlags & ~FI_FENCE) | FI_MULTI_RECV;
inline constexpr uint64_t kProbeFlags = FI_PEEK | FI_CLAIM | FI_DISCARD;

// What only the two reliable types of endpoint can do.
inline constexpr uint64_t kReliableTransmitFlags =
    FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE | FI_FENCE | FI_TRIGGER;
inline constexpr uint64_t kReliableReceiveFlags = FI_MULTI_RECV | FI_TRIGGER;

// A fence gives its level to all that came before it, and nobody tells when those are matched.
constexpr bool CanTransmitWith(uint64_t flags) {
  return Within(flags, kTransmitFlags) && !Within(FI_FENCE | FI_MATCH_COMPLETE, flags);
}

// For op_flags. Most calls that take no flags have no remote data to send.
constexpr bool CanTransmitByDefault(uint64_t flags, bool reliable) {
  return CanTransmitWith(flags) &&
         (flags & (FI_REMOTE_CQ_DATA | (reliable ? 0 : kReliableTransmitFlags))) == 0;
}
constexpr bool CanReceiveByDefault(uint64_t flags, bool reliable) {
  return Within(flags, kReceiveFlags & ~(reliable ? 0 : kReliableReceiveFlags));
}

// For a binding that has no flags of its own. Programs name the directions all the same.
constexpr bool IsPlainBinding(uint64_t flags) { return Within(flags, FI_TRANSMIT | FI_RECV); }

}  // namespace skua::fabric

#endif  // SKUA_FABRIC_INFO_FLAGS_H_
