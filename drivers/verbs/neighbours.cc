#include "verbs/neighbours.h"

#include <algorithm>
#include <utility>

#include "link/tail.h"

namespace skua::verbs {
namespace {

using std::chrono::milliseconds;

constexpr size_t kMaxNeighbours = size_t{1} << 18U;
constexpr uint32_t kMaxWaitingEach = 32;
constexpr base::Duration kQuestionInterval = milliseconds(20);
constexpr base::Duration kLongestSilence = milliseconds(50);
constexpr base::Duration kLongestWait = milliseconds(1000);

}  // namespace

void Neighbours::Send(base::Time now, const link::Outgoing& frame) {
  Neighbour* neighbour = FindOrAdd(now, frame.destination);
  if (neighbour == nullptr) [[unlikely]] {
    return queue_.Drop(frame, base::Count::kDropNoRoute);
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

void Neighbours::NoteArrival(Address source, uint32_t queue_pair) {
  Neighbour* neighbour = Find(source);
  if (neighbour != nullptr && neighbour->path.queue_pair == queue_pair) {
    neighbour->unanswered_since = base::kNever;
  }
}

void Neighbours::NoteNotice(base::Time now, uint16_t port, Address source, const Notice& notice) {
  if (notice.question) ports_.Tell(port, source, {.location = OwnLocation()});
  Neighbour* neighbour = notice.question ? FindOrAdd(now, source) : Find(source);
  if (neighbour == nullptr) return;
  neighbour->unanswered_since = base::kNever;
  if (neighbour->location != notice.location) {
    neighbour->location = notice.location;
    RetirePaths(*neighbour);
  }
  if (neighbour->waiting == 0 || !MakePath(*neighbour)) return;
  neighbour->waiting = 0;
  std::erase_if(waiting_, [&](const Waiting& waiting) {
    if (waiting.frame.destination != source) return false;
    Add(waiting.frame, *neighbour);
    return true;
  });
}

void Neighbours::Retry(base::Time now) {
  std::erase_if(waiting_, [&](const Waiting& waiting) {
    Neighbour& neighbour = *Find(waiting.frame.destination);
    if (now - waiting.since < kLongestWait) {
      Ask(now, waiting.frame, neighbour);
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
  return table_.size() < kMaxNeighbours ? &table_[address.key()] : nullptr;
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

void Neighbours::Ask(base::Time now, const link::Outgoing& frame, Neighbour& neighbour) {
  if (now < neighbour.next_question) return;
  neighbour.next_question = now + kQuestionInterval;
  ports_.Tell(frame.source_port, frame.destination, {.question = true, .location = OwnLocation()});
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
  queue_.Add(frame, frame.mark.is_default() ? neighbour.path : MarkedPath(neighbour, frame.mark));
}

bool Neighbours::MakePath(Neighbour& neighbour) {
  if (!neighbour.location) return false;
  const Location& remote = *neighbour.location;
  std::shared_ptr<ibv_ah> handle = HandleFor(remote, link::Mark());
  if (handle == nullptr) {
    // Trying again with every frame could block each time. The next answer allows another try.
    neighbour.location.reset();
    return false;
  }
  neighbour.path = {std::move(handle), remote.queue_pair,
                    std::min(remote.mtu, device_.location().mtu)};
  return true;
}

// If the device has no further handle to give, the frames go in the link's own class.
const Path& Neighbours::MarkedPath(Neighbour& neighbour, link::Mark mark) {
  for (const auto& [known, path] : neighbour.marked_paths) {
    if (known == mark) return path;
  }
  Path path = neighbour.path;
  if (neighbour.location) {
    if (auto handle = HandleFor(*neighbour.location, mark)) path.handle = std::move(handle);
  }
  return neighbour.marked_paths.emplace_back(mark, std::move(path)).second;
}

std::shared_ptr<ibv_ah> Neighbours::HandleFor(const Location& remote, link::Mark mark) {
  Service service = device_.service();
  service.dscp = mark.DscpOr(service.dscp);
  std::weak_ptr<ibv_ah>& known = handles_[{remote.gid, remote.lid, service.dscp}];
  std::shared_ptr<ibv_ah> handle = known.lock();
  if (handle != nullptr) return handle;
  // On RoCE this looks up the next hop, which the notices have left in the kernel's cache.
  ibv_ah_attr route = RouteTo(remote, device_.port(), device_.gid_index(), service);
  known = handle = Owned<ibv_ah>(ibv_create_ah(device_.domain(), &route));
  return handle;
}

void Neighbours::RetirePaths(Neighbour& neighbour) {
  queue_.Retire(std::exchange(neighbour.path, {}).handle);
  for (auto& [mark, path] : neighbour.marked_paths) queue_.Retire(std::move(path.handle));
  neighbour.marked_paths.clear();
}

Location Neighbours::OwnLocation() const {
  Location location = device_.location();
  location.queue_pair = queue_pair_;
  return location;
}

}  // namespace skua::verbs
