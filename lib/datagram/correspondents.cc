#include "datagram/correspondents.h"

#include "absl/cleanup/cleanup.h"

namespace skua::datagram {

bool Correspondents::KeepAnother(Address address) {
  const Address host = address.WithPort(0);
  if (!held_.contains(host)) {
    if (held_.size() == kMostHeld) ReleaseAll();
    if (!hosts_.Hold(host)) return false;
    absl::Cleanup undo = [&] { hosts_.Release(host); };
    held_.insert(host);
    std::move(undo).Cancel();
  }
  last_kept_ = host;
  return true;
}

void Correspondents::ReleaseAll() {
  for (const Address host : held_) hosts_.Release(host);
  held_.clear();
  last_kept_ = {};
}

void Correspondents::Enter(const link::Incoming& frame) {
  const Flow flow(frame.source, frame.port);
  if (asked_[newer_].size() == kSources && !asked_[newer_].contains(flow)) {
    newer_ ^= 1U;
    asked_[newer_].clear();
  }
  asked_[newer_][flow] = frame.host;
  if (frame.host != last_asked_) Keep(frame.host);
  last_flow_ = flow;
  last_asked_ = frame.host;
}

Address Correspondents::Find(Flow flow) const {
  for (const size_t age : {newer_, newer_ ^ 1U}) {
    if (const auto found = asked_[age].find(flow); found != asked_[age].end()) return found->second;
  }
  return {};
}

}  // namespace skua::datagram
