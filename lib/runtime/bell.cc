#include "runtime/bell.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <algorithm>
#include <array>

namespace skua::runtime {

void WaitForEither(int first, int second, base::Duration timeout) {
  std::array<pollfd, 2> polled = {{{first, POLLIN}, {second, POLLIN}}};
  const auto seconds = std::chrono::duration_cast<std::chrono::seconds>(timeout);
  const timespec limit{.tv_sec = seconds.count(), .tv_nsec = (timeout - seconds).count()};
  ppoll(polled.data(), polled.size(), timeout == base::Duration::max() ? nullptr : &limit, nullptr);
}

Bell::Bell() : descriptor_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {}

Bell::~Bell() {
  if (descriptor_ >= 0) close(descriptor_);
}

void Bell::Ring() const { eventfd_write(descriptor_, 1); }

void Bell::Clear() const {
  eventfd_t rings = 0;
  eventfd_read(descriptor_, &rings);
}

void Bell::Wait(base::Duration timeout, int other) const {
  if (descriptor_ < 0) timeout = std::min<base::Duration>(timeout, std::chrono::milliseconds(1));
  WaitForEither(descriptor_, other, timeout);
}

void WatchList::Add(const Watch& watch) {
  if (std::ranges::count(watches_, &watch) == 0) watches_.push_back(&watch);
}

void WatchList::Remove(const Watch& watch) { std::erase(watches_, &watch); }

void WatchList::RingReady() {
  std::erase_if(watches_, [](const Watch* watch) {
    if (!watch->ready()) return false;
    watch->bell->Ring();
    return true;
  });
}

}  // namespace skua::runtime
