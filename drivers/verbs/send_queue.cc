#include "verbs/send_queue.h"

#include <algorithm>
#include <random>

#include "link/tail.h"

namespace skua::verbs {
namespace {

constexpr uint64_t kSignalEvery = 16;

// Below this, a copy costs less than a second piece and a prompt completion.
constexpr size_t kSmallestHeldTail = 1024;

// For the headers. That of IPv4 then starts 64 bytes into the buffer.
constexpr size_t kHeadroom = 64 + sizeof(Header);

}  // namespace

SendQueue::SendQueue(const Device& device, const QueuePair& pair, base::Counters& counters)
    : pair_(pair),
      counters_(counters),
      registrations_(device.domain()),
      flights_(pair.limits().max_send_wr / 2),
      pool_(RegisteredPool(device.domain(), kHeadroom - sizeof(Header) + FrameLimit(device.mtu()),
                           flights_.size(), 0)),
      // Queue pairs of different hosts may have the same number; this keeps their halves apart.
      split_serial_(std::random_device()()) {}

size_t SendQueue::Allocate(std::span<link::Buffer> buffers) {
  if (added_ - completed_ >= 4 * kSignalEvery) Reap();
  const size_t count = pool_.Allocate(buffers);
  for (link::Buffer& buffer : buffers.first(count)) buffer.data += kHeadroom;
  return count;
}

void SendQueue::Free(const link::Buffer& buffer) {
  pool_.Free({buffer.data - kHeadroom, buffer.handle});
}

void SendQueue::Drop(const link::Outgoing& frame, base::Count reason) {
  counters_.Add(reason);
  Free(frame.buffer);
}

bool SendQueue::Add(const link::Outgoing& frame, const Envelope& envelope, const Path& path) {
  const size_t size = envelope.header_bytes + frame.size + frame.tail.size();
  if (size > FrameLimit(path.mtu)) [[unlikely]] {
    Drop(frame, base::Count::kDropLinkSend);
    return false;
  }
  if (chained_ + 2 > requests_.size()) Flush();
  std::byte* const start = frame.buffer.data - envelope.header_bytes;
  base::Store(start, Header{envelope.source_host, frame.source_port, frame.destination.port()});
  if (envelope.source_host == 0) base::Store(start + sizeof(Header), envelope.ipv6);
  const bool may_hold = frame.holds != nullptr && frame.tail.size() >= kSmallestHeldTail &&
                        size <= path.mtu && pair_.limits().max_send_sge > 1;
  const ibv_mr* region = may_hold ? registrations_.Find(frame.tail) : nullptr;
  FlightOf(added_++) = {frame.buffer, region == nullptr ? nullptr : frame.holds};

  if (region != nullptr) {
    ibv_send_wr& request = Chain(path, frame.buffer, start, size - frame.tail.size());
    request.sg_list[request.num_sge++] = {reinterpret_cast<uintptr_t>(frame.tail.data()),
                                          static_cast<uint32_t>(frame.tail.size()), region->lkey};
    request.send_flags = 0;
    ++*frame.holds;
    chain_holds_ = true;
    counters_.Add(base::Count::kLinkZeroCopyFrames);
    return true;
  }
  link::CopyTail(frame);
  if (size <= path.mtu) {
    Chain(path, frame.buffer, start, size);
    return true;
  }
  split_serial_ = (split_serial_ | 1U) + 1;
  for (const uint32_t half : {0U, 1U}) {
    ibv_send_wr& request = Chain(path, frame.buffer, start + half * size_t{path.mtu},
                                 half == 0 ? path.mtu : size - path.mtu);
    request.opcode = IBV_WR_SEND_WITH_IMM;
    request.imm_data = split_serial_ + half;
  }
  return true;
}

ibv_send_wr& SendQueue::Chain(const Path& path, const link::Buffer& buffer, const std::byte* start,
                              size_t size) {
  pieces_[chained_][0] = {reinterpret_cast<uintptr_t>(start), static_cast<uint32_t>(size),
                          KeyOf(buffer)};
  ibv_send_wr& request = requests_[chained_];
  request.wr_id = added_;
  request.next = &request + 1;
  request.sg_list = pieces_[chained_++].data();
  request.num_sge = 1;
  request.opcode = IBV_WR_SEND;
  request.send_flags = size <= pair_.limits().max_inline_data ? IBV_SEND_INLINE : 0;
  request.wr.ud = {path.handle.get(), path.queue_pair, kQueueKey};
  return request;
}

void SendQueue::Flush() {
  if (chained_ == 0) return;
  ibv_send_wr& last = requests_[std::exchange(chained_, 0) - 1];
  last.next = nullptr;
  if (std::exchange(chain_holds_, false) || added_ - signalled_ >= kSignalEvery) {
    last.send_flags |= IBV_SEND_SIGNALED;
    signalled_ = added_;
  }
  ibv_send_wr* refused = requests_.data();
  if (ibv_post_send(pair_.get(), requests_.data(), &refused) != 0) [[unlikely]] {
    // What was accepted may have no completion coming, so only a restart gets it all back.
    counters_.Add(base::Count::kDropLinkSend, added_ - refused->wr_id + 1);
    failure_ = IBV_WC_GENERAL_ERR;
  }
}

void SendQueue::Reap() {
  std::array<ibv_wc, 16> completions;
  while (awaits_completion() && failure_ == IBV_WC_SUCCESS) {
    const int count = ibv_poll_cq(pair_.sends(), completions.size(), completions.data());
    if (count < 0) failure_ = IBV_WC_FATAL_ERR;
    if (count <= 0) return;
    for (const ibv_wc& completion : std::span(completions).first(count)) {
      if (completion.status != IBV_WC_SUCCESS) [[unlikely]] {
        counters_.Add(base::Count::kDropLinkSend, added_ - completion.wr_id + 1);
        failure_ = completion.status;
        return;
      }
      CompleteUpTo(completion.wr_id);
    }
  }
}

void SendQueue::Clear() {
  CompleteUpTo(added_);
  signalled_ = added_;
  failure_ = IBV_WC_SUCCESS;
}

void SendQueue::CompleteUpTo(uint64_t count) {
  for (; completed_ < count; ++completed_) {
    const Flight& flight = FlightOf(completed_);
    Free(flight.buffer);
    if (flight.holds != nullptr) --*flight.holds;
  }
  std::erase_if(retired_, [this](const auto& entry) { return entry.first <= completed_; });
}

void SendQueue::Retire(std::shared_ptr<void> object, uint64_t until) {
  if (object != nullptr && completed_ < until) retired_.emplace_back(until, std::move(object));
}

}  // namespace skua::verbs
