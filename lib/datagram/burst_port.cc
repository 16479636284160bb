#include "datagram/burst_port.h"

#include <algorithm>

#include "absl/cleanup/cleanup.h"

namespace skua::datagram {

BurstPort::BurstPort(message::Device& device, base::HostCache& hosts, std::exception_ptr& thrown)
    : device_(device),
      thrown_(thrown),
      properties_(device.link().properties()),
      any_family_bytes_(properties_.MaxDatagramBytes(base::kAnyIpv6)),
      correspondents_(hosts),
      arrivals_(link::kMaxBurst),
      buffers_(link::kMaxBurst),
      lent_(buffers_.size()),
      frames_(buffers_.size()),
      routes_(buffers_.size()) {
  for (size_t i = 0; i < frames_.size(); ++i) {
    frames_[i] = {.own_frame = true, .route = &routes_[i]};
  }
}

BurstPort::~BurstPort() {
  FreeReservedFrom(0);
  for (const auto& [port, binding] : bound_) device_.Unbind(port);
}

absl::StatusOr<Address> BurstPort::Bind(Address wanted) {
  auto binding = std::make_unique<Binding>(*this);
  absl::StatusOr<Address> address = device_.Bind(wanted, *binding);
  if (!address.ok()) return address;
  absl::Cleanup undo = [&] { device_.Unbind(address->port()); };
  binding->address = *address;
  binding->wildcard = base::IsWildcard(wanted);
  bound_.try_emplace(address->port(), std::move(binding));
  std::move(undo).Cancel();
  if (first_.empty()) first_ = *address;
  return address;
}

std::span<DatagramBuffer> BurstPort::Reserve(size_t count) {
  FreeReservedFrom(0);
  if (count == 0) return {};
  const size_t got =
      device_.link().Allocate(std::span(buffers_).first(std::min(count, buffers_.size())));
  if (got == 0) device_.counters().Add(base::Count::kLinkNoBuffer);
  for (size_t i = 0; i < got; ++i) lent_[i] = {.data = buffers_[i].data};
  reserved_ = got;
  return std::span(lent_).first(got);
}

Error BurstPort::Send(size_t count, base::Time now) {
  size_t bytes = 0;
  const Error error = count > reserved_ ? Error::kInvalidArgument : Describe(count, bytes);
  if (error != Error::kNone) count = 0;
  FreeReservedFrom(count);
  if (count == 0) return error;
  if (correspondents_.any_asked()) AnswerFromAskedHosts(count);
  device_.link().Send(now, std::span(frames_).first(count));
  device_.counters().Add(base::Count::kLinkFramesSent, count);
  device_.counters().Add(base::Count::kLinkBytesSent, bytes);
  return Error::kNone;
}

Error BurstPort::Describe(size_t count, size_t& bytes) {
  Address checked;
  Address source_host;
  uint16_t source_port = first_.port();
  // In locals, so that the stores below do not force them to be read again.
  const size_t most_bytes = any_family_bytes_;
  const link::Buffer* buffer = buffers_.data();
  link::Outgoing* frame = frames_.data();
  size_t sum = 0;
  for (const DatagramBuffer& datagram : std::span(lent_).first(count)) {
    if (datagram.length > most_bytes &&
        datagram.length > properties_.MaxDatagramBytes(datagram.peer)) {
      return Error::kTooLarge;
    }
    if (datagram.peer.port() == 0) return Error::kInvalidArgument;
    if (datagram.local != checked) [[unlikely]] {
      checked = datagram.local;
      if (!checked.empty() && !IsBound(checked)) return Error::kInvalidArgument;
      source_port = (checked.empty() ? first_ : checked).port();
      source_host = base::IsWildcard(checked) ? Address() : checked.WithPort(0);
    }
    frame->buffer = *buffer++;
    frame->destination = datagram.peer;
    frame->size = static_cast<uint32_t>(datagram.length);
    frame->source_port = source_port;
    frame->source_host = source_host;
    sum += datagram.length;
    ++frame;
  }
  bytes = sum;
  return Error::kNone;
}

void BurstPort::AnswerFromAskedHosts(size_t count) {
  for (link::Outgoing& frame : std::span(frames_).first(count)) {
    if (!frame.source_host.empty()) continue;
    frame.source_host = correspondents_.Asked(frame.destination, frame.source_port);
  }
}

bool BurstPort::IsBound(Address local) const {
  const auto found = bound_.find(local.port());
  return found != bound_.end() && (found->second->wildcard || found->second->address == local);
}

void BurstPort::FreeReservedFrom(size_t first) {
  if (first < reserved_) device_.link().Free(std::span(buffers_).subspan(first, reserved_ - first));
  reserved_ = 0;
}

void BurstPort::Deliver(std::span<const link::Incoming> frames, const Binding& binding) {
  if (!handler_) return device_.counters().Add(base::Count::kDropNoReceive, frames.size());
  const Address local = binding.address;
  size_t count = 0;
  for (const link::Incoming& frame : frames) {
    if (frame.source.is_ipv6() || !frame.host.empty()) break;
    arrivals_[count++] = {frame.payload, frame.source, local};
  }
  if (count != frames.size()) count = DescribeArrivals(frames, binding);
  if (count == 0) return;
  try {
    handler_(std::span(arrivals_).first(count));
  } catch (...) {
    if (!thrown_) thrown_ = std::current_exception();
  }
}

size_t BurstPort::DescribeArrivals(std::span<const link::Incoming> frames, const Binding& binding) {
  size_t count = 0;
  for (const link::Incoming& frame : frames) {
    if (!correspondents_.Keep(frame.source)) [[unlikely]] {
      device_.counters().Add(base::Count::kDropNoReceive);
      continue;
    }
    Address local = binding.address;
    if (binding.wildcard && !frame.host.empty()) {
      correspondents_.NoteAsked(frame);
      local = frame.host.WithPort(frame.port);
    }
    arrivals_[count++] = {frame.payload, frame.source, local};
  }
  return count;
}

}  // namespace skua::datagram
