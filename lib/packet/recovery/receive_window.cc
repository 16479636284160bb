#include "packet/recovery/receive_window.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "base/invariant.h"
#include "wire/cursor.h"

namespace skua::packet {

void ReceiveWindow::Add(const wire::Header& header, base::Time now) {
  const wire::PacketNumber number = header.number;
  const base::Time arrival = header.Has(wire::kResent) ? base::kNever : now;
  if (number == next_ && !has_gap()) return AddNext(arrival);
  if (number >= end_) newest_arrival_ = arrival;
  if (arrived_ == nullptr) arrived_ = std::make_unique<Bitmap>();
  Word(number) |= Bit(number);
  end_ = std::max(end_, number + 1);
  for (; has_gap() && Test(next_); ++next_) Word(next_) &= ~Bit(next_);
}

wire::PacketNumber ReceiveWindow::SkipRun(wire::PacketNumber from, bool arrived) const {
  while (from < end_) {
    const uint32_t shift = from.value() % 64;
    const uint64_t others = (arrived ? ~Word(from) : Word(from)) >> shift;
    if (others != 0) return std::min(end_, from + std::countr_zero(others));
    from = from + (64 - shift);
  }
  return end_;
}

size_t ReceiveWindow::WriteAck(wire::Header& header, std::byte* body) {
  if (std::exchange(has_echo_, false)) {
    header.flags |= wire::kEcho;
    header.number = echo_;
  }
  wire::Writer out(body);
  out.Put(totals_);
  wire::PacketNumber at = next_;
  for (size_t ranges = 0; at != end_ && ranges < wire::kMaxAckRanges; ++ranges) {
    const wire::PacketNumber first = SkipRun(at, false);
    at = SkipRun(first, true);
    out.Put(
        wire::AckRange{static_cast<uint16_t>(first - next_), static_cast<uint16_t>(at - first)});
  }
  // An ack that is cut short must not pass for news of the newest packet.
  if (at != end_) {
    newest_arrival_ = base::kNever;
    header.flags &= ~wire::kEcho;
  }
  return out.at() - body;
}

void ReceiveWindow::CheckInvariants() const {
  SKUA_INVARIANT(end_ - next_ <= wire::kWindowPackets);
  SKUA_INVARIANT(!has_gap() || (arrived_ != nullptr && !Test(next_) && Test(end_ - 1)));
}

}  // namespace skua::packet
