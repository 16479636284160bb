// What the driver needs to be a guest in a process: descriptors that a child does not inherit,
// knowledge of being that child, and errors from system calls.

#ifndef SKUA_DRIVERS_DPDK_PROCESS_H_
#define SKUA_DRIVERS_DPDK_PROCESS_H_

#include <sys/types.h>

#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"

namespace skua::dpdk {

// An owned file descriptor. A forked child closes its copy at once, since it would otherwise keep
// our locks, ports and connections alive after our death.
class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int number);  // Negative for none. Leaves errno alone.
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept;
  ~Descriptor();

  int get() const { return number_; }
  bool valid() const { return number_ >= 0; }

  // A name for the file that works as long as this is open, even if the file has no other.
  std::string Path() const;

  // Gives up ownership, for a descriptor that a library will close.
  void Release();

 private:
  int number_ = -1;
};

// The numbers of all open descriptors, in order. For finding those that a library has opened.
std::vector<int> ListDescriptors();

// Those opened since `before` was listed.
std::vector<int> DescriptorsSince(const std::vector<int>& before);

// A socket that a library opened and ought to close before this is destroyed. It is kept from
// children as if it were ours, and closed if the library has failed to.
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

// Set in the child of a process that had used the driver. The child shares the parent's rings and
// the EAL's memory, and must touch neither.
extern bool in_forked_child;

// Makes `in_forked_child` work from now on.
void WatchForFork();

// "cannot ACTION: reason"
absl::Status SystemError(const std::string& action, int error);

}  // namespace skua::dpdk

#endif  // SKUA_DRIVERS_DPDK_PROCESS_H_
