#include "os/wakeup_fd.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>

namespace skua::os {

bool WaitForEither(int first, int second, base::Duration timeout) {
  std::array<pollfd, 2> polled = {{{first, POLLIN}, {second, POLLIN}}};
  const auto seconds = std::chrono::duration_cast<std::chrono::seconds>(timeout);
  const timespec limit{.tv_sec = seconds.count(), .tv_nsec = (timeout - seconds).count()};
  const timespec* const until = timeout == base::Duration::max() ? nullptr : &limit;
  return ppoll(polled.data(), polled.size(), until, nullptr) < 0 && errno == EINTR;
}

WakeupFd::WakeupFd() : descriptor_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {}

WakeupFd::~WakeupFd() {
  if (descriptor_ >= 0) close(descriptor_);
}

void WakeupFd::Signal() const { eventfd_write(descriptor_, 1); }

void WakeupFd::Clear() const {
  eventfd_t signals = 0;
  eventfd_read(descriptor_, &signals);
}

bool WakeupFd::Wait(base::Duration timeout, int other) const {
  if (descriptor_ < 0) timeout = std::min<base::Duration>(timeout, std::chrono::milliseconds(1));
  return WaitForEither(descriptor_, other, timeout);
}

}  // namespace skua::os
