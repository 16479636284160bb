// The burst of frames that a worker is building for one link, in that link's own buffers.
//
// Write a frame into Buffer(), then Push it. A full burst leaves by itself; Flush sends the rest.

#ifndef SKUA_PACKET_OUTBOX_H_
#define SKUA_PACKET_OUTBOX_H_

#include <array>
#include <cstddef>
#include <span>
#include <utility>

#include "base/bytes.h"
#include "base/counters.h"
#include "link/link.h"

namespace skua::packet {

class Outbox {
 public:
  Outbox(link::Link& link, base::Counters& counters);
  Outbox(const Outbox&) = delete;
  Outbox& operator=(const Outbox&) = delete;
  ~Outbox();

  const link::Properties& properties() const { return properties_; }

  // Room for the next frame, or null if the link is out of buffers. The same until a Push.
  std::byte* Buffer() {
    if (spare_count_ == 0 && !Refill()) [[unlikely]] {
      return nullptr;
    }
    return current_buffer();
  }

  // What Buffer last gave.
  std::byte* current_buffer() const { return spare_[spare_count_ - 1].data; }

  // `frame.buffer` is filled in here. A tail and a route hint must stay valid until the next Flush.
  // With `ends_burst`, that is now.
  void Push(base::Time now, const link::Outgoing& frame, bool ends_burst = false) {
    const link::Buffer& spare = spare_[--spare_count_];
    // Field by field, so that `frame` need never be in memory.
    link::Outgoing& queued = frames_[frame_count_++];
    queued.buffer = spare;
    queued.destination = frame.destination;
    queued.size = frame.size;
    queued.source_port = frame.source_port;
    queued.ecn_capable = frame.ecn_capable;
    queued.tail = {frame.tail.data(), frame.tail.size()};
    queued.holds = frame.holds;
    queued.route = frame.route;
    counters_.Add(base::Count::kLinkBytesSent, frame.size + frame.tail.size());
    if (ends_burst || frame_count_ == properties_.burst) Send(now);
  }

  void Flush(base::Time now) {
    if (frame_count_ != 0) Send(now);
  }

  // The frames that wait do without their route hints, one of which is about to be destroyed.
  void ForgetRoutes();

  // `link` has the same buffers as the one before it.
  void Divert(link::Link& link) { link_ = &link; }

  // The link had no buffer when last asked.
  bool starved() const { return starved_; }

  void CheckInvariants() const;

 private:
  // Few, so that the buffers in use stay in the cache.
  static constexpr size_t kSpares = 16;

  bool Refill();

  void Send(base::Time now) {
    const size_t count = std::exchange(frame_count_, 0);
    counters_.Add(base::Count::kLinkFramesSent, count);
    link_->Send(now, {frames_.data(), count});
  }

  link::Link* link_;
  base::Counters& counters_;
  const link::Properties properties_;
  size_t spare_count_ = 0;
  size_t frame_count_ = 0;
  bool starved_ = false;
  std::array<link::Buffer, kSpares> spare_{};
  std::array<link::Outgoing, link::kMaxBurst> frames_{};
};

}  // namespace skua::packet

#endif  // SKUA_PACKET_OUTBOX_H_
