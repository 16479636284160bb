// Which of a worker's rings are worth a look. It owns none.
//
// A poll watches only the rings that have had traffic lately. Any other has asked its neighbour to
// set a bit of the worker's doorbell, so all of those together cost a poll one load. Before the
// worker sleeps it stops watching any, and a neighbour that rings then also wakes it.
//
// Every neighbour can write to the doorbell, so it is only a hint. A sender whose ack is overdue
// wakes us on its own line.

#ifndef SKUA_PACKET_LOCAL_NEIGHBOURHOOD_H_
#define SKUA_PACKET_LOCAL_NEIGHBOURHOOD_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "base/clock_time.h"
#include "base/counters.h"
#include "base/intrusive_list.h"
#include "base/likely.h"
#include "link/local_host.h"
#include "packet/local/ring_pair.h"

namespace skua::packet {

class Neighbourhood {
 public:
  using List = base::List<RingPair>;

  // With no `host`, it stays empty.
  Neighbourhood(link::LocalHost* host, base::Counters& counters)
      : resources_{counters}, host_(host) {}

  link::LocalHost* host() const { return host_; }
  size_t size() const { return resources_.pairs; }
  bool empty() const { return size() == 0; }
  std::unique_ptr<RingPair> Add(RingTerms terms, void* owner);

  // Calls `serve(rings, most)` for those that have work, until it has taken `budget` frames. That
  // returns how many it took, and may destroy those rings, but no others.
  template <typename Serve>
  size_t Poll(size_t budget, base::Time now, Serve serve);
  const List& watched() const { return watched_; }
  // For `serve`: it has left frames in a ring.
  void NoteBacklog() { has_backlog_ = true; }
  bool has_backlog() const { return has_backlog_ && !empty(); }

  // The ring's next frame cannot be taken yet. It is left alone until Watch.
  static void SetAside(RingPair& rings) { List::Remove(rings); }
  void Watch(RingPair& rings);

  // False if there is work now. Otherwise any work that comes before the next Poll wakes the host.
  bool PrepareSleep();
  bool is_asleep() const { return is_asleep_; }
  bool HasWork() const;

  void CheckInvariants() const;

 private:
  static constexpr size_t kBits = 64;

  void EndSleep();
  void AnswerBell();
  void Review(base::Time now);
  void TakeEvents();
  // False if it has work after all.
  bool StopWatching(RingPair& rings);

  RingResources resources_;
  List watched_;
  link::Doorbell* doorbell_ = nullptr;
  base::Time next_review_;
  bool is_asleep_ = false;
  bool has_backlog_ = false;
  bool may_have_events_ = false;
  uint32_t sleeps_ = 0;
  size_t next_bit_ = 0;
  link::LocalHost* const host_;
  std::array<List, kBits> unwatched_;
};

template <typename Serve>
size_t Neighbourhood::Poll(size_t budget, base::Time now, Serve serve) {
  if (SKUA_UNLIKELY(is_asleep_)) {
    EndSleep();
  } else if (SKUA_UNLIKELY(now >= next_review_)) {
    Review(now);
  }
  if (SKUA_UNLIKELY(doorbell_->rung.load(std::memory_order_relaxed) != 0)) AnswerBell();
  has_backlog_ = false;
  size_t frames = 0;
  for (RingPair& rings : watched_) {
    if (!rings.WantsTurn(now)) continue;
    if (SKUA_UNLIKELY(frames == budget)) {
      // Those that have had their turn go behind the others.
      while (watched_.front() != &rings) watched_.PushBack(*watched_.PopFront());
      has_backlog_ = true;
      break;
    }
    rings.NoteTurn();
    frames += serve(rings, budget - frames);
  }
  return frames;
}

}  // namespace skua::packet

#endif  // SKUA_PACKET_LOCAL_NEIGHBOURHOOD_H_
