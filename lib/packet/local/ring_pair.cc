#include "packet/local/ring_pair.h"

#include <algorithm>
#include <utility>

namespace skua::packet {
namespace {

// A frame takes at most 16/15 of its weight. Within this window, one more of the longest cannot
// reach the oldest.
constexpr uint32_t WindowOf(const wire::RingArea& area) {
  return static_cast<uint32_t>((area.span() - area.frame_bytes) * 15 / 16);
}

// So up to 256 workers that all talk to each other have at most 1,536 between them.
size_t WideAreasAllowed(size_t pairs) { return std::max<size_t>(6, 1536 / (pairs + 1)); }

size_t SideWritten(const RingTerms& terms) {
  return terms.role == RingTerms::Role::kAcceptor ? 1 : 0;
}
size_t SideRead(const RingTerms& terms) {
  return terms.role == RingTerms::Role::kInitiator ? 1 : 0;
}

wire::RingControl& ControlOf(const RingTerms& terms, size_t side) {
  return (*reinterpret_cast<wire::RingControls*>(terms.line->memory().data()))[side];
}

}  // namespace

RingPair::RingPair(RingResources& resources, RingTerms terms, void* owner)
    : reader_(terms.line->memory().data(), SideRead(terms), terms.their_stamp),
      out_(ControlOf(terms, SideWritten(terms))),
      window_(WindowOf(wire::kNarrowArea)),
      owner_(owner),
      writer_(terms.line->memory().data(), SideWritten(terms), terms.our_stamp),
      resources_(resources),
      in_(ControlOf(terms, SideRead(terms))),
      line_(std::move(terms.line)),
      loans_(*line_, out_, in_, ~terms.our_stamp) {
  if (resources.buffers == nullptr)
    resources.buffers = std::make_unique_for_overwrite<RingResources::Buffers>();
  ++resources.pairs;
  line_->SetOwner(this);
}

RingPair::~RingPair() {
  loans_.Recall();
  --resources_.pairs;
  if (has_wide_area()) --resources_.wide_areas;
}

[[gnu::noinline]] void RingPair::RingBell(uint64_t bits) {
  link::Doorbell& doorbell = line_->doorbell();
  doorbell.rung.fetch_or(bits);
  const uint32_t sleep = doorbell.sleep.load();
  if (sleep == 0 || std::exchange(sleep_ended_, sleep) == sleep) return;
  resources_.counters.Add(base::Count::kLocalWakeups);
  line_->Wake();
}

[[gnu::noinline]] uint8_t RingPair::FlagsWhenBusy(uint32_t in_flight, uint32_t outstanding) {
  // An ack that came late would leave a sender idle that has used half its window.
  const uint8_t flags = 2 * in_flight > window_ ? wire::kAckRequest : 0;
  switch (width_) {
    case Width::kWide:
      has_needed_width_ = true;
      return flags;
    case Width::kToLeave:
      return LeaveArea(Width::kLeft) | wire::kAckRequest;
    case Width::kLeft:
      return HasFollowed(outstanding - 1) ? flags | LeaveArea(Width::kWide) : flags;
    case Width::kNarrow:
      break;
  }
  if (resources_.wide_areas >= WideAreasAllowed(resources_.pairs)) return flags;
  ++resources_.wide_areas;
  return flags | LeaveArea(Width::kWide);
}

// For the frame that is about to be written.
uint8_t RingPair::LeaveArea(Width width) {
  width_ = width;
  window_ = WindowOf(width == Width::kWide ? wire::kWideArea : wire::kNarrowArea);
  has_needed_width_ = true;
  frames_in_area_ = UINT64_MAX;  // That frame is the last in the old one.
  return wire::kLeavesArea;
}

bool RingPair::ReviewWidth(uint32_t outstanding) {
  if (!HasFollowed(outstanding)) return false;
  if (width_ == Width::kLeft) {
    line_->Discard(writer_.wide_area());
    width_ = Width::kNarrow;
    --resources_.wide_areas;
  } else if (width_ == Width::kWide && !std::exchange(has_needed_width_, false)) {
    width_ = Width::kToLeave;
  }
  return width_ == Width::kToLeave;
}

}  // namespace skua::packet
