#include "perf/generator.h"

#include <numeric>

#include "common/interrupt.h"
#include "perf/frame_sizes.h"

namespace skua::perf {
namespace {

constexpr int64_t kTickNs = Timeline::kShortestIntervalNs;
constexpr int64_t kSecondNs = 1'000'000'000;

// The most messages between two polls, so that answers are seen promptly.
constexpr size_t kMostIssuedAtOnce = 128;

bool NeedsSlots(const Plan& plan) { return plan.verify && IsRma(plan.traffic); }

}  // namespace

uint64_t SlotBytes(const Plan& plan) {
  uint64_t bytes = 0;
  for (const Mix& mix : plan.mixes) {
    bytes = std::max(bytes, LargestOf(mix) * (NeedsSlots(plan) ? plan.DepthFor(mix) : 1));
  }
  return IsRma(plan.traffic) ? bytes : 0;
}

Generator::Generator(const Context& context, const Mix& mix, Schedule schedule)
    : context_(context),
      schedule_(std::move(schedule)),
      pattern_(LargestOf(mix)),
      open_loop_(!context.plan.rates.empty()),
      depth_(context.plan.DepthFor(mix)),
      slot_bytes_(LargestOf(mix)),
      free_slots_(NeedsSlots(context.plan) ? depth_ : 0),
      start_ns_(context.plan.warm_up.count()),
      end_ns_(start_ns_ + context.plan.duration.count()),
      cutoff_ns_(end_ns_ + (open_loop_ ? kSecondNs : 0)) {
  std::iota(free_slots_.begin(), free_slots_.end(), 0);
  counters_at_start_ = context.transport.ReadCounters();
  origin_ = Clock::now();
}

bool Generator::Advance() {
  // An answer has just told the time, and a second look would only add to the round trip.
  int64_t now_ns = ArrivalTime();
  arrival_ns_ = -1;
  if (!measuring_ && now_ns >= start_ns_) {
    measuring_ = true;
    if (start_ns_ > 0) counters_at_start_ = context_.transport.ReadCounters();
    next_tick_ns_ = now_ns = ReadClock();
    schedule_.RestartAt(start_ns_);  // A backlog of the warm-up is no part of the step.
  }
  if (!to_read_back_.empty()) ReadBack();
  if (now_ns >= next_tick_ns_) Tick(now_ns);
  Issue(now_ns);
  return !timed_out_ && (now_ns < end_ns_ || in_flight_ > 0 || IsDue(now_ns));
}

bool Generator::IsDue(int64_t now_ns) const {
  return now_ns < cutoff_ns_ &&
         (!open_loop_ || (schedule_.due_ns() <= now_ns && schedule_.due_ns() < end_ns_));
}

void Generator::Issue(int64_t now_ns) {
  const uint64_t room = std::min<uint64_t>(depth_ - in_flight_, kMostIssuedAtOnce);
  for (uint64_t left = room; left > 0 && IsDue(now_ns); --left) {
    Flow& flow = context_.flows[next_flow_];
    const Flow::Flight flight = {open_loop_ ? schedule_.due_ns() : now_ns,
                                 static_cast<uint32_t>(schedule_.size()),
                                 free_slots_.empty() ? 0 : free_slots_.back()};
    const Header header = {Kind::kData, flow.session, flow.next_sequence};
    // The first leaves at once. A poll follows the last, and sends any that were held for company.
    if (!Start(flow, header, flight, left < room)) return;
    flow.flights.push_back(flight);
    ++flow.next_sequence;
    if (!free_slots_.empty()) free_slots_.pop_back();
    if (in_flight_++ == 0) last_answer_ns_ = now_ns;
    recent_.sent += measuring_ ? 1 : 0;
    if (++next_flow_ == context_.flows.size()) next_flow_ = 0;
    schedule_.Advance();
  }
}

bool Generator::Start(Flow& flow, Header header, const Flow::Flight& flight, bool more) {
  const Traffic traffic = context_.plan.traffic;
  const Bytes payload = pattern_.Payload(header.sequence, flight.size);
  if (traffic == Traffic::kCall) {
    const Header echo = {Kind::kEcho, static_cast<uint32_t>(next_flow_), header.sequence};
    return context_.transport.Call(flow.data, {header, echo, payload, AnswerBytes(flight),
                                               context_.plan.deadline.value_or(kNoTimeout)});
  }
  if (!IsRma(traffic)) return context_.transport.Send(traffic, flow.data, header, payload, more);

  header.channel = next_flow_;  // It goes no further than our own completion.
  RemoteAddress remote = flow.region;
  if (traffic == Traffic::kWrite) {
    remote.address += flight.slot * slot_bytes_;
    return context_.transport.Write(flow.data, header, remote, payload);
  }
  remote.address += Pattern::Start(header.sequence);
  header.kind = Kind::kEcho;
  return context_.transport.Read(flow.data, header, remote, SlotOf(flight));
}

void Generator::ReadBack() {
  for (; !to_read_back_.empty(); to_read_back_.pop_front()) {
    const Header header = to_read_back_.front();
    const Flow& flow = context_.flows[header.channel];
    const Flow::Flight& flight = *Find(header);
    const RemoteAddress from = {flow.region.key, flow.region.address + flight.slot * slot_bytes_};
    if (!context_.transport.Read(flow.data, header, from, SlotOf(flight))) return;
  }
}

void Generator::Tick(int64_t now_ns) {
  // In step with the timeline's intervals.
  next_tick_ns_ = now_ns + kTickNs - (measuring_ ? (now_ns - start_ns_) % kTickNs : 0);
  if (apps::IsInterrupted() && total_.interruptions == 0) {
    total_.interruptions = 1;
    cutoff_ns_ = now_ns;
    end_ns_ = std::min(end_ns_, now_ns);
  }
  if (context_.plan.traffic == Traffic::kDatagram) ExpireDatagrams(now_ns);
  const int64_t patience_ns = apps::IsInterrupted() ? kSecondNs : context_.plan.timeout.count();
  timed_out_ = in_flight_ > 0 && now_ns - last_answer_ns_ > patience_ns;
  Publish();
  tick_ns_ = now_ns;
}

void Generator::Publish() {
  const apps::Histogram& times = recent_.round_trip_ns;
  if (recent_.sent + times.count() + recent_.completed > 0) {
    total_.timeline.At(tick_ns_ - start_ns_)
        .Add({.sent = static_cast<int64_t>(recent_.sent),
              .arrived = static_cast<int64_t>(times.count()),
              .samples = static_cast<int64_t>(times.count()),
              .round_trip_sum_ns = std::llround(times.mean() * static_cast<double>(times.count())),
              .round_trip_max_ns = static_cast<int64_t>(times.max())});
  }
  context_.monitor.Add(recent_);
  total_.Merge(recent_);
  recent_.Clear();
}

void Generator::CountFrames() {
  Counters counters = context_.transport.ReadCounters();
  const auto since_start = [&](const char* name) {
    return counters[name] - counters_at_start_[name];
  };
  total_.wire_ns = ReadClock() - start_ns_;
  total_.frames_sent = since_start("link_frames_sent");
  total_.frames_received = since_start("link_frames_received");
  total_.frames_resent = since_start("packets_resent");
  const auto route = context_.transport.AsNative(context_.flows.front().data);
  const uint64_t overhead = FrameOverheadBytes(route && route->peer.is_ipv6());
  total_.wire_bytes_sent = since_start("link_bytes_sent") + total_.frames_sent * overhead;
  total_.wire_bytes_received =
      since_start("link_bytes_received") + total_.frames_received * overhead;
}

void Generator::ExpireDatagrams(int64_t now_ns) {
  // A datagram may leave long after it was due, so its age is judged by when we first saw it here.
  if (now_ns < next_expiry_ns_) return;
  next_expiry_ns_ = now_ns + kSecondNs / 2;
  for (Flow& flow : context_.flows) {
    while (!flow.flights.empty() && flow.flights.front().overdue) {
      Lose(flow, flow.flights.front());
    }
    for (Flow::Flight& flight : flow.flights) flight.overdue = true;
  }
}

void Generator::OnAnswer(const Message& message) {
  const Header header = message.header;
  if (header.kind == Kind::kCorrupt) {
    ++recent_.corrupt;
  } else if (header.kind == Kind::kAcknowledgement && header.channel < context_.flows.size()) {
    Flow& flow = context_.flows[header.channel];
    const uint32_t count = header.sequence - flow.first_sequence;
    if (count > flow.flights.size()) return;  // It was overtaken by a later one.
    const auto end = flow.flights.begin() + count;
    std::for_each(flow.flights.begin(), end,
                  [this](const Flow::Flight& flight) { Record(flight); });
    flow.flights.erase(flow.flights.begin(), end);
    flow.first_sequence += count;
    in_flight_ -= count;
    recent_.verified += context_.plan.verify ? count : 0;
  } else if (Flow::Flight* flight = Find(header); flight != nullptr) {
    Record(*flight);
    Check(header, *flight, message.payload);
    Land(context_.flows[header.channel], *flight);
  }
}

void Generator::OnTransferred(Header header) {
  Flow::Flight* flight = Find(header);
  if (flight == nullptr) return;
  const bool was_read = header.kind == Kind::kEcho;
  if (was_read == (context_.plan.traffic == Traffic::kRead)) Record(*flight);
  if (was_read) {
    Check(header, *flight, SlotOf(*flight));
  } else if (context_.plan.verify) {
    // A write is timed by itself, and then checked by reading it back.
    return to_read_back_.push_back({Kind::kEcho, header.channel, header.sequence});
  }
  if (context_.plan.verify) free_slots_.push_back(flight->slot);
  Land(context_.flows[header.channel], *flight);
}

void Generator::OnUnanswered(Header header) {
  if (Flow::Flight* flight = Find(header)) Lose(context_.flows[header.channel], *flight);
}

size_t Generator::AnswerBytes(const Flow::Flight& flight) const {
  const Plan& plan = context_.plan;
  return plan.traffic == Traffic::kCall && plan.reply != Reply::kEcho ? 0 : flight.size;
}

std::span<std::byte> Generator::SlotOf(const Flow::Flight& flight) const {
  return context_.slots.subspan(flight.slot * slot_bytes_, flight.size);
}

Flow::Flight* Generator::Find(Header header) {
  if (header.channel >= context_.flows.size()) return nullptr;
  Flow& flow = context_.flows[header.channel];
  const uint32_t index = header.sequence - flow.first_sequence;
  return index < flow.flights.size() && !flow.flights[index].done ? &flow.flights[index] : nullptr;
}

void Generator::Record(const Flow::Flight& flight) {
  const int64_t now_ns = last_answer_ns_ = ArrivalTime();
  if (flight.due_ns >= start_ns_) recent_.round_trip_ns.Record(now_ns - flight.due_ns);
  if (now_ns >= start_ns_ && now_ns < end_ns_) {
    ++recent_.completed;
    recent_.bytes += flight.size;
  }
}

void Generator::Check(Header header, const Flow::Flight& flight, Bytes payload) {
  if (!context_.plan.verify) return;
  ++recent_.verified;
  if (payload.size() != AnswerBytes(flight) || !pattern_.Matches(header.sequence, payload)) {
    ++recent_.corrupt;
  }
}

void Generator::Lose(Flow& flow, Flow::Flight& flight) {
  if (flight.due_ns >= start_ns_) {
    ++recent_.lost;
    ++total_.timeline.At(flight.due_ns - start_ns_).lost;
  }
  Land(flow, flight);
}

void Generator::Land(Flow& flow, Flow::Flight& flight) {
  flight.done = true;
  --in_flight_;
  for (; !flow.flights.empty() && flow.flights.front().done; flow.flights.pop_front()) {
    ++flow.first_sequence;
  }
}

Tally Generator::Finish() {
  const int64_t end_ns = std::min(end_ns_, ReadClock());
  Publish();
  if (measuring_) CountFrames();
  total_.unsent = measuring_ && total_.interruptions == 0 ? schedule_.CountDueBefore(end_ns) : 0;
  total_.measured_ns = std::max<int64_t>(end_ns - start_ns_, 0);
  return total_;
}

}  // namespace skua::perf
