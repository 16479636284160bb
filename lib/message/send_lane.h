// The sending end of an ordered lane: its operations in order, from the oldest unacknowledged one.
//
// Small operations share a frame, and an eager payload that does not fit goes on in continuation
// records. Packing depends only on the operations and the room, so a frame's Content is enough to
// build the same bytes again.

#ifndef SKUA_MESSAGE_SEND_LANE_H_
#define SKUA_MESSAGE_SEND_LANE_H_

#include <cstddef>
#include <cstdint>

#include "message/outbound.h"
#include "packet/connection.h"
#include "wire/record.h"

namespace skua::message {

class SendLane {
 public:
  void Start(wire::Position first) { oldest_ = next_ = first; }

  wire::Position next_position() const { return next_; }
  wire::Position oldest_position() const { return oldest_; }
  bool empty() const { return count_ == 0; }

  // These count each message of a bundle.
  size_t size() const { return count_; }
  size_t unsent_count() const { return unsent_count_; }
  size_t unsent_bytes() const { return unsent_bytes_; }

  // The operation that the next frame starts with, if any, and whether some of it has been sent.
  Outbound* unsent() const { return unsent_; }
  bool is_mid_operation() const { return unsent_offset_ != 0; }
  bool has_unacknowledged() const { return operations_.front() != unsent_; }

  // The first operation of which nothing has been sent, and those after it.
  Outbound* first_unstarted() const { return is_mid_operation() ? After(*unsent_) : unsent_; }
  Outbound* After(const Outbound& operation) const { return operations_.After(operation); }
  Outbound* back() const { return operations_.back(); }

  void Push(Outbound& operation) {
    operations_.PushBack(operation);
    if (unsent_ == nullptr) unsent_ = &operation;
    Attach(operation);
  }

  // These four are for an operation of which nothing has been sent.
  void InsertBefore(Outbound& later, Outbound& operation);
  void Remove(Outbound& operation);
  void Shorten(Outbound& bundle, uint32_t first_messages);
  void Extend(Outbound& bundle, size_t record_bytes) {
    bundle.payload.Extend(record_bytes);
    ++bundle.messages;
    ++count_;
    ++unsent_count_;
    unsent_bytes_ += record_bytes;
  }

  // For a connection that has ended: makes a half-sent bundle unstarted, and returns how many of
  // its messages had been sent.
  uint32_t RestartBundle();

  // Builds the next frame. `start(operation)` chooses the form of each operation just before its
  // first record, or returns false if it must wait. Returns false if no record was written.
  template <typename Starter>
  bool Pack(wire::Lane lane, base::MutableBytes room, uint8_t max_records, packet::Body& body,
            packet::Content& content, Starter start);

  // Builds a frame again; an empty one, if the lane has been rewound since.
  void Repack(const packet::Content& content, const OutboundPool& pool, std::byte* to,
              packet::Body& body) const;

  // Takes off the oldest operation if all its records lie before `position`.
  Outbound* PopBefore(wire::Position position) {
    Outbound* oldest = operations_.front();
    if (oldest == unsent_ || position < oldest->end) return nullptr;
    oldest_ = oldest->end;
    return Detach(*oldest);
  }

  bool HasSent(wire::Position position) const { return position - oldest_ < next_ - oldest_; }

  // Makes every operation unsent again. Call PopBefore(position) until it gives null first.
  void Rewind(wire::Position position);

 private:
  struct Piece {
    uint32_t records = 0;  // Zero if it does not fit.
    size_t payload_bytes = 0;
  };

  static size_t QueuedBytes(const Outbound& operation) {
    return wire::kRecordHeaderBytes[operation.record.fields] + operation.payload.size();
  }

  // Appends the records that start at `offset` of the payload to the `body.bytes` already there.
  Piece Append(const Outbound& operation, size_t offset, base::MutableBytes room,
               uint32_t max_records, packet::Body& body) const;
  static Piece AppendBundled(const Outbound& bundle, size_t offset, base::MutableBytes room,
                             uint32_t max_records, packet::Body& body);
  Piece AppendLong(const Outbound& operation, size_t offset, base::MutableBytes room,
                   packet::Body& body) const;
  static void Begin(wire::Lane lane, wire::Position position, std::byte* to, packet::Body& body);

  void Attach(Outbound& operation) {
    operation.in_lane = true;
    count_ += operation.messages;
    unsent_count_ += operation.messages;
    unsent_bytes_ += QueuedBytes(operation);
  }

  Outbound* Detach(Outbound& operation) {
    OutboundList::Remove(operation);
    operation.in_lane = false;
    count_ -= operation.messages;
    return &operation;
  }

  OutboundList operations_;
  Outbound* unsent_ = nullptr;
  size_t unsent_offset_ = 0;
  size_t unsent_bytes_ = 0;
  uint32_t unsent_count_ = 0;
  uint32_t count_ = 0;
  wire::Position oldest_;  // Of the first record of the first operation.
  wire::Position next_;
};

inline void SendLane::Begin(wire::Lane lane, wire::Position position, std::byte* to,
                            packet::Body& body) {
  wire::Writer out(to);
  out.Put(lane);
  out.Put(position);
  body.bytes = wire::kLaneHeaderBytes;
}

inline SendLane::Piece SendLane::Append(const Outbound& operation, size_t offset,
                                        base::MutableBytes room, uint32_t max_records,
                                        packet::Body& body) const {
  constexpr size_t kShortBytes = 1024;
  if (operation.is_bundle) return AppendBundled(operation, offset, room, max_records, body);
  const size_t payload_bytes = operation.payload.size();
  const size_t frame_bytes = wire::kRecordHeaderBytes[operation.fields] + payload_bytes;
  if (offset != 0 || operation.header_only || operation.argument_bytes() != 0 ||
      payload_bytes >= kShortBytes || frame_bytes > room.size() - body.bytes) {
    return AppendLong(operation, offset, room, body);
  }
  std::byte* to = wire::EncodeRecord(&room[body.bytes], operation.record, operation.record.kind,
                                     operation.fields, payload_bytes);
  operation.payload.CopyOut(0, {to, payload_bytes});
  body.bytes += frame_bytes;
  return {1, payload_bytes};
}

template <typename Starter>
bool SendLane::Pack(wire::Lane lane, base::MutableBytes room, uint8_t max_records,
                    packet::Body& body, packet::Content& content, Starter start) {
  content = {.reference = OutboundPool::HandleOf(*unsent_),
             .offset = unsent_offset_,
             .position = next_.value(),
             .lane = static_cast<uint8_t>(lane)};
  Begin(lane, next_, room.data(), body);
  while (unsent_ != nullptr && content.count < max_records && body.tail.empty()) {
    Outbound& operation = *unsent_;
    if (unsent_offset_ == 0 && !start(operation)) break;
    const Piece piece = Append(operation, unsent_offset_, room, max_records - content.count, body);
    if (piece.records == 0) break;
    content.count += piece.records;
    operation.started = true;
    operation.end = next_ = next_ + piece.records;
    unsent_offset_ += piece.payload_bytes;
    if (!operation.header_only && unsent_offset_ < operation.payload.size()) break;
    body.ack_request |= operation.prompt;
    unsent_ = After(operation);
    unsent_offset_ = 0;
    unsent_count_ -= operation.messages;
    unsent_bytes_ -= QueuedBytes(operation);
  }
  return content.count != 0;
}

}  // namespace skua::message

#endif  // SKUA_MESSAGE_SEND_LANE_H_
