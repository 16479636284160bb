// An unreliable-datagram queue pair, its completion queues, and the channel that announces
// arrivals. Each completion queue has room for every request of its side, so neither can overrun.

#ifndef SKUA_VERBS_QUEUE_PAIR_H_
#define SKUA_VERBS_QUEUE_PAIR_H_

#include "absl/status/statusor.h"
#include "verbs/device.h"
#include "verbs/handles.h"

namespace skua::verbs {

class QueuePair {
 public:
  static absl::StatusOr<QueuePair> Create(const Device& device);

  // From the reset state to ready to send.
  absl::Status Start();

  // To the reset state: the device lets go of every request, and no completion is left. The number
  // stays the same.
  void Stop();

  // Asks that descriptor() become readable on the next arrival.
  bool Arm() { return ibv_req_notify_cq(arrivals(), 0) == 0; }
  void ClearNotifications();
  int descriptor() const { return channel_->fd; }

  ibv_qp* get() const { return pair_.get(); }
  ibv_cq* sends() const { return sends_.get(); }
  ibv_cq* arrivals() const { return arrivals_.get(); }
  const ibv_qp_cap& limits() const { return limits_; }

 private:
  QueuePair() = default;

  Owned<ibv_comp_channel> channel_;
  Owned<ibv_cq> sends_;
  Owned<ibv_cq> arrivals_;
  Owned<ibv_qp> pair_;
  ibv_qp_cap limits_{};
  uint8_t port_ = 0;
  uint16_t partition_index_ = 0;
};

}  // namespace skua::verbs

#endif  // SKUA_VERBS_QUEUE_PAIR_H_
