// fid_fabric: the root of all other objects.

#ifndef SKUA_FABRIC_FABRIC_H_
#define SKUA_FABRIC_FABRIC_H_

#include "fabric/object.h"

namespace skua::fabric {

class Fabric : public fid_fabric, public Object {
 public:
  using Fid = fid_fabric;

  // `on_close` is told of its end.
  Fabric(fi_ops_fabric& factories, void (*on_close)(fid_fabric&), void* context)
      : fid_fabric{.fid = MakeFid<Fabric>(FI_CLASS_FABRIC, context), .ops = &factories},
        on_close_(on_close) {}
  ~Fabric() { on_close_(*this); }

 private:
  void (*const on_close_)(fid_fabric&);
};

}  // namespace skua::fabric

#endif  // SKUA_FABRIC_FABRIC_H_
