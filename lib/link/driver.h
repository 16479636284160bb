// What a driver offers to a worker, whether it is linked in or loaded as a module.
//
// A module, libskua-NAME.so, exports one function: `const skua::link::Driver* skua_NAME_driver()`,
// declared with SKUA_DRIVER_ENTRY. Modules and the library come from the same build.

#ifndef SKUA_LINK_DRIVER_H_
#define SKUA_LINK_DRIVER_H_

#include <memory>

#include "absl/status/statusor.h"
#include "link/device_spec.h"
#include "link/link.h"

#define SKUA_DRIVER_ENTRY extern "C" [[gnu::visibility("default")]] const ::skua::link::Driver*

namespace skua::link {

struct Driver {
  // SKUA_VERSION of the build; a module of another version is refused.
  const char* version;

  // Thread-safe. Opening a device that this process has open gives a further link on it.
  absl::StatusOr<std::unique_ptr<Link>> (*open)(const DeviceSpec&, const Environment&);
};

}  // namespace skua::link

#endif  // SKUA_LINK_DRIVER_H_
