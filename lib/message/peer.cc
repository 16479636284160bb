#include "message/peer.h"

#include <utility>

#include "base/invariant.h"

namespace skua::message {

Exchange& Peer::Wake(std::unique_ptr<Exchange> exchange) {
  exchange_ = std::move(exchange);
  PlaceStreams();
  return *exchange_;
}

void Peer::PlaceStreams() {
  exchange_->sender.Start(sending_);
  exchange_->receiver.Start(receiving_);
}

void Peer::StartStreams(uint32_t ours, uint32_t theirs) {
  sending_ = {{wire::Position(ours), wire::Position(ours)}, wire::FlowSerial(theirs)};
  receiving_ = {{wire::Position(theirs), wire::Position(theirs)}, wire::FlowSerial(ours)};
  if (exchange_ == nullptr) return;
  PlaceStreams();
  exchange_->sender.OnEstablished();
}

void Peer::Rest() {
  if (exchange_ == nullptr) return;
  sending_ = exchange_->sender.marks();
  receiving_ = exchange_->receiver.marks();
  exchange_.reset();
}

void Peer::CheckInvariants() const {
  if (exchange_ == nullptr) return;
  SKUA_INVARIANT(&exchange_->sender.connection() == &connection_);
  exchange_->receiver.CheckInvariants();
}

bool Peer::IsBusy() const {
  return pins_ != 0 ||
         (exchange_ != nullptr &&
          !(exchange_->pins.empty() && exchange_->sender.IsIdle() && exchange_->receiver.IsIdle()));
}

}  // namespace skua::message
