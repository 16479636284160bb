// fid_fabric: the root of all other objects.

#ifndef SKUA_FABRIC_FABRIC_H_
#define SKUA_FABRIC_FABRIC_H_

#include "fabric/object.h"

namespace skua::fabric {

class Fabric : public fid_fabric, public Object {
 public:
  using Fid = fid_fabric;

  explicit Fabric(void* context);
};

}  // namespace skua::fabric

#endif  // SKUA_FABRIC_FABRIC_H_
