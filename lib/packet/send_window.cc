#include "packet/send_window.h"

#include <algorithm>
#include <utility>

namespace skua::packet {
namespace {

base::Bytes RangesOf(const wire::Packet& packet) {
  if (packet.header.type() != wire::PacketType::kAck) return {};
  return packet.body.subspan(sizeof(wire::AckTotals));
}

}  // namespace

[[gnu::noinline]] void SendWindow::Grow() {
  std::vector<Sent> larger(std::max<size_t>(2, 2 * ring_.size()));
  for (wire::PacketNumber number = released_; number != next_; ++number) {
    larger[number.value() % larger.size()] = At(number);
  }
  ring_ = std::move(larger);
  mask_ = static_cast<uint32_t>(ring_.size() - 1);
}

bool SendWindow::IsPlausible(const wire::Packet& packet) const {
  // A late ack is harmless however old it is, but half of all random numbers look late.
  constexpr uint32_t kOldestCredible = 1U << 24U;
  const uint32_t behind = next_ - packet.header.ack;
  if (behind > kOldestCredible) return false;
  const base::Bytes ranges = RangesOf(packet);
  if (ranges.empty()) return true;
  const auto last = base::Load<wire::AckRange>(ranges.last(sizeof(wire::AckRange)).data());
  return uint32_t{last.offset} + last.length <= behind;
}

SendWindow::Progress SendWindow::Acknowledge(const wire::Packet& packet, base::Time now) {
  const wire::Header& header = packet.header;
  Progress progress;
  if (header.type() == wire::PacketType::kAck && header.Has(wire::kEcho) &&
      IsUnacknowledged(header.number)) {
    NoteArrival(header.number, At(header.number).last_sent, now);
  }
  for (; acked_ < header.ack; ++acked_) MarkAcknowledged(acked_, progress);

  const base::Bytes ranges = RangesOf(packet);
  for (size_t at = 0; at < ranges.size(); at += sizeof(wire::AckRange)) {
    const auto range = base::Load<wire::AckRange>(&ranges[at]);
    const wire::PacketNumber end = header.ack + range.offset + range.length;
    // The oldest packet is left to the cumulative ack, so that there is always one to probe with.
    for (auto number = std::max(acked_ + 1, header.ack + range.offset); number < end; ++number) {
      MarkAcknowledged(number, progress);
    }
    if (acked_ < end - 1) NoteArrival(end - 1, At(end - 1).first_sent, now);
  }
  return progress;
}

void SendWindow::MarkAcknowledged(wire::PacketNumber number, Progress& progress) {
  Sent& sent = At(number);
  if (sent.state == State::kAcknowledged) return;
  if (sent.state == State::kLost) [[unlikely]] {
    --lost_;
    ++progress.false_losses;
  } else {
    in_flight_bytes_ -= Weight(sent.content);
  }
  sent.state = State::kAcknowledged;
  ++progress.packets;
  progress.bytes += Weight(sent.content);
  progress.newest_sent = sent.first_sent;
}

void SendWindow::NoteArrival(wire::PacketNumber number, base::Time sent, base::Time now) {
  if (suspects_loss() && std::pair(sent, number) <= std::pair(arrived_sent_, arrived_number_)) {
    return;
  }
  arrived_number_ = number;
  arrived_sent_ = sent;
  arrived_round_trip_ = now - sent;
}

SendWindow::Losses SendWindow::FindLosses(base::Time now, base::Duration reorder_allowance) {
  Losses losses;
  const auto arrived = std::pair(arrived_sent_, arrived_number_);
  for (wire::PacketNumber number = acked_; number != next_; ++number) {
    Sent& sent = At(number);
    if (sent.first_sent > arrived_sent_) break;
    if (sent.state != State::kInFlight || std::pair(sent.last_sent, number) >= arrived) continue;
    const base::Time overdue = sent.last_sent + arrived_round_trip_ + reorder_allowance;
    if (now < overdue) {
      losses.check_again = std::min(losses.check_again, overdue);
      continue;
    }
    sent.state = State::kLost;
    in_flight_bytes_ -= Weight(sent.content);
    resend_from_ = lost_++ == 0 ? number : std::min(resend_from_, number);
    ++losses.packets;
    losses.newest_sent = std::max(losses.newest_sent, sent.last_sent);
  }
  if (losses.check_again == base::kNever) arrived_sent_ = base::kNever;
  return losses;
}

wire::PacketNumber SendWindow::FirstLost() {
  resend_from_ = std::max(resend_from_, acked_);
  while (At(resend_from_).state != State::kLost) ++resend_from_;
  return resend_from_;
}

wire::PacketNumber SendWindow::NewestUnacknowledged() const {
  wire::PacketNumber number = next_ - 1;
  while (number != acked_ && At(number).state == State::kAcknowledged) number = number - 1;
  return number;
}

void SendWindow::MarkResent(wire::PacketNumber number, base::Time now) {
  Sent& sent = At(number);
  if (sent.state == State::kLost) {
    --lost_;
    in_flight_bytes_ += Weight(sent.content);
    sent.state = State::kInFlight;
  }
  sent.last_sent = now;
}

}  // namespace skua::packet
