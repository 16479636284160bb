#include "message/remote_access.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "message/atomics.h"
#include "message/shared.h"

namespace skua::message {
namespace {

base::MutableBytes MemoryAt(uintptr_t address, size_t size) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): a region may start at zero and span everything.
  return {reinterpret_cast<std::byte*>(address), size};
}

}  // namespace

absl::StatusOr<Region*> RemoteAccess::Open(const RegionOptions& options) {
  const auto memory = reinterpret_cast<uintptr_t>(options.memory);
  if (options.size > UINTPTR_MAX - memory) {
    return absl::InvalidArgumentError("the region runs past the end of the address space");
  }
  if (options.key && regions_.contains(*options.key)) {
    return absl::AlreadyExistsError(absl::StrCat("another region has the key ", *options.key));
  }
  uint64_t key = options.key.value_or(0);
  while (!options.key && (key == 0 || key == UINT64_MAX || regions_.contains(key))) {
    key = shared_.packets.random.Next();
  }
  auto made = std::make_unique<Entry>();
  made->links.reserve(shared_.devices.size());  // Nothing may throw once it is in the table.
  Entry& entry = *(regions_[key] = std::move(made));
  entry.region = {key, memory, options.size, options.base, options.access};
  for (const auto& attachment : shared_.devices) Offer(entry, attachment->device.link());
  return &entry.region;
}

// A link that cannot take the memory still sends from it, with a copy.
void RemoteAccess::Offer(Entry& entry, link::Link& link) {
  const Region& region = entry.region;
  if (region.memory == 0 || region.size == 0 || region.size > kMaxMessageBytes) return;
  if (link.RegisterMemory(MemoryAt(region.memory, region.size)).ok()) entry.links.push_back(&link);
}

void RemoteAccess::OfferAll(link::Link& link) {
  for (const auto& [key, entry] : regions_) Offer(*entry, link);
}

void RemoteAccess::Close(Region& region) {
  if (region.transfers != 0) {
    shared_.transfers.Stop([&](const Inbound& transfer) { return transfer.region == &region; },
                           Error::kRevoked, Error::kRevoked);
    shared_.ledger.Revoke(region);
  }
  const auto found = regions_.find(region.key);
  for (link::Link* link : found->second->links) {
    link->DeregisterMemory(MemoryAt(region.memory, region.size));
  }
  regions_.erase(found);
}

RemoteAccess::Target RemoteAccess::Resolve(RemoteAddress address, uint64_t length, Access needed) {
  const auto found = regions_.find(address.key);
  if (found == regions_.end()) return {Error::kBadKey};
  Region& region = found->second->region;
  if ((needed.read && !region.access.read) || (needed.write && !region.access.write)) {
    return {Error::kAccessDenied};
  }
  const uint64_t offset = address.address - region.base;
  if (address.address < region.base || offset > region.size || length > region.size - offset) {
    return {Error::kOutOfRange};
  }
  return {Error::kNone, &region, MemoryAt(region.memory + offset, length)};
}

[[gnu::noinline]] Outcome RemoteAccess::Serve(Peer& peer, Inbox& inbox,
                                              const wire::ParsedRecord& record) {
  if (record.kind == wire::RecordKind::kWrite) return Write(peer, inbox, record);
  if (record.kind == wire::RecordKind::kRead) return Read(peer, inbox, record);
  return Apply(peer, inbox, record);
}

Outcome RemoteAccess::Write(Peer& peer, Inbox& inbox, const wire::ParsedRecord& record) {
  const Target target = Resolve(record.remote, record.length, {.write = true});
  if (target.error != Error::kNone) return Outcome::Reject(target.error);
  if (record.Has(wire::kHasData) && !HasRoomForCompletion(inbox)) {
    return {Outcome::kCompletionsUnread};
  }
  shared_.counters.Add(base::Count::kRemoteWrites);
  Inbound& transfer = shared_.transfers.Create(peer, Segments(target.bytes));
  transfer.inbox = &inbox;
  transfer.region = target.region;
  ++target.region->transfers;
  transfer.completion = {.buffer = target.bytes.data(),
                         .length = record.length,
                         .data = record.data,
                         .peer = peer.address(),
                         .operation = Operation::kRemoteWrite,
                         .has_data = record.Has(wire::kHasData)};
  if (record.Has(wire::kHasHandle)) {
    shared_.transfers.Pull(transfer, record.handle);
  } else {
    shared_.transfers.Assemble(transfer, record);
  }
  return {};
}

void RemoteAccess::ReportWrite(const Inbox& inbox, const Region& region,
                               const Completion& completion) {
  if (completion.has_data && inbox.receives.queue != nullptr) {
    inbox.receives.queue->Append() = completion;
  }
  if (inbox.remote_writes != nullptr) inbox.remote_writes->Add(1, 0);
  if (region.writes != nullptr) region.writes->Add(1, 0);
}

void RemoteAccess::CountRead(const Inbox* inbox) {
  if (inbox != nullptr && inbox->remote_reads != nullptr) inbox->remote_reads->Add(1, 0);
}

Outcome RemoteAccess::Read(Peer& peer, Inbox& inbox, const wire::ParsedRecord& record) {
  const Target target = Resolve(record.remote, record.length, {.read = true});
  if (target.error != Error::kNone) return Outcome::Reject(target.error);
  shared_.counters.Add(base::Count::kRemoteReads);
  if (record.length <= kOrderedReadBytes) {
    shared_.sender.Notify(
        peer, {.kind = wire::NoticeKind::kResult, .sink = record.handle, .payload = target.bytes});
    CountRead(&inbox);
    return {};
  }
  Outbound& source = shared_.ledger.Create(peer, Operation::kRead);
  source.served = source.started = source.awaiting = true;
  source.record.channel = record.channel;
  source.payload = Segments(target.bytes);
  source.sink = record.handle;
  source.granted = std::min(record.length, wire::kFirstReadGrantBytes);
  source.region = target.region;
  ++target.region->transfers;
  Exchange& exchange = peer.exchange();
  exchange.awaiting.PushBack(source);
  exchange.bulk.PushBack(source);
  ++exchange.answers_under_way;
  return {};
}

Outcome RemoteAccess::Apply(Peer& peer, Inbox& inbox, const wire::ParsedRecord& record) {
  const AtomicOp op = record.atomic_op();
  const bool fetches = record.Has(wire::kHasHandle);
  const bool writes = op != AtomicOp::kRead;
  const uint64_t bytes = NeedsCompare(op) ? record.length / 2 : record.length;
  const uint64_t carried = writes ? (NeedsCompare(op) ? 2 * bytes : bytes) : 0;
  if (!IsDefined(op, record.atomic_type()) || bytes > kMaxAtomicBytes ||
      bytes % SizeOf(record.atomic_type()) != 0 || record.payload.size() != carried) {
    return {Outcome::kViolation};
  }
  const Target target = Resolve(record.remote, bytes, {.read = fetches, .write = writes});
  if (target.error != Error::kNone) return Outcome::Reject(target.error);
  if (record.Has(wire::kHasData) && !HasRoomForCompletion(inbox)) {
    return {Outcome::kCompletionsUnread};
  }
  shared_.counters.Add(base::Count::kRemoteAtomics);
  if (fetches) {
    shared_.sender.Notify(
        peer, {.kind = wire::NoticeKind::kResult, .sink = record.handle, .payload = target.bytes});
    CountRead(&inbox);
  }
  if (!writes) return {};
  ApplyAtomic(op, record.atomic_type(), target.bytes, record.payload.data(),
              record.payload.subspan(bytes).data());
  // An atomic that fetches has been counted as a read.
  ReportWrite(
      {.receives = inbox.receives, .remote_writes = fetches ? nullptr : inbox.remote_writes},
      *target.region,
      {.buffer = target.bytes.data(),
       .length = bytes,
       .data = record.data,
       .peer = peer.address(),
       .operation = Operation::kRemoteWrite,
       .has_data = record.Has(wire::kHasData)});
  return {};
}

}  // namespace skua::message
