// An operation that a caller is about to start, in the terms of the wire and of its ticket.
//
// All of it is inline, so that a draft of constant flags folds away in its caller.

#ifndef SKUA_MESSAGE_SEND_DRAFT_H_
#define SKUA_MESSAGE_SEND_DRAFT_H_

#include <skua/types.h>

#include <cstddef>
#include <cstdint>
#include <span>

#include "message/request.h"
#include "message/send/stream_key.h"
#include "message/send/ticket.h"
#include "wire/record.h"

namespace skua::message {

struct Draft {
  static Draft Message(const Request& request) {
    Draft draft = Of(request, Operation::kSend, wire::RecordKind::kMessage);
    draft.succeeds_at_once = request.level == Level::kInject;
    draft.awaits_match = request.level == Level::kMatch;
    return draft;
  }

  static Draft TaggedMessage(const Request& request, uint64_t tag) {
    Draft draft = Message(request);
    draft.record.fields |= wire::kHasTag;
    draft.record.tag = tag;
    draft.flags |= Ticket::kTagged;
    return draft;
  }

  static Draft Read(const Request& request, RemoteAddress from) {
    return AimedAt(from, Of(request, Operation::kRead, wire::RecordKind::kRead));
  }

  static Draft Write(const Request& request, RemoteAddress to) {
    Draft draft = AimedAt(to, Of(request, Operation::kWrite, wire::RecordKind::kWrite));
    if (!request.quiet)
      draft.flags |= Ticket::kPrompt;  // Nothing comes back for the ack to ride on.
    return draft;
  }

  // Operands are always copied, and only an atomic that fetches can be withdrawn.
  static Draft Atomic(const Request& request, RemoteAddress at, const AtomicRequest& atomic) {
    Draft draft = Write(request, at);
    draft.operation = atomic.fetch ? Operation::kFetchAtomic : Operation::kAtomic;
    draft.record.kind = wire::RecordKind::kAtomic;
    draft.Select(static_cast<uint32_t>(atomic.op), static_cast<uint32_t>(atomic.type));
    draft.flags = (draft.flags & ~Ticket::kInjected) | (atomic.fetch ? 0 : Ticket::kInjected);
    return draft;
  }

  static Draft Active(const Request& request, const ActiveRequest& active) {
    Draft draft = Of(request, Operation::kActiveMessage, wire::RecordKind::kActive);
    draft.Select(active.handler, static_cast<uint32_t>(active.arguments.size()));
    draft.arguments = active.arguments;
    draft.reply_to = active.reply_to;
    if (draft.is_reply()) draft.flags &= ~(Ticket::kFence | Ticket::kAfterWrites);
    return draft;
  }

  bool is_reply() const { return reply_to != 0; }
  StreamKey stream_key() const { return {record.channel, traffic, is_reply()}; }

  // From the worker's limits. A reply has the room that its request was admitted with.
  bool is_exempt() const { return forced || is_reply(); }

  // These three are for logging it, with a payload of `bytes`.
  size_t RecordBytes(size_t bytes) const {
    return wire::kRecordHeaderBytes[record.fields] + arguments.size_bytes() + bytes;
  }
  void Fill(Ticket& ticket, size_t bytes) const {
    ticket.target = target;
    ticket.context = context;
    ticket.flags = flags | Ticket::kLogged;
    ticket.record_bytes = static_cast<uint16_t>(RecordBytes(bytes));
    ticket.payload_bytes = static_cast<uint16_t>(bytes);
    ticket.operation = operation;
  }
  std::byte* EncodeHeader(std::byte* to, size_t bytes) const {
    wire::Writer out(
        wire::EncodeRecord(to, record, record.kind, record.fields, arguments.size_bytes() + bytes));
    for (const uint64_t argument : arguments) out.Put(argument);
    return out.at();
  }

  Address peer;
  Buffers buffers;
  CompletionTarget* target = nullptr;
  void* context = nullptr;
  wire::Record record;
  std::span<const uint64_t> arguments;
  uint32_t reply_to = 0;
  uint16_t flags = 0;  // Of its ticket.
  TrafficClass traffic;
  Operation operation = Operation::kSend;
  bool more = false;
  bool forced = false;
  bool is_answer = false;         // See Engine::SubmitAnswer.
  bool succeeds_at_once = false;  // If it is short enough to be injected.
  bool awaits_match = false;      // It is announced whatever its length, and so is never logged.

 private:
  static Draft Of(const Request& request, Operation what, wire::RecordKind kind) {
    const auto when = [](bool condition, unsigned bit) { return condition ? bit : 0; };
    return {
        .peer = request.peer,
        .buffers = request.buffers,
        .target = request.target,
        .context = request.context,
        .record = {.kind = kind,
                   .fields = static_cast<uint8_t>(when(request.has_data, wire::kHasData) |
                                                  when(request.channel != 0, wire::kHasChannel)),
                   .channel = request.channel,
                   .data = request.data},
        .flags = static_cast<uint16_t>(
            when(request.quiet, Ticket::kQuiet) |
            when(request.level >= Level::kDelivery, Ticket::kPrompt) |
            when(request.inject, Ticket::kInjected) | when(request.fence, Ticket::kFence) |
            when(request.after_writes, Ticket::kAfterWrites) | when(request.bound, Ticket::kBound)),
        .traffic = request.traffic,
        .operation = what,
        .more = request.more,
        .forced = request.forced};
  }

  static Draft AimedAt(RemoteAddress address, Draft draft) {
    draft.record.fields |= wire::kHasRemote;
    draft.record.remote = address;
    return draft;
  }

  void Select(uint32_t low, uint32_t high) {
    record.fields |= wire::kHasSelector;
    record.selector = wire::Selector(low, high);
  }
};

}  // namespace skua::message

#endif  // SKUA_MESSAGE_SEND_DRAFT_H_
