#include "packet/outbox.h"

#include "base/invariant.h"

namespace skua::packet {

Outbox::Outbox(link::Link& link, base::Counters& counters)
    : link_(&link), counters_(counters), properties_(link.properties()) {}

Outbox::~Outbox() {
  link_->Free(std::span(spare_).first(spare_count_));
  for (const link::Outgoing& frame : std::span(frames_).first(frame_count_)) {
    link_->Free({&frame.buffer, 1});
  }
}

[[gnu::noinline]] bool Outbox::Refill() {
  spare_count_ = link_->Allocate(spare_);
  starved_ = spare_count_ == 0;
  if (starved_) counters_.Add(base::Count::kLinkNoBuffer);
  return !starved_;
}

void Outbox::ForgetRoutes() {
  for (link::Outgoing& frame : std::span(frames_).first(frame_count_)) frame.route = nullptr;
}

void Outbox::CheckInvariants() const {
  SKUA_INVARIANT(frame_count_ < properties_.burst && spare_count_ <= kSpares);
  SKUA_INVARIANT(!starved_ || spare_count_ == 0);
}

}  // namespace skua::packet
