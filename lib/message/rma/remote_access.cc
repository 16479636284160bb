#include "message/rma/remote_access.h"

#include <atomic>

#include "absl/strings/str_cat.h"
#include "message/rma/atomics.h"

namespace skua::message {
namespace {

base::MutableBytes MemoryAt(uintptr_t address, size_t size) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): a region may start at zero and span everything.
  return {reinterpret_cast<std::byte*>(address), size};
}

Completion DescribeWrite(const Origin& origin, const wire::Record& record,
                         base::MutableBytes bytes) {
  return {.buffer = bytes.data(),
          .length = bytes.size(),
          .data = record.data,
          .peer = origin.peer.address(),
          .operation = Operation::kRemoteWrite,
          .has_data = record.Has(wire::kHasData),
          .key_number = origin.key_number()};
}

// Every byte of a write has been placed. An atomic that fetches is counted as a read instead.
void ReportWrite(const Channel& channel, const Region& region, const Completion& completion,
                 bool fetches = false) {
  if (completion.has_data && channel.receives.queue != nullptr) {
    channel.receives.queue->Append() = completion;
  }
  if (channel.remote_writes != nullptr && !fetches) channel.remote_writes->Add(1, 0);
  if (region.writes != nullptr) region.writes->Add(1, 0);
}

void SendResult(const Origin& origin, const wire::Record& request, base::Bytes bytes) {
  origin.peer.sender().SendResult(
      request.channel, origin.priority(),
      {.kind = wire::NoticeKind::kResult, .sink = request.handle, .payload = bytes});
}

}  // namespace

RemoteAccess::~RemoteAccess() {
  regions_.ForEach([](const Entry& entry) { delete &entry; });
}

absl::StatusOr<Region*> RemoteAccess::Open(const RegionOptions& options) {
  const auto memory = reinterpret_cast<uintptr_t>(options.memory);
  if (options.size > UINTPTR_MAX - memory) {
    return absl::InvalidArgumentError("the region runs past the end of the address space");
  }
  if (options.key && regions_.Find(*options.key) != nullptr) {
    return absl::AlreadyExistsError(absl::StrCat("another region has the key ", *options.key));
  }
  uint64_t key = options.key.value_or(0);
  while (!options.key && (key == 0 || key == UINT64_MAX || regions_.Find(key) != nullptr)) {
    key = random_.Next();
  }
  auto entry = std::make_unique<Entry>();
  entry->region = {key, memory, options.size, options.base, options.access};
  entry->links.reserve(links_.size());  // Nothing may throw once it is in the table.
  regions_.Insert(*entry);
  for (link::Link* link : links_) Offer(*entry, *link);
  return &entry.release()->region;
}

// A link that cannot take the memory still sends from it, with a copy.
void RemoteAccess::Offer(Entry& entry, link::Link& link) {
  const Region& region = entry.region;
  if (region.memory == 0 || region.size == 0 || region.size > kMaxMessageBytes) return;
  if (link.RegisterMemory(MemoryAt(region.memory, region.size)).ok()) entry.links.push_back(&link);
}

void RemoteAccess::AddLink(link::Link& link) {
  links_.push_back(&link);
  regions_.ForEach([&](Entry& entry) { Offer(entry, link); });
}

void RemoteAccess::Close(Region& region) {
  if (region.transfers != 0) {
    transfers_.Stop([&](const Purpose& purpose) { return purpose.region == &region; },
                    Error::kRevoked, Error::kRevoked);
    outbound_.Revoke(region);
  }
  const std::unique_ptr<Entry> entry(regions_.Find(region.key));
  regions_.Erase(*entry);
  for (link::Link* link : entry->links)
    link->DeregisterMemory(MemoryAt(region.memory, region.size));
}

RemoteAccess::Target RemoteAccess::Resolve(RemoteAddress address, uint64_t length,
                                           Access needed) const {
  Entry* entry = regions_.Find(address.key);
  if (entry == nullptr) return {Error::kBadKey};
  Region& region = entry->region;
  if ((needed.read && !region.access.read) || (needed.write && !region.access.write)) {
    return {Error::kAccessDenied};
  }
  const uint64_t offset = address.address - region.base;
  if (address.address < region.base || offset > region.size || length > region.size - offset) {
    return {Error::kOutOfRange};
  }
#if !defined(__x86_64__)
  // Another thread may watch a flag that a peer writes after its data, or set one that it reads.
  std::atomic_thread_fence(std::memory_order_acq_rel);
#endif
  return {Error::kNone, &region, MemoryAt(region.memory + offset, length)};
}

Outcome RemoteAccess::Write(const Origin& origin, const Channel& channel,
                            const wire::ParsedRecord& record) {
  const Target target = Resolve(record.remote, record.length, {.write = true});
  if (target.error != Error::kNone) return Outcome::Reject(target.error);
  if (record.Has(wire::kHasData) && !channel.HasRoomForCompletion()) {
    return {Outcome::kCompletionsUnread};
  }
  counters_.Add(base::Count::kRemoteWrites);
  const Completion completion = DescribeWrite(origin, record, target.bytes);
  if (!record.Has(wire::kHasHandle) && record.payload.size() == record.length) {
    base::Copy(target.bytes.data(), record.payload.data(), record.length);
    ReportWrite(channel, *target.region, completion);
    return {};
  }
  const auto on_end = [&channel, region = target.region](const Completion& end) {
    if (end.error == Error::kNone) ReportWrite(channel, *region, end);
  };
  Inbound& transfer = transfers_.Create(
      origin.peer, Segments(target.bytes),
      {.completion = completion, .on_end = on_end, .channel = &channel, .region = target.region});
  transfers_.Receive(transfer, origin, record);
  return {};
}

void RemoteAccess::CountRead(const Channel* channel) {
  if (channel != nullptr && channel->remote_reads != nullptr) channel->remote_reads->Add(1, 0);
}

Outcome RemoteAccess::Read(const Origin& origin, const Channel& channel,
                           const wire::ParsedRecord& record) {
  const Target target = Resolve(record.remote, record.length, {.read = true});
  if (target.error != Error::kNone) return Outcome::Reject(target.error);
  counters_.Add(base::Count::kRemoteReads);
  if (record.length <= kOrderedReadBytes) {
    SendResult(origin, record, target.bytes);
    CountRead(&channel);
  } else {
    outbound_.ServeRead(origin.peer.sender(), origin.priority(), record, *target.region,
                        target.bytes);
  }
  return {};
}

Outcome RemoteAccess::Apply(const Origin& origin, const Channel& channel,
                            const wire::ParsedRecord& record) {
  const AtomicOp op = record.atomic_op();
  const bool fetches = record.Has(wire::kHasHandle);
  const bool writes = op != AtomicOp::kRead;
  const uint64_t bytes = NeedsCompare(op) ? record.length / 2 : record.length;
  const uint64_t carried = writes ? (NeedsCompare(op) ? 2 * bytes : bytes) : 0;
  if (!IsDefined(op, record.atomic_type()) || bytes > kMaxAtomicBytes ||
      !IsWholeElements(bytes, record.atomic_type()) || record.payload.size() != carried) {
    return {Outcome::kViolation};
  }
  const Target target = Resolve(record.remote, bytes, {.read = fetches, .write = writes});
  if (target.error != Error::kNone) return Outcome::Reject(target.error);
  if (record.Has(wire::kHasData) && !channel.HasRoomForCompletion()) {
    return {Outcome::kCompletionsUnread};
  }
  counters_.Add(base::Count::kRemoteAtomics);
  if (fetches) {
    SendResult(origin, record, target.bytes);
    CountRead(&channel);
  }
  if (!writes) return {};
  ApplyAtomic(op, record.atomic_type(), target.bytes, record.payload.data(),
              record.payload.subspan(bytes).data());
  Completion completion = DescribeWrite(origin, record, target.bytes);
  completion.operation = channel.remote_atomic;
  ReportWrite(channel, *target.region, completion, fetches);
  return {};
}

}  // namespace skua::message
