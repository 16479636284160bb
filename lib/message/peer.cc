#include "message/peer.h"

#include <algorithm>

#include "message/shared.h"
#include "message/station.h"

namespace skua::message {

bool Exchange::IsEmpty() const {
  const bool receiving = std::any_of(in.begin(), in.end(), [](const ReceiveLane& lane) {
    return !lane.early.empty() || lane.broken != Error::kNone;
  });
  const bool throttled =
      announce_only || paused || told_announce_only || pause_reason != Outcome::kTaken;
  return !HasUnacknowledged() && awaiting.empty() && transfers.empty() && announced.empty() &&
         !receiving && !throttled;
}

bool Exchange::HasSomethingToFinish() const {
  for (const Outbound& operation : awaiting) {
    if (operation.sink != 0 || operation.owns_payload || operation.operation == Operation::kWrite) {
      return true;
    }
  }
  return HasUnacknowledged();
}

[[gnu::noinline]] Exchange& Peer::Wake() {
  exchange_ = std::make_unique<Exchange>(station_.shared().notices);
  PlaceLanes();
  return *exchange_;
}

void Peer::PlaceLanes() {
  for (size_t lane = 0; lane < wire::kOrderedLanes; ++lane) {
    exchange_->out[lane].Start(next_out_[lane]);
    exchange_->in[lane].expected = next_in_[lane];
  }
}

void Peer::StartLanes(uint32_t ours, uint32_t theirs) {
  next_out_.fill(wire::Position(ours));
  next_in_.fill(wire::Position(theirs));
  flow_sent_ = wire::FlowSerial(ours);
  flow_seen_ = wire::FlowSerial(theirs);
  if (exchange_ != nullptr) PlaceLanes();
}

void Peer::Rest() {
  if (exchange_ == nullptr) return;
  for (size_t lane = 0; lane < wire::kOrderedLanes; ++lane) {
    next_out_[lane] = exchange_->out[lane].next_position();
    next_in_[lane] = exchange_->in[lane].expected;
  }
  exchange_.reset();
}

bool Peer::IsNewestFlow(wire::FlowSerial serial) {
  if (serial <= flow_seen_) return false;
  flow_seen_ = serial;
  return true;
}

}  // namespace skua::message
