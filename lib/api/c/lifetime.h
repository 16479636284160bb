// How the C API's objects are opened and closed.

#ifndef SKUA_API_C_LIFETIME_H_
#define SKUA_API_C_LIFETIME_H_

#include "api/c/boundary.h"

namespace skua::c {

template <typename Object, typename Call>
skua_error CreateWith(skua_worker* worker, Object** object, skua_reason* reason, Call call) {
  return Create(object, reason, [&] {
    if (worker == nullptr) {
      return Explain(SKUA_ERROR_INVALID_ARGUMENT, "the worker is null", reason);
    }
    if (worker->failed) return Explain(SKUA_ERROR_FATAL, skua_describe(SKUA_ERROR_FATAL), reason);
    return call();
  });
}

// For an object that must be closed before its worker.
template <typename Object, typename Call>
skua_error CreateOn(skua_worker* worker, Object** object, skua_reason* reason, Call call) {
  const skua_error error = CreateWith(worker, object, reason, call);
  if (error == SKUA_OK) ++worker->dependants;
  return error;
}

template <typename Object>
void CloseDependant(Object* object) {
  if (object == nullptr) return;
  skua_worker& owner = object->owner;
  if (!owner.failed) delete object;
  --owner.dependants;
}

}  // namespace skua::c

#endif  // SKUA_API_C_LIFETIME_H_
