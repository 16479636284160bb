#include "worker/monitor.h"

#include <algorithm>

namespace skua::worker {

void WatchList::Add(const Watch& watch) {
  if (std::ranges::count(watches_, &watch) == 0) watches_.push_back(&watch);
}

void WatchList::Remove(const Watch& watch) { std::erase(watches_, &watch); }

void WatchList::WakeAll() {
  for (const Watch* watch : watches_) watch->wakeup->Signal();
  watches_.clear();
}

void WatchList::WakeReady() {
  std::erase_if(watches_, [](const Watch* watch) {
    if (!watch->ready()) return false;
    watch->wakeup->Signal();
    return true;
  });
}

}  // namespace skua::worker
