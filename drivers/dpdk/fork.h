// Keeps a forked child from harming its parent: it knows that it is one, and it inherits none of
// the driver's descriptors.

#ifndef SKUA_DRIVERS_DPDK_FORK_H_
#define SKUA_DRIVERS_DPDK_FORK_H_

#include <string>
#include <utility>

namespace skua::dpdk {

// Like os::Descriptor, but a forked child closes its copy at once, since it would otherwise keep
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

// Set in the child of a process that had used the driver. The child shares the parent's rings and
// the EAL's memory, and must touch neither.
extern bool in_forked_child;

// Makes `in_forked_child` work from now on.
void WatchForFork();

}  // namespace skua::dpdk

#endif  // SKUA_DRIVERS_DPDK_FORK_H_
