#include "message/send_lane.h"

#include <algorithm>

namespace skua::message {

void SendLane::Remove(Outbound& operation) {
  if (unsent_ == &operation) unsent_ = After(operation);
  --unsent_count_;
  unsent_bytes_ -= QueuedBytes(operation);
  Detach(operation);
}

[[gnu::noinline]] SendLane::Piece SendLane::AppendLong(const Outbound& operation, size_t offset,
                                                       base::MutableBytes room,
                                                       packet::Body& body) const {
  // Splitting costs the receiver some work, so only a fair share of a fair payload is worth it.
  constexpr size_t kLeastSplitRoom = 256;
  constexpr size_t kLeastTailBytes = 1024;
  const size_t space = room.size() - body.bytes;
  const size_t argument_bytes = operation.argument_bytes();
  const wire::RecordKind kind =
      offset == 0 ? operation.record.kind : wire::RecordKind::kContinuation;
  uint8_t fields = offset == 0 ? operation.fields : 0;
  size_t payload_bytes = operation.header_only ? 0 : operation.payload.size() - offset;

  if (wire::kRecordHeaderBytes[fields] + argument_bytes + payload_bytes > space) {
    const bool splits = kind != wire::RecordKind::kActive && kind != wire::RecordKind::kAtomic;
    if (!splits || space < kLeastSplitRoom || payload_bytes < 2 * kLeastSplitRoom) return {};
    if (offset == 0) fields |= wire::kHasLength;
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
  return {frame_bytes, payload_bytes};
}

void SendLane::Repack(const packet::Content& content, const OutboundPool& pool, std::byte* to,
                      packet::Body& body) const {
  const wire::Position position(content.position);
  if (!HasSent(position)) return;
  Begin(static_cast<wire::Lane>(content.lane), position, to, body);
  const Outbound* operation = pool.Find(content.reference);
  for (size_t i = 0; i < content.count; ++i, operation = After(*operation)) {
    Append(*operation, i == 0 ? content.offset : 0, {to, content.size}, body);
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
