#include "block/initiator/locator.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "block/protocol.h"

namespace skua::block {
namespace {

using std::chrono::milliseconds;

constexpr milliseconds kPingSpacing(100);

// How long old addresses wait for the resolver's word. One of them may be another target's by now.
constexpr milliseconds kLookupHeadStart(200);
constexpr milliseconds kLookupSpacing(500);

// How long the old endpoint may still answer once the new one has.
constexpr milliseconds kLongestGrace(2000);

// How long a name's other addresses may still answer once one has refused our key.
constexpr milliseconds kRefusalGrace(1000);

constexpr size_t kMostAddresses = 16;

}  // namespace

absl::StatusOr<TargetName> TargetName::Parse(std::string_view text) {
  const std::string whole(absl::StripAsciiWhitespace(std::string(text)));
  const std::string host = whole.substr(0, whole.rfind(':'));
  const bool is_name = host.find_first_of(":[]") == std::string::npos &&
                       host.find_first_not_of("0123456789.") != std::string::npos;
  const absl::StatusOr<Address> address =
      ResolveAddress(is_name ? "127.0.0.1" + whole.substr(host.size()) : whole);
  if (!address.ok() && !is_name) return address.status();
  if (!address.ok()) {
    return absl::InvalidArgumentError(
        absl::StrCat("'", whole, "' is not HOST:PORT, such as 10.0.0.2:7000 or [fd00::2]:7000"));
  }
  if (host.find_first_not_of("0.:[]") == std::string::npos || address->port() == 0) {
    return absl::InvalidArgumentError("the target " + whole + " needs a host and a port");
  }
  if (is_name) return TargetName{whole, {}, [whole] { return ResolveAddresses(whole); }};
  return TargetName{address->ToString(), {*address}};
}

std::string ExplainTarget(const Worker& worker, Address target, Error error) {
  if (error == Error::kUnknownHandler) return "the peer is not a block target";
  std::string cause = worker.Explain(target, error);
  const bool is_silent = cause == Describe(Error::kPeerTimeout);
  if (!is_silent && cause.find("nothing listens") == std::string::npos) return cause;
  return absl::StrCat("the target does not answer", is_silent ? "" : ", since " + cause,
                      "; is skua-blk serve running there, on a matching device?");
}

Locator::Locator(Worker& worker, TargetName name, Clock::duration peer_timeout, Endpoint endpoint,
                 PeerHook hook)
    : worker_(worker),
      name_(std::move(name)),
      peer_timeout_(peer_timeout),
      hook_(std::move(hook)),
      lookup_(name_.resolver),
      name_is_fresh_(!name_.addresses.empty()),
      endpoint_(std::move(endpoint)) {
  endpoint_.SetPeerHook(hook_);
  if (name_.addresses.size() != 1) return;
  target_ = name_.addresses.front();
  is_found_ = true;
  name_is_fresh_ = false;
}

Locator::~Locator() {
  endpoint_.SetPeerHook(nullptr);
  EndSearch();
}

void Locator::MoveOn() {
  is_found_ = false;
  shuns_target_ = true;
}

size_t Locator::choices() const {
  return name_.resolver || name_.addresses.size() > 1 ? name_.addresses.size() : 0;
}

void Locator::Search(Clock::time_point now) {
  if (!search_) BeginSearch(now);
  CheckName();
  if (name_.resolver && now >= next_lookup_) lookup_.Start();
  if (lookup_.is_under_way()) next_lookup_ = now + kLookupSpacing;
  if (lookup_.is_under_way() && now - search_->began < kLookupHeadStart) return;

  if (!spare_ && now - search_->began >= peer_timeout_) {
    if (absl::StatusOr<Endpoint> spare = worker_.OpenEndpoint(); spare.ok()) {
      spare_ = *std::move(spare);
    }
  }
  ListWays();
  Choose(now);
  if (search_ && now >= search_->next_ping) PingNext(now);
}

void Locator::BeginSearch(Clock::time_point now) {
  search_ = Attempt{.began = now};
  next_lookup_ = std::exchange(name_is_fresh_, false) ? now + kLookupSpacing : now;
}

// A ping that is left would keep an endpoint from closing until it has lingered.
void Locator::EndSearch() {
  if (!search_) return;
  search_.reset();
  while (endpoint_.Cancel(&pings_[0])) continue;
  while (spare_ && spare_->Cancel(&pings_[1])) continue;
  spare_.reset();
}

void Locator::CheckName() {
  std::optional<NameLookup::Answer> answer = lookup_.Take();
  if (!answer) return;
  lookup_status_ = answer->status();
  if (search_) search_->has_heard_resolver = true;
  if (!answer->ok()) return;
  name_.addresses = **std::move(answer);
  name_.addresses.resize(std::min(name_.addresses.size(), kMostAddresses));
  if (is_found_ && std::ranges::count(name_.addresses, target_) == 0) {
    is_found_ = false;
    name_is_fresh_ = true;
  }
}

// The last target comes first, or else last, with the others in their turn after it.
void Locator::ListWays() {
  std::vector<Way>& ways = search_->ways;
  std::erase_if(ways, [this](const Way& way) {
    return std::ranges::count(name_.addresses, way.address) == 0;
  });
  const size_t count = name_.addresses.size();
  const size_t last = std::ranges::find(name_.addresses, target_) - name_.addresses.begin();
  const size_t first = last < count && shuns_target_ ? last + 1 : last;
  for (size_t index = 0; index < count * (spare_ ? 2 : 1); ++index) {
    const Way fresh = {name_.addresses[(first + index) % count], index >= count};
    const auto is_same = [&](const Way& way) {
      return way.address == fresh.address && way.from_spare == fresh.from_spare;
    };
    if (std::ranges::none_of(ways, is_same)) ways.push_back(fresh);
  }
}

// Of the ways that are free, the one that has waited longest.
void Locator::PingNext(Clock::time_point now) {
  Way* next = nullptr;
  for (Way& way : search_->ways) {
    if (way.pinging || way.answered) continue;
    if (next == nullptr || way.last_ping < next->last_ping) next = &way;
  }
  if (next == nullptr) return;
  next->last_ping = now;
  search_->next_ping = now + kPingSpacing;
  const Error error =
      EndpointOf(*next).Request(next->address, kRequestHandler, Encode({.command = Command::kPing}),
                                {}, {.context = &pings_[next->from_spare ? 1 : 0]});
  next->pinging = error == Error::kNone;
  if (!next->pinging) next->error = error;
}

bool Locator::OnCompletion(const Completion& completion) {
  const bool from_spare = completion.context == &pings_[1];
  if (!from_spare && completion.context != &pings_[0]) return false;
  if (!search_ || completion.error == Error::kCanceled) return true;
  for (Way& way : search_->ways) {
    if (way.address != completion.peer || way.from_spare != from_spare) continue;
    way.pinging = false;
    way.answered = completion.error == Error::kNone;
    if (!way.answered) way.error = completion.error;
    // The old connection has only now shown itself to be dead.
    if (completion.error == Error::kPeerReset) search_->next_ping = way.last_ping = {};
  }
  return true;
}

void Locator::Choose(Clock::time_point now) {
  const Way* best = nullptr;
  for (const Way& way : search_->ways) {
    if (way.answered && (best == nullptr || (best->from_spare && !way.from_spare))) best = &way;
  }
  if (best == nullptr) return;
  if (best->from_spare) {
    if (!search_->spare_answered) search_->spare_answered = now;
    const auto grace = std::min<Clock::duration>(peer_timeout_, kLongestGrace);
    if (now - *search_->spare_answered < grace) return;
    endpoint_.SetPeerHook(nullptr);
    std::swap(endpoint_, *spare_);
    while (spare_->Cancel(&pings_[0])) continue;
    while (endpoint_.Cancel(&pings_[1])) continue;
    endpoint_.SetPeerHook(hook_);
  }
  target_ = best->address;
  is_found_ = true;
  shuns_target_ = false;
  EndSearch();
}

bool Locator::is_about_to_find() const {
  return search_ && std::ranges::any_of(search_->ways, &Way::answered);
}

bool Locator::IsRefused(Clock::time_point now) const {
  if (!search_) return false;
  const std::vector<Way>& ways = search_->ways;
  const auto refusals = std::ranges::count(ways, Error::kUnauthenticated, &Way::error);
  const auto turn_of_all = kPingSpacing * std::ssize(ways) + kRefusalGrace;
  return refusals > 0 && (refusals == std::ssize(ways) || now - search_->began >= turn_of_all);
}

std::string Locator::Explain() const {
  std::vector<std::string> causes;
  if (!lookup_status_.ok()) {
    causes.emplace_back(lookup_status_.message());
  } else if (lookup_.is_under_way() && search_ && !search_->has_heard_resolver) {
    causes.push_back("the resolver has not answered for " + name_.text);
  }
  for (const Way& way : search_ ? search_->ways : std::vector<Way>()) {
    if (way.from_spare) continue;
    const std::string cause = ExplainTarget(worker_, way.address, way.error);
    const std::string address = way.address.ToString();
    const bool is_clear = choices() == 0 || cause.find(address) != std::string::npos;
    causes.push_back(is_clear ? cause : absl::StrCat("at ", address, ", ", cause));
  }
  return causes.empty() ? Describe(Error::kPeerTimeout) : absl::StrJoin(causes, " | ");
}

// A look-up wakes nobody. Most end within a moment.
Clock::duration Locator::LongestSleep(Clock::time_point now) const {
  const bool is_young = !search_ || now - search_->began < kLookupHeadStart;
  return is_young ? milliseconds(1) : kPingSpacing / 4;
}

}  // namespace skua::block
