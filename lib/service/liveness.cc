#include "service/liveness.h"

#include <algorithm>
#include <utility>

#include "absl/cleanup/cleanup.h"

namespace skua::service {
namespace {

// In twentieths of the time allowed. Two are to spare, for timers that fire late.
constexpr int kSteps = 20;
constexpr int kQuietSteps = 10;
constexpr uint8_t kProbes = 8;

}  // namespace

Liveness::Watched::Watched(Liveness& owner, Address address)
    : liveness(owner),
      peer(address),
      by_port(owner.by_port_.emplace(owner.reactor_.engine().hosts().OnWire(address).key(), this)) {
}

Liveness::Watched::~Watched() {
  liveness.by_port_.erase(by_port);
  liveness.reactor_.engine().hosts().Release(peer);
}

Liveness::Watched* Liveness::Find(Address peer) const {
  const auto found = watches_.find(peer);
  return found != watches_.end() ? found->second.get() : nullptr;
}

Error Liveness::FindOrAdd(Address peer, Watched*& watched) {
  watched = Find(peer);
  if (watched != nullptr) return Error::kNone;
  if (!endpoint_.CanCall(peer)) return Error::kInvalidArgument;
  base::HostCache& hosts = reactor_.engine().hosts();
  if (watches_.size() >= reactor_.engine().settings().max_peers || !hosts.Hold(peer)) {
    return Error::kTooManyPeers;
  }
  absl::Cleanup undo = [&] { hosts.Release(peer); };
  auto made = std::make_unique<Watched>(*this, peer);
  std::move(undo).Cancel();
  if (const auto contact = endpoint_.ContactWith(peer); contact && contact->is_open) {
    made->incarnation = contact->incarnation;
  }
  watched = made.get();
  watches_.try_emplace(peer, std::move(made));
  reactor_.Set(*watched, {});
  return Error::kNone;
}

Error Liveness::Watch(Address peer, base::Duration within) {
  if (within < kLeastTime || within > std::chrono::hours(30 * 24)) return Error::kInvalidArgument;
  Watched* watched = nullptr;
  if (const Error error = FindOrAdd(peer, watched); error != Error::kNone) return error;
  if (std::exchange(watched->within, within) == within) return Error::kNone;
  if (!watched->told_up.has_value()) watched->is_down = false;  // So that it hears, either way.
  reactor_.Set(*watched, {});
  return Error::kNone;
}

void Liveness::Unwatch(Address peer) {
  Watched* watched = Find(peer);
  if (watched == nullptr) return;
  watched->within = kNoTimeout;
  watched->told_up.reset();
  reactor_.Set(*watched, {});  // Which forgets it, outside any use of it.
}

Error Liveness::Add(Address peer, Dependant& dependant) {
  Watched* watched = nullptr;
  if (const Error error = FindOrAdd(peer, watched); error != Error::kNone) return error;
  const base::Duration before = TimeFor(*watched);
  watched->dependants.PushBack(dependant);
  // It may be back by now, so it gets its full time again.
  if (std::exchange(watched->is_down, false) ||
      (watched->within != kNoTimeout && TimeFor(*watched) < before)) {
    reactor_.Set(*watched, {});
  }
  return Error::kNone;
}

base::Duration Liveness::TimeFor(const Watched& watched) const {
  const base::Duration timeout = reactor_.engine().settings().peer_timeout;
  return watched.dependants.empty() ? watched.within : std::min(watched.within, timeout);
}

void Liveness::Check(Watched& watched, base::Time now) {
  if (TimeFor(watched) == kNoTimeout) return void(watches_.erase(Address(watched.peer)));
  const base::Duration step = TimeFor(watched) / kSteps;
  const std::optional<message::Contact> contact = endpoint_.ContactWith(watched.peer);
  reactor_.Set(watched, now + step);
  if (!contact) {
    watched.misses = 0;
    if (watched.is_down || !endpoint_.Dial(watched.peer)) {
      endpoint_.Knock(watched.peer, now);
      reactor_.Set(watched, now + kQuietSteps * step);
    }
    return;
  }
  if (contact->is_open && watched.within != kNoTimeout && !watched.told_up.has_value()) {
    return endpoint_.AnnounceUp(watched.peer);  // It was connected before it was watched.
  }
  if (contact->is_open &&
      std::exchange(watched.last_heard, contact->last_heard) != contact->last_heard) {
    watched.misses = 0;
  }
  if (contact->is_open && now < contact->last_heard + kQuietSteps * step) {
    return reactor_.Set(watched, contact->last_heard + kQuietSteps * step);
  }
  // A handshake repeats itself, and has had no quiet time.
  if (watched.misses++ >= kProbes + (contact->is_open ? 0 : kQuietSteps - 1)) {
    return endpoint_.GiveUp(watched.peer, now);
  }
  if (contact->is_open) endpoint_.Ping(watched.peer, now);
}

bool Liveness::OnPeerEvent(PeerEvent& event) {
  Watched* watched = Find(event.peer);
  if (watched == nullptr) return true;
  watched->misses = 0;
  const bool is_news = watched->within == kNoTimeout ||
                       std::exchange(watched->told_up, event.up) != false || event.up;
  if (event.up) {
    const uint32_t incarnation = endpoint_.ContactWith(event.peer)->incarnation;
    const std::optional<uint32_t> before = std::exchange(watched->incarnation, incarnation);
    if (watched->within != kNoTimeout && before && before != incarnation)
      event.cause = Error::kPeerReset;
    watched->is_down = false;
    return true;
  }
  // Whoever has sent a reset or agreed to part is there to be called.
  watched->is_down = event.cause != Error::kNone && event.cause != Error::kPeerReset;
  const base::Duration pause =
      watched->is_down ? TimeFor(*watched) / kSteps * kQuietSteps : base::Duration();
  reactor_.Set(*watched, After(reactor_.engine().now(),
                               TimeFor(*watched) != kNoTimeout ? pause : base::Duration()));
  if (event.cause == Error::kNone) return is_news;
  while (Dependant* dependant = watched->dependants.PopFront())
    dependant->OnPeerFailed(event.cause);
  return is_news;
}

void Liveness::OnKnockAnswered(Address peer) {
  const auto [first, end] = by_port_.equal_range(peer.key());
  for (auto each = first; each != end; ++each) {
    if (std::exchange(each->second->is_down, false)) reactor_.Set(*each->second, {});
  }
}

}  // namespace skua::service
