#include "message/endpoint.h"

#include <algorithm>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "message/send/withdrawal.h"

namespace skua::message {
namespace {

Error MeasurePayload(const Draft& draft, size_t& bytes) {
  const Error error = Measure(draft.buffers, bytes);
  const bool too_large = (draft.flags & Ticket::kInjected) != 0 && bytes > kMaxInjectBytes;
  return error == Error::kNone && too_large ? Error::kTooLarge : error;
}

// Gives the size of the target, or the reason why this is no valid atomic.
Error CheckAtomic(const Request& request, const AtomicRequest& atomic, size_t& bytes) {
  const bool reads_only = atomic.op == AtomicOp::kRead;
  if (!IsDefined(atomic.op, atomic.type)) return Error::kInvalidArgument;
  if (!atomic.fetch && (reads_only || NeedsCompare(atomic.op))) return Error::kInvalidArgument;
  if (const Error error = Measure(reads_only ? atomic.result : request.buffers, bytes);
      error != Error::kNone) {
    return error;
  }
  if (bytes > kMaxAtomicBytes) return Error::kTooLarge;
  const auto is_as_long = [bytes](Buffers buffers) {
    size_t other = 0;
    return Measure(buffers, other) == Error::kNone && other == bytes;
  };
  const bool valid = IsWholeElements(bytes, atomic.type) &&
                     (!atomic.fetch || is_as_long(atomic.result)) &&
                     (!NeedsCompare(atomic.op) || is_as_long(atomic.compare));
  return valid ? Error::kNone : Error::kInvalidArgument;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Endpoint>> Endpoint::Open(Engine& engine, Device& device,
                                                         Address wanted, const link::Share* share,
                                                         crypto::SharedKeyring keys) {
  std::unique_ptr<Endpoint> endpoint(new Endpoint(engine, device));
  if (const absl::Status status = endpoint->core_.Bind(wanted, share, std::move(keys));
      !status.ok()) {
    return status;
  }
  return endpoint;
}

absl::Status Endpoint::SetKeys(crypto::SharedKeyring keys) {
  if (!core_.port().is_keyed()) {
    return absl::FailedPreconditionError(
        "this endpoint was opened with no key; only one that has keys can take others");
  }
  core_.engine().OnNewKeys();
  return core_.port().SetKeys(std::move(keys));
}

Endpoint::Endpoint(Engine& engine, Device& device)
    : most_logged_message_(std::min(kMaxLoggedPayloadBytes, engine.settings().eager_bytes)),
      core_(engine, device) {}

// Fails if the peer cannot be had, or its stream is full.
Error Endpoint::FindStream(const Draft& draft, PeerSender*& sender, SendStream*& stream) {
  if (RankOf(draft.traffic.priority) >= kPriorities) return Error::kInvalidArgument;
  Peer* peer = core_.Find(draft.peer);
  if (draft.is_reply()) {
    if (peer == nullptr || peer->connection().id() != draft.reply_to) return Error::kPeerReset;
  } else if (peer == nullptr) {
    if (!core_.CanCall(draft.peer)) return Error::kInvalidArgument;
    peer = core_.FindOrConnect(draft.peer);
    if (peer == nullptr) return Error::kTooManyPeers;
  }
  sender = &core_.ExchangeOf(*peer).sender;
  stream = &sender->FindOrOpenStream(draft.stream_key());
  const bool is_full = draft.is_reply() ? stream->operations() >= kMaxOperations
                                        : stream->is_full() && !draft.forced;
  return is_full ? Error::kAgain : Error::kNone;
}

void Endpoint::OnQueued(PeerSender& sender, SendStream& stream, const Draft& draft, size_t bytes) {
  if (draft.operation == Operation::kSend) core_.counters().Add(base::Count::kMessagesSent);
  sender.OnQueued(stream, bytes, draft.more);
  if (draft.succeeds_at_once && bytes <= kMaxInjectBytes) {
    OutboundTable::SucceedAtOnce(sender, stream.back());
  }
}

Error Endpoint::Start(const Draft& draft) {
  if (draft.arguments.size() > kMaxArguments) return Error::kTooLarge;
  size_t bytes = 0;
  if (const Error error = MeasurePayload(draft, bytes); error != Error::kNone) return error;
  if (draft.succeeds_at_once) draft.target->Reserve();
  if (bytes > MostLogged(draft) || draft.awaits_match) return StartOutbound(draft, bytes, {}, {});
  PeerSender* sender = nullptr;
  SendStream* found = nullptr;
  if (const Error error = FindStream(draft, sender, found); error != Error::kNone) return error;
  SendStream& stream = *found;
  if (!draft.is_exempt() && !core_.outbound().HasRoomToLog(stream, draft.RecordBytes(bytes)))
    return Error::kAgain;
  stream.MakeRoom(draft.RecordBytes(bytes), core_.sending().copies);
  const Ticket& ticket = OutboundTable::Log(stream, draft, bytes);
  Gather(draft.buffers, draft.EncodeHeader(ticket.record, bytes));
  OnQueued(*sender, stream, draft, bytes);
  return Error::kNone;
}

// `bytes` is the length of the draft's buffers, and of each of the other two that it uses.
Error Endpoint::StartOutbound(const Draft& draft, size_t bytes, Buffers compare, Buffers result) {
  OutboundTable& outbound = core_.outbound();
  base::SizeClassPool& copies = core_.sending().copies;
  PeerSender* sender = nullptr;
  SendStream* found = nullptr;
  if (const Error error = FindStream(draft, sender, found); error != Error::kNone) return error;
  SendStream& stream = *found;
  if (!draft.is_exempt() && !outbound.HasRoom(stream, std::min(bytes, kMaxInjectBytes))) {
    return Error::kAgain;
  }
  stream.MakeRoom(0, copies);

  Outbound& operation = outbound.Create(*sender, stream, draft.operation);
  absl::Cleanup undo = [&] { outbound.Discard(operation); };
  operation.record = draft.record;
  operation.record.length = compare.empty() ? bytes : 2 * bytes;
  std::ranges::copy(draft.arguments, operation.arguments.begin());
  const bool injected = (draft.flags & Ticket::kInjected) != 0 ||
                        (draft.succeeds_at_once && bytes <= kMaxInjectBytes);
  if (operation.is_sink()) operation.result.Assign(result, bytes, copies);
  if (!draft.buffers.empty() && (injected || operation.is_sink())) {
    Gather(compare, Gather(draft.buffers, outbound.OwnPayload(operation, operation.record.length)));
  } else if (!operation.is_sink()) {
    operation.payload.Assign(draft.buffers, bytes, copies);
  }
  std::move(undo).Cancel();

  operation.target = draft.target;
  ++operation.target->open;
  operation.context = draft.context;
  operation.quiet = (draft.flags & Ticket::kQuiet) != 0;
  operation.injected = injected;
  operation.awaits_match = draft.awaits_match;
  stream.Push(operation, draft.flags);
  OnQueued(*sender, stream, draft, operation.payload.size());
  return Error::kNone;
}

Error Endpoint::Read(const Request& request, RemoteAddress from) {
  Draft draft = Draft::Read(request, from);
  size_t bytes = 0;
  if (const Error error = MeasurePayload(draft, bytes); error != Error::kNone) return error;
  draft.flags &= ~Ticket::kInjected;
  draft.buffers = {};
  return StartOutbound(draft, bytes, {}, request.buffers);
}

Error Endpoint::Atomic(const Request& request, RemoteAddress at, const AtomicRequest& atomic) {
  size_t bytes = 0;
  if (const Error error = CheckAtomic(request, atomic, bytes); error != Error::kNone) return error;
  Draft draft = Draft::Atomic(request, at, atomic);
  if (!atomic.fetch) return Start(draft);
  if (atomic.op == AtomicOp::kRead) draft.buffers = {};
  return StartOutbound(draft, bytes, NeedsCompare(atomic.op) ? atomic.compare : Buffers(),
                       atomic.result);
}

void Endpoint::SetHandler(uint16_t id, Handler handler) {
  core_.active_messages().SetHandler(id, std::move(handler));
}

Error Endpoint::Pull(uint64_t pending, Buffers buffers, CompletionTarget& target, void* context) {
  return core_.active_messages().Pull(pending, buffers, target, context);
}

bool Endpoint::Cancel(const CompletionTarget& target, void* context) {
  if (target.open == 0) return false;
  target.Reserve();
  return Withdrawal(core_.sending(), core_.outbound(), {&target, 1}).Cancel(context);
}

bool Endpoint::IsConnected(Requester requester) const {
  Peer* peer = core_.Find(requester.address);
  return peer != nullptr && peer->connection().id() == requester.connection;
}

bool Endpoint::TakesCalls(Address peer) const {
  Peer* found = core_.Find(peer);
  return found == nullptr || found->connection().Has(wire::kCalls);
}

std::optional<Contact> Endpoint::ContactWith(Address peer) const {
  Peer* found = core_.Find(peer);
  if (found == nullptr) return std::nullopt;
  const packet::Connection& connection = found->connection();
  return Contact{connection.state() >= packet::Connection::State::kOpen, connection.incarnation(),
                 connection.last_heard()};
}

const SendStream* Endpoint::FindRequests(Address peer, Priority priority) const {
  Exchange* exchange = core_.FindExchange(peer);
  return exchange != nullptr ? exchange->sender.FindStream(StreamKey{0, {priority}, false})
                             : nullptr;
}

size_t Endpoint::Queued(Address peer, Priority priority) const {
  const SendStream* stream = FindRequests(peer, priority);
  return stream != nullptr ? stream->size() : 0;
}

bool Endpoint::HasRoom(Address peer, Priority priority) const {
  const SendStream* stream = FindRequests(peer, priority);
  return stream == nullptr || (stream->size() <= kMaxQueuedPerPeer / 4 * 3 &&
                               core_.outbound().HasRoom(*stream, kMaxInjectBytes));
}

}  // namespace skua::message
