#include "worker/relay_queue.h"

#include <new>
#include <utility>

namespace skua::worker {

PortableAddress::PortableAddress(Address address, base::HostCache& hosts) : address_(address) {
  if (!address.is_ipv6()) return;
  if (const base::IpHost* host = hosts.FindIpv6(address)) host_ = *host;
}

Address PortableAddress::NoteIn(base::HostCache& hosts) const {
  return host_ == base::IpHost() ? address_ : hosts.NoteIpv6(host_, address_.port());
}

std::optional<uint64_t> RelayQueue::Put(const Envelope& envelope, base::Bytes head,
                                        base::Bytes tail) try {
  const std::lock_guard lock(mutex_);
  std::vector<std::byte>& bytes = writing_.bytes;
  const size_t offset = bytes.size();
  const size_t size = head.size() + tail.size();
  if (offset + size + writing_.entries.size() * sizeof(Entry) > kBatchBytes) return std::nullopt;
  bytes.insert(bytes.end(), head.begin(), head.end());
  bytes.insert(bytes.end(), tail.begin(), tail.end());
  writing_.entries.push_back(
      {envelope, static_cast<uint32_t>(offset), static_cast<uint32_t>(size)});
  if (writing_.entries.size() == 1) waiting_ = true;
  return batch_number_ + 1;
} catch (const std::bad_alloc&) {
  return std::nullopt;
}

bool RelayQueue::Refill() {
  if (size() != 0 || !waiting_.load(std::memory_order_relaxed)) return false;
  reading_.entries.clear();
  reading_.bytes.clear();
  next_ = 0;
  const std::lock_guard lock(mutex_);
  std::swap(reading_, writing_);
  ++batch_number_;
  waiting_.store(false, std::memory_order_relaxed);
  return true;
}

RelayQueue::Letter RelayQueue::Take() {
  const Entry& entry = reading_.entries[next_++];
  return {entry.envelope, base::Bytes(reading_.bytes).subspan(entry.offset, entry.size)};
}

}  // namespace skua::worker
