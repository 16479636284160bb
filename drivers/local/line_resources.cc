#include "local/line_resources.h"

#include <sys/epoll.h>
#include <sys/resource.h>

#include <cerrno>
#include <utility>

#include "os/system_error.h"

namespace skua::local {

bool LineResources::Open(int outer) {
  if (std::chrono::steady_clock::now() < shut_until_) return false;
  if (epoll_.valid()) return true;
  doorbell_file_ = CreateSealedFile("skua-doorbell", sizeof(link::Doorbell));
  doorbell_ = SharedMemory(doorbell_file_, sizeof(link::Doorbell));
  os::Descriptor epoll(doorbell_.valid() ? epoll_create1(EPOLL_CLOEXEC) : -1);
  epoll_event event = {.events = EPOLLIN};
  if (!epoll.valid() || epoll_ctl(outer, EPOLL_CTL_ADD, epoll.get(), &event) != 0) {
    OnFailure("make a doorbell");
    return false;
  }
  epoll_ = std::move(epoll);
  return true;
}

bool LineResources::Admits(const os::Descriptor& socket) {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  // A new descriptor has the lowest free number.
  if (lines_ < limit.rlim_cur / 2 && static_cast<rlim_t>(socket.get()) < limit.rlim_cur / 4 * 3) {
    return true;
  }
  WarnOfNetwork("each takes a descriptor, and few are left; raise ulimit -n");
  return false;
}

void LineResources::OnFailure(const std::string& action) {
  const int error = errno;
  shut_until_ = std::chrono::steady_clock::now() + std::chrono::seconds(1);
  WarnOfNetwork(std::string(os::SystemError(action, error).message()));
}

void LineResources::WarnOfNetwork(const std::string& cause) {
  if (std::exchange(has_warned_of_network_, true)) return;
  log_(LogLevel::kWarning,
       "some peers on this host are reached by the network, which is slower: " + cause);
}

void LineResources::OnReadingForbidden() {
  if (std::exchange(has_warned_of_copies_, true)) return;
  log_(LogLevel::kWarning,
       "process_vm_readv is not allowed, so long messages from peers on this host are copied "
       "twice, which is slower: it needs the right to trace them, and one pid namespace");
}

}  // namespace skua::local
