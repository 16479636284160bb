#include "worker/relay_link.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <memory>
#include <utility>

namespace skua::worker {
namespace {

constexpr size_t kRelayBurst = 32;

link::Properties RelayedProperties(link::Properties of_carrier) {
  // Its queues are those of threads that may have to be woken.
  constexpr base::Duration kDelayAllowance = std::chrono::milliseconds(2);
  of_carrier.burst = kRelayBurst;
  of_carrier.copies_tails = true;
  of_carrier.paths = 1;
  of_carrier.receive_capacity_bytes =
      std::min(of_carrier.receive_capacity_bytes, RelayQueue::kBatchBytes / 2);
  of_carrier.delay_allowance = std::max(of_carrier.delay_allowance, kDelayAllowance);
  return of_carrier;
}

}  // namespace

absl::StatusOr<RelayLink*> RelayLink::Of(Core& core) {
  if (message::Device* const known = core.KnownDevice(kDeviceName)) {
    return &static_cast<RelayLink&>(known->own_link());
  }
  std::unique_ptr<RelayLink> link(new RelayLink(*core.KnownDevice({}), core.hosts()));
  if (link->wakeup_.descriptor() < 0) {
    return absl::ResourceExhaustedError("out of file descriptors: raise `ulimit -n`");
  }
  RelayLink* const added = link.get();
  const absl::StatusOr<message::Device*> device = core.AddDevice(kDeviceName, std::move(link));
  if (!device.ok()) return device.status();
  return added;
}

RelayLink::RelayLink(message::Device& carrier, base::HostCache& hosts)
    : carrier_(carrier),
      counters_(carrier.counters()),
      hosts_(hosts),
      properties_(RelayedProperties(carrier.link().properties())),
      pool_({.buffer_bytes = properties_.max_datagram_bytes,
             .max_buffers = 2 * kRelayBurst,
             .slab_buffers = kRelayBurst / 2}) {}

absl::StatusOr<Address> RelayLink::Bind(Address wanted) {
  uint16_t port = wanted.port();
  for (size_t tries = 0; tries <= UINT16_MAX; ++tries, ++port) {
    if (port != 0 && ports_.try_emplace(port).second) return wanted.WithPort(port);
  }
  return absl::ResourceExhaustedError("this domain accepts from too many listeners");
}

std::optional<uint64_t> RelayLink::Deliver(const link::Incoming& frame, uint16_t port,
                                           base::HostCache& hosts) {
  const std::optional<uint64_t> batch = arrivals_.Put({.peer = {frame.source, hosts},
                                                       .own_host = {frame.host, hosts},
                                                       .port = port,
                                                       .congestion_mark = frame.congestion_mark},
                                                      frame.payload);
  Wake();
  return batch;
}

size_t RelayLink::Receive(base::Time now, std::span<link::Incoming> frames) {
  if (departures_.has_mail()) SendForGuests(now);
  if (arrivals_.Refill()) {
    for (const auto& [port, uplink] : ports_) {
      if (uplink.on_batch) uplink.on_batch(arrivals_.batch_number());
    }
  }
  while (!deadlines_.empty() && deadlines_.front().time <= now) {
    const std::function<void()> action = std::move(deadlines_.front().action);
    deadlines_.pop_front();
    action();
  }
  const size_t count = std::min(frames.size(), arrivals_.size());
  for (link::Incoming& frame : frames.first(count)) {
    const auto [envelope, payload] = arrivals_.Take();
    frame = {.payload = payload,
             .source = envelope.peer.NoteIn(hosts_),
             .port = envelope.port,
             .congestion_mark = envelope.congestion_mark,
             .host = envelope.own_host.NoteIn(hosts_)};
  }
  return count;
}

void RelayLink::Free(std::span<const link::Buffer> buffers) {
  for (const link::Buffer& buffer : buffers) pool_.Free(buffer);
}

void RelayLink::Send(base::Time /*now*/, std::span<const link::Outgoing> frames) {
  RelayLink* unwoken = nullptr;
  for (const link::Outgoing& frame : frames) {
    const auto port = ports_.find(frame.source_port);
    RelayLink* const host = port == ports_.end() ? nullptr : port->second.host;
    if (unwoken != nullptr && unwoken != host) unwoken->Wake();
    unwoken = host;
    if (host == nullptr || !host->departures_.Put({.peer = {frame.destination, hosts_},
                                                   .own_host = {frame.source_host, hosts_},
                                                   .port = port->second.host_port,
                                                   .ecn_capable = frame.ecn_capable,
                                                   .own_frame = frame.own_frame,
                                                   .mark = frame.mark},
                                                  {frame.buffer.data, frame.size}, frame.tail)) {
      counters_.Add(base::Count::kDropLinkSend);
    }
    pool_.Free(frame.buffer);
  }
  if (unwoken != nullptr) unwoken->Wake();
}

void RelayLink::SendForGuests(base::Time now) {
  link::Link& link = carrier_.link();
  departures_.Refill();
  std::array<link::Buffer, kRelayBurst> buffers{};
  std::array<link::Outgoing, kRelayBurst> frames{};
  while (departures_.size() != 0) {
    size_t left =
        link.Allocate(std::span(buffers).first(std::min(kRelayBurst, departures_.size())));
    if (left == 0) return counters_.Add(base::Count::kLinkNoBuffer);
    size_t count = 0;
    while (left-- != 0) {
      const auto [envelope, payload] = departures_.Take();
      const Address destination = envelope.peer.NoteIn(hosts_);
      // A guest on another device may probe for frames that ours cannot hold.
      if (payload.size() > link.properties().MaxDatagramBytes(destination)) {
        counters_.Add(base::Count::kDropLinkSend);
        link.Free({&buffers[left], 1});
        continue;
      }
      base::Copy(buffers[left].data, payload.data(), payload.size());
      frames[count++] = {.buffer = buffers[left],
                         .destination = destination,
                         .size = static_cast<uint32_t>(payload.size()),
                         .source_port = envelope.port,
                         .ecn_capable = envelope.ecn_capable,
                         .own_frame = envelope.own_frame,
                         .mark = envelope.mark,
                         .source_host = envelope.own_host.NoteIn(hosts_)};
    }
    counters_.Add(base::Count::kLinkRelayed, count);
    if (count != 0) link.Send(now, std::span(frames).first(count));
  }
}

void RelayLink::SetDeadline(const void* owner, base::Time deadline, std::function<void()> action) {
  deadlines_.push_back({owner, deadline, std::move(action)});
}

void RelayLink::CancelDeadline(const void* owner) {
  const auto found = std::ranges::find(deadlines_, owner, &Deadline::owner);
  if (found != deadlines_.end()) deadlines_.erase(found);
}

// It stays armed across a Receive, which may be that of another thread than the sleeper.
link::Sleep RelayLink::PrepareSleep(base::Time now) {
  constexpr base::Duration kBufferWait = std::chrono::microseconds(20);
  wakeup_.Clear();
  armed_ = true;
  link::Sleep sleep{.descriptor = wakeup_.descriptor()};
  if (!deadlines_.empty()) sleep.at_most = std::max(deadlines_.front().time, now) - now;
  if (departures_.size() != 0) {
    sleep.at_most = std::min(sleep.at_most, kBufferWait);
  } else if (departures_.has_mail()) {
    sleep.at_most = {};
  }
  if (arrivals_.has_mail()) sleep.at_most = {};
  return sleep;
}

void RelayLink::Wake() {
  if (armed_ && armed_.exchange(false)) wakeup_.Signal();
}

}  // namespace skua::worker
