// What the lines of one worker have in common: its doorbell, the watch on their sockets, and its
// share of the process's descriptors. It outlives them.

#ifndef SKUA_LOCAL_LINE_RESOURCES_H_
#define SKUA_LOCAL_LINE_RESOURCES_H_

#include <skua/log.h>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <string>

#include "link/local_host.h"
#include "local/shared_memory.h"
#include "os/descriptor.h"

namespace skua::local {

class LineResources {
 public:
  explicit LineResources(const LogHook& log) : log_(log) {}

  // `outer` is an epoll descriptor, which is to be readable while ours is. It may be called again.
  bool Open(int outer);
  int epoll() const { return epoll_.get(); }
  const os::Descriptor& doorbell_file() const { return doorbell_file_; }
  link::Doorbell& doorbell() const {
    return *reinterpret_cast<link::Doorbell*>(doorbell_.bytes().data());
  }

  // Whether a new line may have this descriptor. The program keeps room for its own.
  bool Admits(const os::Descriptor& socket);
  void CountLine(bool opens) { lines_ += opens ? 1 : SIZE_MAX; }
  // A line could not be had, for the reason in errno. For a while no other is tried.
  void OnFailure(const std::string& action);
  void OnReadingForbidden();

 private:
  void WarnOfNetwork(const std::string& cause);

  const LogHook& log_;
  os::Descriptor epoll_;
  os::Descriptor doorbell_file_;
  SharedMemory doorbell_;
  size_t lines_ = 0;
  std::chrono::steady_clock::time_point shut_until_;
  bool has_warned_of_network_ = false;
  bool has_warned_of_copies_ = false;
};

}  // namespace skua::local

#endif  // SKUA_LOCAL_LINE_RESOURCES_H_
