#include "message/endpoint.h"

#include <algorithm>
#include <utility>

#include "message/atomics.h"
#include "message/bundle.h"
#include "message/shared.h"
#include "message/station.h"

namespace skua::message {
namespace {

// Builds one operation. Nothing exists until Admit succeeds, and only allocation can fail after.
class Draft {
 public:
  Draft(Station& station, const Request& request)
      : station_(station), shared_(station.shared()), request_(request) {}
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft() {
    if (operation_ != nullptr) shared_.ledger.Discard(*operation_);
  }

  size_t bytes() const { return bytes_; }
  Outbound& operation() const { return *operation_; }

  Error Measure() {
    const Error error = message::Measure(request_.buffers, bytes_);
    return error == Error::kNone && request_.inject && bytes_ > kMaxInjectBytes ? Error::kTooLarge
                                                                                : error;
  }

  Error Admit(Operation operation, wire::RecordKind kind) {
    Peer* peer = station_.Find(request_.peer);
    if (!request_.forced &&
        (!shared_.ledger.HasRoom() ||
         (peer != nullptr && peer->exchange().requests().size() >= kMaxQueuedPerPeer))) {
      return Error::kAgain;
    }
    if (peer == nullptr) [[unlikely]] {
      if (request_.peer.ipv4() == 0 || request_.peer.port() == 0) return Error::kInvalidArgument;
      peer = station_.FindOrCreate(request_.peer);
      if (peer == nullptr) return Error::kTooManyPeers;
    }
    Begin(*peer, operation, kind);
    operation_->fence = request_.fence;
    operation_->after_writes = request_.after_writes;
    return Error::kNone;
  }

  // A reply has the room that its request was admitted with.
  Error AdmitReply(uint32_t connection) {
    Peer* peer = station_.Find(request_.peer);
    if (peer == nullptr || peer->id() != connection) return Error::kPeerReset;
    if (peer->exchange().answers_under_way >= kMaxOperations) return Error::kAgain;
    Begin(*peer, Operation::kActiveMessage, wire::RecordKind::kActive);
    operation_->is_reply = true;
    ++peer->exchange().answers_under_way;
    return Error::kNone;
  }

  void AimAt(RemoteAddress address) {
    operation_->record.fields |= wire::kHasRemote;
    operation_->record.remote = address;
  }

  void Select(uint32_t selector) {
    operation_->record.fields |= wire::kHasSelector;
    operation_->record.selector = selector;
  }

  void TakePayload(bool copy) {
    if (copy) {
      Gather(request_.buffers, shared_.ledger.OwnPayload(*operation_, bytes_));
    } else {
      operation_->payload.Assign(request_.buffers, bytes_, shared_.copies);
    }
  }

  Error Submit() {
    shared_.sender.Submit(*operation_, request_.more);
    operation_ = nullptr;
    return Error::kNone;
  }

 private:
  void Begin(Peer& peer, Operation what, wire::RecordKind kind) {
    Outbound& operation = *(operation_ = &shared_.ledger.Create(peer, what));
    operation.reporter = request_.reporter;
    ++operation.reporter->open;
    operation.context = request_.context;
    operation.quiet = request_.quiet;
    operation.prompt = request_.level == Level::kDelivery;
    wire::Record& record = operation.record;
    record.kind = kind;
    record.length = bytes_;
    record.data = request_.data;
    record.channel = request_.channel;
    record.fields = OptionalFields(request_);
  }

  Station& station_;
  Shared& shared_;
  const Request& request_;
  size_t bytes_ = 0;
  Outbound* operation_ = nullptr;
};

[[gnu::flatten, gnu::noinline]] Error SendAlone(Station& station, const Request& request,
                                                uint8_t tag_field, uint64_t tag) {
  Draft draft(station, request);
  Error error = draft.Measure();
  if (error == Error::kNone) error = draft.Admit(Operation::kSend, wire::RecordKind::kMessage);
  if (error != Error::kNone) return error;
  draft.operation().record.fields |= tag_field;
  draft.operation().record.tag = tag;
  const bool succeeds_now = request.level == Level::kInject && draft.bytes() <= kMaxInjectBytes;
  draft.TakePayload(request.inject || succeeds_now);
  if (succeeds_now) Ledger::Report(draft.operation());
  station.shared().counters.Add(base::Count::kMessagesSent);
  return draft.Submit();
}

Error SendMessage(Station& station, const Request& request, uint8_t tag_field, uint64_t tag) {
  if (SendInBundle(station, request, tag_field, tag)) return Error::kNone;
  return SendAlone(station, request, tag_field, tag);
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
  const bool valid = bytes % SizeOf(atomic.type) == 0 &&
                     (!atomic.fetch || is_as_long(atomic.result)) &&
                     (!NeedsCompare(atomic.op) || is_as_long(atomic.compare));
  return valid ? Error::kNone : Error::kInvalidArgument;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Endpoint>> Endpoint::Open(Engine& engine, Device& device,
                                                         Address wanted) {
  Shared& shared = engine.shared();
  const auto attachment = std::find_if(shared.devices.begin(), shared.devices.end(),
                                       [&](const auto& each) { return &each->device == &device; });
  auto station = std::make_unique<Station>(shared, **attachment);
  if (const absl::Status status = station->Bind(wanted); !status.ok()) return status;
  return std::unique_ptr<Endpoint>(new Endpoint(std::move(station)));
}

Endpoint::Endpoint(std::unique_ptr<Station> station) : station_(std::move(station)) {}

Endpoint::~Endpoint() = default;

bool Endpoint::StepClose(base::Time now) { return station_->StepClose(now); }

Address Endpoint::address() const { return station_->port().address(); }

void Endpoint::OpenChannel(uint32_t channel, Inbox& inbox) {
  station_->OpenChannel(channel, inbox);
}

void Endpoint::CloseChannel(uint32_t channel) { station_->CloseChannel(channel); }

[[gnu::flatten]] Error Endpoint::Send(const Request& request) {
  return SendMessage(*station_, request, 0, 0);
}

[[gnu::flatten]] Error Endpoint::SendTagged(const Request& request, uint64_t tag) {
  return SendMessage(*station_, request, wire::kHasTag, tag);
}

Error Endpoint::Write(const Request& request, RemoteAddress to) {
  Draft draft(*station_, request);
  Error error = draft.Measure();
  if (error == Error::kNone) error = draft.Admit(Operation::kWrite, wire::RecordKind::kWrite);
  if (error != Error::kNone) return error;
  draft.AimAt(to);
  draft.TakePayload(request.inject);
  draft.operation().prompt |= !request.quiet;  // Nothing comes back for the ack to ride on.
  return draft.Submit();
}

Error Endpoint::Read(const Request& request, RemoteAddress from) {
  Draft draft(*station_, request);
  Error error = draft.Measure();
  if (error == Error::kNone) error = draft.Admit(Operation::kRead, wire::RecordKind::kRead);
  if (error != Error::kNone) return error;
  draft.AimAt(from);
  draft.operation().result.Assign(request.buffers, draft.bytes(), station_->shared().copies);
  return draft.Submit();
}

Error Endpoint::Atomic(const Request& request, RemoteAddress at, const AtomicRequest& atomic) {
  Draft draft(*station_, request);
  size_t bytes = 0;
  Error error = CheckAtomic(request, atomic, bytes);
  if (error == Error::kNone) {
    error = draft.Admit(atomic.fetch ? Operation::kFetchAtomic : Operation::kAtomic,
                        wire::RecordKind::kAtomic);
  }
  if (error != Error::kNone) return error;
  Shared& shared = station_->shared();
  Outbound& operation = draft.operation();
  draft.AimAt(at);
  draft.Select(
      wire::Selector(static_cast<uint32_t>(atomic.op), static_cast<uint32_t>(atomic.type)));
  operation.record.length = NeedsCompare(atomic.op) ? 2 * bytes : bytes;
  if (atomic.op != AtomicOp::kRead) {
    std::byte* end =
        Gather(request.buffers, shared.ledger.OwnPayload(operation, operation.record.length));
    if (NeedsCompare(atomic.op)) Gather(atomic.compare, end);
  }
  if (atomic.fetch) operation.result.Assign(atomic.result, bytes, shared.copies);
  operation.prompt |= !request.quiet;
  return draft.Submit();
}

void Endpoint::SetHandler(uint16_t id, Handler handler) {
  station_->active_messages().SetHandler(id, std::move(handler));
}

[[gnu::flatten]] Error Endpoint::SendActive(const Request& request, const ActiveRequest& active) {
  if (active.arguments.size() > kMaxArguments) return Error::kTooLarge;
  Draft draft(*station_, request);
  Error error = draft.Measure();
  if (error == Error::kNone) {
    error = active.reply_to != 0
                ? draft.AdmitReply(active.reply_to)
                : draft.Admit(Operation::kActiveMessage, wire::RecordKind::kActive);
  }
  if (error != Error::kNone) return error;
  draft.Select(wire::Selector(active.handler, static_cast<uint32_t>(active.arguments.size())));
  base::Copy(draft.operation().small.data(), std::as_bytes(active.arguments).data(),
             active.arguments.size_bytes());
  draft.TakePayload(request.inject);
  return draft.Submit();
}

Error Endpoint::Pull(uint64_t pending, Buffers buffers, Reporter& reporter, void* context) {
  return station_->active_messages().Pull(pending, buffers, reporter, context);
}

bool Endpoint::Cancel(const Reporter& reporter, void* context) {
  return reporter.open != 0 && station_->shared().ledger.Cancel(*station_, reporter, context);
}

void Endpoint::SetPeerHook(PeerHook hook) { station_->SetPeerHook(std::move(hook)); }

bool Endpoint::Pin(Address peer) {
  Peer* found = station_->Find(peer);
  if (found == nullptr) return false;
  found->Pin();
  if (found->state() == Peer::State::kOpen) found->Watch(station_->shared().now);
  return true;
}

void Endpoint::Unpin(Address peer) {
  if (Peer* found = station_->Find(peer)) found->Unpin();
}

std::vector<PeerStatus> Endpoint::Peers() const {
  std::vector<PeerStatus> all;
  for (const packet::Connection* connection : station_->port().Connections()) {
    const packet::Transmitter& transmitter = connection->transmitter();
    Exchange* exchange = static_cast<const Peer*>(connection)->exchange_if_any();
    all.push_back({.address = connection->address(),
                   .connected = connection->state() >= Peer::State::kOpen,
                   .round_trip = transmitter.round_trip().smoothed(),
                   .min_round_trip = transmitter.round_trip().minimum(),
                   .window_bytes = transmitter.congestion().window_bytes(),
                   .in_flight_bytes = transmitter.window().in_flight_bytes(),
                   .frame_bytes = transmitter.frame_size().bytes(),
                   .queued = exchange != nullptr ? exchange->requests().size() : 0,
                   .resends = transmitter.resends(),
                   .announce_only = exchange != nullptr && exchange->announce_only,
                   .paused = exchange != nullptr && exchange->paused,
                   .drops = connection->drops()});
  }
  return all;
}

}  // namespace skua::message
