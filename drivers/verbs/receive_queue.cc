#include "verbs/receive_queue.h"

#include <algorithm>
#include <numeric>

#include "verbs/frame.h"
#include "verbs/registrations.h"

namespace skua::verbs {
namespace {

// Always in front of a message, whether or not it came with a global route header.
constexpr size_t kRouteBytes = sizeof(ibv_grh);
constexpr size_t kReceiveBytes = kRouteBytes + kLargestMtu;

}  // namespace

ReceiveQueue::ReceiveQueue(const Device& device, const QueuePair& pair,
                           const link::Environment& environment)
    : device_(device),
      pair_(pair),
      counters_(environment.counters),
      hosts_(environment.hosts),
      frame_limit_(FrameLimit(device.mtu())),
      pool_(RegisteredPool(device.domain(), kReceiveBytes, pair.limits().max_recv_wr,
                           IBV_ACCESS_LOCAL_WRITE)),
      buffers_(pair.limits().max_recv_wr),
      first_halves_(buffers_.size() / 4) {
  buffers_.resize(pool_.Allocate(buffers_));
  if (buffers_.size() < pair.limits().max_recv_wr)
    registration_error_ = errno != 0 ? errno : ENOMEM;
}

absl::Status ReceiveQueue::Fill() {
  if (registration_error_ != 0) return Failure(registration_error_, "register buffers");
  next_ = fetched_ = 0;
  first_halves_.Clear();
  failure_ = IBV_WC_SUCCESS;
  spent_.resize(buffers_.size());
  std::iota(spent_.begin(), spent_.end(), 0);
  while (!spent_.empty() && failure_ == IBV_WC_SUCCESS) Repost();
  return spent_.empty() ? absl::OkStatus() : absl::InternalError("cannot post receive buffers");
}

void ReceiveQueue::Repost() {
  std::array<ibv_recv_wr, kRepostBatch> requests;
  std::array<ibv_sge, kRepostBatch> pieces;
  const size_t count = std::min(spent_.size(), kRepostBatch);
  for (size_t i = 0; i < count; ++i) {
    const uint32_t index = spent_[spent_.size() - 1 - i];
    const link::Buffer& buffer = buffers_[index];
    pieces[i] = {reinterpret_cast<uintptr_t>(buffer.data), kReceiveBytes, KeyOf(buffer)};
    requests[i] = {index, i + 1 < count ? &requests[i + 1] : nullptr, &pieces[i], 1};
  }
  ibv_recv_wr* refused = nullptr;
  if (ibv_post_recv(pair_.get(), requests.data(), &refused) == 0) {
    spent_.resize(spent_.size() - count);
  } else {
    failure_ = IBV_WC_GENERAL_ERR;
  }
}

void ReceiveQueue::Poll(size_t limit) {
  while (spent_.size() >= kRepostBatch && failure_ == IBV_WC_SUCCESS) Repost();
  Fetch(limit);
}

bool ReceiveQueue::Fetch(size_t limit) {
  if (next_ != fetched_) return true;
  const int count = ibv_poll_cq(pair_.arrivals(), static_cast<int>(limit), completions_.data());
  if (count < 0) failure_ = IBV_WC_FATAL_ERR;
  next_ = 0;
  fetched_ = std::max(count, 0);
  return fetched_ != 0;
}

std::optional<ReceiveQueue::Arrival> ReceiveQueue::Next() {
  while (next_ != fetched_) {
    const ibv_wc& completion = completions_[next_++];
    if (completion.status != IBV_WC_SUCCESS) [[unlikely]] {
      if (failure_ == IBV_WC_SUCCESS) failure_ = completion.status;
      continue;
    }
    std::pair<uint32_t, size_t> whole(completion.wr_id, completion.byte_len - kRouteBytes);
    if ((completion.wc_flags & IBV_WC_WITH_IMM) != 0) {
      const auto joined = Join(completion);
      if (!joined) continue;
      whole = *joined;
    }
    const auto [index, size] = whole;
    spent_.push_back(index);
    if (size < sizeof(Header) || size > frame_limit_) [[unlikely]] {
      counters_.Add(base::Count::kDropBadFrame);
      continue;
    }
    const std::byte* route = buffers_[index].data;
    const auto header = base::Load<Header>(route + kRouteBytes);
    Arrival arrival{{.payload = {route + kRouteBytes + sizeof header, size - sizeof header},
                     .source = Address::FromIpv4(header.source_host, header.source_port),
                     .port = header.destination_port,
                     .congestion_mark = IsMarked(device_.route_header(/*ipv6=*/false), route),
                     .host = device_.Ipv4HostOf(route)},
                    completion.src_qp};
    if (header.source_host != 0 || ReadIpv6Hosts(route, header.source_port, arrival.frame)) {
      return arrival;
    }
  }
  return std::nullopt;
}

bool ReceiveQueue::ReadIpv6Hosts(const std::byte* route, uint16_t source_port,
                                 link::Incoming& frame) {
  Ipv6Hosts named{};
  if (frame.payload.size() >= sizeof named) named = base::Load<Ipv6Hosts>(frame.payload.data());
  const auto own = std::ranges::find(device_.hosts(), named.destination_digest, &OwnHost::digest);
  const bool ours = own != device_.hosts().end() && own->name.is_ipv6();
  const auto source = base::IpHost::FromIpv6(named.source.data(), ours ? own->interface : 0);
  const bool sound = source.is_ipv6() && source != base::IpHost();
  if (!sound || !ours) [[unlikely]] {
    counters_.Add(sound ? base::Count::kDropForeignFrame : base::Count::kDropBadFrame);
    return false;
  }
  frame.payload = frame.payload.subspan(sizeof named);
  frame.source = hosts_.NoteIpv6(source, source_port);
  frame.congestion_mark = IsMarked(device_.route_header(/*ipv6=*/true), route);
  frame.host = own->name;
  return true;
}

std::optional<std::pair<uint32_t, size_t>> ReceiveQueue::Join(const ibv_wc& completion) {
  const auto index = static_cast<uint32_t>(completion.wr_id);
  const size_t size = completion.byte_len - kRouteBytes;
  const uint64_t key = (uint64_t{completion.src_qp} << 32U) | completion.imm_data | 1U;
  const bool is_second = completion.imm_data % 2 != 0;
  if (!is_second && size == kSmallestMtu) {
    if (const std::optional<uint32_t> given_up = first_halves_.Put(key, index)) {
      counters_.Add(base::Count::kDropBadFrame);
      spent_.push_back(*given_up);
    }
    return std::nullopt;
  }
  spent_.push_back(index);
  const std::optional<uint32_t> first =
      is_second && size <= kSmallestMtu ? first_halves_.Take(key) : std::nullopt;
  if (!first) {
    counters_.Add(base::Count::kDropBadFrame);
    return std::nullopt;
  }
  base::Copy(buffers_[*first].data + kRouteBytes + kSmallestMtu, buffers_[index].data + kRouteBytes,
             size);
  return std::pair(*first, kSmallestMtu + size);
}

}  // namespace skua::verbs
