// The sending side of a queue pair.
//
// Frames are chained and posted together. Only some ask for a completion, which stands for all
// before it. The pool is half as deep as the queue and a frame takes at most two requests, so the
// queue is never full: back-pressure is the pool running dry.

#ifndef SKUA_VERBS_SEND_QUEUE_H_
#define SKUA_VERBS_SEND_QUEUE_H_

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "link/buffer_pool.h"
#include "link/link.h"
#include "verbs/frame.h"
#include "verbs/queue_pair.h"
#include "verbs/registrations.h"

namespace skua::verbs {

struct Path {
  std::shared_ptr<ibv_ah> handle;
  uint32_t queue_pair = 0;
  uint32_t mtu = 0;
};

class SendQueue {
 public:
  SendQueue(const Device& device, const QueuePair& pair, base::Counters& counters);

  size_t Allocate(std::span<link::Buffer> buffers);
  void Free(const link::Buffer& buffer);
  void Drop(const link::Outgoing& frame, base::Count reason);

  // Takes the frame. Its tail must stay valid until Flush. False if it is dropped as too long.
  bool Add(const link::Outgoing& frame, const Envelope& envelope, const Path& path);
  void Flush();

  // Takes back what the device has finished with.
  void Reap();

  // Takes back everything, after the queue pair has been stopped.
  void Clear();

  std::shared_ptr<ibv_mr> Pin(base::Bytes memory) { return registrations_.Pin(memory); }
  bool Register(base::Bytes memory) { return registrations_.Add(memory); }
  void Deregister(base::Bytes memory) {
    std::shared_ptr<ibv_mr> region = registrations_.Remove(memory);
    // Every held tail is followed by a completion; without one to come, the pages can go now.
    if (awaits_completion()) Retire(std::move(region), signalled_);
  }

  // Keeps `object` alive until every frame added so far has completed.
  void Retire(std::shared_ptr<void> object) { Retire(std::move(object), added_); }

  size_t capacity() const { return flights_.size(); }
  bool idle() const { return completed_ == added_; }
  bool awaits_completion() const { return completed_ < signalled_; }

  // IBV_WC_SUCCESS, or why the queue pair must be restarted.
  ibv_wc_status failure() const { return failure_; }

 private:
  struct Flight {
    link::Buffer buffer;
    uint32_t* holds;
  };

  ibv_send_wr& Chain(const Path& path, const link::Buffer& buffer, const std::byte* start,
                     size_t size);
  void Retire(std::shared_ptr<void> object, uint64_t until);
  void CompleteUpTo(uint64_t count);
  Flight& FlightOf(uint64_t number) { return flights_[number % flights_.size()]; }

  const QueuePair& pair_;
  base::Counters& counters_;
  Registrations registrations_;
  std::vector<Flight> flights_;
  link::BufferPool pool_;

  // Frames are numbered as they are added. These count them.
  uint64_t added_ = 0;
  uint64_t signalled_ = 0;
  uint64_t completed_ = 0;

  uint32_t split_serial_;
  bool chain_holds_ = false;
  ibv_wc_status failure_ = IBV_WC_SUCCESS;
  std::vector<std::pair<uint64_t, std::shared_ptr<void>>> retired_;

  size_t chained_ = 0;
  std::array<ibv_send_wr, 64> requests_{};
  std::array<std::array<ibv_sge, 2>, 64> pieces_{};
};

}  // namespace skua::verbs

#endif  // SKUA_VERBS_SEND_QUEUE_H_
