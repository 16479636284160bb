#include "packet/multipath/multipath.h"

#include <algorithm>

#include "base/invariant.h"

namespace skua::packet {
namespace {

void CountIfFailed(const Rail& rail, RailHealth::State before) {
  if (rail.state() == RailHealth::State::kDown && before != RailHealth::State::kDown) {
    rail.path().egress().counters().Add(base::Count::kRailFailures);
  }
}

}  // namespace

Multipath::Multipath(Path& first, SendWindow& window, bool has_rails, bool may_spray)
    : rails_(first, may_spray),
      window_(window),
      last_loser_(rails_.Find(0)),
      has_rails_(has_rails) {
  trips_.Start(window.next().value());
}

uint8_t Multipath::OnSent(bool unordered, base::Time now) {
  const wire::PacketNumber number(trips_.tail());
  const size_t bytes = window_.content(number).size;
  Rail& rail = rails_.chosen();
  const Sprayer::Pick pick =
      unordered ? rail.sprayer().ForBulk(bytes, rail.path().congestion().window_bytes(), now)
                : Sprayer::Pick{rail.sprayer().ordered()};
  if (trips_.full()) recent_ = 0;
  trips_.Reserve();
  Trip& trip = trips_.Push();
  trip = {.order = ++last_order_,
          .number = number,
          .weight = SendWindow::Weight(bytes),
          .pick = pick,
          .priority = static_cast<int8_t>(window_.content(number).priority())};
  rail.Begin(trip, now);
  rail.path().congestion().OnSent(trip.weight, rail.path().round_trip(), now);
  rails_.OnSent(bytes);
  return pick.entropy;
}

uint8_t Multipath::OnResent(wire::PacketNumber number, bool is_probe, base::Time now) {
  Trip& trip = trips_[number.value()];
  Rail& last = RailOf(trip);
  rails_.ChooseOtherThan(last, is_probe, now);
  Rail& rail = rails_.chosen();
  const uint8_t entropy = &rail == &last
                              ? rail.sprayer().ForResend(trip.pick.entropy, is_probe, now)
                              : rail.sprayer().ordered();
  if (trip.state == Trip::State::kOver) return entropy;
  if (trip.state == Trip::State::kInFlight) {
    // The trip that is given up can no longer show its rail or its route to be dead.
    if (&rail != &last) Doubt(last, now);
    last.sprayer().OnLost(trip.pick.entropy, last.path().round_trip().smoothed(), now);
    last.GiveUp(trip);
  }
  trip = {.order = ++last_order_,
          .number = number,
          .weight = trip.weight,
          .pick = {entropy},
          .priority = trip.priority,
          .is_resend = true};
  rail.Begin(trip, now);
  return entropy;
}

void Multipath::OnHeard(base::Time now) {
  if (now - heard_ > rails_.Slowest().Timeout()) awake_ = now;
  heard_ = now;
}

void Multipath::Credit(Trip& trip, base::Time now) {
  if (trip.state == Trip::State::kOver) return;
  Rail& rail = RailOf(trip);
  if (trip.state == Trip::State::kLost) rail.OnFalseLosses(1, now);
  rail.OnArrived(trip, now);
  if (!trip.is_resend || trip.is_echoed) arrived_order_ = std::max(arrived_order_, trip.order);
  trip.state = Trip::State::kOver;
}

void Multipath::OnAck(const wire::Packet& packet, base::Bytes marks, base::Time now) {
  const wire::Header& header = packet.header;
  const bool is_ack = header.type() == wire::PacketType::kAck;
  // Data may have acknowledged a marked packet just before, and then its trip is still there.
  for (size_t at = 0; at < marks.size() && trips_.capacity() != 0; at += sizeof(uint16_t)) {
    const auto age = static_cast<uint16_t>(trips_.tail() - base::Load<uint16_t>(&marks[at]));
    if (age == 0 || age > std::min<uint64_t>(trips_.size() + recent_, trips_.capacity())) continue;
    Trip& trip = trips_[trips_.tail() - age];
    trip.is_marked = true;
    RailOf(trip).OnMark();
  }
  if (is_ack && header.Has(wire::kEcho) && header.number.value() - trips_.head() < trips_.size()) {
    trips_[header.number.value()].is_echoed = true;
  }
  for (; wire::PacketNumber(trips_.head()) < header.ack; trips_.Pop()) {
    Credit(trips_.front(), now);
    ++recent_;
  }
  for (size_t at = sizeof(wire::AckTotals); is_ack && at < packet.body.size();
       at += sizeof(wire::AckRange)) {
    const auto range = base::Load<wire::AckRange>(&packet.body[at]);
    const wire::PacketNumber end = header.ack + range.offset + range.length;
    // As in the window, the oldest is left to the cumulative ack.
    for (auto number = std::max(wire::PacketNumber(trips_.head()) + 1, header.ack + range.offset);
         number < end; ++number) {
      Credit(trips_[number.value()], now);
    }
  }
  for (const auto& rail : rails_.all()) rail->SettleNews(now);
}

void Multipath::OnAnswer(Rail& rail, base::Time sent, base::Time now) {
  OnHeard(now);
  const RailHealth::State before = rail.state();
  rail.OnAnswer(sent, /*needed=*/!rails_.IsAnyUp(), now);
  CountIfFailed(rail, before);
  answered_probe_ = std::max(answered_probe_, sent);
}

void Multipath::AskOthers(base::Time now) {
  for (const auto& rail : rails_.all()) rail->health().AskSoon(now);
}

void Multipath::Doubt(Rail& rail, base::Time now) {
  if (has_rails_) rail.health().Doubt(now);
}

void Multipath::Review(base::Time now) {
  for (const auto& rail : rails_.all()) {
    if (now >= rail->SilenceDeadline()) Doubt(*rail, now);
  }
  FindLosses(now);
}

void Multipath::FindLosses(base::Time now) {
  loss_check_ = base::kNever;
  for (uint32_t index = trips_.head(); index != trips_.tail(); ++index) {
    Trip& trip = trips_[index];
    if (trip.order >= arrived_order_ && trip.sent >= answered_probe_) {
      if (!trip.is_resend && trip.order > arrived_order_) break;
      continue;
    }
    if (trip.state != Trip::State::kInFlight) continue;
    Rail& rail = RailOf(trip);
    if (const base::Time deadline = rail.Deadline(trip, awake_); now < deadline) {
      loss_check_ = std::min(loss_check_, deadline);
      continue;
    }
    rail.OnLost(trip, now);
    trip.state = Trip::State::kLost;
    window_.MarkLost(trip.number);
    last_loser_ = &rail;
  }
  for (const auto& rail : rails_.all()) rail->SettleLosses(now);
}

base::Time Multipath::NextReview() const {
  base::Time due = loss_check_;
  for (const auto& rail : rails_.all()) {
    if (has_rails_ && rail->state() == RailHealth::State::kUp) {
      due = std::min(due, rail->SilenceDeadline());
    }
  }
  return due;
}

base::Time Multipath::NextProbe() const {
  base::Time due = base::kNever;
  if (!has_rails_) return due;
  for (const auto& rail : rails_.all()) due = std::min(due, rail->health().next_probe());
  return due;
}

bool Multipath::TakeProbe(Rail& rail, bool wanted, base::Time now) {
  if (!has_rails_) return false;
  const RailHealth::State before = rail.state();
  if (!rail.health().TakeProbe({rail.Timeout(), answered_probe_, rail.last_progress(), wanted},
                               now))
    return false;
  if (rail.state() == RailHealth::State::kDoubted || rail.state() == RailHealth::State::kNew) {
    AskOthers(now);
  }
  CountIfFailed(rail, before);
  return true;
}

void Multipath::Rest() {
  trips_.Shrink();
  recent_ = 0;
  for (const auto& rail : rails_.all()) rail->Rest();
}

std::vector<PathStatus> Multipath::Describe() const {
  std::vector<PathStatus> all;
  for (const auto& rail : rails_.all()) rail->Describe(all, heard_);
  return all;
}

void Multipath::CheckInvariants() const {
  SKUA_INVARIANT(trips_.head() == window_.oldest().value() &&
                 trips_.tail() == window_.next().value());
  uint32_t of_rails = 0;
  for (const auto& rail : rails_.all()) {
    rail->path().CheckInvariants();
    SKUA_INVARIANT(rails_.Find(rail->index()) == rail.get());
    of_rails += rail->in_flight_bytes();
  }
  SKUA_INVARIANT(of_rails == window_.in_flight_bytes() && !window_.suspects_loss());
}

}  // namespace skua::packet
