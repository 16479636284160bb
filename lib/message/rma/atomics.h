// The arithmetic of remote atomics. They are atomic because one worker applies them one at a time.

#ifndef SKUA_MESSAGE_RMA_ATOMICS_H_
#define SKUA_MESSAGE_RMA_ATOMICS_H_

#include <skua/types.h>

#include <cstddef>

#include "base/bytes.h"

namespace skua::message {

// Zero for a value that is no type.
size_t SizeOf(AtomicType type);

// For a type that exists. Every size is a power of two.
inline bool IsWholeElements(size_t bytes, AtomicType type) {
  return (bytes & (SizeOf(type) - 1)) == 0;
}

// Whether the operation is defined on the type: no ordering of complex numbers, no bits of floats.
bool IsDefined(AtomicOp op, AtomicType type);

constexpr bool NeedsCompare(AtomicOp op) { return op >= AtomicOp::kSwapIfEqual; }

// Whether this is a valid atomic that fetches nothing.
bool IsPlainAtomic(AtomicOp op, AtomicType type, size_t bytes);

// Applies a defined operation to each element of `target`. Nothing needs to be aligned. `operands`
// and `compare` are as long as `target` where the operation uses them.
void ApplyAtomic(AtomicOp op, AtomicType type, base::MutableBytes target, const std::byte* operands,
                 const std::byte* compare);

}  // namespace skua::message

#endif  // SKUA_MESSAGE_RMA_ATOMICS_H_
