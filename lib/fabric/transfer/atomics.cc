// fi_atomic, fi_fetch_atomic and fi_compare_atomic.

#include "message/rma/atomics.h"

#include "absl/container/inlined_vector.h"
#include "fabric/transfer/handle.h"
#include "fabric/transfer/operations.h"

namespace skua::fabric {
namespace {

// Skua numbers its operations and types as libfabric does.
static_assert(static_cast<int>(AtomicOp::kRead) == FI_ATOMIC_READ &&
              static_cast<int>(AtomicOp::kMaskedSwap) == FI_MSWAP);
static_assert(static_cast<int>(AtomicType::kLongDouble) == FI_LONG_DOUBLE &&
              static_cast<int>(AtomicType::kUint128) == FI_UINT128);

enum class Family : uint8_t { kPlain, kFetch, kCompare };

using Elements = std::span<const fi_ioc>;
using Segments = absl::InlinedVector<iovec, 2>;

struct AtomicCall {
  Family family;
  fi_datatype type;
  fi_op op;
  fi_addr_t peer;
  RemoteAddress remote;
  void* context;
  uint64_t flags;
  Elements operands;
  Elements results;
  Elements compares;
  uint64_t data = 0;
};

struct ApplyAt {
  static constexpr TxContext::Kind kKind = TxContext::kWrites;
  static void Describe(Completion& completion) { completion.operation = Operation::kAtomic; }
  Error operator()(message::Endpoint& port, const message::Request& request) const {
    return port.Atomic(request, remote, {op, type});
  }
  message::Draft DraftOf(const message::Request& request) const {
    return message::Draft::Atomic(request, remote, {op, type});
  }

  RemoteAddress remote;
  AtomicOp op;
  AtomicType type;
};

struct FetchFrom {
  static constexpr TxContext::Kind kKind = TxContext::kReads;
  static void Describe(Completion& completion) { completion.operation = Operation::kFetchAtomic; }
  Error operator()(message::Endpoint& port, const message::Request& request) const {
    return port.Atomic(request, remote, {op, type, compares, results, /*fetch=*/true});
  }

  RemoteAddress remote;
  AtomicOp op;
  AtomicType type;
  Segments compares;
  Segments results;
};

// Zero if the family has no such operation on this type.
size_t ElementBytes(Family family, fi_datatype type, fi_op op) {
  if (static_cast<unsigned>(type) > FI_UINT128 || static_cast<unsigned>(op) > FI_MSWAP) return 0;
  const auto our_op = static_cast<AtomicOp>(op);
  const auto our_type = static_cast<AtomicType>(type);
  const bool fits = message::NeedsCompare(our_op) == (family == Family::kCompare) &&
                    (our_op != AtomicOp::kRead || family == Family::kFetch);
  return fits && message::IsDefined(our_op, our_type) ? message::SizeOf(our_type) : 0;
}

// A count that would overflow is kept just over the limit.
iovec ToSegment(const fi_ioc& run, size_t element_bytes) {
  return {run.addr, std::min(run.count, kMaxAtomicBytes + 1) * element_bytes};
}

Segments ToSegments(Elements elements, size_t element_bytes) {
  Segments segments;
  for (const fi_ioc& run : elements) segments.push_back(ToSegment(run, element_bytes));
  return segments;
}

template <uint64_t kFlags>
ssize_t ApplyOne(Handle& handle, const fi_ioc& operands, fi_addr_t peer, RemoteAddress remote,
                 fi_datatype type, fi_op op, void* context, uint64_t chosen) {
  const size_t bytes = ElementBytes(Family::kPlain, type, op);
  if (bytes == 0) return handle.Refuse(FI_EOPNOTSUPP);
  return handle.StartOne<kFlags>(
      ToSegment(operands, bytes), peer, context, chosen, /*data=*/0,
      ApplyAt{remote, static_cast<AtomicOp>(op), static_cast<AtomicType>(type)});
}

ssize_t StartAtomic(Handle& handle, const AtomicCall& atomic) {
  const size_t bytes = ElementBytes(atomic.family, atomic.type, atomic.op);
  if (bytes == 0) return handle.Refuse(FI_EOPNOTSUPP);
  if (std::max({atomic.operands.size(), atomic.results.size(), atomic.compares.size()}) >
      kMaxSegments) {
    return handle.Refuse(FI_EINVAL);
  }
  const Segments operands =
      atomic.op == FI_ATOMIC_READ ? Segments() : ToSegments(atomic.operands, bytes);
  const Call call{operands, atomic.peer, atomic.context, atomic.flags, atomic.data};
  const auto op = static_cast<AtomicOp>(atomic.op);
  const auto type = static_cast<AtomicType>(atomic.type);
  if (atomic.family == Family::kPlain) {
    return handle.Start(call, ApplyAt{atomic.remote, op, type});
  }
  return handle.Start(call, FetchFrom{atomic.remote, op, type, ToSegments(atomic.compares, bytes),
                                      ToSegments(atomic.results, bytes)});
}

// A program that leaves the target's count at zero says nothing of it.
bool Fits(Elements elements, size_t room) {
  if (room == 0 || elements.size() > kMaxSegments) return true;
  for (const fi_ioc& run : elements) {
    if (run.count > room) return false;
    room -= run.count;
  }
  return true;
}

ssize_t StartAtomicMessage(Handle& handle, Family family, const fi_msg_atomic& message,
                           uint64_t flags, Elements results = {}, Elements compares = {}) {
  // Here FI_TAGGED would aim at a posted receive. And a read leaves no entry for data to be in.
  const uint64_t refused = FI_TAGGED | (message.op == FI_ATOMIC_READ ? FI_REMOTE_CQ_DATA : 0);
  if (!CanTransmitWith(flags) || (flags & refused) != 0) return handle.Refuse(FI_EBADFLAGS);
  const Elements operands(message.msg_iov, message.iov_count);
  if (message.rma_iov_count != 1 ||
      !Fits(message.op == FI_ATOMIC_READ ? results : operands, message.rma_iov->count)) {
    return handle.Refuse(FI_EINVAL);
  }
  return StartAtomic(handle, {family,
                              message.datatype,
                              message.op,
                              message.addr,
                              {message.rma_iov->key, message.rma_iov->addr},
                              message.context,
                              flags,
                              operands,
                              results,
                              compares,
                              message.data});
}

fi_ioc RunOf(const void* memory, size_t count) { return {const_cast<void*>(memory), count}; }

ssize_t ApplyVector(Handle& handle, const fi_ioc* operands, void** /*descriptors*/, size_t count,
                    fi_addr_t peer, uint64_t address, uint64_t key, fi_datatype type, fi_op op,
                    void* context) {
  return StartAtomic(handle, {Family::kPlain,
                              type,
                              op,
                              peer,
                              {key, address},
                              context,
                              handle.transmit_flags(),
                              {operands, count}});
}

ssize_t Apply(Handle& handle, const void* operands, size_t count, void* /*descriptor*/,
              fi_addr_t peer, uint64_t address, uint64_t key, fi_datatype type, fi_op op,
              void* context) {
  return ApplyOne<0>(handle, RunOf(operands, count), peer, {key, address}, type, op, context,
                     handle.transmit_flags());
}

ssize_t ApplyMessage(Handle& handle, const fi_msg_atomic* message, uint64_t flags) {
  return StartAtomicMessage(handle, Family::kPlain, *message, flags);
}

ssize_t ApplyInjected(Handle& handle, const void* operands, size_t count, fi_addr_t peer,
                      uint64_t address, uint64_t key, fi_datatype type, fi_op op) {
  return ApplyOne<kInjectFlags>(handle, RunOf(operands, count), peer, {key, address}, type, op,
                                nullptr, /*chosen=*/0);
}

ssize_t FetchVector(Handle& handle, const fi_ioc* operands, void** /*descriptors*/, size_t count,
                    fi_ioc* results, void** /*result_descriptors*/, size_t result_count,
                    fi_addr_t peer, uint64_t address, uint64_t key, fi_datatype type, fi_op op,
                    void* context) {
  return StartAtomic(handle, {Family::kFetch,
                              type,
                              op,
                              peer,
                              {key, address},
                              context,
                              handle.transmit_flags(),
                              {operands, count},
                              {results, result_count}});
}

ssize_t Fetch(Handle& handle, const void* operands, size_t count, void* /*descriptor*/,
              void* results, void* /*result_descriptor*/, fi_addr_t peer, uint64_t address,
              uint64_t key, fi_datatype type, fi_op op, void* context) {
  const fi_ioc run = RunOf(operands, count);
  fi_ioc result = RunOf(results, count);
  return FetchVector(handle, &run, nullptr, 1, &result, nullptr, 1, peer, address, key, type, op,
                     context);
}

ssize_t FetchMessage(Handle& handle, const fi_msg_atomic* message, fi_ioc* results,
                     void** /*result_descriptors*/, size_t result_count, uint64_t flags) {
  return StartAtomicMessage(handle, Family::kFetch, *message, flags, {results, result_count});
}

ssize_t CompareVector(Handle& handle, const fi_ioc* operands, void** /*descriptors*/, size_t count,
                      const fi_ioc* compares, void** /*compare_descriptors*/, size_t compare_count,
                      fi_ioc* results, void** /*result_descriptors*/, size_t result_count,
                      fi_addr_t peer, uint64_t address, uint64_t key, fi_datatype type, fi_op op,
                      void* context) {
  return StartAtomic(handle, {Family::kCompare,
                              type,
                              op,
                              peer,
                              {key, address},
                              context,
                              handle.transmit_flags(),
                              {operands, count},
                              {results, result_count},
                              {compares, compare_count}});
}

ssize_t Compare(Handle& handle, const void* operands, size_t count, void* /*descriptor*/,
                const void* compares, void* /*compare_descriptor*/, void* results,
                void* /*result_descriptor*/, fi_addr_t peer, uint64_t address, uint64_t key,
                fi_datatype type, fi_op op, void* context) {
  const fi_ioc run = RunOf(operands, count);
  const fi_ioc compare = RunOf(compares, count);
  fi_ioc result = RunOf(results, count);
  return CompareVector(handle, &run, nullptr, 1, &compare, nullptr, 1, &result, nullptr, 1, peer,
                       address, key, type, op, context);
}

ssize_t CompareMessage(Handle& handle, const fi_msg_atomic* message, const fi_ioc* compares,
                       void** /*compare_descriptors*/, size_t compare_count, fi_ioc* results,
                       void** /*result_descriptors*/, size_t result_count, uint64_t flags) {
  return StartAtomicMessage(handle, Family::kCompare, *message, flags, {results, result_count},
                            {compares, compare_count});
}

template <Family kFamily>
int CheckValid(Handle& /*handle*/, fi_datatype type, fi_op op, size_t* count) {
  const size_t bytes = ElementBytes(kFamily, type, op);
  if (bytes == 0) return -FI_EOPNOTSUPP;
  if (count != nullptr) *count = kMaxAtomicBytes / bytes;
  return 0;
}

}  // namespace

int QueryAtomic(Domain& /*domain*/, fi_datatype type, fi_op op, fi_atomic_attr* attributes,
                uint64_t flags) {
  if ((flags & FI_TAGGED) != 0) return -FI_EOPNOTSUPP;
  if (flags != 0 && flags != FI_FETCH_ATOMIC && flags != FI_COMPARE_ATOMIC) return -FI_EBADFLAGS;
  const Family fetching = flags == FI_FETCH_ATOMIC ? Family::kFetch : Family::kCompare;
  const size_t bytes = ElementBytes(flags == 0 ? Family::kPlain : fetching, type, op);
  if (bytes == 0) return -FI_EOPNOTSUPP;
  if (attributes != nullptr) *attributes = {.count = kMaxAtomicBytes / bytes, .size = bytes};
  return 0;
}

fi_ops_atomic atomic_ops = {.size = sizeof(fi_ops_atomic),
                            .write = kHotEntry<&Apply>,
                            .writev = kEntry<&ApplyVector>,
                            .writemsg = kEntry<&ApplyMessage>,
                            .inject = kHotEntry<&ApplyInjected>,
                            .readwrite = kEntry<&Fetch>,
                            .readwritev = kEntry<&FetchVector>,
                            .readwritemsg = kEntry<&FetchMessage>,
                            .compwrite = kEntry<&Compare>,
                            .compwritev = kEntry<&CompareVector>,
                            .compwritemsg = kEntry<&CompareMessage>,
                            .writevalid = kEntry<&CheckValid<Family::kPlain>>,
                            .readwritevalid = kEntry<&CheckValid<Family::kFetch>>,
                            .compwritevalid = kEntry<&CheckValid<Family::kCompare>>};

}  // namespace skua::fabric
