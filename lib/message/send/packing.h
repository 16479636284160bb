// Writes the pieces of an Outbound into frames: its records, and its chunks.
//
// What is written depends only on the operation and the room, so a frame's Content is enough to
// build the same bytes again.

#ifndef SKUA_MESSAGE_SEND_PACKING_H_
#define SKUA_MESSAGE_SEND_PACKING_H_

#include <cstddef>
#include <cstdint>
#include <optional>

#include "message/send/outbound.h"
#include "message/send/send_stream.h"
#include "packet/path/egress.h"

namespace skua::message {

// Appends the record that starts at `offset` of the payload to the `body.bytes` already in `room`,
// and returns how much payload it took. Nothing if it does not fit. An eager payload that is too
// long goes on in continuation records. With `ends_frame`, no record will follow this one.
std::optional<size_t> PackRecord(const Outbound& operation, size_t offset, base::MutableBytes room,
                                 bool ends_frame, packet::Body& body);

// Builds a frame of records again; an empty one, if the stream has been rewound since.
void RepackRecords(const SendStream& stream, const packet::Content& content, std::byte* to,
                   packet::Body& body);

void PackChunk(Outbound& source, uint64_t offset, size_t bytes, std::byte* to, packet::Body& body);

// The rest is for a neighbour.

// The start of this range of the payload, unless a copy is better than a loan.
base::Bytes FindLendable(const Outbound& operation, size_t offset, size_t bytes);
// Lends all of an eager payload, writes its record, and returns the size of the frame.
size_t PackLentRecord(Outbound& operation, std::byte* frame, std::byte* record);
// Lends the next granted bytes, and returns how many, if any.
size_t PackLoan(Outbound& source, std::byte* to, packet::Body& body);

}  // namespace skua::message

#endif  // SKUA_MESSAGE_SEND_PACKING_H_
