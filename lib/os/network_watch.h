// Tells whether the kernel's network set-up has changed, so that what was learned from
// interfaces.h and routes.h can be kept until then. One thread at a time uses it.

#ifndef SKUA_OS_NETWORK_WATCH_H_
#define SKUA_OS_NETWORK_WATCH_H_

#include <cstdint>
#include <utility>

#include "absl/status/statusor.h"
#include "os/descriptor.h"

namespace skua::os {

class NetworkWatch {
 public:
  enum class Subject : uint8_t { kInterfaces, kInterfacesAndRoutes };

  // Open it first, and then ask.
  static absl::StatusOr<NetworkWatch> Open(Subject subject);

  // Readable from a change until the next TakeChanges.
  int descriptor() const { return socket_.get(); }

  // Whether anything changed since the last call. With an interface's index, changes to other
  // interfaces and their addresses do not count.
  bool TakeChanges(uint32_t interface = 0) const;

 private:
  explicit NetworkWatch(Descriptor socket) : socket_(std::move(socket)) {}

  Descriptor socket_;
};

}  // namespace skua::os

#endif  // SKUA_OS_NETWORK_WATCH_H_
