#include "verbs/queue_pair.h"

#include <algorithm>

#include "verbs/frame.h"

namespace skua::verbs {

absl::StatusOr<QueuePair> QueuePair::Create(const Device& device) {
  const int deepest = std::min(device.limits().max_qp_wr, device.limits().max_cqe);
  const int send_depth = std::min(deepest, 2048);
  const int receive_depth = std::min(deepest, 1024);

  QueuePair pair;
  pair.port_ = device.port();
  pair.partition_index_ = device.partition_index();
  pair.channel_.reset(ibv_create_comp_channel(device.context()));
  if (pair.channel_ == nullptr) return Failure(errno, "create a completion channel");
  if (absl::Status set = SetNonBlocking(pair.descriptor()); !set.ok()) return set;
  pair.sends_.reset(ibv_create_cq(device.context(), send_depth, nullptr, nullptr, 0));
  if (pair.sends_ == nullptr) return Failure(errno, "create a completion queue");
  pair.arrivals_.reset(
      ibv_create_cq(device.context(), receive_depth, nullptr, pair.channel_.get(), 0));
  if (pair.arrivals_ == nullptr) return Failure(errno, "create a completion queue");

  // No query tells how much a device takes inline.
  for (const uint32_t inline_bytes : {188U, 60U, 0U}) {
    pair.limits_ = {.max_send_wr = static_cast<uint32_t>(send_depth),
                    .max_recv_wr = static_cast<uint32_t>(receive_depth),
                    .max_send_sge = device.limits().max_sge > 1 ? 2U : 1U,
                    .max_recv_sge = 1,
                    .max_inline_data = inline_bytes};
    ibv_qp_init_attr wanted{.send_cq = pair.sends(),
                            .recv_cq = pair.arrivals(),
                            .cap = pair.limits_,
                            .qp_type = IBV_QPT_UD};
    pair.pair_.reset(ibv_create_qp(device.domain(), &wanted));
    if (pair.pair_ != nullptr) break;
  }
  if (pair.pair_ == nullptr) return Failure(errno, "create an unreliable-datagram queue pair");
  if (absl::Status started = pair.Start(); !started.ok()) return started;
  return pair;
}

absl::Status QueuePair::Start() {
  ibv_qp_attr state{};
  state.qkey = kQueueKey;
  state.port_num = port_;
  state.pkey_index = partition_index_;
  for (const auto& [next, fields] :
       {std::pair<ibv_qp_state, int>(IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY),
        std::pair<ibv_qp_state, int>(IBV_QPS_RTR, 0),
        std::pair<ibv_qp_state, int>(IBV_QPS_RTS, IBV_QP_SQ_PSN)}) {
    state.qp_state = next;
    if (const int error = ibv_modify_qp(get(), &state, IBV_QP_STATE | fields)) {
      return Failure(error, "start the queue pair");
    }
  }
  return absl::OkStatus();
}

void QueuePair::Stop() {
  ibv_qp_attr state{};
  state.qp_state = IBV_QPS_RESET;
  ibv_modify_qp(get(), &state, IBV_QP_STATE);
  for (ibv_cq* queue : {sends(), arrivals()}) {
    for (ibv_wc completion{}; ibv_poll_cq(queue, 1, &completion) > 0;) {
    }
  }
}

void QueuePair::ClearNotifications() {
  ibv_cq* queue = nullptr;
  void* context = nullptr;
  while (ibv_get_cq_event(channel_.get(), &queue, &context) == 0) ibv_ack_cq_events(queue, 1);
}

}  // namespace skua::verbs
