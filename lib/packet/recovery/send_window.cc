#include "packet/recovery/send_window.h"

#include <algorithm>
#include <utility>

#include "base/invariant.h"

namespace skua::packet {
namespace {

base::Bytes RangesOf(const wire::Packet& packet) {
  if (packet.header.type() != wire::PacketType::kAck) return {};
  return packet.body.subspan(sizeof(wire::AckTotals));
}

}  // namespace

bool SendWindow::MakeRoom() {
  if (outstanding() == wire::kWindowPackets) return false;
  sent_.Reserve();
  return true;
}

bool SendWindow::IsPlausible(const wire::Packet& packet) const {
  // A late ack is harmless however old it is, but half of all random numbers look late.
  constexpr uint32_t kOldestCredible = 1U << 24U;
  const uint32_t behind = next() - packet.header.ack;
  if (behind > kOldestCredible) return false;
  const base::Bytes ranges = RangesOf(packet);
  if (ranges.empty()) return true;
  const auto last = base::Load<wire::AckRange>(ranges.last(sizeof(wire::AckRange)).data());
  return uint32_t{last.offset} + last.length <= behind;
}

base::Duration SendWindow::TakeEcho(const wire::Header& header, base::Duration usual_round_trip,
                                    base::Time now) {
  if (!header.Has(wire::kEcho) || header.number - oldest() >= outstanding()) return {};
  const Sent& sent = At(header.number);
  if (!sent.is_in_flight()) return {};
  // An echo that comes early may be of an earlier resend, and the packets since are not overdue.
  NoteArrival(header.number, sent.last_sent(), std::max(now, sent.last_sent() + usual_round_trip));
  return now - sent.last_sent();
}

void SendWindow::TakeRanges(const wire::Packet& packet, Progress& progress, base::Time now) {
  const wire::PacketNumber ack = packet.header.ack;
  const base::Bytes ranges = RangesOf(packet);
  for (size_t at = 0; at < ranges.size(); at += sizeof(wire::AckRange)) {
    const auto range = base::Load<wire::AckRange>(&ranges[at]);
    const wire::PacketNumber end = ack + range.offset + range.length;
    // The oldest packet is left to the cumulative ack, so that there is always one to probe with.
    for (auto number = std::max(oldest() + 1, ack + range.offset); number < end; ++number) {
      NoteLateness(number, progress, now);
      Credit(At(number), progress);
      if (std::exchange(At(number).state, kAcknowledged) != kAcknowledged) ++overtakers_;
    }
    if (oldest() < end - 1) NoteArrival(end - 1, At(end - 1).first_sent, now);
  }
}

void SendWindow::NoteLateness(wire::PacketNumber number, Progress& progress, base::Time now) const {
  // Only first transmissions are sure to have left in the order of their numbers.
  const Sent& sent = At(number);
  if (sent.state != kInFlight || !suspects_loss() || number >= arrived_number_ ||
      At(arrived_number_).state != kAcknowledged || MayHaveBeenPassed(sent)) {
    return;
  }
  progress.lateness = std::max(progress.lateness, now - sent.first_sent - arrived_round_trip_);
}

void SendWindow::NoteArrival(wire::PacketNumber number, base::Time sent, base::Time now) {
  if (suspects_loss() && std::pair(sent, number) <= std::pair(arrived_sent_, arrived_number_)) {
    return;
  }
  arrived_number_ = number;
  arrived_sent_ = sent;
  arrived_round_trip_ = now - sent;
}

SendWindow::Losses SendWindow::FindLosses(base::Time now, base::Duration reorder_allowance,
                                          base::Duration queue_allowance) {
  Losses losses;
  const auto arrived = std::pair(arrived_sent_, arrived_number_);
  for (wire::PacketNumber number = oldest(); number != next(); ++number) {
    Sent& sent = At(number);
    if (sent.first_sent > arrived_sent_) break;
    if (!sent.is_in_flight() || std::pair(sent.last_sent(), number) >= arrived) continue;
    const base::Time overdue = sent.last_sent() + arrived_round_trip_ + reorder_allowance +
                               (MayHaveBeenPassed(sent) ? queue_allowance : base::Duration());
    if (now < overdue) {
      losses.check_again = std::min(losses.check_again, overdue);
      continue;
    }
    ++losses.packets;
    losses.newest_sent = std::max(losses.newest_sent, sent.last_sent());
    MarkLost(number);
  }
  if (losses.check_again == base::kNever) arrived_sent_ = base::kNever;
  return losses;
}

void SendWindow::MarkLost(wire::PacketNumber number) {
  Sent& sent = At(number);
  sent.state = kLost;
  in_flight_bytes_ -= Weight(sent.content.size);
  resend_from_ = lost_++ == 0 ? number : std::min(resend_from_, number);
}

wire::PacketNumber SendWindow::FirstLost() {
  resend_from_ = std::max(resend_from_, oldest());
  while (At(resend_from_).state != kLost) ++resend_from_;
  return resend_from_;
}

wire::PacketNumber SendWindow::NewestUnacknowledged() const {
  wire::PacketNumber number = next() - 1;
  while (number != oldest() && At(number).state == kAcknowledged) number = number - 1;
  return number;
}

void SendWindow::MarkResent(wire::PacketNumber number, base::Time now) {
  Sent& sent = At(number);
  if (sent.state == kAcknowledged) return;
  if (sent.state == kLost) {
    --lost_;
    in_flight_bytes_ += Weight(sent.content.size);
  }
  sent.state = std::max(now - sent.first_sent, base::Duration::zero()).count();
}

void SendWindow::CheckInvariants() const {
  SKUA_INVARIANT(outstanding() <= wire::kWindowPackets);
  uint32_t in_flight_bytes = 0;
  uint32_t lost = 0;
  uint32_t overtakers = 0;
  for (wire::PacketNumber number = oldest(); number != next(); ++number) {
    const Sent& sent = At(number);
    in_flight_bytes += sent.is_in_flight() ? Weight(sent.content.size) : 0;
    lost += sent.state == kLost ? 1 : 0;
    overtakers += sent.state == kAcknowledged ? 1 : 0;
    SKUA_INVARIANT(sent.state != kLost || resend_from_ <= number);
    SKUA_INVARIANT(number == oldest() || At(number - 1).first_sent <= sent.first_sent);
  }
  SKUA_INVARIANT(in_flight_bytes == in_flight_bytes_ && lost == lost_ && overtakers == overtakers_);
}

}  // namespace skua::packet
