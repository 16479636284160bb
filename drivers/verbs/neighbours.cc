#include "verbs/neighbours.h"

#include <algorithm>
#include <utility>

#include "link/tail.h"

namespace skua::verbs {
namespace {

using std::chrono::milliseconds;
using Kind = link::Trouble::Kind;

constexpr size_t kMaxNeighbours = size_t{1} << 18U;
constexpr uint32_t kMaxWaitingEach = 32;
constexpr base::Duration kQuestionInterval = milliseconds(20);
constexpr base::Duration kLongestSilence = milliseconds(50);
constexpr base::Duration kLongestWait = milliseconds(1000);

// On RoCE, a GID that is an IPv4 address reaches only its like.
bool CanReach(const ibv_gid_entry& own, const Location& remote) {
  return remote.lid != 0 || base::IpHost::FromIpv6(own.gid.raw).is_ipv6() ==
                                base::IpHost::FromIpv6(remote.gid.data()).is_ipv6();
}

}  // namespace

void Neighbours::Send(base::Time now, const link::Outgoing& frame) {
  Neighbour* neighbour = FindOrAdd(now, frame.destination);
  if (neighbour == nullptr) [[unlikely]] {
    return queue_.Drop(frame, base::Count::kDropNoRoute);
  }
  if (!HasSource(frame, *neighbour)) [[unlikely]] {
    return Refuse(frame, Kind::kNoOwnAddress);
  }
  neighbour->used = true;
  neighbour->unanswered_since = std::min(neighbour->unanswered_since, now);
  if (now - neighbour->unanswered_since > kLongestSilence) [[unlikely]] {
    Ask(now, frame, *neighbour);
  }
  if (neighbour->path.handle != nullptr || MakePath(*neighbour)) [[likely]] {
    Add(frame, *neighbour);
  } else {
    Keep(now, frame, *neighbour);
  }
}

Address Neighbours::NoteArrival(Address source, uint32_t queue_pair) {
  Neighbour* neighbour = Find(source);
  if (neighbour == nullptr) return {};
  if (neighbour->path.queue_pair == queue_pair) neighbour->unanswered_since = base::kNever;
  return neighbour->noticed_at;
}

void Neighbours::NoteNotice(base::Time now, const Heard& heard) {
  const Notice& notice = heard.notice;
  const OwnHost* own = device_.FindHost(heard.local);
  if (own == nullptr) return;
  if (const auto host = hosts_.Find(heard.source); host && notice.question) {
    ports_.Tell(heard.local, *host, heard.source.port(),
                {.location = device_.LocationOf(*own, queue_pair_)});
  }
  Neighbour* neighbour = notice.question ? FindOrAdd(now, heard.source) : Find(heard.source);
  if (neighbour == nullptr) return;
  neighbour->unanswered_since = base::kNever;
  if (neighbour->location != notice.location || neighbour->noticed_at != own->name) {
    neighbour->location = notice.location;
    neighbour->noticed_at = own->name;
    RetirePaths(*neighbour);
  }
  if (neighbour->waiting == 0) return;
  if (!MakePath(*neighbour)) {
    return troubles_.Add({heard.source, heard.local.port(), WhyNoPath(notice.location, own->name)});
  }
  neighbour->waiting = 0;
  std::erase_if(waiting_, [&](const Waiting& waiting) {
    if (waiting.frame.destination != heard.source) return false;
    HasSource(waiting.frame, *neighbour) ? Add(waiting.frame, *neighbour)
                                         : Refuse(waiting.frame, Kind::kNoOwnAddress);
    return true;
  });
}

void Neighbours::Retry(base::Time now) {
  std::erase_if(waiting_, [&](const Waiting& waiting) {
    Neighbour& neighbour = *Find(waiting.frame.destination);
    if (now - waiting.since < kLongestWait) {
      if (HasSource(waiting.frame, neighbour)) Ask(now, waiting.frame, neighbour);
      return false;
    }
    --neighbour.waiting;
    queue_.Drop(waiting.frame, base::Count::kDropNoRoute);
    return true;
  });
}

void Neighbours::ForgetPaths() {
  handles_.clear();
  for (auto& [key, neighbour] : table_) {
    RetirePaths(neighbour);
    neighbour.unanswered_since = base::Time();
    neighbour.routed_from = {};
  }
}

Neighbours::Neighbour* Neighbours::Find(Address address) {
  if (last_ == nullptr || address != last_address_) {
    const auto found = table_.find(address.key());
    last_ = found == table_.end() ? nullptr : &found->second;
    last_address_ = address;
  }
  return last_;
}

Neighbours::Neighbour* Neighbours::FindOrAdd(base::Time now, Address address) {
  if (Neighbour* known = Find(address)) return known;
  if (now >= next_sweep_) {
    next_sweep_ = now + (table_.size() < kMaxNeighbours / 2 ? milliseconds(60000) : kLongestWait);
    Sweep();
  }
  const std::optional<base::IpHost> host = hosts_.Find(address);
  if (!host || table_.size() == kMaxNeighbours) return nullptr;
  Neighbour& added = table_[address.key()];
  added.host = *host;
  return &added;
}

void Neighbours::Sweep() {
  last_ = nullptr;
  for (auto entry = table_.begin(); entry != table_.end();) {
    Neighbour& neighbour = entry->second;
    if (std::exchange(neighbour.used, false) || neighbour.waiting != 0) {
      ++entry;
    } else {
      RetirePaths(neighbour);
      entry = table_.erase(entry);
    }
  }
  std::erase_if(handles_, [](const auto& entry) { return entry.second.expired(); });
}

bool Neighbours::ChooseSource(const link::Outgoing& frame, Neighbour& neighbour) {
  const auto usable = [&](Address host) {
    return host.is_ipv6() == neighbour.host.is_ipv6() ? device_.FindHost(host) : nullptr;
  };
  const Address bound = ports_.HostOf(frame.source_port);
  const OwnHost* own = usable(bound.empty() ? frame.source_host : bound);
  if (own == nullptr && bound.empty()) {
    own = usable(neighbour.routed_from);
    if (own == nullptr) own = device_.SourceFor(neighbour.host);
    if (own != nullptr) neighbour.routed_from = own->name;
  }
  if (own == nullptr) return false;
  neighbour.wanted_source = frame.source_host.WithPort(frame.source_port);
  neighbour.epoch = ports_.epoch();
  if (neighbour.source.WithPort(0) != own->name) {
    neighbour.envelope = Envelope::Between(own->host, neighbour.host);
  }
  neighbour.source = own->name.WithPort(frame.source_port);
  return true;
}

void Neighbours::Ask(base::Time now, const link::Outgoing& frame, Neighbour& neighbour) {
  if (now < neighbour.next_question) return;
  neighbour.next_question = now + kQuestionInterval;
  const Location own = device_.LocationOf(*device_.FindHost(neighbour.source), queue_pair_);
  ports_.Tell(neighbour.source, neighbour.host, frame.destination.port(),
              {.question = true, .location = own});
}

void Neighbours::Keep(base::Time now, const link::Outgoing& frame, Neighbour& neighbour) {
  Ask(now, frame, neighbour);
  if (neighbour.waiting >= kMaxWaitingEach || waiting_.size() >= queue_.capacity() / 2) {
    return queue_.Drop(frame, base::Count::kDropNoRoute);
  }
  ++neighbour.waiting;
  waiting_.push_back({link::WithTailCopied(frame), now});
}

void Neighbours::Add(const link::Outgoing& frame, Neighbour& neighbour) {
  const Path& path = frame.mark.is_default() ? neighbour.path : MarkedPath(neighbour, frame.mark);
  if (!queue_.Add(frame, neighbour.envelope, path)) [[unlikely]] {
    troubles_.Add({frame.destination, frame.source_port, Kind::kTooBig,
                   static_cast<uint16_t>(FrameLimit(path.mtu) - neighbour.envelope.header_bytes)});
  }
}

void Neighbours::Refuse(const link::Outgoing& frame, Kind kind) {
  troubles_.Add({frame.destination, frame.source_port, kind});
  queue_.Drop(frame, base::Count::kDropNoRoute);
}

bool Neighbours::MakePath(Neighbour& neighbour) {
  if (!neighbour.location) return false;
  const Location& remote = *neighbour.location;
  std::shared_ptr<ibv_ah> handle = HandleFor(neighbour, link::Mark());
  if (handle == nullptr) {
    // Trying again with every frame could block each time. The next answer allows another try.
    neighbour.location.reset();
    return false;
  }
  neighbour.path = {std::move(handle), remote.queue_pair, std::min(remote.mtu, device_.mtu())};
  return true;
}

Kind Neighbours::WhyNoPath(const Location& remote, Address own_host) const {
  const OwnHost* own = device_.FindHost(own_host);
  return own != nullptr && CanReach(own->gid, remote) ? Kind::kNoRoute : Kind::kNoOwnAddress;
}

// If the device has no further handle to give, the frames go in the link's own class.
const Path& Neighbours::MarkedPath(Neighbour& neighbour, link::Mark mark) {
  for (const auto& [known, path] : neighbour.marked_paths) {
    if (known == mark) return path;
  }
  Path path = neighbour.path;
  if (auto handle = HandleFor(neighbour, mark)) path.handle = std::move(handle);
  return neighbour.marked_paths.emplace_back(mark, std::move(path)).second;
}

std::shared_ptr<ibv_ah> Neighbours::HandleFor(const Neighbour& neighbour, link::Mark mark) {
  const OwnHost* own = device_.FindHost(neighbour.noticed_at);
  if (own == nullptr || !neighbour.location || !CanReach(own->gid, *neighbour.location))
    return nullptr;
  const Location& remote = *neighbour.location;
  Service service = device_.service();
  service.dscp = mark.DscpOr(service.dscp);
  std::weak_ptr<ibv_ah>& known =
      handles_[{remote.gid, remote.lid, service.dscp, own->gid.gid_index}];
  std::shared_ptr<ibv_ah> handle = known.lock();
  if (handle != nullptr) return handle;
  // On RoCE this looks up the next hop, which the notices have left in the kernel's cache.
  ibv_ah_attr route = RouteTo(remote, device_.port(), own->gid.gid_index, service);
  known = handle = Owned<ibv_ah>(ibv_create_ah(device_.domain(), &route));
  return handle;
}

void Neighbours::RetirePaths(Neighbour& neighbour) {
  queue_.Retire(std::exchange(neighbour.path, {}).handle);
  for (auto& [mark, path] : neighbour.marked_paths) queue_.Retire(std::move(path.handle));
  neighbour.marked_paths.clear();
}

}  // namespace skua::verbs
