#include "dpdk/nic/interrupts.h"

#include <fcntl.h>
#include <rte_ethdev.h>
#include <sys/epoll.h>

#include <cerrno>
#include <chrono>

#include "dpdk/device.h"

namespace skua::dpdk {
namespace {

// Some drivers accept a request for interrupts and raise none.
constexpr base::Duration kInterruptInsurance = std::chrono::milliseconds(10);

}  // namespace

Interrupts::Interrupts(uint16_t port_id, size_t queues) : port_id_(port_id) {
  while (edges_.size() < queues) edges_.emplace_back(epoll_create1(EPOLL_CLOEXEC));
}

bool Interrupts::Connect() {
  connected_ = false;
  for (size_t queue = 0; queue < edges_.size(); ++queue) {
    const int own = rte_eth_dev_rx_intr_ctl_q_get_fd(port_id_, queue);
    // Under UIO it is the device's one interrupt, which blocks and which the EAL reads too.
    if (own < 0 || (fcntl(own, F_GETFL) & O_NONBLOCK) == 0) return false;
    epoll_event event{.events = EPOLLIN | EPOLLET};
    if (epoll_ctl(descriptor(queue), EPOLL_CTL_ADD, own, &event) != 0 && errno != EEXIST)
      return false;
  }
  connected_ = true;
  return true;
}

base::Duration Interrupts::Arm(uint16_t queue) {
  epoll_event earlier{};
  epoll_wait(descriptor(queue), &earlier, 1, 0);
  const std::lock_guard lock(mask_mutex_);
  return connected_ && rte_eth_dev_rx_intr_enable(port_id_, queue) == 0 ? kInterruptInsurance
                                                                        : kSleepWithoutInterrupt;
}

void Interrupts::Disarm(uint16_t queue) {
  const std::lock_guard lock(mask_mutex_);
  if (connected_) rte_eth_dev_rx_intr_disable(port_id_, queue);
}

}  // namespace skua::dpdk
