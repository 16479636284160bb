#include "dpdk/nic/removal_watch.h"

#include <mutex>
#include <set>
#include <utility>

namespace skua::dpdk {
namespace {

struct RemovalWatches {
  std::mutex mutex;
  std::set<const RemovalWatch*> all;
};

RemovalWatches& Watches() {
  static auto* const watches = new RemovalWatches;
  return *watches;
}

}  // namespace

RemovalWatch::RemovalWatch(std::string device_name, std::function<void()> on_removal)
    : device_name_(std::move(device_name)), on_removal_(std::move(on_removal)) {
  // Once and for good: rte_dev_event_callback_unregister also drops those of other devices.
  [[maybe_unused]] static const int once =
      rte_dev_event_callback_register(nullptr, OnDeviceEvent, nullptr);
  const std::lock_guard lock(Watches().mutex);
  Watches().all.insert(this);
}

RemovalWatch::~RemovalWatch() {
  const std::lock_guard lock(Watches().mutex);
  Watches().all.erase(this);
}

void RemovalWatch::OnDeviceEvent(const char* device_name, rte_dev_event_type event,
                                 void* /*unused*/) {
  const std::lock_guard lock(Watches().mutex);
  for (const RemovalWatch* watch : Watches().all) {
    if (event == RTE_DEV_EVENT_REMOVE && watch->device_name_ == device_name) watch->on_removal_();
  }
}

}  // namespace skua::dpdk
