// Opens the fabric, whose table of calls makes domains and the objects that need none.

#ifndef SKUA_FABRIC_FABRIC_OPS_H_
#define SKUA_FABRIC_FABRIC_OPS_H_

#include <rdma/fabric.h>

namespace skua::fabric {

int OpenFabric(const char* name, fid_fabric** fabric, void* context);

}  // namespace skua::fabric

#endif  // SKUA_FABRIC_FABRIC_OPS_H_
