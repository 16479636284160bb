// The transfer calls, which every kind of handle shares.

#ifndef SKUA_FABRIC_TRANSFER_OPERATIONS_H_
#define SKUA_FABRIC_TRANSFER_OPERATIONS_H_

#include <rdma/fi_atomic.h>
#include <rdma/fi_collective.h>
#include <rdma/fi_tagged.h>

#include "fabric/domain/domain.h"
#include "fabric/info/flags.h"
#include "fabric/transfer/tx_context.h"

namespace skua::fabric {

extern fi_ops_msg message_ops;
extern fi_ops_tagged tagged_ops;
extern fi_ops_rma rma_ops;
extern fi_ops_atomic atomic_ops;

int QueryAtomic(Domain& domain, fi_datatype type, fi_op op, fi_atomic_attr* attributes,
                uint64_t flags);

inline constexpr uint64_t kInjectFlags = FI_INJECT | kUnreported;

inline iovec BufferOf(const void* memory, size_t size) { return {const_cast<void*>(memory), size}; }

}  // namespace skua::fabric

#endif  // SKUA_FABRIC_TRANSFER_OPERATIONS_H_
