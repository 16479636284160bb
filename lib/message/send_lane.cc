#include "message/send_lane.h"

#include <utility>

namespace skua::message {

void SendLane::InsertBefore(Outbound& later, Outbound& operation) {
  OutboundList::InsertBefore(later, operation);
  if (unsent_ == &later) unsent_ = &operation;
  Attach(operation);
}

void SendLane::Remove(Outbound& operation) {
  if (unsent_ == &operation) unsent_ = After(operation);
  unsent_count_ -= operation.messages;
  unsent_bytes_ -= QueuedBytes(operation);
  Detach(operation);
}

void SendLane::Shorten(Outbound& bundle, uint32_t first_messages) {
  const base::MutableBytes records(bundle.payload.first(), bundle.payload.size());
  const wire::RecordRun run = wire::MeasureRecords(records, records.size(), first_messages);
  bundle.payload = Segments(records.subspan(run.bytes));
  bundle.messages -= run.count;
  count_ -= run.count;
  unsent_count_ -= run.count;
  unsent_bytes_ -= run.bytes;
}

uint32_t SendLane::RestartBundle() {
  if (!is_mid_operation() || !unsent_->is_bundle) return 0;
  const base::Bytes sent = unsent_->payload.View(0, std::exchange(unsent_offset_, 0));
  unsent_->started = false;
  return wire::MeasureRecords(sent, sent.size(), UINT32_MAX).count;
}

[[gnu::noinline]] SendLane::Piece SendLane::AppendBundled(const Outbound& bundle, size_t offset,
                                                          base::MutableBytes room,
                                                          uint32_t max_records,
                                                          packet::Body& body) {
  const base::Bytes rest = bundle.payload.View(offset, bundle.payload.size() - offset);
  const size_t space = room.size() - body.bytes;
  const bool whole = offset == 0 && rest.size() <= space && bundle.messages <= max_records;
  const wire::RecordRun run = whole ? wire::RecordRun{rest.size(), bundle.messages}
                                    : wire::MeasureRecords(rest, space, max_records);
  base::Copy(room.data() + body.bytes, rest.data(), run.bytes);
  body.bytes += run.bytes;
  return {run.count, run.bytes};
}

[[gnu::noinline]] SendLane::Piece SendLane::AppendLong(const Outbound& operation, size_t offset,
                                                       base::MutableBytes room,
                                                       packet::Body& body) const {
  // Splitting costs the receiver some work, so only a fair payload is worth it. But even a little
  // room is filled, since a kernel socket takes frames together only if their sizes are equal.
  constexpr size_t kLeastSplitBytes = 512;
  constexpr size_t kLeastTailBytes = 1024;
  const size_t space = room.size() - body.bytes;
  const size_t argument_bytes = operation.argument_bytes();
  const wire::RecordKind kind =
      offset == 0 ? operation.record.kind : wire::RecordKind::kContinuation;
  uint8_t fields = offset == 0 ? operation.fields : 0;
  size_t payload_bytes = operation.header_only ? 0 : operation.payload.size() - offset;

  if (wire::kRecordHeaderBytes[fields] + argument_bytes + payload_bytes > space) {
    const bool splits = kind != wire::RecordKind::kActive && kind != wire::RecordKind::kAtomic;
    if (offset == 0) fields |= wire::kHasLength;
    if (!splits || space <= wire::kRecordHeaderBytes[fields] || payload_bytes < kLeastSplitBytes) {
      return {};
    }
    payload_bytes = space - wire::kRecordHeaderBytes[fields];
  }
  const size_t frame_bytes = wire::kRecordHeaderBytes[fields] + argument_bytes + payload_bytes;
  std::byte* to = wire::EncodeRecord(&room[body.bytes], operation.record, kind, fields,
                                     argument_bytes + payload_bytes);
  base::Copy(to, operation.small.data(), argument_bytes);
  const bool ends_frame = frame_bytes == space || After(operation) == nullptr;
  if (ends_frame && payload_bytes >= kLeastTailBytes) {
    body.tail = operation.payload.View(offset, payload_bytes);
  }
  if (body.tail.empty()) operation.payload.CopyOut(offset, {to + argument_bytes, payload_bytes});
  body.bytes += frame_bytes - body.tail.size();
  return {1, payload_bytes};
}

void SendLane::Repack(const packet::Content& content, const OutboundPool& pool, std::byte* to,
                      packet::Body& body) const {
  const wire::Position position(content.position);
  if (!HasSent(position)) return;
  Begin(static_cast<wire::Lane>(content.lane), position, to, body);
  const Outbound* operation = pool.Find(content.reference);
  size_t offset = content.offset;
  for (uint32_t left = content.count; left != 0; operation = After(*operation)) {
    left -= Append(*operation, std::exchange(offset, 0), {to, content.size}, left, body).records;
  }
}

void SendLane::Rewind(wire::Position position) {
  oldest_ = next_ = position + wire::kRewindDistance;
  unsent_ = operations_.front();
  unsent_offset_ = 0;
  unsent_count_ = count_;
  unsent_bytes_ = 0;
  for (Outbound& operation : operations_) {
    operation.started = false;
    unsent_bytes_ += QueuedBytes(operation);
  }
}

}  // namespace skua::message
