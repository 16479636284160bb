// How the C API's objects are opened and closed, and how a failure to open is explained.

#ifndef SKUA_API_C_LIFETIME_H_
#define SKUA_API_C_LIFETIME_H_

#include <exception>
#include <string_view>

#include "api/c/boundary.h"

namespace skua::c {

inline skua_error Explain(skua_error error, std::string_view text, skua_reason* reason) {
  if (reason != nullptr) reason->text[text.copy(reason->text, sizeof reason->text - 1)] = '\0';
  return error;
}

inline skua_error Explain(const absl::Status& status, skua_reason* reason) {
  return Explain(absl::IsInvalidArgument(status) ? SKUA_ERROR_INVALID_ARGUMENT : SKUA_ERROR_SYSTEM,
                 {status.message().data(), status.message().size()}, reason);
}

inline skua_error ExplainOptions(skua_error error, skua_reason* reason) {
  return Explain(error,
                 error == SKUA_ERROR_UNSUPPORTED
                     ? "an option or flag is set that Skua " SKUA_VERSION " does not know"
                     : "the options' size field is wrong; set it to sizeof the struct",
                 reason);
}

// A failed open unwinds completely, so an exception in one is an ordinary failure.
template <typename Result, typename Call>
skua_error Create(Result* result, skua_reason* reason, Call call) noexcept {
  if (result == nullptr) {
    return Explain(SKUA_ERROR_INVALID_ARGUMENT, "the pointer for the result is null", reason);
  }
  *result = {};
  try {
    return call();
  } catch (const std::exception& exception) {
    return Explain(SKUA_ERROR_SYSTEM, exception.what(), reason);
  } catch (...) {
    return Explain(SKUA_ERROR_SYSTEM, "a callback threw an exception", reason);
  }
}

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
