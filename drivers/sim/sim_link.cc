#include "sim/sim_link.h"

#include <algorithm>
#include <cassert>
#include <utility>

#include "sim/network.h"

namespace skua::sim {

SimLink::SimLink(Network& network, uint32_t number, const link::Environment& environment,
                 const LinkOptions& options)
    : network_(network),
      number_(number),
      counters_(environment.counters),
      hosts_(environment.hosts),
      options_(options),
      properties_{.address = Address::FromIpv4(options.host, 0),
                  .max_datagram_bytes = options.max_datagram_bytes,
                  .burst = options.burst,
                  .receive_capacity_bytes = options.receive_capacity_bytes,
                  .delay_allowance = options.delay_allowance,
                  .marks = options.marks,
                  .paths = options.paths,
                  .path_run_bytes = options.path_run_bytes} {
  assert(options.paths >= 1 && options.paths <= link::kMaxPaths);
  for (uint16_t port = UINT16_MAX; spray_ports_.size() + 1 < options.paths; --port) {
    if (network_.IsTaken(AddressOf(port))) continue;
    network_.spray_ports_.insert(AddressOf(port));
    spray_ports_.push_back(port);
  }
}

SimLink::~SimLink() {
  assert(buffers_in_use_ == 0);
  for (const Hold& hold : holds_) --*hold.count;
  ReleaseChain(lent_);
  ReleaseChain(first_arrival_);
  for (const auto& [port, host] : ports_) network_.ports_.erase(AddressOf(port));
  for (const uint16_t port : spray_ports_) network_.spray_ports_.erase(AddressOf(port));
  network_.links_[number_] = nullptr;
}

absl::StatusOr<Address> SimLink::Bind(Address wanted) {
  const bool any = base::IsWildcard(wanted);
  if (!any && !Owns(wanted.WithPort(0))) {
    return absl::InvalidArgumentError(hosts_.Format(wanted) + " is not an address of this link");
  }
  uint16_t port = wanted.port();
  for (unsigned tries = 0; port == 0 && tries <= UINT16_MAX; ++tries, ++next_port_) {
    if (!network_.IsTaken(AddressOf(next_port_))) port = next_port_;
  }
  if (port == 0) return absl::ResourceExhaustedError("every port is in use");
  if (network_.IsTaken(AddressOf(port))) {
    return absl::AlreadyExistsError(AddressOf(port).ToString() + " is in use");
  }
  network_.ports_.emplace(AddressOf(port), this);
  ports_[port] = any ? Address() : wanted.WithPort(0);
  if (!any) return wanted.WithPort(port);
  const auto ipv6 = std::ranges::find_if(options_.other_hosts, &Address::is_ipv6);
  return wanted.is_ipv6() && ipv6 != options_.other_hosts.end() ? ipv6->WithPort(port)
                                                                : AddressOf(port);
}

bool SimLink::Owns(Address host) const {
  return host == AddressOf(0) || std::ranges::count(options_.other_hosts, host) != 0;
}

// Empty if the port has no host of the destination's family.
Address SimLink::SourceFor(const link::Outgoing& frame) const {
  const bool ipv6 = frame.destination.is_ipv6();
  if (!ipv6 && options_.other_hosts.empty()) return AddressOf(0);
  if (const auto bound = ports_.find(frame.source_port);
      bound != ports_.end() && !bound->second.empty()) {
    return bound->second.is_ipv6() == ipv6 ? bound->second : Address();
  }
  if (frame.source_host.is_ipv6() == ipv6 && Owns(frame.source_host)) return frame.source_host;
  const auto routed = std::ranges::find(options_.other_hosts, ipv6, &Address::is_ipv6);
  if (routed != options_.other_hosts.end()) return *routed;
  return ipv6 ? Address() : AddressOf(0);
}

void SimLink::Report(const link::Trouble& trouble) {
  constexpr size_t kMost = 1024;
  if (troubles_.size() < kMost && (troubles_.empty() || troubles_.back() != trouble))
    troubles_.push_back(trouble);
}

size_t SimLink::TakeTroubles(std::span<link::Trouble> troubles) {
  const auto count = static_cast<ptrdiff_t>(std::min(troubles.size(), troubles_.size()));
  std::copy_n(troubles_.begin(), count, troubles.begin());
  troubles_.erase(troubles_.begin(), troubles_.begin() + count);
  return count;
}

void SimLink::Unbind(uint16_t port) {
  if (ports_.erase(port) != 0) network_.ports_.erase(AddressOf(port));
}

bool SimLink::Accept(Packet& packet) {
  if (!options_.other_hosts.empty()) {
    const Address bound = ports_.at(packet.destination.port());
    if (!bound.empty() && bound != packet.destination.WithPort(0)) {
      counters_.Add(base::Count::kDropNoPort);
      return false;
    }
  }
  if (packet.size > options_.max_datagram_bytes) {
    counters_.Add(base::Count::kDropBadFrame);
    return false;
  }
  if (arrivals_ >= options_.receive_queue_frames) {
    counters_.Add(base::Count::kDropLinkOverrun);
    return false;
  }
  packet.next = nullptr;
  (arrivals_++ == 0 ? first_arrival_ : last_arrival_->next) = &packet;
  last_arrival_ = &packet;
  return true;
}

size_t SimLink::Receive(base::Time now, std::span<link::Incoming> frames) {
  network_.AdvanceTo(now);
  ReleaseChain(std::exchange(lent_, nullptr));
  ReleaseHolds(network_.now());
  size_t count = 0;
  for (; count < frames.size() && arrivals_ != 0; --arrivals_) {
    Packet& packet = *std::exchange(first_arrival_, first_arrival_->next);
    packet.next = std::exchange(lent_, &packet);
    frames[count++] = {packet.payload(), packet.source, packet.destination.port(),
                       packet.congestion_mark, packet.destination.WithPort(0)};
  }
  if (arrivals_ != 0) network_.MarkReady(*this);
  return count;
}

size_t SimLink::Allocate(std::span<link::Buffer> buffers) {
  if (++allocations_ >= first_failure_ && allocations_ - first_failure_ < failures_) {
    WakeAt(network_.now() + std::chrono::microseconds(1));
    return 0;
  }
  const size_t count =
      std::min({buffers.size(), options_.max_buffers - buffers_in_use_, EgressRoom()});
  for (link::Buffer& buffer : buffers.first(count)) {
    Packet& packet = network_.store_.Take(options_.max_datagram_bytes);
    buffer = {packet.data(), &packet};
  }
  buffers_in_use_ += count;
  network_.buffers_in_use_ += count;
  return count;
}

size_t SimLink::EgressRoom() {
  if (options_.bits_per_second == 0) return SIZE_MAX;
  const auto time_of = [this](size_t bytes) {
    return base::Duration(bytes * 8 * std::nano::den / options_.bits_per_second);
  };
  const base::Duration limit = time_of(options_.egress_queue_bytes);
  const base::Time drained = std::max(network_.hosts_[options_.host].up.free, network_.now());
  const base::Duration room = limit - (drained - network_.now());
  if (room < limit / 2) WakeAt(drained - limit / 2);
  if (room.count() < 0) return 0;
  return 1 + room / std::max(time_of(options_.max_datagram_bytes), base::Duration(1));
}

void SimLink::WakeAt(base::Time time) {
  if (wake_ > network_.now() && wake_ <= time) return;
  wake_ = time;
  network_.Schedule(time, Network::Step::kWake, nullptr, number_);
}

void SimLink::Free(std::span<const link::Buffer> buffers) {
  for (const link::Buffer& buffer : buffers) {
    network_.store_.Release(*static_cast<Packet*>(buffer.handle));
  }
  buffers_in_use_ -= buffers.size();
  network_.buffers_in_use_ -= buffers.size();
}

void SimLink::Send(base::Time now, std::span<const link::Outgoing> frames) {
  network_.AdvanceTo(now);
  buffers_in_use_ -= frames.size();
  network_.buffers_in_use_ -= frames.size();
  for (const link::Outgoing& frame : frames) {
    Packet& packet = *static_cast<Packet*>(frame.buffer.handle);
    assert(frame.size + frame.tail.size() <= packet.capacity);
    base::Copy(packet.data() + frame.size, frame.tail.data(), frame.tail.size());
    packet.size = static_cast<uint32_t>(frame.size + frame.tail.size());
    const Address source = SourceFor(frame);
    if (source.empty()) {
      counters_.Add(base::Count::kDropNoRoute);
      Report({frame.destination, frame.source_port, link::Trouble::Kind::kNoOwnAddress});
      network_.store_.Release(packet);
      continue;
    }
    packet.source = source.WithPort(frame.entropy == 0 ? frame.source_port
                                                       : spray_ports_.at(frame.entropy - 1));
    packet.from = options_.host;
    packet.destination = frame.destination;
    packet.dscp = frame.mark.DscpOr(0);
    packet.ecn_capable = frame.ecn_capable;
    if (frame.holds != nullptr && options_.hold_time.count() != 0) HoldTail(frame);
    network_.Transmit(packet, *this);
  }
  // The sender may have been given fewer buffers than it wanted: tell it when there is room.
  EgressRoom();
}

void SimLink::HoldTail(const link::Outgoing& frame) {
  const auto covers = [&](base::Bytes range) {
    return range.data() <= frame.tail.data() &&
           frame.tail.data() + frame.tail.size() <= range.data() + range.size();
  };
  if (frame.tail.empty() || std::ranges::none_of(registered_, covers)) return;
  ++*frame.holds;
  counters_.Add(base::Count::kLinkZeroCopyFrames);
  const base::Time until = network_.now() + options_.hold_time;
  holds_.push_back({until, frame.tail, {frame.tail.begin(), frame.tail.end()}, frame.holds});
  network_.Schedule(until, Network::Step::kWake, nullptr, number_);
}

void SimLink::ReleaseHolds(base::Time now) {
  for (; !holds_.empty() && holds_.front().until <= now; holds_.pop_front()) {
    const Hold& hold = holds_.front();
    if (!std::ranges::equal(hold.tail, hold.original)) ++network_.statistics_.held_tails_changed;
    --*hold.count;
  }
}

void SimLink::ReleaseChain(Packet* packet) {
  while (packet != nullptr) network_.store_.Release(*std::exchange(packet, packet->next));
}

absl::Status SimLink::RegisterMemory(base::Bytes memory) {
  registered_.push_back(memory);
  return absl::OkStatus();
}

void SimLink::DeregisterMemory(base::Bytes memory) {
  const auto found = std::ranges::find_if(registered_, [&](base::Bytes range) {
    return range.data() == memory.data() && range.size() == memory.size();
  });
  if (found != registered_.end()) registered_.erase(found);
}

link::Sleep SimLink::PrepareSleep(base::Time now) {
  network_.AdvanceTo(now);
  if (arrivals_ != 0 || (!holds_.empty() && holds_.front().until <= now)) return {.at_most = {}};
  if (network_.next_event() == base::kNever) return {};
  return {.at_most = network_.next_event() - now};
}

void SimLink::FailAllocations(uint64_t nth, uint64_t count) {
  first_failure_ = allocations_ + nth;
  failures_ = count;
}

}  // namespace skua::sim
