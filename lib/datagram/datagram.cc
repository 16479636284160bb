#include "datagram/datagram.h"

#include <algorithm>
#include <array>

namespace skua::datagram {
namespace {

constexpr size_t kMaxEarlyDatagrams = 1024;
constexpr size_t kMaxEarlyDatagramBytes = size_t{1} << 20U;

// Calls `visit` on each piece of the buffers that lies past the prefix.
template <typename Visit>
void ForEachPastPrefix(message::Buffers buffers, size_t prefix_bytes, Visit visit) {
  for (const iovec& buffer : buffers) {
    const size_t skipped = std::min(prefix_bytes, buffer.iov_len);
    prefix_bytes -= skipped;
    visit(base::MutableBytes(static_cast<std::byte*>(buffer.iov_base) + skipped,
                             buffer.iov_len - skipped));
  }
}

}  // namespace

Error DatagramQueue::Post(const message::Receive& receive) {
  if (receive.buffers.size() > kMaxSegments) return Error::kTooManySegments;
  if (count_ == capacity_) return Error::kAgain;
  if (ring_.empty()) ring_.resize(capacity_);
  Posted& posted = At(count_);
  posted.buffers.assign(receive.buffers.begin(), receive.buffers.end());
  posted.context = receive.context;
  posted.quiet = receive.quiet;
  ++count_;
  if (!early_.empty()) {
    const Early& early = early_.front();
    FillOldest(*early.sink, early.arrival, early.payload);
    early_bytes_ -= early.payload.size();
    early_.pop_front();
  }
  return Error::kNone;
}

bool DatagramQueue::Cancel(void* context, const message::CompletionTarget& target) {
  size_t position = 0;
  while (position < count_ && At(position).context != context) ++position;
  if (position == count_) return false;
  for (--count_; position < count_; ++position) std::swap(At(position), At(position + 1));
  target.Report({.context = context, .operation = Operation::kReceive, .error = Error::kCanceled},
                /*quiet=*/false);
  return true;
}

bool DatagramQueue::Deliver(const DatagramSink& sink, const Completion& arrival,
                            base::Bytes payload) {
  if (count_ != 0) {
    FillOldest(sink, arrival, payload);
    return true;
  }
  if (early_.size() == kMaxEarlyDatagrams ||
      early_bytes_ + payload.size() > kMaxEarlyDatagramBytes) {
    return false;
  }
  early_.push_back({&sink, arrival, {payload.begin(), payload.end()}});
  early_bytes_ += payload.size();
  return true;
}

void DatagramQueue::Forget(const DatagramSink& sink) {
  std::erase_if(early_, [&](const Early& early) { return early.sink == &sink; });
  early_bytes_ = 0;
  for (const Early& early : early_) early_bytes_ += early.payload.size();
}

void DatagramQueue::FillOldest(const DatagramSink& sink, Completion completion,
                               base::Bytes payload) {
  const Posted& posted = ring_[head_];
  if (++head_ == ring_.size()) head_ = 0;
  --count_;
  size_t placed = 0;
  ForEachPastPrefix(posted.buffers, sink.prefix_bytes, [&](base::MutableBytes piece) {
    const size_t size = std::min(piece.size(), payload.size() - placed);
    base::Copy(piece.data(), payload.data() + placed, size);
    placed += size;
  });
  completion.context = posted.context;
  completion.buffer = posted.buffers.empty() ? nullptr : posted.buffers.front().iov_base;
  completion.length = sink.prefix_bytes + placed;
  completion.dropped = payload.size() - placed;
  completion.error = completion.dropped == 0 ? Error::kNone : Error::kTruncated;
  sink.target->Report(completion, posted.quiet);
}

absl::StatusOr<std::unique_ptr<DatagramPort>> DatagramPort::Open(message::Device& device,
                                                                 base::HostCache& hosts,
                                                                 Address wanted,
                                                                 const DatagramFormat& format) {
  std::unique_ptr<DatagramPort> port(new DatagramPort(device, hosts, format));
  const absl::StatusOr<Address> address = device.Bind(wanted, *port);
  if (!address.ok()) return address.status();
  port->address_ = *address;
  port->wildcard_ = base::IsWildcard(wanted);
  return port;
}

DatagramPort::DatagramPort(message::Device& device, base::HostCache& hosts,
                           const DatagramFormat& format)
    : device_(device),
      header_bytes_(format.carries_data ? kDatagramDataBytes : 0),
      correspondents_(hosts),
      sink_{.prefix_bytes = format.prefix_bytes} {}

DatagramPort::~DatagramPort() {
  if (queue_ != nullptr) queue_->Forget(sink_);
  if (!address_.empty()) device_.Unbind(address_.port());
}

void DatagramPort::DeliverTo(DatagramQueue& queue, const message::CompletionTarget& target) {
  queue_ = &queue;
  sink_.target = &target;
}

Error DatagramPort::Send(const message::Request& request, base::Time now) {
  if (request.buffers.size() > kMaxSegments) return Error::kTooManySegments;
  if (request.has_data && header_bytes_ == 0) return Error::kInvalidArgument;
  packet::Outbox& outbox = device_.outbox();
  const size_t room =
      sink_.prefix_bytes + outbox.properties().MaxDatagramBytes(request.peer) - header_bytes_;
  size_t length = 0;
  for (const iovec& buffer : request.buffers) {
    if (buffer.iov_len > room - length) return Error::kTooLarge;
    length += buffer.iov_len;
  }
  if (length < sink_.prefix_bytes) return Error::kInvalidArgument;
  if (!outbox.Reserve()) return Error::kAgain;

  std::byte* const frame = outbox.buffer();
  if (header_bytes_ != 0) {
    frame[0] = static_cast<std::byte>(request.has_data);
    base::Store(frame + 1, request.has_data ? request.data : 0);
  }
  size_t size = header_bytes_;
  ForEachPastPrefix(request.buffers, sink_.prefix_bytes, [&](base::Bytes piece) {
    base::Copy(frame + size, piece.data(), piece.size());
    size += piece.size();
  });
  outbox.Push({.destination = request.peer,
               .size = static_cast<uint32_t>(size),
               .source_port = address_.port(),
               .mark = request.traffic.MarkOn(outbox.properties()),
               .source_host = correspondents_.Asked(request.peer, address_.port())});
  request.more ? outbox.FlushIfFull(now) : outbox.Flush(now);
  request.target->Report({.context = request.context, .length = length, .peer = request.peer},
                         request.quiet);
  return Error::kNone;
}

size_t DatagramPort::SendRoom() {
  std::array<link::Buffer, link::kMaxBurst> buffers{};
  const size_t count = device_.link().Allocate(buffers);
  device_.link().Free(std::span(buffers).first(count));
  return count;
}

void DatagramPort::OnFrames(std::span<const link::Incoming> frames, base::Time /*now*/) {
  for (const link::Incoming& frame : frames) {
    if (frame.payload.size() < header_bytes_) {
      device_.counters().Add(base::Count::kDropMalformed);
      continue;
    }
    if (!correspondents_.Keep(frame.source)) [[unlikely]] {
      device_.counters().Add(base::Count::kDropNoReceive);
      continue;
    }
    if (wildcard_ && !frame.host.empty()) correspondents_.NoteAsked(frame);
    Completion arrival{.peer = frame.source, .operation = Operation::kReceive};
    if (header_bytes_ != 0 && frame.payload[0] == std::byte{1}) {
      arrival.has_data = true;
      arrival.data = base::Load<uint64_t>(frame.payload.data() + 1);
    }
    if (queue_ == nullptr ||
        !queue_->Deliver(sink_, arrival, frame.payload.subspan(header_bytes_))) {
      device_.counters().Add(base::Count::kDropNoReceive);
    }
  }
}

}  // namespace skua::datagram
