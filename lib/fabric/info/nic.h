// fid_nic. Its fi_info owns it: fi_dupinfo asks it for a copy, and fi_freeinfo closes it.

#ifndef SKUA_FABRIC_INFO_NIC_H_
#define SKUA_FABRIC_INFO_NIC_H_

#include <rdma/fabric.h>

#include "fabric/info/nic_facts.h"

namespace skua::fabric {

// Throws std::bad_alloc.
fid_nic* MakeNic(const NicFacts& facts);

}  // namespace skua::fabric

#endif  // SKUA_FABRIC_INFO_NIC_H_
