#include "dpdk/bindings.h"

#include <algorithm>
#include <random>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "dpdk/port_range.h"

namespace skua::dpdk {

Bindings::Bindings(Device& device, Seat seat, KernelPorts* kernel,
                   const link::Environment& environment)
    : device_(device),
      seat_(seat),
      kernel_(kernel),
      hosts_(environment.hosts),
      log_(environment.log),
      bound_(kWildcard + 1) {
  device_.Refresh();
  CopyInterface();
}

Bindings::~Bindings() {
  while (!reserved_.empty()) Unbind(reserved_.begin()->first);
}

void Bindings::CopyInterface() {
  revision_ = device_.revision();
  interface_ = device_.PresentInterface();
  ++epoch_;
  own_.clear();
  for (const net::OwnAddress& address : interface_.addresses) {
    own_.push_back(device_.Outward(address.host));
    // A program may keep the name after the address, or the link, has gone.
    hosts_.table().Intern(own_.back(), 0);
  }
}

void Bindings::Follow() {
  if (device_.TakeStaleness()) device_.Refresh();
  if (!is_behind()) return;
  CopyInterface();
  for (auto& [port, reserved] : reserved_) {
    if (tags_[port] == kWildcard) MoveWildcard(port, reserved);
  }
}

void Bindings::MoveWildcard(uint16_t port, std::vector<base::IpHost>& reserved) {
  std::erase_if(reserved, [&](const base::IpHost& host) {
    const bool gone = std::ranges::count(own_, host) == 0;
    if (gone) Unreserve(host, port);
    return gone;
  });
  for (const base::IpHost& host : own_) {
    if (std::ranges::count(reserved, host) != 0) continue;
    if (const absl::Status status = Reserve(host, port); status.ok()) {
      reserved.push_back(host);
    } else {
      log_(LogLevel::kWarning, absl::StrCat("port ", port, " does not listen on the new address ",
                                            host.ToString(), ": ", status.message()));
    }
  }
}

Address Bindings::Preferred(bool ipv6) const {
  if (own_.empty()) return {};
  const auto first_ipv6 = std::ranges::find_if(own_, &base::IpHost::is_ipv6);
  return hosts_.table().Name(ipv6 && first_ipv6 != own_.end() ? *first_ipv6 : own_.front(), 0);
}

std::optional<base::IpHost> Bindings::FindOwn(Address address) const {
  const auto found = std::ranges::find(own_, address, [&](const base::IpHost& host) {
    return hosts_.table().Name(host, address.port());
  });
  return found != own_.end() ? std::optional(*found) : std::nullopt;
}

absl::StatusOr<Address> Bindings::Bind(Address wanted, const link::Share* share) {
  device_.Refresh();
  Follow();
  const absl::StatusOr<Tag> tag = TagFor(wanted);
  if (!tag.ok()) return tag.status();
  const Address host = *tag == kWildcard ? Preferred(wanted.is_ipv6()) : wanted;
  if (wanted.port() != 0) {
    if (absl::Status status = BindPort(wanted.port(), *tag, share); !status.ok()) return status;
    return host.WithPort(wanted.port());
  }
  const absl::StatusOr<uint16_t> port = BindFreePort(*tag, share);
  if (!port.ok()) return port.status();
  return host.WithPort(*port);
}

absl::StatusOr<Bindings::Tag> Bindings::TagFor(Address wanted) {
  if (own_.empty()) {
    return absl::FailedPreconditionError(absl::StrCat("cannot bind ", hosts_.Format(wanted),
                                                      ": the interface has lost its addresses"));
  }
  if (base::IsWildcard(wanted)) return kWildcard;
  const std::optional<base::IpHost> host = FindOwn(wanted);
  if (!host) {
    std::string message = absl::StrCat("cannot bind ", hosts_.Format(wanted), ": the device's ",
                                       own_.size() == 1 ? "address is" : "addresses are");
    for (const base::IpHost& own : own_) absl::StrAppend(&message, " ", own.ToString());
    return absl::InvalidArgumentError(message);
  }
  const auto first = bound_.begin() + kWildcard + 1;
  auto slot = std::ranges::find(first, bound_.end(), *host, &BoundHost::host);
  if (slot != bound_.end()) return static_cast<Tag>(slot - bound_.begin());
  slot = std::ranges::find(first, bound_.end(), size_t{0}, &BoundHost::ports);
  const size_t tag = slot - bound_.begin();
  if (tag == kMostTags) {
    return absl::ResourceExhaustedError(absl::StrCat("a worker can bind at most ", kMostTags - 2,
                                                     " different hosts; bind a wildcard instead"));
  }
  bound_.resize(std::max(bound_.size(), tag + 1));
  bound_[tag].host = *host;
  ++epoch_;
  return static_cast<Tag>(tag);
}

absl::StatusOr<uint16_t> Bindings::BindFreePort(Tag tag, const link::Share* share) {
  const absl::StatusOr<PortRange> range = PortRange::OfKernel();
  if (!range.ok()) return range.status();
  // A random start, so that a restarted process is not taken for its former self.
  const uint64_t start = std::random_device()();
  // The first time round, only the ports that suit the device.
  for (const bool suits : {true, false}) {
    for (uint32_t tried = 0; tried < range->size(); ++tried) {
      const uint16_t port = range->at(start + tried);
      if (range->is_reserved(port) || device_.Suits(port, seat_) != suits) continue;
      const absl::Status status = BindPort(port, tag, share);
      if (status.ok()) return port;
      if (!absl::IsAlreadyExists(status)) return status;
    }
  }
  return range->UsedUp();
}

bool Bindings::Claim(uint16_t port, const link::Share* share) {
  if (share == nullptr) return device_.demux().Claim(port, seat_);
  if (tags_[port] != kUnbound) return false;
  auto shared = std::static_pointer_cast<SharedPort>(share->common);
  if (shared == nullptr) {
    if (!device_.demux().Claim(port, Seat::kShards)) return false;
    shared = std::make_shared<SharedPort>(device_, port, share->shard.count);
  }
  shared_[port] = shared;
  shared->Join(share->shard.index, seat_);
  ++epoch_;
  return true;
}

absl::Status Bindings::BindPort(uint16_t port, Tag tag, const link::Share* share) {
  if (!Claim(port, share)) {
    return absl::AlreadyExistsError(absl::StrCat("port ", port, " is in use in this process"));
  }
  std::vector<base::IpHost>& reserved = reserved_[port];
  tags_[port] = tag;
  ++bound_[tag].ports;
  for (const base::IpHost& host : own_) {
    if (tag != kWildcard && host != bound_[tag].host) continue;
    if (absl::Status status = Reserve(host, port); !status.ok()) {
      Unbind(port);
      return status;
    }
    reserved.push_back(host);
  }
  if (share != nullptr) share->common = shared_[port];
  return absl::OkStatus();
}

bool Bindings::Unbind(uint16_t port) {
  const auto entry = reserved_.extract(port);
  if (entry.empty()) return false;
  for (const base::IpHost& host : entry.mapped()) Unreserve(host, port);
  --bound_[std::exchange(tags_[port], kUnbound)].ports;
  if (const auto shared = shared_.extract(port)) {
    shared.mapped()->Leave(seat_);
    ++epoch_;
  } else {
    device_.demux().Release(port);
  }
  return true;
}

absl::Status Bindings::Reserve(const base::IpHost& host, uint16_t port) {
  absl::Status status;
  if (const auto shared = shared_.find(port); shared != shared_.end()) {
    status = shared->second->Reserve(host, seat_, kernel_);
  } else {
    if (kernel_ != nullptr) status = kernel_->Open(host, port);
    if (status.ok()) status = device_.Reserve(host, port, seat_);
  }
  if (!status.ok() && kernel_ != nullptr) kernel_->Close(host, port);
  return status;
}

void Bindings::Unreserve(const base::IpHost& host, uint16_t port) {
  if (const auto shared = shared_.find(port); shared != shared_.end()) {
    shared->second->Unreserve(host, seat_);
  } else {
    device_.Unreserve(host, port);
  }
  if (kernel_ != nullptr) kernel_->Close(host, port);
}

}  // namespace skua::dpdk
