// The burst of frames that a worker is building for one link, in that link's own buffers.
//
// Reserve a buffer, write a frame into it, then Push it.

#ifndef SKUA_PACKET_OUTBOX_H_
#define SKUA_PACKET_OUTBOX_H_

#include <array>
#include <cstddef>
#include <memory>
#include <span>
#include <utility>

#include "base/bytes.h"
#include "base/counters.h"
#include "base/likely.h"
#include "link/link.h"
#include "packet/protection/clear_text_tap.h"

namespace skua::packet {

class Outbox {
 public:
  Outbox(link::Link& link, base::Counters& counters);
  Outbox(const Outbox&) = delete;
  Outbox& operator=(const Outbox&) = delete;
  ~Outbox();

  const link::Properties& properties() const { return properties_; }

  Address SourceFor(uint16_t port, Address destination) {
    return link_->SourceFor(port, destination);
  }

  // False if the link is out of buffers. Otherwise buffer() is room for a frame, until a Push.
  bool Reserve() { return SKUA_LIKELY(HasBuffer()) || Refill(); }
  std::byte* buffer() const { return spares_end_[-1].data; }

  // Takes that buffer for `frame`, and returns it. A tail and a route hint must stay valid until
  // the next Flush. Call FlushIfFull next; or SendAlone, for a frame with no tail that is `alone`.
  std::byte* Push(const link::Outgoing& frame, bool alone = false) {
    std::byte* data = buffer();
    link::Outgoing& queued = alone ? lone_ : frames_[frame_count_++];
    // Field by field, so that `frame` need never be in memory.
    queued.buffer = *--spares_end_;
    queued.destination = frame.destination;
    queued.size = frame.size;
    queued.source_port = frame.source_port;
    queued.ecn_capable = frame.ecn_capable;
    queued.route = frame.route;
    queued.mark = frame.mark;
    queued.entropy = frame.entropy;
    queued.source_host = frame.source_host;
    if (!alone) {
      queued.tail = {frame.tail.data(), frame.tail.size()};
      queued.holds = frame.holds;
    }
    counters_.Add(base::Count::kLinkBytesSent, frame.size + frame.tail.size());
    return data;
  }
  void SendAlone(base::Time now) { Send(now, {&lone_, 1}); }
  void FlushIfFull(base::Time now) {
    if (frame_count_ == properties_.burst) Flush(now);
  }

  // For frames that are worth nothing apart. After a Reserve, write them back to back in this
  // buffer, which holds twice the largest of any link. All are like `first`, but the last may be
  // shorter. Those for which the link has no buffer go before the next Reserve succeeds.
  std::byte* run_buffer() const { return run_buffer_.get(); }
  void PushRun(const link::Outgoing& first, size_t bytes, base::Time now);

  bool empty() const { return frame_count_ == 0; }
  void Flush(base::Time now) {
    if (!empty()) Send(now, {frames_.data(), std::exchange(frame_count_, 0)});
  }

  // The frames that wait do without their route hints, one of which is about to be destroyed.
  void ForgetRoutes();

  // `link` has the same buffers as the one before it.
  void Divert(link::Link& link) { link_ = &link; }

  // Null for none.
  ClearTextTap* tap() const { return tap_; }
  void set_tap(ClearTextTap* tap) { tap_ = tap; }
  // For the frames in rings, which pass no link. A port with keys shows them only to the other.
  ClearTextTap* ring_tap() const { return ring_tap_; }
  void set_ring_tap(ClearTextTap* tap) { ring_tap_ = tap; }

  // The link had no buffer when last asked.
  bool starved() const { return starved_; }

  // Of the connections that have a rail on this link, so that the log need not tell of each.
  struct FailingRails {
    size_t never_answered = 0;
    size_t down = 0;
  };
  FailingRails& failing_rails() { return failing_rails_; }

  void CheckInvariants() const;

 private:
  // Few, so that the buffers in use stay in the cache.
  static constexpr size_t kSpares = 16;

  bool HasBuffer() const { return spares_end_ != spare_.data(); }
  bool Refill();
  bool Allocate();
  bool PushRestOfRun();

  void Send(base::Time now, std::span<const link::Outgoing> frames) {
    counters_.Add(base::Count::kLinkFramesSent, frames.size());
    link_->Send(now, frames);
  }

  link::Link* link_;
  base::Counters& counters_;
  const link::Properties properties_;
  size_t frame_count_ = 0;
  bool starved_ = false;
  ClearTextTap* tap_ = nullptr;
  ClearTextTap* ring_tap_ = nullptr;
  std::array<link::Buffer, kSpares> spare_{};
  link::Buffer* spares_end_ = spare_.data();
  link::Outgoing lone_{};
  std::array<link::Outgoing, link::kMaxBurst> frames_{};

  const std::unique_ptr<std::byte[]> run_buffer_;
  base::Bytes rest_of_run_;
  link::Outgoing run_{};
  base::Time run_time_;
  FailingRails failing_rails_;
};

}  // namespace skua::packet

#endif  // SKUA_PACKET_OUTBOX_H_
