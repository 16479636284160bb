// Opens a domain, whose table of calls makes every kind of object that uses it.

#ifndef SKUA_FABRIC_DOMAIN_OPS_H_
#define SKUA_FABRIC_DOMAIN_OPS_H_

#include <rdma/fi_domain.h>

#include "fabric/fabric.h"

namespace skua::fabric {

int OpenDomain(Fabric& fabric, fi_info* info, fid_domain** domain, void* context);

}  // namespace skua::fabric

#endif  // SKUA_FABRIC_DOMAIN_OPS_H_
