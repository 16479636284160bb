// A port and its peers: the calls that start operations.
//
// Peers are named by address, and connect on first use. A call that returns kNone has started an
// operation that ends exactly once, through its target; any other result has started nothing.
//
// TryStart is the small-message path. It is inline in its caller, where most flags are constants.

#ifndef SKUA_MESSAGE_ENDPOINT_H_
#define SKUA_MESSAGE_ENDPOINT_H_

#include <skua/types.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "base/clock_time.h"
#include "base/intrusive_list.h"
#include "base/likely.h"
#include "message/endpoint_core.h"
#include "message/engine.h"
#include "message/request.h"
#include "message/rma/atomics.h"
#include "message/send/draft.h"

namespace skua::message {

class Endpoint : public base::ListNode<Endpoint> {
 public:
  static absl::StatusOr<std::unique_ptr<Endpoint>> Open(Engine& engine, Device& device,
                                                        Address wanted,
                                                        const link::Share* share = nullptr,
                                                        crypto::SharedKeyring keys = nullptr);

  // Abrupt, like a killed process: sends nothing, ends open operations with kCanceled and closes
  // every channel.
  ~Endpoint() = default;

  // A graceful close: call it between polls until it returns true, or patience runs out. It lets
  // what was sent be acknowledged, and then takes leave of each peer.
  bool StepClose(base::Time now) { return core_.StepClose(now); }

  // The same for one peer at a time. The first lists the peers; the second is true once one is
  // gone.
  std::vector<Address> StartClose() { return core_.StartClose(); }
  bool TakeLeave(Address peer, base::Time now) { return core_.TakeLeave(peer, now); }

  Address address() const { return core_.address(); }

  // The same, for a caller that may give it to peers: see packet::Egress::Publish.
  Address Publish() { return core_.Publish(); }
  void PublishAs(Address name) { core_.port().PublishAs(name); }

  // The host of a wildcard endpoint that `peer` is sent to from. Empty if the route decides.
  Address HostFor(Address peer) {
    const packet::Connection* connection = core_.port().Find(peer);
    return connection != nullptr ? connection->destination().source_host : Address();
  }

  // For one that was opened with keys. They take effect at the end of this poll, or else the next.
  absl::Status SetKeys(crypto::SharedKeyring keys);

  // Null for none.
  const crypto::SharedKeyring& keys() { return core_.port().keys(); }

  // That of the connection to `peer`. Zero if none is open.
  KeyId KeyOf(Address peer) {
    const packet::Connection* connection = core_.port().Find(peer);
    return connection != nullptr ? connection->key() : 0;
  }

  // For sharing it between workers.
  packet::Port& port() { return core_.port(); }

  // Operations for a channel that is not open fail at their sender. Requests name channel 0 unless
  // told otherwise. Closing one drops its unexpected messages, and cancels receives in progress.
  void OpenChannel(uint32_t id, Channel& channel) { core_.OpenChannel(id, channel); }
  void CloseChannel(uint32_t id) { core_.CloseChannel(id); }

  // It takes no more, but what it has stored can still be received. The id is not zero.
  void SealChannel(uint32_t id) { core_.SealChannel(id); }

  // Logs a small operation in one buffer, to a peer that has room, and transmits what is due. For
  // anything else it does nothing, and returns false.
  // `clock.Now()` is asked only if a frame may leave.
  template <typename Clock>
  bool TryStart(const Draft& draft, Clock& clock);

  // Queues a message, a write or an active message of any size.
  Error Start(const Draft& draft);

  Error Send(const Request& request) { return Start(Draft::Message(request)); }
  Error SendTagged(const Request& request, uint64_t tag) {
    return Start(Draft::TaggedMessage(request, tag));
  }
  Error Write(const Request& request, RemoteAddress to) { return Start(Draft::Write(request, to)); }
  Error Read(const Request& request, RemoteAddress from);
  Error Atomic(const Request& request, RemoteAddress at, const AtomicRequest& atomic);

  // Handlers belong to the endpoint, not to a channel.
  void SetHandler(uint16_t id, Handler handler);
  Error SendActive(const Request& request, const ActiveRequest& active) {
    return Start(Draft::Active(request, active));
  }
  Error Pull(uint64_t pending, Buffers buffers, CompletionTarget& target, void* context);

  // Ends the target's operation with this context, if nothing of it has been sent.
  bool Cancel(const CompletionTarget& target, void* context);

  void SetPeerHook(PeerHook hook) { core_.SetPeerHook(std::move(hook)); }

  // A pinned peer is kept connected and watched, so its death reaches the hook by the deadline.
  // Pins are counted, need a peer that exists, and vanish when it goes down.
  bool Pin(Address peer) { return core_.Pin(peer); }
  void Unpin(Address peer) {
    if (Peer* found = core_.Find(peer)) found->Unpin();
  }

  // The same for a peer that has just been sent to. False if it has no traffic after all.
  bool Pin(Address peer, message::Pin& pin) {
    Exchange* exchange = core_.FindExchange(peer);
    if (SKUA_LIKELY(exchange != nullptr)) exchange->pins.PushBack(pin);
    return exchange != nullptr;
  }

  // The rest of this part is for lib/service.

  void SetWatcher(PeerWatcher* watcher) { core_.SetWatcher(watcher); }

  // Engine::Release, for a target whose operations are all with one peer.
  void Withdraw(Address peer, CompletionTarget& target) { core_.Withdraw(peer, target); }

  bool CanCall(Address peer) const { return core_.CanCall(peer); }
  bool IsConnected(Requester requester) const;
  bool TakesCalls(Address peer) const;  // Or has no connection to tell by.
  std::optional<Contact> ContactWith(Address peer) const;

  // The requests that are queued or unacknowledged, and whether a quarter of the queue is free.
  size_t Queued(Address peer, Priority priority) const;
  bool HasRoom(Address peer, Priority priority) const;

  // These five belong inside Engine::RunAsPoll; see packet::Port. Dial fails at the limit on peers.
  bool Dial(Address peer) { return core_.FindOrConnect(peer) != nullptr; }
  void Ping(Address peer, base::Time now) { core_.Find(peer)->connection().Ping(now); }
  void GiveUp(Address peer, base::Time now) {
    core_.port().GiveUp(core_.Find(peer)->connection(), now);
  }
  void AnnounceUp(Address peer) { core_.AnnounceUp(peer); }
  void Knock(Address peer, base::Time now) { core_.port().Knock(peer, now); }

  std::vector<PeerStatus> Peers() const { return core_.Peers(); }

  void CheckInvariants() const { core_.CheckInvariants(); }

 private:
  Endpoint(Engine& engine, Device& device);

  Error StartOutbound(const Draft& draft, size_t bytes, Buffers compare, Buffers result);
  const SendStream* FindRequests(Address peer, Priority priority) const;
  Error FindStream(const Draft& draft, PeerSender*& sender, SendStream*& stream);

  size_t MostLogged(const Draft& draft) const {
    return draft.operation == Operation::kSend ? most_logged_message_ : kMaxLoggedPayloadBytes;
  }

  bool IsSmall(const Draft& draft, size_t bytes) const;
  void OnQueued(PeerSender& sender, SendStream& stream, const Draft& draft, size_t bytes);

  const size_t most_logged_message_;
  EndpointCore core_;
};

[[gnu::always_inline]] inline bool Endpoint::IsSmall(const Draft& draft, size_t bytes) const {
  if (draft.operation == Operation::kAtomic) {
    return IsPlainAtomic(draft.record.atomic_op(), draft.record.atomic_type(), bytes);
  }
  return draft.operation != Operation::kFetchAtomic && draft.operation != Operation::kRead &&
         !draft.awaits_match && bytes <= MostLogged(draft) &&
         draft.arguments.size() <= kMaxArguments;
}

template <typename Clock>
[[gnu::always_inline]] inline bool Endpoint::TryStart(const Draft& draft, Clock& clock) {
  const iovec payload = draft.buffers.empty() ? iovec{} : draft.buffers.front();
  const size_t bytes = payload.iov_len;
  if (SKUA_UNLIKELY(draft.buffers.size() > 1 || !IsSmall(draft, bytes) ||
                    (payload.iov_base == nullptr && bytes != 0) ||
                    RankOf(draft.traffic.priority) >= kPriorities)) {
    return false;
  }
  Exchange* exchange = core_.FindExchange(draft.peer);
  if (SKUA_UNLIKELY(exchange == nullptr ||
                    (draft.is_reply() && exchange->sender.connection().id() != draft.reply_to))) {
    return false;
  }
  PeerSender& sender = exchange->sender;
  SendStream* found = sender.FindStream(draft.stream_key());
  if (SKUA_UNLIKELY(found == nullptr || !found->HasRoomFor(draft.RecordBytes(bytes)))) return false;
  SendStream& stream = *found;
  if (SKUA_UNLIKELY(draft.succeeds_at_once)) draft.target->Reserve();
  Ticket& ticket = OutboundTable::Log(stream, draft, bytes);
  base::Copy(draft.EncodeHeader(ticket.record, bytes),
             static_cast<const std::byte*>(payload.iov_base), bytes);
  Engine& engine = core_.engine();
  if (draft.operation == Operation::kSend) engine.counters().Add(base::Count::kMessagesSent);
  if (SKUA_UNLIKELY(draft.succeeds_at_once)) OutboundTable::SucceedAtOnce(sender, ticket);
  draft.is_answer ? engine.SubmitAnswer(sender, stream, ticket, clock)
                  : engine.Submit(sender, stream, ticket, draft.more, clock);
  return true;
}

}  // namespace skua::message

#endif  // SKUA_MESSAGE_ENDPOINT_H_
