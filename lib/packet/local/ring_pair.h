// What takes the place of a path between neighbours: a ring each way, on a line of their own.
//
// A ring loses nothing and keeps its order, so there is no resend and no congestion window. Its
// room is a fixed window, which acks open. An ack rides on a frame, or else is the reader's cursor.
//
// A ring starts in a narrow area, and moves to a wide one while its traffic needs that and the
// worker's allowance lasts. So a host's memory does not grow with the square of its ranks.

#ifndef SKUA_PACKET_LOCAL_RING_PAIR_H_
#define SKUA_PACKET_LOCAL_RING_PAIR_H_

#include <array>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>

#include "base/bytes.h"
#include "base/clock_time.h"
#include "base/counters.h"
#include "base/intrusive_list.h"
#include "base/likely.h"
#include "link/local_host.h"
#include "packet/local/loans.h"
#include "packet/local/ring.h"
#include "wire/ring.h"

namespace skua::packet {

// What two ends have agreed on.
struct RingTerms {
  enum class Role : uint8_t { kInitiator, kAcceptor, kBoth };

  std::unique_ptr<link::Line> line;  // Null for a connection over the network.
  Role role = Role::kInitiator;
  uint64_t our_stamp = 0;
  uint64_t their_stamp = 0;
};

// What the rings of one worker draw on. It outlives them.
struct RingResources {
  struct Buffers {
    alignas(wire::kRingLineBytes) std::array<std::byte, wire::kWideArea.frame_bytes> in;
    alignas(wire::kRingLineBytes) std::array<std::byte, wire::kWideArea.frame_bytes> out;
    alignas(wire::kRingLineBytes) std::array<std::byte, wire::kMostLoanBytes> borrowed;
  };

  base::Counters& counters;
  size_t pairs = 0;
  size_t wide_areas = 0;
  std::unique_ptr<Buffers> buffers;  // For the frame that is being taken, and the one being built.
};

// The list is that of the rings which are watched, or of those behind one bit of the doorbell.
class RingPair : public base::ListNode<RingPair> {
 public:
  RingPair(RingResources& resources, RingTerms terms, void* owner);
  ~RingPair();

  void* owner() const { return owner_; }
  link::Line& line() const { return *line_; }
  Loans& loans() { return loans_; }

  // Sending. `in_flight` is the weight of the frames that are unacknowledged, and `outstanding`
  // their number.

  std::byte* body_buffer() const { return resources_.buffers->out.data(); }
  size_t max_body_bytes() const { return writer_.max_body_bytes(); }
  bool HasRoom(uint32_t in_flight) const { return in_flight <= window_; }
  // The two numbers count this frame.
  void Send(RingFrame frame, base::Bytes tail, uint32_t in_flight, uint32_t outstanding) {
    if (SKUA_UNLIKELY(2 * in_flight > window_ || frame.body.size() + tail.size() > kLongBodyBytes ||
                      width_ == Width::kToLeave)) {
      frame.flags |= FlagsWhenBusy(in_flight, outstanding);
    }
    writer_.Write(frame, tail);
    ++frames_in_area_;
    owes_ack_ = false;
    resources_.counters.Add(base::Count::kLocalFramesSent);
    Announce();
  }
  // Call about once a second while has_wide_area(). If it returns true, send a frame.
  bool ReviewWidth(uint32_t outstanding);
  bool has_wide_area() const { return width_ != Width::kNarrow; }

  // Receiving.

  RingReader& reader() { return reader_; }
  std::byte* read_buffer() const { return resources_.buffers->in.data(); }
  std::byte* borrow_buffer() const { return resources_.buffers->borrowed.data(); }
  uint64_t LoadCursor() const { return out_.cursor.load(std::memory_order_acquire); }
  // Whether it differs from the last.
  bool TakeCursor(uint64_t cursor) { return std::exchange(cursor_seen_, cursor) != cursor; }
  bool owes_ack() const { return owes_ack_; }
  // Writing the cursor takes as long as a message, so an ack waits in case a reply can carry it:
  // for one poll, or if it may, for several. MPI polls once more before it lets a program reply.
  void OweAck(bool may_wait, base::Time now) {
    if (!std::exchange(owes_ack_, true)) {
      ack_due_ = now + kLongestAckWait;
      ack_polls_left_ = kMostAckPolls;
    }
    if (!may_wait) ack_polls_left_ = 0;
  }
  bool IsAckDue(base::Time now) const {
    return owes_ack_ && (ack_polls_left_ == 0 || now >= ack_due_);
  }
  void Publish(const wire::RingCursor& cursor) {
    in_.cursor.store(base::Load<uint64_t>(base::BytesOf(cursor).data()), std::memory_order_release);
    owes_ack_ = false;
    Announce();
  }
  bool has_hung_up() const { return has_hung_up_; }
  void OnHangUp() { has_hung_up_ = true; }
  // It has hung up, and not said why.
  bool has_vanished() const { return has_vanished_; }
  void NoteVanished() { has_vanished_ = true; }

  // For the Neighbourhood.

  bool HasWork() const {
    return reader_.HasFrame() || LoadCursor() != cursor_seen_ || owes_ack_ || has_hung_up_;
  }
  // The same once in each poll, for work that is due.
  bool WantsTurn(base::Time now) {
    if (reader_.HasFrame() || LoadCursor() != cursor_seen_ || has_hung_up_) return true;
    if (!owes_ack_) return false;
    if (ack_polls_left_ != 0) --ack_polls_left_;
    return IsAckDue(now);
  }
  // The neighbour is to set these bits of our doorbell whenever it has news.
  void SetBell(uint64_t bits) { in_.bell.store(bits, std::memory_order_relaxed); }
  void NoteTurn() { has_had_turn_ = true; }
  bool TakeHasHadTurn() { return std::exchange(has_had_turn_, false); }

 private:
  enum class Width : uint8_t { kNarrow, kWide, kToLeave, kLeft };

  static constexpr size_t kLongBodyBytes = 1100;
  static constexpr uint8_t kMostAckPolls = 32;
  static constexpr base::Duration kLongestAckWait = std::chrono::microseconds(5);

  // The reader asks for the bell and then looks at the ring. We do the reverse, so it misses
  // nothing.
  void Announce() {
    std::atomic_thread_fence(std::memory_order_seq_cst);
    const uint64_t bits = out_.bell.load(std::memory_order_relaxed);
    if (SKUA_UNLIKELY(bits != 0)) RingBell(bits);
  }
  void RingBell(uint64_t bits);
  uint8_t FlagsWhenBusy(uint32_t in_flight, uint32_t outstanding);
  uint8_t LeaveArea(Width width);
  // Whether the neighbour has followed us out of the area that we left last.
  bool HasFollowed(uint32_t outstanding) const { return outstanding <= frames_in_area_; }

  RingReader reader_;
  wire::RingControl& out_;  // Of the ring that we write.
  uint64_t cursor_seen_ = 0;
  base::Time ack_due_;
  uint8_t ack_polls_left_ = 0;
  bool owes_ack_ = false;
  bool has_hung_up_ = false;
  bool has_vanished_ = false;
  bool has_had_turn_ = false;
  bool has_needed_width_ = false;
  Width width_ = Width::kNarrow;
  uint32_t window_;
  uint32_t sleep_ended_ = 0;  // The neighbour's last sleep from which we have woken it.
  void* const owner_;
  RingWriter writer_;
  RingResources& resources_;
  wire::RingControl& in_;
  uint64_t frames_in_area_ = 0;
  const std::unique_ptr<link::Line> line_;
  Loans loans_;
};

}  // namespace skua::packet

#endif  // SKUA_PACKET_LOCAL_RING_PAIR_H_
