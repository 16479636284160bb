#include "udp/host_view.h"

#include <algorithm>
#include <atomic>
#include <functional>
#include <utility>

#include "absl/strings/str_cat.h"

namespace skua::udp {

absl::StatusOr<HostView> HostView::Open(std::string name, const LogHook& log) {
  using Subject = os::NetworkWatch::Subject;
  HostView view(std::move(name), log);
  absl::StatusOr<os::NetworkWatch> watch = os::NetworkWatch::Open(
      view.is_named() ? Subject::kInterfaces : Subject::kInterfacesAndRoutes);
  if (absl::IsResourceExhausted(watch.status())) return watch.status();
  if (watch.ok()) view.watch_ = std::move(*watch);
  if (const absl::StatusOr<bool> read = view.Refresh(); !read.ok()) return read.status();
  // Some sandboxes answer questions but make no announcements.
  if (!view.watch_ && view.is_named()) {
    log(LogLevel::kWarning, absl::StrCat("udp: ", watch.status().message(),
                                         "; one that is added later may go unnoticed"));
  }
  return view;
}

absl::StatusOr<bool> HostView::Refresh() {
  stale_ |= !watch_ || watch_->TakeChanges(index_);
  if (!stale_) return false;
  absl::StatusOr<std::vector<os::Interface>> listed = os::ListInterfaces();
  if (!listed.ok()) return listed.status();
  interfaces_ = *std::move(listed);
  choices_ = {};
  addresses_.clear();
  index_ = 0;
  down_ = is_named();
  for (const os::Interface& interface : interfaces_) {
    bool named = interface.name == name_;
    for (const os::OwnAddress& address : interface.addresses) {
      if (is_named() && interface.name != name_ && address.label != name_) continue;
      named = is_named();
      if (!address.tentative) addresses_.push_back(address);
    }
    if (!named) continue;
    index_ = interface.index;
    down_ = !interface.running;
  }
  stale_ = false;
  return true;
}

absl::StatusOr<os::AddressChoice> HostView::Preferred(bool ipv6) {
  ipv6 = ipv6 && std::ranges::any_of(addresses_, &base::IpHost::is_ipv6, &os::OwnAddress::host);
  std::optional<os::AddressChoice>& kept = choices_[ipv6 ? 1 : 0];
  if (kept) return *kept;
  absl::StatusOr<os::AddressChoice> choice =
      os::ChooseOwnAddress(interfaces_, ipv6 ? os::Family::kIpv6 : os::Family::kAny, name_);
  if (!choice.ok()) {
    // An interface that is down for a while keeps its IPv4 addresses.
    const bool is_down = absl::IsFailedPrecondition(choice.status());
    if (is_down && last_choice_ && Owns(last_choice_->host)) return *last_choice_;
    return choice;
  }
  if (!last_choice_ || last_choice_->host != choice->host) Tell(*choice);
  last_choice_ = kept = *choice;
  return choice;
}

void HostView::Tell(const os::AddressChoice& choice) const {
  if (!choice.guess) {
    if (!is_named()) (*log_)(LogLevel::kInfo, "udp: own address: " + choice.reason);
    return;
  }
  // A process with many workers warns once.
  static std::atomic<size_t> warned_of = 0;
  const size_t hash = std::hash<std::string>()(choice.reason);
  (*log_)(warned_of.exchange(hash) == hash ? LogLevel::kInfo : LogLevel::kWarning,
          absl::StrCat("udp: own address is a guess: ", choice.reason, "; if that is wrong, ",
                       is_named() ? "give the interface another" : "name the device as udp:IFACE"));
}

bool HostView::Owns(const base::IpHost& host) const {
  return std::ranges::any_of(addresses_, [&](const os::OwnAddress& own) { return own.Owns(host); });
}

absl::Status HostView::CheckOwns(const base::IpHost& host) const {
  constexpr size_t kMostNamed = 16;
  if (Owns(host)) return absl::OkStatus();
  const os::Interface* owner = os::FindOwner(interfaces_, host);
  if (owner != nullptr && host.is_ipv6() && (!is_named() || owner->name == name_)) {
    return absl::FailedPreconditionError(
        absl::StrCat(host.ToString(), " on ", owner->name,
                     " is tentative: wait for duplicate address detection, or add it with nodad"));
  }
  std::string owned = addresses_.empty() ? " none" : "";
  for (size_t i = 0; i < std::min(addresses_.size(), kMostNamed); ++i) {
    absl::StrAppend(&owned, " ", addresses_[i].host.ToString());
  }
  return absl::InvalidArgumentError(
      absl::StrCat(host.ToString(), " is not an address of ", is_named() ? name_ : "this host",
                   ", which has", owned, addresses_.size() > kMostNamed ? " and more" : ""));
}

const os::Interface* HostView::FindWiderThan(const os::AddressChoice& choice) const {
  if (is_named()) return nullptr;
  const os::Interface* widest = nullptr;
  for (const os::Interface& interface : interfaces_) {
    if (!interface.running || interface.loopback || interface.addresses.empty() ||
        interface.kind == "dummy" || interface.for_guests != os::Interface::ForGuests::kNo) {
      continue;
    }
    if (interface.mtu > (widest != nullptr ? widest->mtu : choice.mtu)) widest = &interface;
  }
  return widest;
}

}  // namespace skua::udp
