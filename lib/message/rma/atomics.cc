#include "message/rma/atomics.h"

#include <array>
#include <complex>
#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>

namespace skua::message {
namespace {

__extension__ using Int128 = __int128;
__extension__ using Uint128 = unsigned __int128;

template <typename T>
constexpr bool kIsInteger =
    std::is_integral_v<T> || std::is_same_v<T, Int128> || std::is_same_v<T, Uint128>;

template <typename T>
constexpr bool kIsOrdered = kIsInteger<T> || std::is_floating_point_v<T>;

template <typename T>
T CombineOrdered(AtomicOp op, T target, T operand, T compare) {
  switch (op) {
    case AtomicOp::kMin:
      return operand < target ? operand : target;
    case AtomicOp::kMax:
      return operand > target ? operand : target;
    case AtomicOp::kSwapIfLessOrEqual:
      return compare <= target ? operand : target;
    case AtomicOp::kSwapIfLess:
      return compare < target ? operand : target;
    case AtomicOp::kSwapIfGreaterOrEqual:
      return compare >= target ? operand : target;
    case AtomicOp::kSwapIfGreater:
      return compare > target ? operand : target;
    default:
      return target;
  }
}

// In the widest unsigned type, so that overflow wraps for every width and sign.
Uint128 CombineBits(AtomicOp op, Uint128 target, Uint128 operand, Uint128 compare) {
  switch (op) {
    case AtomicOp::kSum:
      return target + operand;
    case AtomicOp::kProduct:
      return target * operand;
    case AtomicOp::kBitOr:
      return target | operand;
    case AtomicOp::kBitAnd:
      return target & operand;
    case AtomicOp::kBitXor:
      return target ^ operand;
    default:
      return (operand & compare) | (target & ~compare);
  }
}

bool IsBitwise(AtomicOp op) {
  return op == AtomicOp::kBitOr || op == AtomicOp::kBitAnd || op == AtomicOp::kBitXor ||
         op == AtomicOp::kMaskedSwap;
}

bool NeedsOrder(AtomicOp op) {
  return op == AtomicOp::kMin || op == AtomicOp::kMax ||
         (op >= AtomicOp::kSwapIfLessOrEqual && op <= AtomicOp::kSwapIfGreater);
}

template <typename T>
T Combine(AtomicOp op, T target, T operand, T compare) {
  if constexpr (kIsInteger<T>) {
    if (IsBitwise(op) || op == AtomicOp::kSum || op == AtomicOp::kProduct) {
      return static_cast<T>(CombineBits(op, target, operand, compare));
    }
  } else {
    if (op == AtomicOp::kSum) return target + operand;
    if (op == AtomicOp::kProduct) return target * operand;
  }
  if constexpr (kIsOrdered<T>) {
    if (NeedsOrder(op)) return CombineOrdered(op, target, operand, compare);
  }
  const bool target_set = target != T(0);
  const bool operand_set = operand != T(0);
  switch (op) {
    case AtomicOp::kLogicalOr:
      return T(target_set || operand_set ? 1 : 0);
    case AtomicOp::kLogicalAnd:
      return T(target_set && operand_set ? 1 : 0);
    case AtomicOp::kLogicalXor:
      return T(target_set != operand_set ? 1 : 0);
    case AtomicOp::kSwapIfEqual:
      return compare == target ? operand : target;
    case AtomicOp::kSwapIfNotEqual:
      return compare != target ? operand : target;
    default:
      return operand;
  }
}

template <typename T>
void ApplyToEach(AtomicOp op, base::MutableBytes target, const std::byte* operands,
                 const std::byte* compare) {
  for (size_t at = 0; at < target.size(); at += sizeof(T)) {
    const T result = Combine(op, base::Load<T>(&target[at]), base::Load<T>(operands + at),
                             NeedsCompare(op) ? base::Load<T>(compare + at) : T(0));
    // A long double has six bytes of padding, which must not carry our stack to the peer.
    constexpr bool kPadded =
        std::is_same_v<T, long double> || std::is_same_v<T, std::complex<long double>>;
    constexpr size_t kPartBytes = kPadded ? sizeof(long double) : sizeof(T);
    constexpr size_t kValueBytes = kPadded ? 10 : sizeof(T);
    for (size_t part = 0; part < sizeof(T); part += kPartBytes) {
      std::memcpy(&target[at + part], reinterpret_cast<const std::byte*>(&result) + part,
                  kValueBytes);
    }
  }
}

struct TypeTraits {
  size_t size;
  bool integer;
  bool ordered;
  void (*apply)(AtomicOp, base::MutableBytes, const std::byte*, const std::byte*);
};

template <typename... Types>
constexpr std::array<TypeTraits, sizeof...(Types)> TraitsOf() {
  return {TypeTraits{sizeof(Types), kIsInteger<Types>, kIsOrdered<Types>, ApplyToEach<Types>}...};
}

// In the order of AtomicType.
constexpr auto kTypeTraits =
    TraitsOf<int8_t, uint8_t, int16_t, uint16_t, int32_t, uint32_t, int64_t, uint64_t, float,
             double, std::complex<float>, std::complex<double>, long double,
             std::complex<long double>, Int128, Uint128>();

}  // namespace

size_t SizeOf(AtomicType type) {
  return type <= AtomicType::kUint128 ? kTypeTraits[static_cast<size_t>(type)].size : 0;
}

bool IsDefined(AtomicOp op, AtomicType type) {
  if (op > AtomicOp::kMaskedSwap || type > AtomicType::kUint128) return false;
  // The wire's long double is x87's, and arm64 has another.
  if (std::numeric_limits<long double>::digits != 64 &&
      (type == AtomicType::kLongDouble || type == AtomicType::kLongDoubleComplex)) {
    return false;
  }
  const TypeTraits& traits = kTypeTraits[static_cast<size_t>(type)];
  return (traits.integer || !IsBitwise(op)) && (traits.ordered || !NeedsOrder(op));
}

bool IsPlainAtomic(AtomicOp op, AtomicType type, size_t bytes) {
  return op != AtomicOp::kRead && !NeedsCompare(op) && IsDefined(op, type) &&
         bytes <= kMaxAtomicBytes && IsWholeElements(bytes, type);
}

void ApplyAtomic(AtomicOp op, AtomicType type, base::MutableBytes target, const std::byte* operands,
                 const std::byte* compare) {
  if (op != AtomicOp::kRead)
    kTypeTraits[static_cast<size_t>(type)].apply(op, target, operands, compare);
}

}  // namespace skua::message
