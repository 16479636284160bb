#include "message/send/packing.h"

#include <algorithm>
#include <utility>

#include "message/send/peer_sender.h"
#include "wire/notice.h"

namespace skua::message {

std::optional<size_t> PackRecord(const Outbound& operation, size_t offset, base::MutableBytes room,
                                 bool ends_frame, packet::Body& body) {
  // Splitting costs the receiver some work, so only a fair payload is worth it. But even a little
  // room is filled, since a kernel socket takes frames together only if their sizes are equal.
  constexpr size_t kLeastSplitBytes = 512;
  constexpr size_t kLeastTailBytes = 1024;
  const size_t space = room.size() - body.bytes;
  const size_t argument_bytes = operation.argument_bytes();
  const wire::RecordKind kind =
      offset == 0 ? operation.record.kind : wire::RecordKind::kContinuation;
  uint8_t fields = offset == 0 ? operation.record.fields : 0;
  if (operation.header_only) fields |= wire::kHasHandle | wire::kHasLength;
  if (operation.is_sink()) fields |= wire::kHasHandle;
  size_t payload_bytes = operation.header_only ? 0 : operation.payload.size() - offset;

  if (wire::kRecordHeaderBytes[fields] + argument_bytes + payload_bytes > space) {
    const bool splits = kind != wire::RecordKind::kActive && kind != wire::RecordKind::kAtomic;
    if (offset == 0) fields |= wire::kHasLength;
    if (!splits || space <= wire::kRecordHeaderBytes[fields] || payload_bytes < kLeastSplitBytes) {
      return std::nullopt;
    }
    payload_bytes = space - wire::kRecordHeaderBytes[fields];
  }
  const size_t record_bytes = wire::kRecordHeaderBytes[fields] + argument_bytes + payload_bytes;
  std::byte* to = wire::EncodeRecord(&room[body.bytes], operation.record, kind, fields,
                                     argument_bytes + payload_bytes);
  base::Copy(to, std::as_bytes(std::span(operation.arguments)).data(), argument_bytes);
  if ((ends_frame || record_bytes == space) && payload_bytes >= kLeastTailBytes) {
    body.tail = operation.payload.View(offset, payload_bytes);
  }
  if (body.tail.empty()) operation.payload.CopyOut(offset, {to + argument_bytes, payload_bytes});
  body.bytes += record_bytes - body.tail.size();
  return payload_bytes;
}

void RepackRecords(const SendStream& stream, const packet::Content& content, std::byte* to,
                   packet::Body& body) {
  if (stream.IsStale(content)) return;
  stream.WriteLaneHeader(to, wire::Position(content.position));
  body.bytes = stream.header_bytes();
  body.mark = stream.mark();
  size_t offset = SendStream::OffsetOf(content);
  for (uint32_t i = 0; i < content.count; ++i, offset = 0) {
    const Ticket& ticket = stream.TicketOf(content, i);
    if (ticket.Has(Ticket::kLogged)) {
      base::Copy(to + body.bytes, ticket.record, ticket.record_bytes);
      body.bytes += ticket.record_bytes;
    } else {
      PackRecord(*ticket.outbound, offset, {to, content.size}, /*ends_frame=*/false, body);
    }
  }
}

void PackChunk(Outbound& source, uint64_t offset, size_t bytes, std::byte* to, packet::Body& body) {
  std::byte* payload = wire::EncodeChunk(to, {.sink_is_read = source.is_served(),
                                              .sink = source.sink,
                                              .source = OutboundPool::HandleOf(source),
                                              .offset = offset});
  body.bytes = payload - to;
  body.unordered = true;
  body.mark = source.stream->mark();
  body.tail = source.payload.View(offset, bytes);
  if (body.tail.empty()) {
    source.payload.CopyOut(offset, {payload, bytes});
    body.bytes += bytes;
  } else if (source.is_served()) {
    body.unstable = true;  // A region's owner, and other peers, may write to it at any time.
  } else {
    body.holds = &source.holds;
  }
}

base::Bytes FindLendable(const Outbound& operation, size_t offset, size_t bytes) {
  // The system call costs as much as a copy of this through the ring.
  constexpr size_t kLeastLoanBytes = size_t{16} << 10U;
  const packet::Connection& connection = operation.peer->connection();
  // Nothing can pass a loan, and it takes far longer to read than a frame.
  if (bytes < kLeastLoanBytes || operation.is_unreadable || connection.keeps_queue_short() ||
      !connection.rings().loans().CanLend()) {
    return {};
  }
  const base::Bytes payload =
      operation.payload.LongestView(offset, std::min<size_t>(bytes, wire::kMostLoanBytes));
  return payload.size() >= kLeastLoanBytes ? payload : base::Bytes();
}

size_t PackLentRecord(Outbound& operation, std::byte* frame, std::byte* record) {
  wire::Writer out(frame);
  out.Put(wire::Lane::kLentRecord);
  out.Put(operation.peer->connection().rings().loans().Lend(
      operation.payload.LongestView(0, operation.payload.size())));
  operation.is_lent = true;
  return wire::EncodeRecord(record, operation.record, operation.record.kind,
                            operation.record.fields | wire::kHasLength, 0) -
         frame;
}

[[gnu::noinline]] size_t PackLoan(Outbound& source, std::byte* to, packet::Body& body) {
  const base::Bytes payload = FindLendable(source, source.sent, source.granted - source.sent);
  if (payload.empty()) return 0;
  packet::Loans& loans = source.peer->connection().rings().loans();
  wire::EncodeLoan(to,
                   {.sink_is_read = source.is_served(),
                    .sink = source.sink,
                    .source = OutboundPool::HandleOf(source),
                    .offset = source.sent},
                   loans.Lend(payload));
  body = {.bytes = wire::kLoanBodyBytes};
  source.is_lent = true;
  return payload.size();
}

}  // namespace skua::message
