// The receiving side of a queue pair.
//
// Every buffer has room for the largest message of any fabric, since one that did not fit would put
// the queue pair in error. Buffers that the caller is done with are posted again in batches.

#ifndef SKUA_VERBS_RECEIVE_QUEUE_H_
#define SKUA_VERBS_RECEIVE_QUEUE_H_

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "link/buffer_pool.h"
#include "link/link.h"
#include "verbs/first_halves.h"
#include "verbs/queue_pair.h"

namespace skua::verbs {

class ReceiveQueue {
 public:
  struct Arrival {
    link::Incoming frame;  // Its host is empty if the message does not tell.
    uint32_t source_queue_pair;
  };

  ReceiveQueue(const Device& device, const QueuePair& pair, const link::Environment& environment);

  // Posts every buffer, at first and after the queue pair has been restarted.
  absl::Status Fill();

  // Takes back the buffers of earlier arrivals, and fetches up to `limit` completions.
  void Poll(size_t limit);

  // The next whole datagram among those fetched.
  std::optional<Arrival> Next();

  // Whether Next may have something. Leaves earlier arrivals valid.
  bool Peek() { return Fetch(1); }

  size_t depth() const { return buffers_.size(); }

  // IBV_WC_SUCCESS, or why the queue pair must be restarted.
  ibv_wc_status failure() const { return failure_; }

 private:
  static constexpr size_t kRepostBatch = 32;

  bool Fetch(size_t limit);
  void Repost();
  // Returns the buffer that holds the whole message, and its size; nothing while half is missing.
  std::optional<std::pair<uint32_t, size_t>> Join(const ibv_wc& completion);

  // Finishes a frame whose payload still begins with its Ipv6Hosts. False if it is dropped.
  bool ReadIpv6Hosts(const std::byte* route, uint16_t source_port, link::Incoming& frame);

  const Device& device_;
  const QueuePair& pair_;
  base::Counters& counters_;
  base::HostCache& hosts_;
  const size_t frame_limit_;
  link::BufferPool pool_;
  std::vector<link::Buffer> buffers_;
  std::vector<uint32_t> spent_;
  ibv_wc_status failure_ = IBV_WC_SUCCESS;
  int registration_error_ = 0;
  FirstHalves first_halves_;

  size_t next_ = 0;
  size_t fetched_ = 0;
  std::array<ibv_wc, link::kMaxBurst> completions_{};
};

}  // namespace skua::verbs

#endif  // SKUA_VERBS_RECEIVE_QUEUE_H_
