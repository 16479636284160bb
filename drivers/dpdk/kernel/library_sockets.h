// Finds and adopts the descriptors that DPDK's drivers open and keep to themselves.

#ifndef SKUA_DRIVERS_DPDK_KERNEL_LIBRARY_SOCKETS_H_
#define SKUA_DRIVERS_DPDK_KERNEL_LIBRARY_SOCKETS_H_

#include <sys/types.h>

#include <utility>
#include <vector>

#include "dpdk/fork.h"

namespace skua::dpdk {

// The numbers of all open descriptors, in order.
std::vector<int> ListDescriptors();

// Those opened since `before` was listed.
std::vector<int> DescriptorsSince(const std::vector<int>& before);

// A socket that a library opened and ought to close before this is destroyed. It is kept from
// children as if it were ours, and unmapped and closed if the library has failed to.
class LibrarySocket {
 public:
  explicit LibrarySocket(int number);
  LibrarySocket(LibrarySocket&&) noexcept = default;
  ~LibrarySocket();

  int get() const { return descriptor_.get(); }

 private:
  Descriptor descriptor_;
  std::pair<dev_t, ino_t> identity_;
};

}  // namespace skua::dpdk

#endif  // SKUA_DRIVERS_DPDK_KERNEL_LIBRARY_SOCKETS_H_
