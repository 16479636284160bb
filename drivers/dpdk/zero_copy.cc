#include "dpdk/zero_copy.h"

#include <algorithm>
#include <chrono>
#include <thread>

#include "os/cpu.h"

namespace skua::dpdk {
namespace {

// Below these sizes, a copy is cheaper than a second descriptor or a mapping.
constexpr size_t kLeastLentBytes = 1024;
constexpr size_t kLeastMappedBytes = size_t{16} << 10U;

// Beyond this, a registration is more likely to mean "anywhere" than to be memory.
constexpr size_t kMostMappedBytes = size_t{16} << 30U;

constexpr base::Duration kLongestStall = std::chrono::seconds(2);

// Empty unless worth mapping.
base::Bytes WholePagesOf(base::Bytes memory) {
  if (memory.size() < kLeastMappedBytes || memory.size() > kMostMappedBytes) return {};
  const size_t page_bytes = os::PageBytes();
  const size_t skipped = -reinterpret_cast<uintptr_t>(memory.data()) % page_bytes;
  memory = memory.subspan(std::min(skipped, memory.size()));
  return memory.first(memory.size() - memory.size() % page_bytes);
}

bool SpansPages(base::Bytes memory) {
  return reinterpret_cast<uintptr_t>(memory.data()) % MbufPool::kPageBytes + memory.size() >
         MbufPool::kPageBytes;
}

}  // namespace

ZeroCopy::~ZeroCopy() {
  CollectAll();
  for (const auto& [start, region] : regions_) device_.UnmapMemory({start, region.bytes});
}

std::shared_ptr<void> ZeroCopy::Pin(base::Bytes memory) const {
  const base::Bytes pages = WholePagesOf(memory);
  if (pages.empty() || !device_.MapMemory(pages)) return nullptr;
  return std::shared_ptr<Device>(&device_, [pages](Device* device) { device->UnmapMemory(pages); });
}

void ZeroCopy::Register(base::Bytes memory) {
  const base::Bytes pages = WholePagesOf(memory);
  if (pages.empty()) return;
  if (const auto known = regions_.find(pages.data()); known != regions_.end()) {
    if (known->second.bytes == pages.size()) ++known->second.registrations;
  } else if (device_.MapMemory(pages)) {
    regions_[pages.data()] = {pages.size(), 1};
  } else {
    device_.SayOnce(
        "sends from a region are copied: it is read-only, overlaps another, or exceeds the limit "
        "on locked memory; raise ulimit -l");
  }
}

void ZeroCopy::Deregister(base::Bytes memory) {
  const base::Bytes pages = WholePagesOf(memory);
  const auto known = regions_.find(pages.data());
  if (known == regions_.end() || known->second.bytes != pages.size() ||
      --known->second.registrations > 0) {
    return;
  }
  CollectAll();
  device_.UnmapMemory(pages);
  regions_.erase(known);
}

rte_mbuf* ZeroCopy::Lend(const link::Outgoing& frame) {
  const base::Bytes tail = frame.tail;
  if (frame.holds == nullptr || tail.size() < kLeastLentBytes || !queue_.up() ||
      lent_ - returned_ == loans_.size()) {
    return nullptr;
  }
  if (device_.traits().is_virtual_nic && SpansPages(tail)) return nullptr;
  auto region = regions_.upper_bound(tail.data());
  if (region == regions_.begin()) return nullptr;
  --region;
  if (tail.data() + tail.size() > region->first + region->second.bytes) return nullptr;
  rte_mbuf* segment = queue_.Allocate();
  if (segment == nullptr) return nullptr;

  Loan& loan = loans_[lent_++ % loans_.size()];
  loan.shared.free_cb = [](void* /*tail*/, void* own) {
    static_cast<Loan*>(own)->freed.store(true, std::memory_order_release);
  };
  loan.shared.fcb_opaque = &loan;
  rte_mbuf_ext_refcnt_set(&loan.shared, 1);
  loan.holds = frame.holds;
  loan.freed.store(false, std::memory_order_relaxed);
  rte_pktmbuf_attach_extbuf(segment, const_cast<std::byte*>(tail.data()),
                            reinterpret_cast<uintptr_t>(tail.data()), tail.size(), &loan.shared);
  segment->data_len = tail.size();
  ++*frame.holds;
  counters_.Add(base::Count::kLinkZeroCopyFrames);
  return segment;
}

bool ZeroCopy::CollectFreed() {
  const Queue::Guard guard(queue_, seat_);
  queue_.Reclaim();
  const uint64_t before = returned_;
  for (; has_loans() && loans_[returned_ % loans_.size()].freed; ++returned_) {
    --*loans_[returned_ % loans_.size()].holds;
  }
  if (returned_ != before) stalled_for_ = {};
  return returned_ != before;
}

void ZeroCopy::Collect(base::Time now) {
  // Time during which the link was not polled is not the port's fault.
  stalled_for_ += std::min<base::Duration>(now - collected_at_, std::chrono::milliseconds(10));
  collected_at_ = now;
  if (CollectFreed() || stalled_for_ < kLongestStall) return;
  Abandon();
}

void ZeroCopy::Abandon() {
  device_.AbandonTransmits();
  // The port reads nothing any more, even if its driver has lost track of a frame.
  for (uint64_t loan = returned_; loan != lent_; ++loan) loans_[loan % loans_.size()].freed = true;
  CollectFreed();
}

void ZeroCopy::CollectAll() {
  constexpr std::chrono::microseconds kPause(100);
  constexpr int kPatientRounds = 2000;
  for (int round = 0; has_loans(); ++round) {
    if (round == kPatientRounds) return Abandon();
    if (round > 0) std::this_thread::sleep_for(kPause);
    {
      const Queue::Guard guard(queue_, seat_);
      if (queue_.has_backlog()) queue_.RetryBacklog(collected_at_, counters_);
    }
    CollectFreed();
  }
}

}  // namespace skua::dpdk
