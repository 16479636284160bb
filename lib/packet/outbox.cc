#include "packet/outbox.h"

#include "base/invariant.h"

namespace skua::packet {

Outbox::Outbox(link::Link& link, base::Counters& counters)
    : link_(&link),
      counters_(counters),
      properties_(link.properties()),
      run_buffer_(std::make_unique_for_overwrite<std::byte[]>(size_t{2} * UINT16_MAX)) {}

Outbox::~Outbox() {
  link_->Free({spare_.data(), spares_end_});
  for (const link::Outgoing& frame : std::span(frames_).first(frame_count_)) {
    link_->Free({&frame.buffer, 1});
  }
}

[[gnu::noinline]] bool Outbox::Refill() { return PushRestOfRun() && (HasBuffer() || Allocate()); }

void Outbox::PushRun(const link::Outgoing& first, size_t bytes, base::Time now) {
  run_ = first;
  rest_of_run_ = {run_buffer(), bytes};
  run_time_ = now;
  PushRestOfRun();
}

bool Outbox::PushRestOfRun() {
  while (!rest_of_run_.empty()) {
    if (!HasBuffer() && !Allocate()) return false;
    run_.size = static_cast<uint32_t>(std::min<size_t>(run_.size, rest_of_run_.size()));
    base::Copy(Push(run_), rest_of_run_.data(), run_.size);
    rest_of_run_ = rest_of_run_.subspan(run_.size);
    // The link may have no other buffers than those that wait here.
    HasBuffer() ? FlushIfFull(run_time_) : Flush(run_time_);
  }
  return true;
}

bool Outbox::Allocate() {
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
