#include "packet/outbox.h"

#include "base/invariant.h"

namespace skua::packet {

Outbox::Outbox(link::Link& link, base::Counters& counters)
    : link_(&link), counters_(counters), properties_(link.properties()) {}

Outbox::~Outbox() {
  link_->Free({spare_.data(), spares_end_});
  for (const link::Outgoing& frame : std::span(frames_).first(frame_count_)) {
    link_->Free({&frame.buffer, 1});
  }
}

[[gnu::noinline]] bool Outbox::Refill() {
  spares_end_ = spare_.data() + link_->Allocate(spare_);
  starved_ = !HasBuffer();
  if (starved_) counters_.Add(base::Count::kLinkNoBuffer);
  return !starved_;
}

void Outbox::ForgetRoutes() {
  for (link::Outgoing& frame : std::span(frames_).first(frame_count_)) frame.route = nullptr;
}

void Outbox::CheckInvariants() const {
  SKUA_INVARIANT(frame_count_ < properties_.burst && spares_end_ <= spare_.data() + kSpares);
  SKUA_INVARIANT(!starved_ || !HasBuffer());
}

}  // namespace skua::packet
